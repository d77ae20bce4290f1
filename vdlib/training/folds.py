"""Between the table of splits and the table of predictions."""

from collections.abc import Callable

import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike

from vdlib.clips.views import View
from vdlib.store.frames import Clip, clips_of
from vdlib.tables import PREDICTION_COLUMNS
from vdlib.training.parts import Batches, Features
from vdlib.training.trainer import Feed


def side(splits: pd.DataFrame, name: str) -> pd.DataFrame:
    return splits[splits["split"] == name]


def feed_of(
    fold: pd.DataFrame,
    clean: Callable[[Clip], View],
    draw: Callable[[Clip, Generator], View],
    features: Callable[[Batches, bool], Features],
) -> Feed:
    """What the trainer may see of one fold's rows, which is nothing of the test side."""
    train, val = side(fold, "train"), side(fold, "val")
    return Feed(
        clips_of(train),
        train["label"].to_numpy(),
        [(clip, clean(clip)) for clip in clips_of(val)],
        val["label"].to_numpy(),
        draw,
        features,
    )


def prediction_rows(
    rows: pd.DataFrame, model: str, seed: int, score: ArrayLike, threshold: float
) -> pd.DataFrame:
    """Rows of the splits, each with its `condition`, as rows of the predictions."""
    return rows.assign(model=model, seed=seed, score=score, threshold=threshold)[PREDICTION_COLUMNS]
