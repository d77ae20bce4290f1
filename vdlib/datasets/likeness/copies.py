"""Whether two clips hold the same footage: they look alike, and they change alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vdlib.datasets.likeness.candidates import candidates
from vdlib.datasets.likeness.motion import (
    TICKS_PER_S,
    Footage,
    Thumbnails,
    cells,
    centred,
    changes,
    cosines,
    energy,
    footage_of,
    moves,
)
from vdlib.progress import progress

_REACH = 6 * TICKS_PER_S  # compared on each side of a suggested moment
_SLACK = 3  # ticks by which the suggestion may be off
_CELLS = 32
_SAME_LOOKS = 0.9
# The span of a change, and the likeness to be reached in three quarters of the ticks with movement.
_SAME_CHANGE = 2, 0.72
_SAME_CHANGE_IF_SPARSE = 3, 0.6
_SPARSE_FPS = 8
_ONE_PATTERN = 0.8
_MOST = 2 / 3
_CHECKS = 6  # places at which two long videos must agree to be one video


class Copy(NamedTuple):
    a: int
    b: int
    whole: bool  # the shared footage is most of both


def find_copies(
    keys: Sequence[str],
    sides: Sequence[int],
    signed: Mapping[str, NDArray[np.uint64]],
    thumbnails: Thumbnails,
) -> Iterator[Copy]:
    """Pairs of places in `keys`, of unequal `sides`, that share footage."""
    pairs = [
        (a, b, at_a, at_b) if len(signed[keys[a]]) >= len(signed[keys[b]]) else (b, a, at_b, at_a)
        for a, b, at_a, at_b in candidates([signed[key] for key in keys], sides)
    ]
    # Sorted by the longer clip, a long video is read once for all that were cut from it.
    read = lru_cache(2)(lambda clip: footage_of(*thumbnails(keys[clip])))
    for a, b, at_a, at_b in progress(sorted(pairs), "copies", "pair"):
        long, short, lead = read(a), read(b), at_a - at_b
        # Compression can blur a thin bar until it is seen in only one of the two.
        for bars_px in dict.fromkeys([short.bars_px, long.bars_px]):
            if _same_around(long, framed := replace(short, bars_px=bars_px), at_a, lead):
                yield Copy(a, b, _same_throughout(long, framed, lead))
                break


def _shared(a: Footage, b: Footage, lead: int) -> tuple[int, int]:
    """The ticks of `a` that `b` covers, if it starts `lead` ticks later."""
    return max(0, lead), min(a.length, b.length + lead)


def _same_throughout(a: Footage, b: Footage, lead: int) -> bool:
    start, stop = _shared(a, b, lead)
    if stop - start < _MOST * max(a.length, b.length):
        return False
    places = [start + (stop - start) * (2 * n + 1) // (2 * _CHECKS) for n in range(_CHECKS)]
    return stop - start <= _REACH or (
        sum(_same_around(a, b, at, lead) is False for at in places) <= (1 - _MOST) * _CHECKS
    )


def _same_around(a: Footage, b: Footage, at: int, lead: int) -> bool | None:
    """Compare `a` around a tick with `b`. None if they look alike but too little moves to tell."""
    sparse = any(len(clip.ticks) * TICKS_PER_S < clip.length * _SPARSE_FPS for clip in (a, b))
    span, bar = _SAME_CHANGE_IF_SPARSE if sparse else _SAME_CHANGE
    start, stop = _shared(a, b, lead)
    start = max(start, at - _REACH)
    stop = max(min(stop, at + _REACH), start + 2 * span)
    ours = cells(a, start, stop, _CELLS)
    theirs = cells(b, start - lead - _SLACK, stop - lead + _SLACK, _CELLS)
    view, other = _view(ours), _view(theirs[_SLACK:-_SLACK])
    verdicts = [
        _change_alike(changes(ours, span), changes(theirs[..., ::mirror], span), bar)
        for mirror in (1, -1)
        if cosines(view, other[..., ::mirror]) >= _SAME_LOOKS
    ]
    return any(verdicts) or (None if None in verdicts else False)


def _view(small: NDArray[np.float32]) -> NDArray[np.float32]:
    """The picture over all ticks, less its rim, which may hold the blurred edge of a bar."""
    return centred(small[:, 2:-2, 2:-2].sum(axis=0, keepdims=True))


def _change_alike(
    ours: NDArray[np.float32], theirs: NDArray[np.float32], bar: float
) -> bool | None:
    """`theirs` has _SLACK more ticks at each end, and is tried at every shift."""
    ticks = np.flatnonzero(moves(ours) | moves(theirs[_SLACK:-_SLACK]))
    if not len(ticks):
        return None
    ours = ours[ticks]
    for shift in sorted(range(-_SLACK, _SLACK + 1), key=abs):
        alike = cosines(ours, theirs[ticks + _SLACK + shift])
        if np.sort(alike)[len(ticks) // 4] >= bar:
            # A cut or a blinking lamp is one pattern, the same whenever it is filmed.
            agreed = ours[alike >= bar]
            varied = np.abs(cosines(agreed[[energy(agreed).argmax()]], agreed)) < _ONE_PATTERN
            return True if varied.any() else None
    return False
