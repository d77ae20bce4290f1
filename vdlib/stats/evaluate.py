"""Each model's figures over its seeds: on validation, on test and under perturbation."""

from collections.abc import Mapping

import pandas as pd

from vdlib.stats.metrics import METRICS, WHY_UNDEFINED
from vdlib.stats.results import NOISE, Result, Undefined, Value, difference
from vdlib.stats.seeds import (
    BLANK_CONDITIONS,
    FURTHER_CONDITIONS,
    STUDY_CONDITIONS,
    VALIDATION_METRICS,
    choose,
    metrics_by_seed,
    rows_by_seed,
    seed_mean,
    spreads,
)

_SUMMARY = ("accuracy", "f1", "mcc", "pr_auc", "roc_auc", "log_loss")
_ROBUSTNESS = ("mcc", "g_mean", "recall")
_NOTHING_VIOLENT = Undefined("nothing violent is shown, so every clip is non-violent")


def summary(predictions: pd.DataFrame, groups_guessed: bool = False) -> Result:
    """The main metrics of each model on the clean test split, as means over seeds."""
    return {
        model: {name: seed_mean(by_seed, name) for name in _SUMMARY}
        | ({"groups_guessed": True} if groups_guessed else {})
        for model, by_seed in metrics_by_seed(predictions, "test").items()
    }


def model_results(predictions: pd.DataFrame) -> Result:
    """Every metric on validation and on the clean test split, and the model validation chooses."""
    val, test = metrics_by_seed(predictions, "val"), metrics_by_seed(predictions, "test")
    models = {
        model: {
            "val": spreads(val[model], VALIDATION_METRICS),
            "test": spreads(by_seed, METRICS),
            "test_by_seed": {
                seed: {name: value for name, value in metrics.items() if name != "composite"}
                for seed, metrics in by_seed.items()
            },
        }
        for model, by_seed in test.items()
    }
    return {"chosen": choose(val), "models": models}


def _percent(change: Value, clean: Value) -> Value:
    if isinstance(change, Undefined) or isinstance(clean, Undefined):
        return change
    if abs(clean) < NOISE:
        return Undefined("the clean value is 0")
    # Of the magnitude, so that a fall from a negative MCC is still negative.
    return 100 * change / abs(clean)


def _against_clean(metrics: Mapping[str, Value], clean: Mapping[str, Value]) -> dict[str, Value]:
    effects = {}
    for name in _ROBUSTNESS:
        effects[name] = metrics[name]
        effects[f"{name}_change"] = change = difference(metrics[name], clean[name])
        effects[f"{name}_change_percent"] = _percent(change, clean[name])
    return effects | {"fn_rise": difference(metrics["fn"], clean["fn"])}


def _verdicts(run: pd.DataFrame) -> pd.Series:
    """By clip and fold, so that pandas refuses to compare runs of different clips."""
    rows = run.set_index(["clip", "fold"])
    return rows["score"] >= rows["threshold"]


def _false_alarms(harmless: pd.DataFrame) -> Value:
    if harmless.empty:
        return Undefined(WHY_UNDEFINED["specificity"])
    return float((harmless["score"] >= harmless["threshold"]).mean())


def robustness(predictions: pd.DataFrame) -> Result:
    """What each condition changes against the same seed's clean test figures."""
    clean, clean_runs = metrics_by_seed(predictions, "test"), rows_by_seed(predictions, "test")
    verdicts = {
        model: {seed: _verdicts(run) for seed, run in runs.items()}
        for model, runs in clean_runs.items()
    }
    known = (*STUDY_CONDITIONS, *FURTHER_CONDITIONS, *BLANK_CONDITIONS)
    held = set(predictions["condition"].unique())
    result: Result = {model: {} for model in clean}
    for condition in [*(name for name in known if name in held), *sorted(held - set(known))]:
        measured = metrics_by_seed(predictions, "test", condition)
        for model, runs in rows_by_seed(predictions, "test", condition).items():
            effects = {}
            for seed, run in runs.items():
                changed = _verdicts(run) != verdicts[model][seed]
                own = _against_clean(measured[model][seed], clean[model][seed])
                own["false_alarms"] = _false_alarms(run[run["label"] == 0])
                own["verdicts_changed"] = float(changed.mean())
                if condition in BLANK_CONDITIONS:
                    own = dict.fromkeys(own, _NOTHING_VIOLENT)
                    own["false_alarms"] = _false_alarms(run)
                effects[seed] = own
            names = next(iter(effects.values()))
            result[model][condition] = spreads(effects, names) | {"by_seed": effects}
    return result
