"""The baselines' decoders. Each has `length`, `fps`, and `frames` for rising indices.

A frame is RGB x side x side, uint8. A library is imported by the reader that uses it, so that no
process pays for another's.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_FRAMES_AT_ONCE = 16


def batched(items: Sequence, size: int) -> list[Sequence]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class OpenCv:
    def __init__(self, path: str, side_px: int) -> None:
        import cv2

        self.cv2, self.path, self.side_px = cv2, path, side_px
        self.capture = cv2.VideoCapture(path)
        self.length = int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.fps = self.capture.get(cv2.CAP_PROP_FPS)

    def _next(self, index: int) -> Tensor:
        cv2, (found, picture) = self.cv2, self.capture.read()
        if not found:
            raise OSError(f"OpenCV cannot read frame {index} of {self.path}")
        picture = cv2.resize(picture, (self.side_px,) * 2, interpolation=cv2.INTER_AREA)
        return torch.from_numpy(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)

    def seek(self, index: int) -> Tensor:
        self.capture.set(self.cv2.CAP_PROP_POS_FRAMES, index)
        return self._next(index)

    def frames(self, indices: Sequence[int]) -> Iterator[Tensor]:
        for before, index in zip([-1, *indices], indices, strict=False):
            for _ in range(index - before - 1):
                self.capture.grab()
            yield self._next(index)


class Torchcodec:
    def __init__(self, path: str, side_px: int) -> None:
        from torchcodec.decoders import VideoDecoder
        from torchcodec.transforms import Resize

        self.decoder = VideoDecoder(path, transforms=[Resize((side_px, side_px))])
        self.length, self.fps = len(self.decoder), self.decoder.metadata.average_fps

    def frames(self, indices: Sequence[int]) -> Iterator[Tensor]:
        for some in batched(list(indices), _FRAMES_AT_ONCE):
            yield from self.decoder.get_frames_at(some).data


class Decord:
    def __init__(self, path: str, side_px: int) -> None:
        from decord import VideoReader

        self.reader = VideoReader(path, width=side_px, height=side_px, num_threads=1)
        self.length, self.fps = len(self.reader), self.reader.get_avg_fps()

    def frames(self, indices: Sequence[int]) -> Iterator[Tensor]:
        for some in batched(list(indices), _FRAMES_AT_ONCE):
            yield from torch.from_numpy(self.reader.get_batch(some).asnumpy()).permute(0, 3, 1, 2)


READERS = {"opencv": OpenCv, "torchcodec": Torchcodec, "decord2": Decord}
