"""Batches taken in parts that fit the device's memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vdlib.clips.views import View
from vdlib.errors import InputError
from vdlib.progress import say
from vdlib.store.frames import Clip

Look = tuple[Clip, View]
Batches = Sequence[Sequence[Look]]
Features = Iterator[Sequence[Tensor]]  # each batch's clips, each steps x features


class NoRoomError(InputError):
    """The least that can be taken at once does not fit the device."""

    def __init__(self, advice: str = "for even one clip; use fewer or smaller frames") -> None:
        super().__init__(advice)

    def __str__(self) -> str:
        return f"the GPU has no memory {self.args[0]}"


def batched[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _frames(looks: Sequence[Look]) -> int:
    return sum(len(view.frames) for _, view in looks)


@dataclass
class Parts:
    """`most_frames` is halved whenever the device runs out of memory, and stays so."""

    most_frames: int | None
    release: Callable[[], bool]  # frees what only saves time, and says whether there was any
    whole: bool = False  # a batch must not be split

    def _of(self, batch: Sequence[Look]) -> Batches:
        if self.whole or self.most_frames is None:
            return [batch]
        parts: list[list[Look]] = []
        room = 0
        for look in batch:
            if (size := _frames([look])) > room:
                parts.append([])
                room = self.most_frames
            parts[-1].append(look)
            room -= size
        return parts

    def _halve(self, parts: Batches) -> None:
        if self.whole:
            raise NoRoomError("for a model that learns from whole batches; lower its batch_size")
        if not (several := [part for part in parts if len(part) > 1]):
            raise NoRoomError
        self.most_frames = max(1, max(map(_frames, several)) // 2)
        say(f"The GPU is out of memory, so batches go in parts of {self.most_frames} frames.")

    def through[T](
        self,
        batches: Batches,
        features: Callable[[Batches], Features],
        work: Callable[[int, list[int], Features], T],
    ) -> Iterator[T]:
        """Yield `work(number, the sizes of the batch's parts, their features)` for each batch.

        After running out of memory, `work` starts on that batch again.
        """
        number = 0
        while left := list(map(self._of, batches[number:])):
            stream = features([part for parts in left for part in parts])
            try:
                for parts in left:
                    yield work(number, list(map(len, parts)), stream)
                    number += 1
            except torch.OutOfMemoryError:
                if not self.release():
                    self._halve(parts)
