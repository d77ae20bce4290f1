"""The decision threshold, chosen on validation scores."""

import numpy as np
from numpy.typing import ArrayLike

from vdlib.stats.metrics import Floats, checked, counts_from_top, mcc

# Equal MCCs from different counts can differ in their last bits.
_TIE = 1e-12
_CROSS_FIT_PARTITIONS = 10
_UNTUNED_THRESHOLD = 0.5


def best_threshold(label: ArrayLike, score: ArrayLike) -> float:
    """The threshold of highest MCC; of ties, the middle of the widest gap between two scores.

    Of equally wide gaps the lowest is taken. Where the scores are all equal, or every gap has a
    negative MCC, it is half the lowest score: every clip is violent and the MCC is 0.
    """
    violent, scores = checked(label, score)
    if violent.all() or not violent.any():
        raise ValueError(f"a threshold needs both classes, but every label is {int(violent[0])}")
    levels, (tp,), (fp,) = counts_from_top(violent, scores, np.ones((1, len(scores))))
    quality = mcc(tp, fp, fp[-1] - fp, tp[-1] - tp)[:-1]
    if not (quality >= 0).any():
        return float(levels[-1] / 2)
    best = np.flatnonzero(quality >= quality.max() - _TIE)[::-1]
    gap = best[np.argmax(levels[best] - levels[best + 1])]
    above, below = levels[gap], levels[gap + 1]
    # The middle of two adjacent floats can round down onto the lower one.
    return float(max((above + below) / 2, np.nextafter(below, above)))


def cross_fit_thresholds(
    label: ArrayLike, score: ArrayLike, group: ArrayLike, fold: ArrayLike
) -> Floats:
    """For each clip, the `best_threshold` of its fold's clips outside its partition of the groups.

    A fold's groups go to ten partitions in turn, in sorted order. Where the other partitions hold
    one class, the threshold is 0.5.
    """
    violent, scores = checked(label, score)
    groups, folds = np.asarray(group), np.asarray(fold)
    thresholds = np.full(len(scores), _UNTUNED_THRESHOLD)
    for rows in (np.flatnonzero(folds == name) for name in np.unique(folds)):
        partitions = np.unique(groups[rows], return_inverse=True)[1] % _CROSS_FIT_PARTITIONS
        for partition in range(partitions.max() + 1):
            held_out, tuning = rows[partitions == partition], rows[partitions != partition]
            if 0 < violent[tuning].sum() < len(tuning):
                thresholds[held_out] = best_threshold(violent[tuning], scores[tuning])
    return thresholds
