import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import matthews_corrcoef

from tests.predictions import fake_predictions, rows_of, shuffled, sklearn_run, written
from vdlib.params import BootstrapParams
from vdlib.stats import resampling
from vdlib.stats.bootstrap import bootstrap
from vdlib.stats.compare import compare
from vdlib.stats.metrics import METRICS

pytestmark = pytest.mark.filterwarnings("error")


def params(resamples=100, seed=7, confidence=0.9, min_groups=10):
    return BootstrapParams(
        resamples=resamples, seed=seed, confidence=confidence, min_groups=min_groups
    )


def plain_draws(run, by):
    """The row numbers of 100 resamples of a run that is sorted by clip."""
    rng = np.random.default_rng(7)
    column = run["group" if by == "by_group" else "label"]
    parts = [np.flatnonzero(column == value) for value in sorted(set(column))]
    for _ in range(100):
        if by == "by_group":
            yield np.concatenate([parts[i] for i in rng.choice(len(parts), len(parts))])
        else:
            yield np.concatenate([rng.choice(part, len(part)) for part in parts])


def percentiles(values):
    low, high = np.percentile(values, [5, 95])
    return pytest.approx({"low": low, "high": high, "undefined_draws": 0})


def plain_mcc(table, model, seed, by):
    run = rows_of(table, model=model, seed=seed).sort_values("clip")
    label, called = run["label"].to_numpy(), (run["score"] >= run["threshold"]).to_numpy()
    return np.array([matthews_corrcoef(label[i], called[i]) for i in plain_draws(run, by)])


@pytest.mark.parametrize("by", ["by_group", "by_clip"])
def test_intervals_over_folds_match_a_loop_over_scikit_learn(by):
    table = fake_predictions({"gru": 1.0}, seeds=[1], folds=2, clips=90, groups=24)
    run = rows_of(table).sort_values("clip")
    expected = pd.DataFrame([sklearn_run(run.iloc[i]) for i in plain_draws(run, by)])
    result, estimates = bootstrap(table, params())["intervals"]["gru"], sklearn_run(run)
    for name in METRICS:
        assert result[name]["estimate"] == pytest.approx(estimates[name])
        assert result[name][by] == percentiles(expected[name])


@pytest.mark.parametrize("by", ["by_group", "by_clip"])
def test_models_and_seeds_share_their_draws(by):
    table = fake_predictions({"a": 2.0, "b": 1.0}, seeds=[1, 2], folds=5)
    a, b = (np.array([plain_mcc(table, model, seed, by) for seed in (1, 2)]) for model in "ab")
    result = bootstrap(table, params())
    (pair,) = result["mcc_differences"]
    assert (pair["a"], pair["b"]) == ("a", "b")
    assert pair["by_seed"]["2"][by] == percentiles(a[1] - b[1])
    assert pair["mean"][by] == percentiles((a - b).mean(axis=0))
    assert result["intervals"]["b"]["mcc"][by] == percentiles(b.mean(axis=0))


def test_models_are_tested_against_the_chosen_one_as_in_vd_compare():
    table = fake_predictions({"far": -2.0, "best": 3.0, "near": 2.6})
    result = bootstrap(table, params())
    assert result["chosen"] == "best"
    runs = {name: table[table["model"] == name] for name in ("best", "near")}
    (expected,) = compare(runs, "test", "mcc", [], params())["comparisons"]
    far, near = result["against_chosen"].values()
    assert far["mcc_difference"] < 0 and (far["different"], near["different"]) == (True, False)
    assert far["p_holm"] == pytest.approx(2 * far["p"])
    assert (near["p"], near["p_holm"]) == pytest.approx((expected["p"],) * 2)
    interval = result["mcc_differences"][-1]["mean"]["jackknife"]
    assert interval["low"] == pytest.approx(-expected["interval"]["high"])


def test_a_difference_that_the_seeds_explain_is_not_significant():
    tables = [
        fake_predictions({model: skill}, seeds=[seed], clips=600, groups=30)
        for model, skills in {"a": (1.0, 4.0), "b": (0.5, 2.5)}.items()
        for seed, skill in enumerate(skills)
    ]
    result = bootstrap(pd.concat(tables), params())
    assert result["mcc_differences"][0]["mean"]["by_group"]["low"] > 0
    assert result["against_chosen"]["b"]["different"] is False


