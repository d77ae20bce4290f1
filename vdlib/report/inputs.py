"""What the other stages wrote, read once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from vdlib.params import Params
from vdlib.stats.resampling import Runs
from vdlib.stats.results import Result, read_json
from vdlib.stats.seeds import rows_by_seed
from vdlib.tables import read_table

_METRICS = (
    "models",
    "probe",
    "robustness",
    "bootstrap",
    "anova",
    "transfer",
    "keyframes",
    "explain",
    "frames",
)


@dataclass(frozen=True)
class Inputs:
    params: Params
    data: Path
    metrics: dict[str, Result]  # by the stem of its file
    splits: pd.DataFrame  # with each clip's `sha256` and `length`
    keyframes: pd.DataFrame
    test: Runs  # the predictions for the clean test split
    transfer: dict[str, Runs]  # by dataset
    histories: dict[str, pd.DataFrame]
    plans: dict[str, Result]
    cases: dict[str, Result]
    efficiency: Result
    notes: dict[str, list[str]]  # by dataset
    problems: pd.DataFrame  # the videos that were not read whole
    audit: dict[str, Result]  # by dataset
    windows: pd.DataFrame

    @classmethod
    def read(cls, params: Params, data: Path, metrics: Path) -> Self:
        predictions = read_table(data / "predictions.csv")
        test = rows_by_seed(predictions, "test")
        foreign = predictions[predictions["split"] == "transfer"].groupby("dataset", sort=False)
        return cls(
            params,
            data,
            {name: read_json(metrics / f"{name}.json") for name in _METRICS},
            read_table(data / "splits.csv").merge(read_table(data / "frames.csv"), on="clip"),
            read_table(data / "keyframes.csv"),
            test,
            {name: rows_by_seed(rows, "transfer") for name, rows in foreign},
            {model: read_table(data / "models" / model / "history.csv") for model in test},
            {model: read_json(data / "plans" / f"{model}.json") for model in test},
            read_json(data / "explain" / "cases.json")["models"],
            read_json(data / "efficiency.json"),
            read_json(data / "notes.json"),
            read_table(data / "problems.csv"),
            read_json(data / "audit.json"),
            read_table(data / "windows.csv"),
        )

    @property
    def folds(self) -> int:
        return self.splits["fold"].nunique()

    @property
    def models(self) -> dict[str, Result]:
        """Each model's `val`, `test`, `test_by_seed` and `runs`."""
        return self.metrics["models"]["models"]

    @property
    def featured(self) -> str:
        """The model that validation chose, or the first where it could not choose."""
        return self.metrics["models"]["chosen"] or next(iter(self.models))

    def unconverged_runs(self, model: str) -> int:
        return sum(not run["converged"] for run in self.models[model]["runs"])
