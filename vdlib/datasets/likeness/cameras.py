"""Clips of one fixed camera: those whose unmoving edges lie in the same places."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from vdlib.datasets.groups import Pair
from vdlib.datasets.likeness.motion import cosines, spread

SAME_CAMERA = 0.35  # over twice the bar at which half of SCFD first joins two sources
_FIXED = 0.3  # the likeness of pictures half a clip apart, below which the camera moves
_STEADY, _NOISE_LEVELS = 2 / 3, 2  # or, in a scene of few edges, the share of pixels that stay
_BLACK_LEVEL = 24
_PASSING = 2  # of the dozen pictures, how many may lack an edge of the background
_NORM = 2048  # of a background; products of two stay exact in float32
_BLOCK = 512


def background(pictures: NDArray[np.uint8]) -> NDArray[np.int16] | None:
    """The direction of each edge that stays put. None if the camera moves or shows nothing."""
    grey = spread(pictures)
    falling, rising = grey[:, 1:, 1:] - grey[:, :-1, :-1], grey[:, 1:, :-1] - grey[:, :-1, 1:]
    # Faint edges count nearly as much as strong ones, so that lighting matters little.
    edges = np.stack([falling + rising, falling - rising], axis=1)
    edges = np.rint(edges * (32 / (np.sqrt(np.square(edges).sum(axis=1, keepdims=True)) + 2)))
    early, late = np.split(grey, 2)
    lit = np.maximum(early, late) > _BLACK_LEVEL
    stay = lit & (np.abs(early - late) <= _NOISE_LEVELS)
    steady = stay.sum(axis=(1, 2)) > _STEADY * lit.sum(axis=(1, 2))
    if (~steady & (cosines(*np.split(_without_lines(edges), 2)) < _FIXED)).sum() > _PASSING:
        return None
    edges.sort(axis=0)
    lasting = _without_lines(np.clip(0, edges[_PASSING], edges[-1 - _PASSING])).ravel()
    norm = np.sqrt(np.square(lasting).sum(dtype=np.float64))
    return np.rint(lasting * (_NORM / norm)).astype(np.int16) if norm else None


def _without_lines(edges: NDArray[np.float32]) -> NDArray[np.float32]:
    """Bars and news tickers run from side to side, and are common to unrelated videos."""
    for axis in (-1, -2):
        edges = edges - np.rint(edges.mean(axis=axis, keepdims=True))
    return edges


def same_camera(backgrounds: Sequence[NDArray[np.int16]], bar: float = SAME_CAMERA) -> list[Pair]:
    """Join sets of clips while the mean likeness of all pairs between two sets reaches `bar`.

    The mean, unlike the best pair, lets no chain of look-alikes grow into one giant group.
    """
    means, sizes = np.array(backgrounds, np.float32), np.ones(len(backgrounds))
    parent, least = list(range(len(means))), round(bar * _NORM**2)
    live, pairs = np.arange(len(means)), []

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    while nearest := sorted(_nearest(means, live, least)):
        for _, item, other in nearest:
            a, b = sorted((root(item), root(other)))
            if a != b and np.rint(means[a]) @ np.rint(means[b]) >= least:
                sizes[a] += sizes[b]
                means[a] += (means[b] - means[a]) * (sizes[b] / sizes[a])
                parent[b] = a
                pairs.append((a, b))
        # A set with no near set now cannot gain one when others merge.
        live = np.unique([root(item) for _, item, _ in nearest])
    return pairs


def _nearest(
    means: NDArray[np.float32], live: NDArray[np.int64], least: float
) -> Iterator[tuple[float, int, int]]:
    """Minus the likeness, a live set and its nearest, for those that have one near enough."""
    best, partner = np.zeros(len(live), np.float32), live.copy()
    blocks = [slice(first, first + _BLOCK) for first in range(0, len(live), _BLOCK)]
    for number, rows in enumerate(blocks):
        ours = np.rint(means[live[rows]])
        for columns in blocks[number:]:
            likeness = ours @ np.rint(means[live[columns]]).T
            if rows == columns:
                np.fill_diagonal(likeness, 0)
            for own, others, table in (rows, columns, likeness), (columns, rows, likeness.T):
                top = table.max(axis=1)
                better = np.flatnonzero((top > best[own]) & (top >= least))
                best[own][better] = top[better]
                partner[own][better] = live[others][table[better].argmax(axis=1)]
    near = best > 0
    return zip((-best[near]).tolist(), live[near].tolist(), partner[near].tolist(), strict=True)
