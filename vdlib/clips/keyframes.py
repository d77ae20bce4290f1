"""A clip's keyframes: the frames nearest the centres of its clustered embeddings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vdlib.clips.sampling import at_most
from vdlib.params import KeyframesParams

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]

_MAX_STEPS = 30
# Ward's tree costs the square of its frames, so a long clip's is grown on an even sample.
_TREE_FRAMES = 1024
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Keyframes:
    """Rows of the embeddings, ascending, and what decided their number if the elbow did not."""

    rows: tuple[int, ...]
    bound: Literal["none", "still", "limit"]


def grid(most: int, ratio: float) -> Iterator[int]:
    """The values of K to try, from 1 to `most`."""
    count = 1
    while count < most:
        yield count
        count = max(count + 1, round(count * ratio))
    yield most


def _centres(points: Floats, labels: Labels) -> Floats:
    """The mean of each cluster that has a point."""
    members = np.unique(labels)[:, None] == labels
    return (members / members.sum(axis=1, keepdims=True)) @ points


def _k_means(points: Floats, centres: Floats) -> tuple[Labels, Floats]:
    """Lloyd's steps on unit points. Returns each one's cluster and squared distance to its centre.

    scikit-learn takes longer to set up a fit than a clip's whole grid takes here.
    """
    before = None
    for _ in range(_MAX_STEPS):
        distances = 1 - 2 * points @ centres.T + np.square(centres).sum(axis=1)
        labels = distances.argmin(axis=1)
        if np.array_equal(labels, before):  # type: ignore[arg-type]
            break
        before, centres = labels, _centres(points, labels)
    return labels, distances.min(axis=1)


def _starts(points: Floats, counts: list[int]) -> Iterator[Floats]:
    """Centres to start from for each K, cut from Ward's tree, so that nothing is random."""
    from scipy.cluster.hierarchy import ward  # slow to import, and most models never get here

    sample = points[list(at_most(range(len(points)), _TREE_FRAMES))]
    size = len(sample)
    distances = np.sqrt((2 - 2 * sample @ sample.T).clip(0))
    labels, cuts = np.arange(size), {size: np.arange(size)}
    for step, (left, right) in enumerate(ward(distances[np.triu_indices(size, 1)])[:, :2]):
        labels = np.where((labels == left) | (labels == right), size + step, labels)
        cuts[size - step - 1] = labels
    return (_centres(sample, cuts[count]) for count in counts)


def choose_keyframes(embeddings: NDArray[Any], params: KeyframesParams) -> Keyframes:
    """Cluster frames x features by cosine distance, with K at the elbow of the inertia curve.

    The elbow is the point farthest below the chord from K = 1 to K = N, where the inertia is 0.
    """
    points = embeddings.astype(np.float64)
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(_ROUNDING)
    centre, length = points.mean(axis=0), len(points)
    # The mean cosine distance of unit points from their centre is 1 less the centre's length.
    if 1 - np.linalg.norm(centre) <= params.still + _ROUNDING or not points.any():
        return Keyframes((int((points @ centre).argmax()),), "still")
    total, most = length * (1 - centre @ centre), min(length, params.max_keyframes)
    counts = list(grid(most, params.grid_ratio))
    best_gap, best = _ROUNDING, None
    for count, start in zip(counts, _starts(points, counts), strict=True):
        chord = 1 - (count - 1) / max(1, length - 1)
        if best and chord <= best_gap:
            break  # even an inertia of 0 could not lie farther below
        latest = count, *_k_means(points, start)
        if (gap := chord - latest[2].sum() / total) > best_gap:
            best_gap, best = gap, latest
    # A curve with no elbow is of frames that all differ alike, and each of them counts.
    count, labels, distances = best or latest
    nearest = np.lexsort([distances.round(9), labels])
    rows = nearest[np.unique(labels[nearest], return_index=True)[1]]
    return Keyframes(tuple(sorted(rows.tolist())), "limit" if count == most else "none")
