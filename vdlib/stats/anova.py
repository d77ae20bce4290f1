"""Whether models differ by more than their seeds do: one-way ANOVA and its pairwise tests."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import pingouin
from scipy import integrate, stats
from statsmodels.stats.multicomp import pairwise_tukeyhsd
from statsmodels.stats.oneway import anova_oneway

from vdlib.params import AnovaParams
from vdlib.progress import progress
from vdlib.stats.metrics import Floats
from vdlib.stats.results import NOISE, PValue, Result, Undefined
from vdlib.stats.seeds import BySeed, metrics_by_seed, seed_mean, seed_values

NOTE = (
    "Seeds share one split, so these tests describe training noise on that split alone. "
    "Whether a model is better rests on the paired group jackknife."
)

_TESTS = ("anova", "eta_squared", "shapiro", "levene", "welch", "pairs")
_NO_VARIANCE = Undefined("no variance between seeds")
# SciPy takes the studentised range's tail as 1 less an integral that is good to about 1e-11.
_RESOLVED_P = 1e-7


def _flat(values: Floats) -> bool:
    return bool(np.ptp(values) < NOISE)


def _long(samples: Sequence[Floats]) -> pd.DataFrame:
    # Groups are numbered, because both libraries sort them and the pairs must keep our order.
    group = np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])
    return pd.DataFrame({"group": group, "value": np.concatenate(samples)})


def _f_test(f: float, df_between: float, df_within: float, p: float) -> Result:
    return {"f": f, "df_between": int(df_between), "df_within": df_within, "p": PValue(p)}


def _levene(samples: Sequence[Floats]) -> Result | Undefined:
    if all(_flat(np.abs(sample - np.median(sample))) for sample in samples):
        return Undefined("within each model, every seed is equally far from the median")
    w, p = stats.levene(*samples, center="median")
    return {"w": w, "p": PValue(p)}


def _welch(groups: Mapping[str, Floats], table: pd.DataFrame) -> Result | Undefined:
    if flat := [name for name, sample in groups.items() if _flat(sample)]:
        return Undefined(f"{_NO_VARIANCE.reason} of {', '.join(flat)}")
    row = pingouin.welch_anova(table, dv="value", between="group").iloc[0]
    return _f_test(row["F"], row["ddof1"], row["ddof2"], row["p_unc"])


def _range_test(test: str, p: float, t: float, df: float, pairs: int, alpha: float) -> Result:
    """A studentised range p-value, or Bonferroni's upper bound where it is too small to resolve."""
    bound = {}
    if p < _RESOLVED_P:
        p, bound = min(1, pairs * 2 * stats.t.sf(abs(t), df)), {f"{test}_p_is_bound": True}
    return {f"{test}_p": PValue(p), **bound, f"{test}_significant": bool(p < alpha)}


def _pairs(groups: Mapping[str, Floats], table: pd.DataFrame, alpha: float) -> list[Result]:
    # A pair without variance divides by zero and is replaced below. The integral's complaints
    # concern the far tail, which _range_test replaces.
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", integrate.IntegrationWarning)
        tukey = pairwise_tukeyhsd(table["value"], table["group"], alpha)
        howell = pingouin.pairwise_gameshowell(table, dv="value", between="group", effsize="cohen")
    pairs, count = [], len(howell)
    for i, (a, b) in enumerate(combinations(groups, 2)):
        row = howell.iloc[i]
        low, high = -tukey.confint[i, ::-1]  # statsmodels reports b - a
        t = row["diff"] / (np.sqrt(2) * tukey.std_pairs[i])
        pair = {"a": a, "b": b, "difference": row["diff"], "cohens_d": row["cohen"]}
        pair |= {"tukey_low": low, "tukey_high": high}
        pair |= _range_test("tukey", tukey.pvalues[i], t, tukey.df_total, count, alpha)
        if _flat(groups[a]) and _flat(groups[b]):
            names = ["cohens_d", "games_howell_p", "games_howell_significant"]
            pair |= dict.fromkeys(names, _NO_VARIANCE)
        else:
            pair |= _range_test("games_howell", row["pval"], row["T"], row["df"], count, alpha)
        pairs.append(pair)
    return pairs


def _tests(groups: Mapping[str, Floats], alpha: float) -> Result:
    samples = list(groups.values())
    table = _long(samples)
    if all(map(_flat, samples)):
        # Where only the models differ, they explain all the variance there is.
        explained = Undefined("no variance") if _flat(np.concatenate(samples)) else 1.0
        return dict.fromkeys(_TESTS, _NO_VARIANCE) | {"eta_squared": explained}
    fit = anova_oneway(samples, use_var="equal")
    between, within = map(int, fit.df)
    w, p = stats.shapiro(np.concatenate([sample - sample.mean() for sample in samples]))
    return {
        "anova": _f_test(fit.statistic, between, within, fit.pvalue),
        "eta_squared": fit.statistic * between / (fit.statistic * between + within),
        "shapiro": {"w": w, "p": PValue(p)},
        "levene": _levene(samples),
        "welch": _welch(groups, table),
        "pairs": _pairs(groups, table, alpha),
    }


def _groups(models: Mapping[str, BySeed], metric: str) -> dict[str, Floats] | Undefined:
    if len(models) < 2:
        return Undefined("one model")
    groups = {}
    for model, by_seed in models.items():
        values = seed_values(by_seed, metric)
        if isinstance(values, Undefined):
            return Undefined(f"{model}, {values.reason}")
        if len(values) < 2:
            return Undefined("one seed")
        groups[model] = np.array(values)
    return groups


def compare(models: Mapping[str, BySeed], metric: str, alpha: float) -> Result:
    """All the tests of one metric, with the models as groups and their seeds as observations."""
    means = {model: seed_mean(by_seed, metric) for model, by_seed in models.items()}
    groups = _groups(models, metric)
    if isinstance(groups, Undefined):
        return {"means": means, **dict.fromkeys(_TESTS, groups)}
    return {"means": means, **_tests(groups, alpha)}


def anova(probe: pd.DataFrame, predictions: pd.DataFrame, params: AnovaParams) -> Result:
    """Compare the probe's variants on validation and the fine-tuned models on the clean test."""
    result: Result = {"note": NOTE, "alpha": params.alpha}
    for name, table, split in [("probe", probe, "val"), ("models", predictions, "test")]:
        models = metrics_by_seed(table, split)
        result[name] = {"split": split}
        for metric in progress(params.metrics, f"anova of {name}", "metric"):
            result[name][metric] = compare(models, metric, params.alpha)
    return result