def test_the_group_interval_agrees_with_scipy():
    table = fake_predictions({"gru": 1.0}, seeds=[1], clips=300, groups=60)
    run = rows_of(table)
    right = ((run["score"] >= run["threshold"]) == run["label"]).groupby(run["group"]).mean()
    expected = stats.bootstrap(
        [right], np.mean, confidence_level=0.9, method="percentile", random_state=1
    ).confidence_interval
    interval = bootstrap(table, params(4000))["intervals"]["gru"]["accuracy"]["by_group"]
    assert (interval["low"], interval["high"]) == pytest.approx(expected, abs=0.004)


def test_a_model_does_not_differ_from_its_copy():
    table = fake_predictions({"a": 1.0})
    result = bootstrap(pd.concat([table, table.assign(model="b")]), params())
    interval = result["mcc_differences"][0]["mean"]["by_group"]
    assert (interval["low"], interval["high"], result["against_chosen"]["b"]["p"]) == (0, 0, 1)


def test_the_seed_changes_the_result_and_row_order_and_chunk_size_do_not(monkeypatch, tmp_path):
    table = fake_predictions(folds=5, seeds=[1, 2])
    result = bootstrap(table, params())
    assert bootstrap(table, params(seed=8)) != result
    assert repr(bootstrap(shuffled(table), params())) == repr(result)
    monkeypatch.setattr(resampling, "CHUNK_CELLS", 40 * 30)
    assert written(bootstrap(table, params()), tmp_path) == written(result, tmp_path)


@pytest.mark.parametrize(("min_groups", "unreliable"), [(10, False), (11, True)])
def test_few_groups_are_flagged(min_groups, unreliable):
    result = bootstrap(fake_predictions(seeds=[1]), params(min_groups=min_groups))
    assert (result["clips"], result["groups"], result["unreliable"]) == (40, 10, unreliable)


def test_draws_of_one_class_are_counted_and_left_out(tmp_path):
    table = fake_predictions()
    table["group"] = table["label"].astype(str)
    mcc = written(bootstrap(table, params(1000)), tmp_path)["intervals"]["gru"]["mcc"]
    assert mcc["by_group"]["undefined_draws"] == pytest.approx(500, abs=50)
    assert mcc["by_clip"]["undefined_draws"] == 0


def test_one_group_has_only_the_interval_by_clip(tmp_path):
    result = written(bootstrap(fake_predictions(groups=1), params()), tmp_path)
    mcc = result["intervals"]["gru"]["mcc"]
    assert (mcc["by_group"], mcc["by_group_reason"]) == (None, "one test group")
    assert mcc["by_clip"]["low"] < mcc["estimate"] < mcc["by_clip"]["high"]
    assert result["against_chosen"]["mean"]["p_holm_reason"] == "one group"


def test_one_clip_a_class_has_no_interval_by_clip(tmp_path):
    result = written(bootstrap(fake_predictions(clips=2, groups=2), params()), tmp_path)
    assert result["intervals"]["gru"]["accuracy"]["by_clip"] is None


def test_one_model_has_no_differences(tmp_path):
    result = written(bootstrap(fake_predictions({"gru": 1.0}), params()), tmp_path)
    assert result["mcc_differences_reason"] == result["against_chosen_reason"] == "one model"


def test_one_class_has_no_mcc_interval(tmp_path):
    result = written(bootstrap(fake_predictions().assign(label=0), params()), tmp_path)
    assert "one class" in result["intervals"]["gru"]["mcc"]["by_group_reason"]
    assert result["intervals"]["gru"]["accuracy"]["by_group"]["undefined_draws"] == 0
    assert result["mcc_differences"][0]["mean"]["estimate"] is None
    assert result["against_chosen"] is None


def test_models_that_scored_different_clips_are_refused():
    with pytest.raises(ValueError, match=r"gru \(seed 2026\) .* same clips"):
        bootstrap(fake_predictions().iloc[:-1], params())
