"""What changes in a clip over time, in a form that survives re-encoding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

Thumbnails = Callable[[str], tuple[NDArray[np.float64], NDArray[np.uint8]]]

TICKS_PER_S = 24  # every clip is resampled to this rate
_LEVEL = 4  # units to a grey level
_NOISE = 1 * _LEVEL  # what compression alone does to one of 16 x 16 cells; more to smaller ones
_STILL = (3 * _LEVEL) ** 2  # a change of less energy is no movement
_LONGEST_GAP_S = 2.0
_BAR_LEVELS = 8
_SAMPLES = 12


@dataclass(frozen=True, eq=False)
class Footage:
    ticks: NDArray[np.float64]  # when each picture is shown
    pictures: NDArray[np.uint8]
    bars_px: tuple[float, float]  # above and below; left and right

    @property
    def length(self) -> int:
        return int(self.ticks[-1]) + 1


def spread(pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
    """A dozen pictures from start to end."""
    return pictures[np.arange(_SAMPLES) * (len(pictures) - 1) // (_SAMPLES - 1)].astype(np.float32)


def footage_of(times_s: NDArray[np.float64], pictures: NDArray[np.uint8]) -> Footage:
    # A jump of the clock must not turn a few frames into hours of ticks.
    gaps_s = np.diff(times_s, prepend=times_s[0]).clip(1e-6, _LONGEST_GAP_S)
    sample = spread(pictures)
    bars_px = _bar_px(sample), _bar_px(sample.swapaxes(1, 2))
    return Footage((gaps_s.cumsum() - gaps_s[0]) * TICKS_PER_S, pictures, bars_px)


def _bar_px(sample: NDArray[np.float32]) -> float:
    """The height of each of two plain bars, above and below the picture."""
    half = sample.shape[1] // 2
    away = np.abs(sample - sample[0, 0, 0])
    away = np.maximum(away[:, :half], away[:, : -half - 1 : -1])
    whole = int((away.max(axis=(0, 2)) > _BAR_LEVELS).argmax())
    if not 0 < whole < half * 3 // 4:
        return 0.0
    edge, inside = away[:, whole : whole + 2].sum(axis=(0, 2)).tolist()
    return whole + max(0.0, 1 - edge / max(inside, 1))


@lru_cache(16)
def _weights(side_px: int, bar_px: float, side: int) -> NDArray[np.float32]:
    """Cells x pixels: how much of each row of pixels lies in each row of cells between the bars."""
    cell_px = (side_px - 2 * bar_px) / side
    covered = np.clip(bar_px + np.arange(side + 1)[:, None] * cell_px - np.arange(side_px), 0, 1)
    return np.rint(np.diff(covered, axis=0) * (32 / cell_px)).astype(np.float32)


def cells(footage: Footage, start: int, stop: int, side: int) -> NDArray[np.float32]:
    """Ticks x side x side of whole numbers. The first and last pictures last for ever."""
    ticks = np.arange(start, stop)
    place = np.interp(ticks, footage.ticks, np.arange(len(footage.ticks)))
    place = np.rint(place * 16).astype(np.int64)
    first, before = place[0] // 16, place // 16
    pictures = footage.pictures[first : before[-1] + 2].astype(np.float32)
    rows, columns = (_weights(pictures.shape[1], bar_px, side) for bar_px in footage.bars_px)
    small = rows @ pictures @ columns.T
    small *= np.float32(_LEVEL) / np.outer(rows.sum(1), columns.sum(1))
    early, late = small[before - first], small[np.minimum(before - first + 1, len(small) - 1)]
    return np.rint(early + (late - early) * (place % 16 / 16).astype(np.float32)[:, None, None])


def changes(small: NDArray[np.float32], span: int, step: int = 1) -> NDArray[np.float32]:
    """From the mean of `span` ticks of `cells` to the next, less noise and changes of lighting."""
    count = len(small) - 2 * span + 1
    before, after = (
        reduce(np.add, (small[tick : tick + count : step] for tick in range(first, first + span)))
        for first in (0, span)
    )
    # A fade or a new exposure only adds a constant and a multiple of the picture.
    change, picture = centred(after - before), centred(after + before)
    gain = (_dots(change, picture) / energy(picture).clip(1)).astype(np.float32)
    change = np.rint((change - gain[:, None, None] * picture) / span)
    noise = _NOISE * small.shape[1] // 16
    return change - change.clip(-noise, noise)


def centred(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    means = pictures.mean(axis=(1, 2), dtype=np.float64, keepdims=True)
    return pictures - np.rint(means).astype(np.float32)


def moves(change: NDArray[np.float32]) -> NDArray[np.bool_]:
    return energy(change) >= _STILL


def energy(pictures: NDArray[np.float32]) -> NDArray[np.float64]:
    return _dots(pictures, pictures)


def cosines(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.float64]:
    """Between each picture of `a` and the one in its place in `b`; 0 where either is blank."""
    return _dots(a, b) / np.sqrt((energy(a) * energy(b)).clip(1))


def _dots(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.vecdot(*(x.reshape(len(x), -1).astype(np.float64) for x in (a, b)))
