"""Which frames of a clip a model sees: one from each of `budget` segments, pairs, or all."""

from collections.abc import Callable, Iterable, Sequence
from math import floor

import numpy as np
from numpy.typing import ArrayLike, NDArray

Times = NDArray[np.float64]
Pick = Callable[[Times], tuple[int, ...]]  # the frames that a model takes, given their times

_PAUSE_STEPS = 10  # of the usual length; a longer step, if over a second too, is a pause


def sample_frames(length: int, budget: int, offsets: Iterable[float]) -> tuple[int, ...]:
    """The frame at each segment's offset, from 0 to below 1. A short clip repeats frames."""
    indices = []
    for segment, offset in zip(range(budget), offsets, strict=True):
        if length < budget:
            index = min(floor((segment + offset) * length / budget), length - 1)
        else:
            start, end = segment * length // budget, (segment + 1) * length // budget
            index = start + floor(offset * (end - start))
        indices.append(index)
    return tuple(indices)


def evaluation_frames(length: int, budget: int, offset: float = 0.5) -> tuple[int, ...]:
    """The frames at one offset in every segment, by default the middle."""
    return sample_frames(length, budget, [offset] * budget)


def at_rate(times_s: Times, fps: float) -> tuple[int, ...]:
    """The first frame of each tick of `fps`. A slower clip keeps every frame, once."""
    # A tick opens a quarter early, so that rounded timestamps stay in their own.
    ticks = np.floor((times_s - times_s[0]) * fps + 0.25)
    return tuple(np.flatnonzero(np.diff(ticks, prepend=-1)).tolist())


def without_pauses(times_s: Times) -> Times:
    """The times from 0, as if the recorder had never stopped."""
    if not len(steps_s := np.diff(times_s)):
        return np.zeros(1)
    usual_s = np.sort(steps_s)[(len(steps_s) - 1) // 2]
    excess_s = np.where(steps_s > max(1, _PAUSE_STEPS * usual_s), steps_s - usual_s, 0)
    return times_s - times_s[0] - np.append(0, excess_s.cumsum())


def frame_step_s(times_s: Times) -> float:
    """The mean time from one frame to the next, or 0 for a single frame."""
    return float(without_pauses(times_s)[-1]) / max(1, len(times_s) - 1)


def nearest_frames(times_s: Times, wanted_s: Times) -> NDArray[np.intp]:
    # A tie goes to the later frame, however a container has rounded the times.
    return np.searchsorted((times_s[:-1] + times_s[1:]) / 2, wanted_s + 1.5e-3)


def pair_frames(
    times_s: Times, pairs: int, gap_s: float, offsets: ArrayLike = 0.5
) -> tuple[int, ...]:
    """Pairs of frames `gap_s` apart, one after another, each at its offset in an equal stretch.

    They are chosen by the clock, and so show the same at any rate. In a clip too slow for the gap,
    a frame is paired with the next.
    """
    times_s, last = without_pauses(times_s), len(times_s) - 1
    starts_s = (np.arange(pairs) + np.asarray(offsets)) / pairs * max(0, times_s[-1] - gap_s)
    before = nearest_frames(times_s, starts_s).clip(0, max(0, last - 1))
    after = np.maximum(nearest_frames(times_s, times_s[before] + gap_s), before + 1).clip(0, last)
    return tuple(np.stack([before, after], axis=1).ravel().tolist())


def at_most[T](frames: Sequence[T], budget: int) -> tuple[T, ...]:
    """All of `frames`, or `budget` of them, evenly spread."""
    places = evaluation_frames(len(frames), min(budget, len(frames)))
    return tuple(frames[place] for place in places)


def window_edges(times_s: Times, window_s: float) -> NDArray[np.intp]:
    """The first frame of each window that has one, and then the number of frames."""
    ticks = np.floor(times_s / window_s + 1e-6)
    return np.append(np.flatnonzero(np.diff(ticks, prepend=-1)), len(times_s))


def window_middles(times_s: Times, window_s: float) -> tuple[int, ...]:
    """The frame that stands for each window."""
    edges = window_edges(times_s, window_s)
    return tuple(((edges[:-1] + edges[1:]) // 2).tolist())
