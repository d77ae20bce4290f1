"""Whether runs on one split differ: the paired group jackknife, with Holm's correction."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import pandas as pd

from vdlib.errors import InputError
from vdlib.params import BootstrapParams
from vdlib.stats.jackknife import apply_holm, compute_replicates, estimate_difference
from vdlib.stats.resampling import shared_clips
from vdlib.stats.results import Result, Undefined, difference
from vdlib.stats.seeds import CLEAN, metrics_by_seed, rows_by_seed, seed_mean
from vdlib.stats.threshold import cross_fit_thresholds

Entry = tuple[str, str]  # a run and one of its models

# Its threshold is the fraction of violent clips, which is not tuned on validation scores.
_UNTUNED_MODEL = "motion"


def pair_up(held: Mapping[str, Sequence[str]], asked: Sequence[str]) -> list[tuple[Entry, Entry]]:
    """Pair the models of every two runs, the later run first.

    A model meets its namesake. One that has none meets all of the other run's, if it was asked
    for or the two runs share no model.
    """
    for model in asked:
        if not any(model in models for models in held.values()):
            known = dict.fromkeys(name for models in held.values() for name in models)
            raise InputError(f"no run holds the model {model!r}; they hold {', '.join(known)}")
    kept = {run: [m for m in models if m in asked or not asked] for run, models in held.items()}
    for run, models in kept.items():
        if not models:
            raise InputError(f"{run} holds none of the models asked for: {', '.join(held[run])}")
    pairs = []
    for b, a in combinations(kept, 2):
        shared = set(kept[a]) & set(kept[b])
        for ours, theirs in product(kept[a], kept[b]):
            if ours == theirs or ((asked or not shared) and not {ours, theirs} <= shared):
                pairs.append(((a, ours), (b, theirs)))
    return pairs


def cross_fit_validation(predictions: pd.DataFrame) -> pd.DataFrame:
    """The clean validation rows, with thresholds that were tuned without each row's group."""
    is_validation = (predictions["split"] == "val") & (predictions["condition"] == CLEAN)
    rows = predictions[is_validation].reset_index(drop=True)
    for _, run in rows[rows["model"] != _UNTUNED_MODEL].groupby(["model", "seed"]):
        columns = (run[name] for name in ("label", "score", "group", "fold"))
        rows.loc[run.index, "threshold"] = cross_fit_thresholds(*columns)
    return rows


def compare(
    predictions: Mapping[str, pd.DataFrame],
    split: str,
    metric: str,
    models: Sequence[str],
    params: BootstrapParams,
) -> Result:
    """Test the differences of the seed-mean `metric` between runs that scored the same clips."""
    if split == "val":
        predictions = {run: cross_fit_validation(table) for run, table in predictions.items()}
    rows = {run: rows_by_seed(table, split) for run, table in predictions.items()}
    measured = {run: metrics_by_seed(table, split) for run, table in predictions.items()}
    pairs = pair_up({run: list(held) for run, held in rows.items()}, models)
    entries = dict.fromkeys(entry for pair in pairs for entry in pair)
    means = {(run, model): seed_mean(measured[run][model], metric) for run, model in entries}
    runs = {str((run, model)): rows[run][model] for run, model in entries}
    clips = shared_clips(runs)
    groups = clips["group"].nunique()
    replicates = {
        (run, model): compute_replicates(list(rows[run][model].values()))[metric]
        for run, model in entries
    }

    comparisons, estimates = [], []
    for a, b in pairs:
        gap = difference(means[a], means[b])
        comparison: Result = {
            side: {"run": entry[0], "model": entry[1], "mean": means[entry]}
            | {"seeds": len(runs[str(entry)])}
            for side, entry in [("a", a), ("b", b)]
        }
        comparisons.append(comparison | {"difference": gap})
        estimates.append(
            gap if isinstance(gap, Undefined) else estimate_difference(replicates[a], replicates[b])
        )
    for comparison, test in zip(comparisons, apply_holm(estimates, params.confidence), strict=True):
        comparison |= test
    return {
        "split": split,
        "metric": metric,
        "clips": len(clips),
        "groups": groups,
        "unreliable": groups < params.min_groups,
        "confidence": params.confidence,
        "comparisons": comparisons,
        "left_out": [
            {"run": run, "model": model}
            for run, held in rows.items()
            for model in held
            if (run, model) not in entries and not models
        ],
    }
