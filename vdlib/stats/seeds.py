"""From a table of predictions to the metrics of each model and seed, and their mean over seeds."""

import math
import statistics
from collections.abc import Iterable, Mapping

import pandas as pd

from vdlib.stats.metrics import METRICS, WHY_UNDEFINED, composite, measure
from vdlib.stats.results import NOISE, Result, Undefined, Value

CLEAN = "clean"
STUDY_CONDITIONS = (CLEAN, "dark", "bright", "noise", "blur", "jpeg", "drop", "early", "late")
FURTHER_CONDITIONS = ("cut", "flicker", "shake", "pan", "fps_12", "fps_25", "fps_60")
# These show nothing violent, whatever the clip's label says.
BLANK_CONDITIONS = ("freeze", "black")
VALIDATION_METRICS = ("composite", *METRICS)

BySeed = Mapping[str, Mapping[str, Value]]  # seed, then metric


def rows_by_seed(
    predictions: pd.DataFrame, split: str, condition: str = CLEAN
) -> dict[str, dict[str, pd.DataFrame]]:
    """The rows of each model, in order of first appearance, and of each seed, ascending."""
    rows = predictions[(predictions["split"] == split) & (predictions["condition"] == condition)]
    if len(datasets := sorted(rows["dataset"].unique())) > 1:
        raise ValueError(f"the predictions should be of one dataset, not of {', '.join(datasets)}")
    # Sorted, so that sums and resamples do not depend on the order of the table.
    rows = rows.sort_values(["seed", "clip", "fold"])
    runs = {}
    for model in predictions["model"].unique():
        own = rows[rows["model"] == model]
        if own.empty:
            raise ValueError(f"{model} has no predictions for split {split}, condition {condition}")
        runs[model] = {str(seed): run for seed, run in own.groupby("seed")}
    return runs


def _measure_run(run: pd.DataFrame) -> dict[str, Value]:
    values = measure(run["label"], run["score"], run["threshold"], run["fold"])
    values["composite"] = composite(values)
    return {
        name: Undefined(WHY_UNDEFINED[name]) if math.isnan(value) else value
        for name, value in values.items()
    }


def metrics_by_seed(
    predictions: pd.DataFrame, split: str, condition: str = CLEAN
) -> dict[str, BySeed]:
    """Every metric and count, and the composite, for each model and seed over all its folds."""
    return {
        model: {seed: _measure_run(run) for seed, run in runs.items()}
        for model, runs in rows_by_seed(predictions, split, condition).items()
    }


def seed_values(by_seed: BySeed, metric: str) -> list[float] | Undefined:
    """The metric of every seed. Leaving out a seed that has none would flatter the model."""
    values = []
    for seed, metrics in by_seed.items():
        value = metrics[metric]
        if isinstance(value, Undefined):
            return Undefined(f"seed {seed}: {value.reason}")
        values.append(value)
    return values


def seed_mean(by_seed: BySeed, metric: str) -> Value:
    values = seed_values(by_seed, metric)
    return values if isinstance(values, Undefined) else statistics.fmean(values)


def _sd(by_seed: BySeed, metric: str) -> Value:
    values = seed_values(by_seed, metric)
    if isinstance(values, Undefined):
        return values
    return statistics.stdev(values) if len(values) > 1 else Undefined("one seed")


def spreads(by_seed: BySeed, metrics: Iterable[str]) -> Result:
    return {name: {"mean": seed_mean(by_seed, name), "sd": _sd(by_seed, name)} for name in metrics}


def choose(validation: Mapping[str, BySeed]) -> str | Undefined:
    """The model of the highest seed-mean composite; of ties, the first."""
    scores = {}
    for model, by_seed in validation.items():
        score = seed_mean(by_seed, "composite")
        if isinstance(score, Undefined):
            return Undefined(f"{model} has no validation composite: {score.reason}")
        scores[model] = score
    return next(model for model, score in scores.items() if score >= max(scores.values()) - NOISE)
