"""One video file's frames, as the store would hold them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vdlib.errors import VideoWarning
from vdlib.video import iter_frames


@dataclass(frozen=True)
class Decoded:
    """A file whose frames have been counted and timed. `kept` holds the first of them."""

    path: Path
    size_px: int
    times_s: NDArray[np.float64]
    kept: list[NDArray[np.uint8]]

    def stream(self, indices: Sequence[int]) -> Iterator[NDArray[np.uint8]]:
        """Frames (height x width x RGB), once each, in order."""
        wanted = set(indices)
        if max(wanted) < len(self.kept):
            return map(self.kept.__getitem__, sorted(wanted))
        again = islice(iter_frames(self.path, (self.size_px,) * 2, wanted), max(wanted) + 1)
        return (picture for _, picture in again if picture is not None)

    def read(self, indices: Sequence[int]) -> NDArray[np.uint8]:
        """Frames in any order, with repeats: time x height x width x RGB."""
        found = dict(zip(sorted(set(indices)), self.stream(indices), strict=True))
        return np.stack([found[index] for index in indices])


def decode(path: Path, size_px: int, keep: int, until_s: float) -> Decoded:
    """Go through a whole file, since its header's count can be wrong, converting `keep` frames."""
    frames = iter_frames(path, (size_px, size_px), range(keep))
    with warnings.catch_warnings(action="ignore", category=VideoWarning):  # `decode` has named it
        times_s, pictures = zip(*takewhile(lambda frame: frame[0] < until_s, frames), strict=True)
    return Decoded(path, size_px, np.array(times_s), list(pictures[:keep]))
