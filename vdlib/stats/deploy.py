"""Which of a run's checkpoints to put to use. The test split has no say."""

import pandas as pd

from vdlib.stats.metrics import composite, measure
from vdlib.stats.seeds import choose, metrics_by_seed, rows_by_seed


def to_deploy(predictions: pd.DataFrame) -> tuple[str, int, int]:
    """The model that validation chooses, its best seed there, and the first fold.

    To choose among folds would be to choose the easiest validation clips.
    """
    val, fold = metrics_by_seed(predictions, "val"), predictions["fold"].min()
    model = chosen if isinstance(chosen := choose(val), str) else next(iter(val))
    runs = rows_by_seed(predictions[predictions["fold"] == fold], "val")[model]

    def merit(seed: str) -> tuple[float, float]:
        metrics = measure(runs[seed]["label"], runs[seed]["score"], runs[seed]["threshold"])
        return composite(metrics), -metrics["log_loss"]

    return model, int(max(runs, key=merit)), int(fold)
