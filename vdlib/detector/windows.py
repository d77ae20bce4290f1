"""From a stream of frames to windows that overlap by half."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import floor

import numpy as np
from numpy.typing import NDArray

from vdlib.clips.sampling import frame_step_s

Picture = NDArray[np.uint8]
Frame = tuple[float, Picture | None]  # None where the picture is not needed

_MAX_FPS = 250  # frames of a faster video are thinned, which bounds a window's memory
_NEARLY_FULL = 0.95


@dataclass(frozen=True)
class Window:
    """Frames that are scored as one clip. `edges_s` holds its start, its middle if any, its end."""

    edges_s: tuple[float, ...]
    frames: list[Frame] = field(repr=False)
    previous: list[Frame] = field(default_factory=list, repr=False)  # the half before a pause


@dataclass(frozen=True)
class _Half:
    frames: list[Frame]
    end_s: float
    last: bool  # the video ends or pauses after it

    @property
    def start_s(self) -> float:
        return self.frames[0][0]


def end_of(frames: list[Frame]) -> float:
    """When the last frame stops being shown."""
    return frames[-1][0] + frame_step_s(np.array([time_s for time_s, _ in frames]))


def _halves(frames: Iterable[Frame], step_s: float) -> Iterator[_Half]:
    held: list[Frame] = []
    before: list[Frame] = []
    number = 0
    for frame in frames:
        if held and frame[0] - held[-1][0] < 1 / _MAX_FPS:
            continue
        own = floor(frame[0] / step_s + 1e-6)
        if held and own != number:
            last = own > number + 1
            yield _Half(held, end_of(before + held) if last else frame[0], last)
            before, held = [] if last else held, []
        held.append(frame)
        number = own
    if held:
        yield _Half(held, end_of(before + held), True)


def _without_stubs(halves: Iterable[_Half], step_s: float) -> Iterator[_Half]:
    """A short last half joins the one before it."""
    before = None
    for half in halves:
        if before and half.last and half.end_s - half.start_s < _NEARLY_FULL * step_s:
            half = _Half(before.frames + half.frames, half.end_s, True)
        elif before:
            yield before
        if half.last:
            yield half
        before = None if half.last else half


def windows(
    frames: Iterable[Frame], window_s: float, live: bool = False, single_frames: bool = False
) -> Iterator[Window]:
    """A window starts every half of `window_s`, and none spans a half that has no frame.

    The last one runs to the end, so a clip of up to about one and a half windows is one, as it is
    in evaluation. That takes a look ahead, which a `live` source has no time for. A frame
    with no other near it cannot be scored, and is a window only with `single_frames`.
    """
    halves, before, previous = _halves(frames, window_s / 2), None, list[Frame]()
    for half in halves if live else _without_stubs(halves, window_s / 2):
        if before:
            edges_s = before.start_s, half.start_s, half.end_s
            yield Window(edges_s, before.frames + half.frames, previous)
        elif half.last and (len(half.frames) > 1 or single_frames):
            yield Window((half.start_s, half.end_s), half.frames, previous)
        if half.last or before:
            previous = half.frames if half.last else []
        before = None if half.last else half
