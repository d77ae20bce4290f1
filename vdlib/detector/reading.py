"""A recording as windows: by its index where it has a sound one, and else frame after frame."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import astuple, dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vdlib.detector.analysis import list_required_times
from vdlib.detector.results import Problem
from vdlib.detector.saved import Ending, Unsound
from vdlib.detector.windows import Frame, Picture, Window, windows
from vdlib.video import Loss, iter_frames
from vdlib.video.indexed import Index, Pictures, UnsoundError, indexed_frames

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

_MIN_FRAME_STEP_S = 0.001
_MAX_BURST_FRAMES = 25  # a recorder that stamps frames on arrival gives short bursts


def _split_windows(
    frames: Iterable[Frame], window_s: float, losses: list[Loss]
) -> Iterator[Window]:
    """Frames whose timestamps are too close together to be real are added to `losses`."""

    def check_timestamps() -> Iterator[Frame]:
        burst_length, previous_s = 0, -np.inf
        for time_s, pixels in frames:
            burst_length = burst_length + 1 if time_s - previous_s < _MIN_FRAME_STEP_S / 2 else 0
            if burst_length == _MAX_BURST_FRAMES:
                cause = f"frames are under {_MIN_FRAME_STEP_S} s apart, so the timestamps are wrong"
                losses.append(Loss(time_s, time_s, cause))
            previous_s = time_s
            yield time_s, pixels

    return windows(check_timestamps(), window_s, single_frames=True)


def _make_ending(losses: list[Loss]) -> Ending:
    return Ending([Problem(*astuple(loss)) for loss in losses])


@dataclass(frozen=True)
class InOrder:
    """Every frame is decoded, which finds any damage. The first `known` windows are left out."""

    path: Path
    other_tracks: int
    known: int
    resume_s: float  # where the last known window starts

    def read(self, detector: "Detector", threads: int) -> Iterator[Window | Ending]:
        losses = list[Loss]()
        if self.other_tracks:
            tracks = f"only the main one of its {self.other_tracks + 1} video tracks is read"
            losses.append(Loss(None, None, tracks))
        size = (detector.card.preparation.decode_size_px,) * 2
        frames = iter_frames(self.path, size, when=self.resume_s.__le__, losses=losses)
        yield from islice(_split_windows(frames, detector.window_s, losses), self.known, None)
        yield _make_ending(losses)


class _Planned(NamedTuple):
    edges_s: tuple[float, ...]
    times_s: NDArray[np.float64]
    previous_s: list[float]
    wanted_s: NDArray[np.float64]

    @property
    def first_s(self) -> float:
        return min([self.times_s[0], *self.previous_s])


@dataclass(frozen=True)
class ByIndex:
    """The windows are known beforehand, so only the frames that the model looks at are made."""

    path: Path
    index: Index
    planned: list[_Planned]
    ending: Ending | None  # if it reaches the recording's end

    def _windows(self, pictures: Pictures) -> Iterator[Window | None]:
        """Then None, once the rest has been decoded too."""
        held: dict[float, Picture] = {}
        for plan in self.planned:
            held = {at_s: held[at_s] for at_s in held if at_s >= plan.first_s}
            while plan.wanted_s.max() not in held:
                held.update([next(pictures)])
            frames = [(at_s, held.get(at_s)) for at_s in plan.times_s.tolist()]
            previous = [(at_s, held.get(at_s)) for at_s in plan.previous_s]
            yield Window(plan.edges_s, frames, previous)
        next(pictures, None)
        yield None

    def read(self, detector: "Detector", threads: int) -> Iterator[Window | Ending | Unsound]:
        size = (detector.card.preparation.decode_size_px,) * 2
        wanted_s = np.concatenate([[], *(own.wanted_s for own in self.planned)])
        with closing(indexed_frames(self.path, self.index, wanted_s, size, threads)) as pictures:
            try:
                # A window waits for the next, since frames that prove lost would change its end.
                yield from (own for own, _ in pairwise(self._windows(pictures)) if own)
            except UnsoundError:
                yield Unsound()
                return
        if self.ending:
            yield self.ending

    def part(self, first: int, count: int | None = None) -> "ByIndex":
        """Some of its windows, with all that lies between them and their neighbours."""
        stop = len(self.planned) if count is None else first + count
        start_s = self.planned[first - 1].edges_s[1] if first else 0
        start_s = min([start_s, *(plan.first_s for plan in self.planned[first : first + 1])])
        end_s = self.planned[stop].edges_s[-1] if stop < len(self.planned) else np.inf
        index, ending = self.index.between(start_s, end_s), self.ending if end_s == np.inf else None
        return ByIndex(self.path, index, self.planned[first:stop], ending)


def by_index(detector: "Detector", path: Path, index: Index) -> ByIndex:
    planned, losses = [], list[Loss]()
    frames = ((time_s, None) for time_s in index.times_s.tolist())
    for window in _split_windows(frames, detector.window_s, losses):
        times_s = np.array([time_s for time_s, _ in window.frames])
        previous_s = [time_s for time_s, _ in window.previous]
        required_s = np.array(list_required_times(detector.scorer, window))
        planned.append(_Planned(window.edges_s, times_s, previous_s, required_s))
    return ByIndex(path, index, planned, _make_ending(losses))
