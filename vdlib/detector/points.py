"""The operating points of a checkpoint, from the scores of its validation clips."""

import numpy as np

from vdlib.errors import InputError
from vdlib.models.checkpoint import Card

SENSITIVITIES = ("low", "medium", "high")
_LOW_FALSE_ALARMS = 0.02
_HIGH_RECALL = 0.95


def get_evaluated_threshold(card: Card) -> float:
    """The threshold that training chose, whether or not the checkpoint has been calibrated."""
    return card.threshold if card.evaluated_threshold is None else card.evaluated_threshold


def threshold_at(card: Card, sensitivity: str) -> float:
    """`medium` is the checkpoint's threshold. `low` is at least, and `high` at most, both that and
    the evaluated threshold."""
    if sensitivity == "medium":
        return card.threshold
    if not card.val_calm:
        raise InputError(
            "this checkpoint holds no validation scores, so it has only the sensitivity medium; "
            "`dvc repro` trains one that does"
        )
    thresholds = card.threshold, get_evaluated_threshold(card)
    if sensitivity == "low":
        return max(*thresholds, float(np.quantile(card.val_calm, 1 - _LOW_FALSE_ALARMS)))
    return min(*thresholds, float(np.quantile(card.val_violent, 1 - _HIGH_RECALL)))
