"""The few pairs of clips that may share footage, found without comparing every pair."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vdlib.datasets.likeness.motion import Footage, cells, changes, moves

_CELLS = 16  # on a side of the picture
_SPAN = 6  # ticks; long, so that it matters little where a signature starts
_STEP = 3  # ticks from one signature to the next
_BITS = 256
_SORTS = 32
_NEIGHBOURS = 4  # in each sorted order
_NEAR_BITS = 48  # between the two signatures that suggest a pair
_ALIKE_BITS = 72  # on average, around them
_PROBES, _REACH = 8, 48  # how many signatures are compared around them, and how far to each side
_PER_CLIP = 5
_CHUNK = 1024

# NumPy promises the same raw bits in every version, which it does not for distributions.
_RANDOM = np.random.PCG64(0).random_raw((_CELLS**2 + _SORTS, _BITS))
_PLANES = (_RANDOM[: _CELLS**2] % 2).astype(np.float32) * 2 - 1
_SORT_BYTES = _RANDOM[_CELLS**2 :, : _BITS // 8].argsort(axis=1)[:, :4]


def signatures(footage: Footage) -> NDArray[np.uint64]:
    """256 bits for every eighth of a second, of two changes in a row; zero where nothing moves."""
    count = max(1, (footage.length - 3 * _SPAN) // _STEP + 1)
    signed = np.empty((count, _BITS // 64), np.uint64)
    for first in range(0, count, _CHUNK):
        last = min(first + _CHUNK, count) - 1
        small = cells(footage, first * _STEP, last * _STEP + 3 * _SPAN, _CELLS)
        change = changes(small, _SPAN, _STEP)
        moving, lag = moves(change), _SPAN // _STEP
        # Folded down the middle, a mirrored copy looks the same.
        folded = (change + change[:, :, ::-1])[:, :, : _CELLS // 2].reshape(len(change), -1)
        sides = np.hstack([folded[:-lag], folded[lag:]]) @ _PLANES > 0
        sides[~(moving[:-lag] | moving[lag:])] = False
        signed[first : last + 1] = np.packbits(sides, axis=1).view(np.uint64)
    return signed


def candidates(
    signed: Sequence[NDArray[np.uint64]], sides: Sequence[int]
) -> list[tuple[int, int, int, int]]:
    """Two clips of unequal `sides`, and the tick in each at which they seem to show one moment."""
    lengths = np.array([len(clip) for clip in signed])
    bounds, owner = np.r_[0, lengths.cumsum()], np.arange(len(signed)).repeat(lengths)
    bits, best = np.concatenate(signed), np.empty((3, 0), np.int64)
    for a, b in _near(bits, np.array(sides, np.int32)[owner]):
        # One of the hits that align two clips in the same way is enough.
        pair = owner[a] * len(signed) + owner[b]
        once = np.unique(pair * (2 * len(bits)) + (b - a), return_index=True)[1]
        a, b = a[once], b[once]
        distance = _distance_around(bits, bounds, owner, a, b)
        found = np.stack([distance, a, b])[:, distance <= _ALIKE_BITS]
        best = _closest(np.hstack([best, found]), owner)
    clips = owner[best[1:]]
    return list(map(tuple, np.vstack([clips, (best[1:] - bounds[clips]) * _STEP]).T.tolist()))


def _differing(a: NDArray[np.uint64], b: NDArray[np.uint64]) -> NDArray[np.int16]:
    count = np.bitwise_count(a ^ b)
    return count[:, 0].astype(np.int16) + count[:, 1] + count[:, 2] + count[:, 3]


def _near(bits: NDArray[np.uint64], side: NDArray[np.int32]) -> Iterator[NDArray[np.int64]]:
    """For each sort by a few of the bits, 2 x pairs of like signatures that land side by side."""
    rows = np.flatnonzero(bits.any(axis=1))
    for chosen in _SORT_BYTES:
        keys = bits.view(np.uint8)[:, chosen].copy().view("<u4")[rows, 0].astype(np.int64)
        order = np.sort(keys << 31 | rows) & (2**31 - 1)
        hits = [np.empty((2, 0), np.int64)]
        for first in range(0, len(order), 32 * _CHUNK):
            part = order[first : first + 32 * _CHUNK + _NEIGHBOURS]
            ranked, sides = bits.take(part, axis=0), side[part]
            for gap in range(1, _NEIGHBOURS + 1):
                near = _differing(ranked[:-gap], ranked[gap:]) <= _NEAR_BITS
                at = np.flatnonzero(near & (sides[:-gap] != sides[gap:]))
                hits.append(np.sort([part[at], part[at + gap]], axis=0))
        yield np.hstack(hits)


def _distance_around(
    bits: NDArray[np.uint64],
    bounds: NDArray[np.int64],
    owner: NDArray[np.int64],
    a: NDArray[np.int64],
    b: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Mean differing bits before and after two signatures: a shared title agrees only briefly."""
    back = np.minimum(a - bounds[owner[a]], b - bounds[owner[b]]).clip(max=_REACH)
    on = (np.minimum(bounds[owner[a] + 1] - a, bounds[owner[b] + 1] - b) - 1).clip(max=_REACH)
    total, count = np.zeros(len(a), np.int64), np.zeros(len(a), np.int64)
    shifts = [(back + on) * probe // (_PROBES - 1) - back for probe in range(_PROBES)]
    for shift in (np.zeros_like(a), *shifts):
        ours, theirs = bits.take(a + shift, axis=0), bits.take(b + shift, axis=0)
        total += _differing(ours, theirs)
        count += (ours[:, 0] | theirs[:, 0]) != 0
    return total // count.clip(1)


def _closest(found: NDArray[np.int64], owner: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of columns (distance, a, b), the best of each pair, if among the best of either clip."""
    found = found[:, np.lexsort(found[::-1])]
    pair = owner[found[1]] * len(owner) + owner[found[2]]
    found = found[:, np.sort(np.unique(pair, return_index=True)[1])]
    ends = owner[found[1:]].T.ravel()
    order = ends.argsort(kind="stable")
    rank = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    return found[:, np.unique(order[rank < _PER_CLIP] // 2)]
