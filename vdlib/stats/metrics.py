"""Every metric of a binary classifier, over any number of weightings of the clips at once.

Violent (label 1) is the positive class. A metric is NaN where it is undefined.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

METRICS = (
    "accuracy", "precision", "recall", "specificity", "f1", "mcc", "g_mean", "pr_auc", "roc_auc",
    "log_loss", "brier",
)  # fmt: skip
LOWER_IS_BETTER = ("log_loss", "brier")
COUNTS = ("tp", "fp", "tn", "fn")
BINS = 10  # of equal width, in which scores are held against what they predict

WHY_UNDEFINED = {
    "precision": "no clip is called violent",
    "recall": "no clip is violent",
    "specificity": "every clip is violent",
    "f1": "no clip is violent or called violent",
    "mcc": "the labels hold one class",
    "g_mean": "the labels hold one class",
    "pr_auc": "the labels of a fold hold one class",
    "roc_auc": "the labels of a fold hold one class",
    "composite": "the labels of a fold hold one class",
}


def checked(label: ArrayLike, score: ArrayLike) -> tuple[NDArray[np.bool_], Floats]:
    """Labels as booleans and scores as float64, so that no threshold is rounded to meet them."""
    labels, scores = np.asarray(label), np.asarray(score, dtype=np.float64)
    if labels.ndim != 1 or labels.shape != scores.shape or not labels.size:
        raise ValueError(
            f"labels {labels.shape} and scores {scores.shape} should have one shape, (clips,), "
            "with at least one clip"
        )
    if (wrong := (labels != 0) & (labels != 1)).any():
        raise ValueError(f"a label is {labels[wrong][0]}; it should be 0 or 1")
    if (wrong := ~((scores >= 0) & (scores <= 1))).any():
        raise ValueError(f"a score is {scores[wrong][0]}; it should be from 0 to 1")
    return labels == 1, scores


def _ratio(top: Floats, bottom: Floats, otherwise: float = np.nan) -> Floats:
    return np.divide(top, bottom, out=np.full_like(top, otherwise), where=bottom > 0)


def mcc(tp: Floats, fp: Floats, tn: Floats, fn: Floats) -> Floats:
    """Undefined where the labels hold one class; 0 where only the decisions do, as scikit-learn."""
    labels, decisions = (tp + fn) * (tn + fp), (tp + fp) * (tn + fn)
    value = _ratio(tp * tn - fp * fn, np.sqrt(labels * decisions), otherwise=0.0)
    return np.where(labels > 0, value, np.nan)


def counts_from_top(
    violent: NDArray[np.bool_], score: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The distinct scores from the highest down, and tp and fp with each as the threshold."""
    order = np.argsort(-score)
    score, weights = score[order], weights[:, order]
    last_of_tie = np.flatnonzero(np.append(np.diff(score) < 0, True))
    tp = np.cumsum(weights * violent[order], axis=1)[:, last_of_tie]
    return score[last_of_tie], tp, np.cumsum(weights, axis=1)[:, last_of_tie] - tp


def _areas(violent: NDArray[np.bool_], score: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Average precision and ROC-AUC."""
    _, tp, fp = counts_from_top(violent, score, weights)
    new_tp, new_fp = np.diff(tp, prepend=0), np.diff(fp, prepend=0)
    pairs = tp[:, -1] * fp[:, -1]
    pr_auc = _ratio((new_tp * _ratio(tp, tp + fp, otherwise=0.0)).sum(axis=1), tp[:, -1])
    roc_auc = _ratio((new_fp * (tp - new_tp / 2)).sum(axis=1), pairs)
    return np.where(pairs > 0, pr_auc, np.nan), roc_auc


def measure_weighted(
    label: ArrayLike,
    score: ArrayLike,
    threshold: ArrayLike,
    weights: Floats,
    fold: ArrayLike | None = None,
) -> dict[str, Floats]:
    """METRICS and COUNTS, each (draws,), for `weights` (draws, clips): how often a clip counts.

    `threshold` is one number or one per clip. Each fold has its own model, whose scores rank
    only against each other, so the two areas are averaged over folds and the rest is pooled.
    """
    violent, scores = checked(label, score)
    called = scores >= np.asarray(threshold, dtype=np.float64)
    cells = [violent & called, ~violent & called, ~violent & ~called, violent & ~called]
    tp, fp, tn, fn = (weights[:, cell].sum(axis=1) for cell in cells)
    total = tp + fp + tn + fn
    recall, specificity = _ratio(tp, tp + fn), _ratio(tn, tn + fp)

    folds = np.zeros(len(scores)) if fold is None else np.asarray(fold)
    members = (folds == name for name in np.unique(folds))
    areas = [_areas(violent[inside], scores[inside], weights[:, inside]) for inside in members]
    pr_auc, roc_auc = np.mean(areas, axis=0)

    # Clipped as in scikit-learn, so that a saturated wrong score costs 36 and not infinity.
    eps = np.finfo(np.float64).eps
    loss = -np.log(np.clip(np.where(violent, scores, 1 - scores), eps, 1 - eps))
    return {
        "accuracy": _ratio(tp + tn, total),
        "precision": _ratio(tp, tp + fp),
        "recall": recall,
        "specificity": specificity,
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
        "mcc": mcc(tp, fp, tn, fn),
        "g_mean": np.sqrt(recall * specificity),
        "pr_auc": pr_auc,
        "roc_auc": roc_auc,
        "log_loss": _ratio((weights * loss).sum(axis=1), total),
        "brier": _ratio((weights * (scores - violent) ** 2).sum(axis=1), total),
        "tp": tp,
        "fp": fp,
        "tn": tn,
        "fn": fn,
    }


def measure(
    label: ArrayLike, score: ArrayLike, threshold: ArrayLike, fold: ArrayLike | None = None
) -> dict[str, float]:
    """METRICS and COUNTS with every clip counted once; violent where `score >= threshold`."""
    values = measure_weighted(label, score, threshold, np.ones((1, np.size(label))), fold)
    return {name: int(v[0]) if name in COUNTS else float(v[0]) for name, v in values.items()}


def composite(metrics: Mapping[str, float]) -> float:
    """The validation score by which checkpoints and models are chosen."""
    return (metrics["mcc"] + metrics["f1"] + metrics["pr_auc"]) / 3


@dataclass(frozen=True)
class Reliability:
    """The bins that hold a score, ascending. Each field is (bins,)."""

    low: Floats  # a bin holds the scores above this, up to 1 / BINS more; the first also holds 0
    count: NDArray[np.intp]
    mean_score: Floats
    violent_share: Floats

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.mean_score - self.violent_share), weights=self.count))

    @property
    def constant_brier(self) -> float:
        """The Brier score of always saying the share of violent clips."""
        share = float(np.average(self.violent_share, weights=self.count))
        return share * (1 - share)


def reliability(label: ArrayLike, score: ArrayLike) -> Reliability:
    violent, scores = checked(label, score)
    places = np.searchsorted(np.arange(1, BINS) / BINS, scores)
    held, member, count = np.unique(places, return_inverse=True, return_counts=True)
    mean_score, share = (np.bincount(member, values) / count for values in (scores, violent))
    return Reliability(held / BINS, count, mean_score, share)
