"""Whether a baseline gave the answers that vdlib did."""

from collections.abc import Mapping

import numpy as np

# The most that the answers may differ: on average, and any one of them. Decoders scale pictures
# with different filters, and that is nearly all of the difference.
TOLERANCES = {
    "score": (0.02, 0.15),
    "features": (0.01, 0.05),
    "probe": (0.05, 0.25),  # the worst of hundreds of scores, each after its own training
    "finetune": (0.03, 0.08),
    "robustness": (0.02, 0.15),
    "scan": (0.03, 0.15),
}


def _differences(job: str, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if theirs.ndim > ours.ndim:
        # One row an epoch. Rounding can tip which epoch is kept, so the nearest stands for it.
        return min((_differences(job, ours, row) for row in theirs), key=np.mean)
    if ours.shape != theirs.shape:
        raise ValueError(f"answers are shaped {ours.shape} and {theirs.shape}")
    if job == "features":  # each frame's cosine distance
        norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        return 1 - (ours * theirs).sum(axis=1) / norms
    return np.abs(ours - theirs)


def compare(job: str, ours: Mapping, theirs: Mapping, count: int | None = None) -> dict:
    """The `mean` and `most` difference, and `agrees`. `theirs` may hold just `count` answers."""
    try:
        if len(theirs) != (count or len(ours)) or not theirs.keys() <= ours.keys():
            raise ValueError(f"only one way has {sorted(ours.keys() ^ theirs.keys())[:5]}")
        pairs = ((np.asarray(ours[key], float), np.asarray(theirs[key], float)) for key in theirs)
        found = np.concatenate([_differences(job, *pair) for pair in pairs])
        if not np.isfinite(found).all():
            raise ValueError("an answer is not a number")
    except ValueError as error:
        return {"agrees": False, "cause": str(error)}
    mean, most = float(found.mean()), float(found.max())
    agrees = mean <= TOLERANCES[job][0] and most <= TOLERANCES[job][1]
    return {"agrees": agrees, "mean": round(mean, 5), "most": round(most, 5)}


def compare_epochs(job: str, whole: Mapping, begun: Mapping, count: int) -> dict:
    """Two baselines, epoch by epoch, as far as the one that stopped early has gone."""
    same = {key: np.ravel(own[: len(begun.get(key, own))]) for key, own in whole.items()}
    return compare(job, same, {key: np.ravel(own) for key, own in begun.items()}, count)


def control(job: str, ours: Mapping) -> dict:
    """Our answers against those of the next clip, window or epoch. A telling check refuses that."""
    values = [np.asarray(own) for own in ours.values()]
    if job == "features":
        pairs = zip(values, values[1:] + values[:1], strict=True)
        moved = [np.resize(other, own.shape) for own, other in pairs]
    else:
        moved = [np.roll(own, 1) for own in values]
    return compare(job, ours, dict(zip(ours, moved, strict=True)))
