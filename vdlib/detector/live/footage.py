"""The recent frames of a live source, from which an event's excerpt is taken."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from vdlib.detector.excerpts import MAX_S, fitted, span_of
from vdlib.detector.results import Event, Excerpt
from vdlib.detector.windows import Picture
from vdlib.video.stream.feed import LiveFrame

_RECENT_S = MAX_S + 6  # an event is known to be over only some seconds after its end
_MAX_FPS = 32


@dataclass(frozen=True, eq=False)
class _Stretched(Sequence[Picture]):
    """Stretched when asked for, so that the reader of an excerpt pays for it, not the watch."""

    squares: list[Picture]
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.squares)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Stretched(self.squares[index], self.size)
        square = Image.fromarray(self.squares[index])
        return np.array(square.resize(self.size[::-1], Image.Resampling.BILINEAR))


@dataclass
class Footage:
    _recent: deque[LiveFrame] = field(default_factory=lambda: deque(maxlen=_RECENT_S * _MAX_FPS))
    _kept: list[LiveFrame] = field(default_factory=list)

    def add(self, frame: LiveFrame) -> None:
        recent = self._recent
        # By slots, since a least distance would lose every frame that arrives a little early.
        if not recent or int(frame.time_s * _MAX_FPS) > int(recent[-1].time_s * _MAX_FPS):
            recent.append(frame)
        while recent[0].time_s < frame.time_s - _RECENT_S:
            recent.popleft()

    def keep(self, event: Event) -> None:
        """Hold on to its frames: the peak of a long event is no longer recent at its end."""
        start_s, end_s = span_of(event)
        frames = {frame.time_s: frame for frame in (*self._kept, *self._recent)}
        self._kept = [frames[time_s] for time_s in sorted(frames) if start_s <= time_s < end_s]

    def excerpt(self, event: Event) -> Excerpt | None:
        self.keep(event)
        frames, self._kept = self._kept, []
        if not frames:
            return None
        times_s, squares, sizes, _ = zip(*frames, strict=True)
        size = sizes[len(sizes) // 2]
        return Excerpt(event, np.array(times_s), _Stretched(list(squares), fitted(size)), size)
