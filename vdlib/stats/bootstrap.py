"""Percentile intervals of test and transfer metrics, and paired differences between models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from vdlib.params import BootstrapParams
from vdlib.stats.jackknife import Difference, apply_holm, compute_replicates, estimate_difference
from vdlib.stats.metrics import METRICS, Floats
from vdlib.stats.resampling import Draws, Runs, clip_weights, group_weights, resample, shared_clips
from vdlib.stats.results import Result, Undefined, Value, difference
from vdlib.stats.seeds import BySeed, choose, metrics_by_seed, rows_by_seed, seed_mean

Scheme = Mapping[str, Draws] | Undefined  # each model's draws under one way of resampling
Statistic = Callable[[Mapping[str, Draws]], Floats]

_ONE_MODEL = Undefined("one model")


def _defined_draws(estimate: Value, statistic: Statistic, scheme: Scheme) -> Floats | Undefined:
    if isinstance(estimate, Undefined):
        return estimate
    if isinstance(scheme, Undefined):
        return scheme
    values = statistic(scheme)
    values = values[~np.isnan(values)]
    return values if len(values) > 1 else Undefined("fewer than two draws are defined")


def _interval(values: Floats | Undefined, params: BootstrapParams) -> Result | Undefined:
    if isinstance(values, Undefined):
        return values
    tail = (1 - params.confidence) / 2
    low, high = np.quantile(values, [tail, 1 - tail]).tolist()
    return {"low": low, "high": high, "undefined_draws": params.resamples - len(values)}


def _mean(model: str, metric: str) -> Statistic:
    return lambda draws: draws[model].mean[metric]


@dataclass(frozen=True)
class _Resampled:
    """The draws of one set of clips, by group and by clip."""

    size: Result
    by_group: Scheme
    by_clip: Scheme
    params: BootstrapParams

    def intervals(self, estimate: Value, statistic: Statistic) -> Result:
        return {
            "estimate": estimate,
            "by_group": _interval(_defined_draws(estimate, statistic, self.by_group), self.params),
            "by_clip": _interval(_defined_draws(estimate, statistic, self.by_clip), self.params),
        }

    def metrics(self, model: str, by_seed: BySeed) -> Result:
        return {
            name: self.intervals(seed_mean(by_seed, name), _mean(model, name)) for name in METRICS
        }


def _resampled(runs: Runs, params: BootstrapParams, label: str) -> _Resampled:
    clips = shared_clips(runs)
    groups = clips["group"].nunique()
    # With nothing to choose from, every draw is the sample and an interval would claim certainty.
    by_group: Scheme = Undefined("one test group")
    by_clip: Scheme = Undefined("no class has two test clips")
    if groups > 1:
        weights = group_weights(clips, params.seed)
        by_group = resample(runs, clips, weights, params.resamples, f"{label} by group")
    if clips["label"].duplicated().any():
        weights = clip_weights(clips, params.seed)
        by_clip = resample(runs, clips, weights, params.resamples, f"{label} by clip")
    size = {"clips": len(clips), "groups": groups, "unreliable": groups < params.min_groups}
    return _Resampled(size, by_group, by_clip, params)


def _mcc_gap(
    test: Mapping[str, BySeed], a: str, b: str, seed: str | None = None
) -> tuple[Value, Statistic]:
    """The MCC of `a` less that of `b`, for one seed or else for the mean over seeds."""
    if seed is None:
        estimate = difference(seed_mean(test[a], "mcc"), seed_mean(test[b], "mcc"))
        return estimate, lambda draws: draws[a].mean["mcc"] - draws[b].mean["mcc"]
    estimate = difference(test[a][seed]["mcc"], test[b][seed]["mcc"])
    return estimate, lambda draws: draws[a].mcc[seed] - draws[b].mcc[seed]


def _estimate_mcc_difference(
    test: Mapping[str, BySeed], replicates: Mapping[str, Floats], a: str, b: str
) -> Difference | Undefined:
    estimate, _ = _mcc_gap(test, a, b)
    if isinstance(estimate, Undefined):
        return estimate
    return estimate_difference(replicates[a], replicates[b])


def _pairs(
    test: Mapping[str, BySeed], replicates: Mapping[str, Floats], sample: _Resampled
) -> list[Result] | Undefined:
    intervals = sample.intervals

    def compute_jackknife_interval(a: str, b: str) -> Result | Undefined:
        estimate = _estimate_mcc_difference(test, replicates, a, b)
        return apply_holm([estimate], sample.params.confidence)[0]["interval"]

    return [
        {
            "a": a,
            "b": b,
            "mean": intervals(*_mcc_gap(test, a, b))
            | {"jackknife": compute_jackknife_interval(a, b)},
            "by_seed": {
                seed: intervals(*_mcc_gap(test, a, b, seed)) for seed in test[a] if seed in test[b]
            },
        }
        for a, b in combinations(test, 2)
    ] or _ONE_MODEL


def _against(
    chosen: str | Undefined,
    test: Mapping[str, BySeed],
    replicates: Mapping[str, Floats],
    confidence: float,
) -> Result | Undefined:
    if isinstance(chosen, Undefined):
        return chosen
    rivals = [model for model in test if model != chosen]
    estimates = [_estimate_mcc_difference(test, replicates, model, chosen) for model in rivals]
    return {
        model: {"mcc_difference": _mcc_gap(test, model, chosen)[0]} | result
        for model, result in zip(rivals, apply_holm(estimates, confidence), strict=True)
    } or _ONE_MODEL


def bootstrap(predictions: pd.DataFrame, params: BootstrapParams) -> Result:
    """Resample the clean test clips, by group and by clip, with the same draws for every run."""
    test = metrics_by_seed(predictions, "test")
    chosen = choose(metrics_by_seed(predictions, "val"))
    runs = rows_by_seed(predictions, "test")
    sample = _resampled(runs, params, "bootstrap")
    replicates = {model: compute_replicates(list(runs[model].values()))["mcc"] for model in runs}
    return sample.size | {
        "resamples": params.resamples,
        "confidence": params.confidence,
        "intervals": {model: sample.metrics(model, by_seed) for model, by_seed in test.items()},
        "mcc_differences": _pairs(test, replicates, sample),
        "chosen": chosen,
        "against_chosen": _against(chosen, test, replicates, params.confidence),
    }


def transfer(predictions: pd.DataFrame, params: BootstrapParams) -> Result:
    """Intervals on each dataset that was only tested on. All folds' scores follow a drawn clip."""
    test = metrics_by_seed(predictions, "test")
    foreign = predictions["split"] == "transfer"
    datasets = {}
    for name, rows in predictions[foreign].groupby("dataset", sort=False):
        sample = _resampled(rows_by_seed(rows, "transfer"), params, f"bootstrap of {name}")
        models = {
            model: sample.metrics(model, by_seed)
            | {"mcc_change": difference(seed_mean(by_seed, "mcc"), seed_mean(test[model], "mcc"))}
            for model, by_seed in metrics_by_seed(rows, "transfer").items()
        }
        datasets[name] = sample.size | {"models": models}
    return {"trained_on": predictions["dataset"][~foreign].iloc[0], "datasets": datasets}
