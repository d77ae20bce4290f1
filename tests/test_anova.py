import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.predictions import fake_predictions, rows_of, shuffled, sklearn_run, written
from vdlib.params import AnovaParams
from vdlib.stats.anova import anova, compare

pytestmark = pytest.mark.filterwarnings("error")

PARAMS = AnovaParams(metrics=["mcc"], alpha=0.05)
# R's PlantGrowth, from Dobson (1983), An Introduction to Statistical Modelling.
PLANTS = {
    "ctrl": [4.17, 5.58, 5.18, 6.11, 4.50, 4.61, 5.17, 4.53, 5.33, 5.14],
    "trt1": [4.81, 4.17, 4.41, 3.59, 5.87, 3.83, 6.03, 4.89, 4.32, 4.69],
    "trt2": [6.31, 5.12, 5.54, 5.50, 5.37, 5.29, 4.92, 6.15, 5.80, 5.26],
}


def compared(groups, alpha=0.05):
    models = {
        name: {str(seed): {"x": value} for seed, value in enumerate(values)}
        for name, values in groups.items()
    }
    return compare(models, "x", alpha)


def test_plant_growth_gives_the_figures_of_r():
    def close(expected):
        return pytest.approx(expected, rel=5e-4)

    result = compared(PLANTS)
    assert result["means"] == close({"ctrl": 5.032, "trt1": 4.661, "trt2": 5.526})
    assert result["anova"] == close({"f": 4.846, "df_between": 2, "df_within": 27, "p": 0.01591})
    assert result["eta_squared"] == close(3.7663 / (3.7663 + 10.4921))
    assert result["shapiro"] == close({"w": 0.96607, "p": 0.4379})
    assert result["levene"] == close({"w": 1.1192, "p": 0.3412})
    assert result["welch"] == close(
        {"f": 5.181, "df_between": 2, "df_within": 17.128, "p": 0.01739}
    )
    pairs = result["pairs"]
    assert [pair["tukey_p"] for pair in pairs] == close([0.39087, 0.19800, 0.012006])
    assert [pair["tukey_significant"] for pair in pairs] == [False, False, True]
    assert (pairs[2]["tukey_low"], pairs[2]["tukey_high"]) == close((-1.55622, -0.17378))


def test_alpha_decides_what_is_significant():
    assert not any(pair["tukey_significant"] for pair in compared(PLANTS, alpha=0.01)["pairs"])


SAMPLE = st.lists(st.integers(0, 100), min_size=2, max_size=5, unique=True)


@settings(derandomize=True, database=None, deadline=None, max_examples=8)
@given(st.lists(SAMPLE, min_size=2, max_size=3))
def test_unequal_groups_agree_with_scipy_and_the_closed_forms(percents):
    samples = [np.array(sample) / 100 for sample in percents]
    result = compared(dict(zip("zam", samples, strict=False)))
    assert result["anova"]["p"] == pytest.approx(stats.f_oneway(*samples).pvalue)
    within = sum(len(sample) * sample.var() for sample in samples)
    total = np.concatenate(samples).var() * sum(map(len, samples))
    assert result["eta_squared"] == pytest.approx(1 - within / total)
    tukey = stats.tukey_hsd(*samples)
    for pair, (i, j) in zip(result["pairs"], combinations(range(len(samples)), 2), strict=True):
        a, b = samples[i], samples[j]
        assert (pair["a"], pair["b"]) == ("zam"[i], "zam"[j])
        assert pair["tukey_p"] == pytest.approx(tukey.pvalue[i, j], abs=1e-6)
        d = stats.ttest_ind(a, b).statistic * math.sqrt(1 / len(a) + 1 / len(b))
        assert pair["cohens_d"] == pytest.approx(d)
        t = stats.ttest_ind(a, b, equal_var=False)
        p = stats.studentized_range.sf(abs(t.statistic) * math.sqrt(2), len(samples), t.df)
        assert pair["games_howell_p"] == pytest.approx(p, abs=1e-6)


def test_the_probe_is_compared_on_validation_and_the_models_on_test():
    table = fake_predictions(conditions=("dark", "clean"), folds=5)
    probe = rows_of(fake_predictions({"transformer_4": 2.0, "gru_16": 1.0}), split="val")
    result = anova(probe, table, PARAMS)
    assert "training noise" in result["note"]
    for name, rows in [("probe", probe), ("models", rows_of(table))]:
        samples = [
            [sklearn_run(run)["mcc"] for _, run in model.groupby("seed")]
            for _, model in rows.groupby("model")
        ]
        assert result[name]["split"] == rows["split"].iloc[0]
        assert result[name]["mcc"]["anova"]["f"] == pytest.approx(stats.f_oneway(*samples)[0])
    assert repr(anova(shuffled(probe), shuffled(table), PARAMS)) == repr(result)


def test_a_p_value_beyond_the_integral_is_bounded_and_never_zero(tmp_path):
    a, b = np.linspace(0.1, 0.11, 10), np.linspace(0.9, 0.91, 10)
    result = written(compared({"a": a, "b": b}), tmp_path)
    # With two groups, the bound and both range tests are the t test.
    expected = pytest.approx(stats.ttest_ind(a, b).pvalue, rel=1e-3, abs=0)
    (pair,) = result["pairs"]
    assert result["anova"]["p"] == expected
    for test in ("tukey", "games_howell"):
        assert (pair[f"{test}_p"], pair[f"{test}_p_is_bound"]) == (expected, True)


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (fake_predictions(seeds=[1]), "one seed"),
        (fake_predictions({"gru": 1.0}), "one model"),
        (fake_predictions().assign(label=1), "transformer, seed 42: the labels hold one class"),
        (fake_predictions().assign(threshold=1.0), "no variance between seeds"),
    ],
)
def test_undefined_tests_are_null_with_the_reason(table, reason, tmp_path):
    result = written(anova(table, table, PARAMS), tmp_path)["models"]["mcc"]
    for test in ("anova", "shapiro", "levene", "welch", "pairs"):
        assert (result[test], result[f"{test}_reason"]) == (None, reason)
    assert result["eta_squared"] is None


def test_rounding_noise_is_no_variance(tmp_path):
    result = written(compared({"a": [0.3, 0.1 + 0.2, 0.3], "b": [0.7, 0.7, 0.7]}), tmp_path)
    assert (result["anova_reason"], result["eta_squared"]) == ("no variance between seeds", 1)


def test_models_without_variance_lose_only_the_tests_that_divide_by_it(tmp_path):
    groups = {"a": [0.3, 0.1 + 0.2, 0.3], "b": [1.0] * 3, "c": [1.0] * 3, "d": [0.5, 0.6, 0.8]}
    result = written(compared(groups), tmp_path)
    assert result["anova"]["f"] == pytest.approx(stats.f_oneway(*groups.values())[0], abs=1e-4)
    assert result["welch_reason"] == "no variance between seeds of a, b, c"
    for pair in result["pairs"]:
        assert pair["tukey_p"] > 0
        assert (pair["cohens_d"] is None) == (pair["games_howell_p"] is None) == (pair["b"] != "d")


def test_two_seeds_leave_levene_undefined(tmp_path):
    result = written(compared({"a": [0.1, 0.2], "b": [0.4, 0.7]}), tmp_path)
    assert result["levene"] is None
    assert result["anova"]["f"] == pytest.approx(6.4)
