"""What a window's frames show about the footage: blank video, duplicate frames and pauses.

Only the frames that the model samples and those around a pause are inspected, so that a scan
decodes little else and every reader gives the same result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vdlib.clips.sampling import Times
from vdlib.detector.windows import Frame, Window

MIN_FPS = 2.5  # of distinct frames; docs/scan.md gives the recall at lower rates
MAX_HOLD_S = 10.0  # an incident can pass in a longer pause and leave the scene unchanged

Cells = NDArray[np.int16]  # the grey levels of a frame's inspected cells

_GRID_SIZE = 64
_NOISE_LEVEL = 8  # a cell's largest change from compression alone, in grey levels
MOTION_LEVEL = 20
_MIN_MOTION_CELLS = 3
_DUPLICATE_FRACTION = 0.03  # of the window's largest change; encoders refine a repeated frame
_CUT_FRACTION = 0.7  # of the cells
_BLANK_LEVEL, _BLANK_FRACTION = 3, 0.95
_MIN_SAMPLES_PER_S = 4  # sparser samples cannot tell a low rate from brief motion
_MIN_PAUSE_S, _MIN_PAUSE_STEPS = 1.0, 10
_CONTINUITY_FACTOR, _CONTINUITY_MARGIN = 3, 100
_MAX_ABRUPT_HOLD_S = 5.0


class Pause(NamedTuple):
    """Time without frames. In a hold, a variable-rate recorder omitted unchanged frames."""

    start_s: float
    end_s: float
    is_hold: bool


class Quality(NamedTuple):
    is_blank: bool = False
    has_smooth_motion: bool = False  # at `MIN_FPS` or more
    jump_times_s: tuple[float, ...] = ()  # of the distinct frames of motion below `MIN_FPS`
    pauses: tuple[Pause, ...] = ()


@dataclass(frozen=True)
class Inspection:
    quality: Quality
    distinct_indices: list[int] | None  # into the window's frames, if duplicates hide its motion


def _compute_change(before: Cells, after: Cells) -> int:
    return int((np.abs(after - before) - _NOISE_LEVEL).clip(min=0).sum())


def _has_motion(before: Cells, after: Cells) -> bool:
    """A moving object brightens some cells and darkens others. A light does only one."""
    difference = after - before
    counts = (difference > MOTION_LEVEL).sum(), (difference < -MOTION_LEVEL).sum()
    return bool(min(counts) >= _MIN_MOTION_CELLS)


def _is_cut(before: Cells, after: Cells) -> bool:
    return bool((np.abs(after - before) > _NOISE_LEVEL).mean() > _CUT_FRACTION)


def _is_uniform(cells: Cells) -> bool:
    return bool((np.abs(cells - np.median(cells)) <= _BLANK_LEVEL).mean() >= _BLANK_FRACTION)


def crop_overlay_rows[T: np.generic](image: NDArray[T]) -> NDArray[T]:
    """A view without the top and bottom eighths, where cameras draw a clock."""
    return image[len(image) // 8 : len(image) - len(image) // 8]


def _select_cells(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The cells that are neither ignored nor, if any others remain, in the overlay rows."""
    visible = np.ones((_GRID_SIZE, _GRID_SIZE), bool)
    if mask.any():
        visible = _shrink(Image.fromarray(mask.astype(np.uint8) * 255)) < 128
    central = np.zeros_like(visible)
    crop_overlay_rows(central)[:] = crop_overlay_rows(visible)
    return central if central.any() else visible if visible.any() else ~visible


def _shrink(image: Image.Image) -> Cells:
    small = image.convert("L").resize((_GRID_SIZE, _GRID_SIZE), Image.Resampling.BOX)
    return np.asarray(small, np.int16)


def _read_cells(frames: Iterable[Frame], selected: NDArray[np.bool_]) -> list[Cells]:
    return [_shrink(Image.fromarray(np.asarray(pixels)))[selected] for _, pixels in frames]


def _find_pauses(window: Window) -> list[int]:
    """The indices, into `previous + frames`, of the frames that a pause follows."""
    steps_s = np.diff([time_s for time_s, _ in window.frames])
    limit_s = max(_MIN_PAUSE_S, _MIN_PAUSE_STEPS * np.median(steps_s)) if len(steps_s) else np.inf
    inner = np.flatnonzero(steps_s > limit_s) + len(window.previous)
    return [*range(len(window.previous))[-1:], *inner.tolist()]


