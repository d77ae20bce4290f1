"""Trained models on datasets that they never saw, with weights and thresholds unchanged."""

from itertools import product
from pathlib import Path

import pandas as pd

from vdlib.params import Params
from vdlib.runtime import start_runtime
from vdlib.store.frames import Frames
from vdlib.training.predict import predict_fold


def transfer(
    clips: pd.DataFrame, folds: int, models: Path, params: Params, project: Path
) -> pd.DataFrame:
    """Predictions, with the split `transfer`, for the clips that the audit has left in."""
    runtime, predictions = start_runtime(params.runtime, scoring=True), []
    for name, model, fold in product(params.transfer, params.models, range(folds)):
        rows = clips[clips["dataset"] == name].assign(fold=fold, split="transfer")
        frames = Frames.of(params, project, name)
        predictions.append(
            predict_fold(models / model, params.seeds, rows, frames, params.predict, runtime)
        )
    return pd.concat(predictions)
