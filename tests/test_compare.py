import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from tests.predictions import fake_predictions, rows_of, shuffled, sklearn_run, written
from tests.simulated_runs import measure_rejection_rates, simulate_runs
from vdlib.params import BootstrapParams
from vdlib.stats import jackknife
from vdlib.stats.compare import compare, pair_up
from vdlib.stats.jackknife import Difference, apply_holm, compute_replicates, estimate_difference
from vdlib.stats.threshold import best_threshold, cross_fit_thresholds

pytestmark = pytest.mark.filterwarnings("error")

PARAMS = BootstrapParams(resamples=400, seed=7, confidence=0.95, min_groups=20)


def build_table(runs, split="test", model="gru"):
    """One model's `simulate_runs` as a table of predictions."""
    seeds = [pd.DataFrame(run).assign(seed=seed) for seed, run in enumerate(runs)]
    table = pd.concat(seeds).reset_index(names="clip")
    return table.assign(model=model, split=split, dataset="demo", condition="clean")


def compare_pair(new, old, split="test", metric="mcc"):
    (comparison,) = compare({"old": old, "new": new}, split, metric, [], PARAMS)["comparisons"]
    return comparison


@pytest.mark.parametrize(
    ("split", "group_count", "seed_effect"),
    [("val", 5, "none"), ("test", 10, "both"), ("test", 30, "one")],
)
def test_equal_models_are_called_different_in_at_most_6_percent(split, group_count, seed_effect):
    metrics, rng = ["mcc", "accuracy", "roc_auc"], np.random.default_rng(0)
    rates = measure_rejection_rates(rng, 200, metrics, split, group_count, 3, seed_effect)
    assert max(rates[metric] for metric in metrics) <= 0.06


def test_a_better_model_is_usually_called_different():
    rng = np.random.default_rng(0)
    assert measure_rejection_rates(rng, 30, ["mcc"], "test", 30, 3, "none", gain=1)["mcc"] >= 0.8


def test_accuracy_in_groups_of_one_size_gives_the_paired_t_test():
    old = fake_predictions({"gru": 1.0}, seeds=[1], clips=120, groups=12)
    new = fake_predictions({"gru": 1.6}, seeds=[1], clips=120, groups=12)
    accuracies = [
        ((rows["score"] >= rows["threshold"]) == rows["label"]).groupby(rows["group"]).mean()
        for rows in map(rows_of, (new, old))
    ]
    expected, comparison = stats.ttest_rel(*accuracies), compare_pair(new, old, metric="accuracy")
    low, high = expected.confidence_interval()
    assert comparison["p"] == pytest.approx(expected.pvalue)
    assert comparison["interval"] == pytest.approx({"low": low, "high": high, "confidence": 0.95})


def test_a_deleted_group_loses_its_rows_in_every_fold(monkeypatch):
    monkeypatch.setattr(jackknife, "CHUNK_CELLS", 500)
    table = fake_predictions({"gru": 1.0}, seeds=[1], folds=5, clips=120, groups=15)
    run = rows_of(table, split="val")
    subsets = [run, *(run[run["group"] != group] for group in sorted(set(run["group"])))]
    expected = pd.DataFrame(map(sklearn_run, subsets))
    for metric, replicates in compute_replicates([run]).items():
        assert replicates[0] == pytest.approx(expected[metric].to_numpy())


def test_seeds_that_differ_in_every_group_alike_give_welchs_standard_error():
    a, b = [0.5, 0.7, 0.6], [0.3, 0.5, 0.1]
    difference = estimate_difference(*(np.tile(np.c_[values], 31) for values in (a, b)))
    statistic = stats.ttest_ind(a, b, equal_var=False).statistic
    assert difference.estimate / difference.standard_error == pytest.approx(statistic)
    assert difference.degrees_of_freedom == pytest.approx(2)


@pytest.mark.parametrize("group_count", [2, 5, 8])
def test_one_difference_in_every_group_gives_the_sign_test(group_count):
    ones = np.ones((2, group_count + 1))
    expected = stats.binomtest(group_count, group_count).pvalue
    assert estimate_difference(ones, ones / 2).compute_p_value() == pytest.approx(expected)
    assert estimate_difference(ones, ones).compute_p_value() == 1