def list_pause_times(window: Window) -> list[float]:
    """The times of the frames that `inspect_window` reads around pauses: two on each side."""
    frames = window.previous + window.frames
    spans = (frames[max(0, index - 1) : index + 3] for index in _find_pauses(window))
    return [time_s for span in spans for time_s, _ in span]


def _classify_pause(frames: list[Frame], index: int, selected: NDArray[np.bool_]) -> Pause:
    steps_s = np.delete(np.diff([time_s for time_s, _ in frames]), index)
    frame_step_s = steps_s.min() if len(steps_s) and steps_s.min() < _MIN_PAUSE_S else 0.0
    start_s, end_s = float(frames[index][0] + frame_step_s), frames[index + 1][0]
    before = _read_cells(frames[max(0, index - 1) : index + 1], selected)
    after = _read_cells(frames[index + 1 : index + 3], selected)
    change = _compute_change(before[-1], after[0])
    change_before, change_after = (_compute_change(side[0], side[-1]) for side in (before, after))
    limit = _CONTINUITY_FACTOR * max(change_before, change_after) + _CONTINUITY_MARGIN
    is_constant_rate = frame_step_s > 0 and steps_s.max() < 1.5 * frame_step_s
    # Motion at a constant rate does not stop between two frames and resume many seconds later.
    is_abrupt = is_constant_rate and change > 0 and change_before > 0
    longest_s = _MAX_ABRUPT_HOLD_S if is_abrupt else MAX_HOLD_S
    return Pause(start_s, end_s, bool(change <= limit and end_s - start_s <= longest_s))


def _find_duplicates(cells: Sequence[Cells]) -> NDArray[np.bool_]:
    """Whether each frame after the first repeats the one before it."""
    changes = np.array(list(map(_compute_change, cells, cells[1:])))
    peaks = np.array([np.abs(after - before).max() for before, after in pairwise(cells)])
    return (changes <= _DUPLICATE_FRACTION * changes.max()) & (peaks <= MOTION_LEVEL)


def _is_low_rate(times_s: Times, has_motion: NDArray[np.bool_], is_new: NDArray[np.bool_]) -> bool:
    """Whether every step with motion stands apart from the other changes. Slight motion at a normal
    rate also has steps that pass for duplicates, but not on both sides of its largest ones.
    """
    change_times_s, is_jump = times_s[1:][is_new], has_motion[is_new]
    intervals_s = np.diff(change_times_s)
    is_adjacent = (np.diff(np.flatnonzero(is_new)) == 1) & (intervals_s < 1 / MIN_FPS)
    is_isolated = not (is_adjacent & (is_jump[:-1] | is_jump[1:])).any()
    return is_isolated and bool(len(intervals_s) <= MIN_FPS * intervals_s.sum())


def inspect_window(window: Window, sampled: Iterable[int], mask: NDArray[np.bool_]) -> Inspection:
    """`sampled` indexes the window's frames that the model would take."""
    indices, selected = np.unique(list(sampled)), _select_cells(mask)
    frames = [window.frames[index] for index in indices]
    cells, times_s = _read_cells(frames, selected), np.array([time_s for time_s, _ in frames])
    pauses = tuple(
        _classify_pause(window.previous + window.frames, index, selected)
        for index in _find_pauses(window)
    )
    has_motion = np.array(list(map(_has_motion, cells, cells[1:])))
    if not has_motion.any():
        return Inspection(Quality(all(map(_is_uniform, cells)), pauses=pauses), None)
    is_new, duration_s = ~_find_duplicates(cells), window.edges_s[-1] - window.edges_s[0]
    is_dense = len(indices) >= min(len(window.frames), _MIN_SAMPLES_PER_S * duration_s)
    is_long_enough = duration_s >= 2 / MIN_FPS
    if not (is_dense and is_long_enough and _is_low_rate(times_s, has_motion, is_new)):
        return Inspection(Quality(has_smooth_motion=True, pauses=pauses), None)
    quality = Quality(jump_times_s=tuple(times_s[1:][has_motion].tolist()), pauses=pauses)
    # Without its duplicates, a cut between static scenes would fill the window and score as motion.
    if is_new.all() or any(map(_is_cut, cells, cells[1:])):
        return Inspection(quality, None)
    return Inspection(quality, indices[[True, *is_new]].tolist())
