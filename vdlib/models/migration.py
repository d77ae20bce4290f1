"""Fields that older checkpoints of format 1 lack, derived from those that they have."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

# The values with which those checkpoints were trained. They do not follow the training code.
_MAX_SCORES_PER_CLASS = 256
_PLATT_SHIFT_PRIOR_SD = 0.3

_MIN_SLOPE_DISTANCE = 0.01  # from 1, below which the class prior is numerically undetermined
_THRESHOLD_TOLERANCE = 0.002  # the error that the Platt optimiser's tolerance leaves in the prior


def _recover_class_prior(labels: np.ndarray, scores: np.ndarray, platt: Tensor) -> float:
    """Solve the optimality condition of `stats.calibration.platt` for its `share` argument."""
    slope, intercept = platt.tolist()
    if abs(1 - slope) < _MIN_SLOPE_DISTANCE:
        return float(labels.mean())
    shift = _PLATT_SHIFT_PRIOR_SD**2 * (labels - scores).sum()
    return round(float(1 + np.tanh((intercept - shift) / (1 - slope) / 2)) / 2, 4)


def recover_evaluated_threshold(
    metadata: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> float | None:
    """The threshold that training chose, or None if `metadata["threshold"]` is still that one.

    Calibration overwrote `threshold` but kept the validation scores, from which it is chosen again.
    """
    threshold = metadata["threshold"]
    negatives, positives = metadata.get("val_calm"), metadata.get("val_violent")
    if not (negatives and positives):
        return None
    is_complete = max(len(negatives), len(positives)) < _MAX_SCORES_PER_CLASS
    # A sample of the scores gives only an estimate. Calibration rounded to four decimals.
    if not is_complete and round(threshold, 4) != threshold:
        return None
    labels = np.repeat([0, 1], [len(negatives), len(positives)])
    scores = np.array([*negatives, *positives])
    if metadata["spec"]["head"] != "motion":
        from vdlib.stats.threshold import best_threshold

        evaluated = best_threshold(labels, scores)
    elif is_complete:
        evaluated = _recover_class_prior(labels, scores, weights["head.calibration"])
    else:
        evaluated = float(labels.mean())
    return evaluated if abs(evaluated - threshold) > _THRESHOLD_TOLERANCE else None