@given(st.lists(st.tuples(st.floats(-6, 6), st.floats(1, 40)), min_size=1, max_size=5))
def test_an_interval_excludes_zero_exactly_when_holms_test_rejects(statistics):
    results = apply_holm([Difference(t, 1, degrees, True) for t, degrees in statistics], 0.95)
    p_values = [2 * stats.t.sf(abs(t), degrees) for t, degrees in statistics]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", lambda: 0)  # statsmodels collects in every call, slowly
        rejected, p_holm, *_ = multipletests(p_values, 0.05, "holm")
    assert [result["p_holm"] for result in results] == pytest.approx(p_holm)
    excluded = [not r["interval"]["low"] <= 0 <= r["interval"]["high"] for r in results]
    assert excluded == [result["different"] for result in results] == list(rejected)


def test_levels_step_down_until_the_first_hypothesis_that_is_not_rejected():
    estimates = (0.1, 3.5, 1, -3)
    results = apply_holm([Difference(estimate, 1, 29, True) for estimate in estimates], 0.95)
    for result, estimate, count in zip(results, estimates, (2, 4, 2, 3), strict=True):
        low, high = stats.t.interval(1 - 0.05 / count, 29, estimate)
        expected = {"low": low, "high": high, "confidence": 1 - 0.05 / count}
        assert result["interval"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "asked", "pairs"),
    [
        ("ab", "ba", "", "bb aa"),
        ("ab", "ac", "", "aa"),
        ("ab", "c", "", "ca cb"),
        ("ab", "ac", "bc", "cb"),
        ("ab", "ac", "ac", "aa ca"),
        ("abc", "abc", "ab", "aa bb"),
    ],
)
def test_a_model_meets_its_namesake_or_else_the_other_runs_models(old, new, asked, pairs):
    found = pair_up({"old": list(old), "new": list(new)}, list(asked))
    assert found == [(("new", a), ("old", b)) for a, b in pairs.split()]


def test_thresholds_tuned_on_noise_gain_nothing_on_validation():
    rng, label = np.random.default_rng(0), np.arange(40) % 2
    columns = {"label": label, "group": np.arange(40) // 4, "fold": 0}
    runs = [
        columns | {"score": score, "threshold": best_threshold(label, score)}
        for score in rng.random((30, 40))
    ]
    tuned = build_table(runs, "test")
    assert compare_pair(tuned, tuned)["a"]["mean"] > 0.15
    tuned = build_table(runs, "val")
    assert compare_pair(tuned, shuffled(tuned), "val")["a"]["mean"] < 0.05


@given(st.integers(0, 1000), st.integers(2, 25))
def test_a_groups_threshold_ignores_its_own_labels_and_other_folds(seed, group_count):
    rng = np.random.default_rng(seed)
    label, score = rng.integers(2, size=60), rng.random(60)
    group, fold = rng.integers(group_count, size=60), rng.integers(2, size=60)
    held_out = (group == group[0]) & (fold == fold[0])
    flipped = np.where(held_out | (fold != fold[0]), 1 - label, label)
    before, after = (cross_fit_thresholds(y, score, group, fold) for y in (label, flipped))
    assert np.array_equal(before[held_out], after[held_out])


def test_the_untuned_threshold_of_motion_is_kept():
    table = fake_predictions({"motion": 1.0}, seeds=[1])
    expected = sklearn_run(rows_of(table, split="val"))["mcc"]
    assert compare_pair(table, table, "val")["a"]["mean"] == pytest.approx(expected)


def test_every_two_runs_are_compared():
    better, worse = map(build_table, simulate_runs(np.random.default_rng(1), 30, 3, gain=3))
    result = compare({"a": worse, "b": worse, "c": better}, "test", "mcc", [], PARAMS)
    verdicts = [(c["a"]["run"], c["b"]["run"], c["different"]) for c in result["comparisons"]]
    assert verdicts == [("b", "a", False), ("c", "a", True), ("c", "b", True)]


def test_one_seed_gives_an_interval_but_is_never_called_different(tmp_path):
    better, worse = simulate_runs(np.random.default_rng(1), 30, 3, gain=3)
    comparison = written(compare_pair(build_table(better[:1]), build_table(worse)), tmp_path)
    assert comparison["interval"]["low"] > 0 and comparison["different"] is None
    assert "one seed" in comparison["different_reason"]
    assert compare_pair(build_table(worse[:1]), build_table(worse))["different"] is False


@pytest.mark.parametrize("split", ["val", "test"])
@pytest.mark.parametrize(
    ("group_count", "reason"),
    [(1, "one group"), (2, "the metric is undefined without one of the groups")],
)
def test_a_class_in_one_group_gives_no_verdict(tmp_path, split, group_count, reason):
    table = fake_predictions({"gru": 1.0})
    table["group"] = table["label"] % group_count
    comparison = written(compare_pair(table, table, split), tmp_path)
    assert (comparison["different"], comparison["different_reason"]) == (None, reason)
