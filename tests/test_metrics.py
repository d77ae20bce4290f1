import math
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

from tests.predictions import sklearn_metrics
from vdlib.params import Metric
from vdlib.stats.metrics import (
    METRICS,
    WHY_UNDEFINED,
    composite,
    measure,
    measure_weighted,
    reliability,
)

SCORES = st.sampled_from([0.0, 0.25, 0.5, 0.75, 1.0]) | st.floats(0, 1)


def test_the_metrics_are_those_a_parameter_can_name():
    assert get_args(Metric) == METRICS


def test_a_small_case_matches_the_closed_forms():
    values = measure([1, 1, 1, 0, 0], [0.9, 0.5, 0.2, 0.6, 0.1], 0.5)
    assert values == pytest.approx({
        "accuracy": 3 / 5, "precision": 2 / 3, "recall": 2 / 3, "specificity": 1 / 2, "f1": 2 / 3,
        "mcc": 1 / 6, "g_mean": math.sqrt(1 / 3), "pr_auc": (1 + 2 / 3 + 3 / 4) / 3,
        "roc_auc": 4 / 6, "log_loss": -math.log(0.9 * 0.5 * 0.2 * 0.4 * 0.9) / 5,
        "brier": (0.01 + 0.25 + 0.64 + 0.36 + 0.01) / 5,
        "tp": 2, "fp": 1, "tn": 1, "fn": 1,
    })  # fmt: skip
    assert composite(values) == pytest.approx((1 / 6 + 2 / 3 + 29 / 36) / 3)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), SCORES, st.integers(0, 3)), max_size=20), SCORES)
def test_weights_count_as_repeated_clips_do_in_scikit_learn(clips, threshold):
    label, score, times = map(np.array, zip(*clips, (0, 0.5, 1), (1, 0.25, 2), strict=True))
    weights = np.stack([times, np.ones(len(times))])
    values = measure_weighted(label, score, threshold, weights)
    for draw, repeats in enumerate(weights.astype(int)):
        expected = sklearn_metrics(label.repeat(repeats), score.repeat(repeats), threshold)
        assert {name: v[draw] for name, v in values.items()} == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("label", "threshold", "undefined"),
    [
        ([1, 1], 0.5, {"specificity", "mcc", "g_mean", "pr_auc", "roc_auc"}),
        ([0, 0], 0.5, {"recall", "mcc", "g_mean", "pr_auc", "roc_auc"}),
        ([0, 0], 0.9, {"precision", "recall", "f1", "mcc", "g_mean", "pr_auc", "roc_auc"}),
        ([0, 1], 0.9, {"precision"}),
        ([0, 1], 0.1, set()),
    ],
)
@pytest.mark.filterwarnings("error")
def test_only_undefined_metrics_are_nan(label, threshold, undefined):
    values = measure(label, [0.2, 0.8], threshold)
    assert {name for name, value in values.items() if math.isnan(value)} == undefined
    assert undefined <= set(WHY_UNDEFINED)


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_mcc_is_zero_when_only_the_decisions_hold_one_class(threshold):
    assert measure([0, 1], [0.2, 0.8], threshold)["mcc"] == 0


def test_scores_rank_only_within_their_fold_and_decisions_are_pooled():
    values = measure([0, 1, 0, 1], [0.1, 0.2, 0.8, 0.9], [0.15, 0.15, 0.7, 0.7], [0, 0, 1, 1])
    assert (values["roc_auc"], values["pr_auc"]) == (1, 1)
    assert values["mcc"] == pytest.approx(1 / math.sqrt(3))


@pytest.mark.parametrize(
    ("label", "score", "message"),
    [
        ([0, 1], [0.5], "one shape"),
        ([], [], "at least one clip"),
        ([0, 2], [0.5, 0.5], "a label is 2"),
        ([0, 1], [0.5, math.nan], "a score is nan"),
        ([0, 1], [0.5, 3.0], "a score is 3.0"),
    ],
)
def test_bad_input_is_refused_with_its_value(label, score, message):
    with pytest.raises(ValueError, match=message):
        measure(label, score, 0.5)


def test_reliability_bins_are_scikit_learns():
    rng = np.random.default_rng(0)
    score = np.append(rng.beta(0.3, 0.3, 30), [0, 0.1, 0.5, 1])
    label = (rng.random(len(score)) < score**2).astype(int)
    bins, (share, mean) = reliability(label, score), calibration_curve(label, score, n_bins=10)
    assert bins.violent_share == pytest.approx(share) and bins.mean_score == pytest.approx(mean)
    assert bins.constant_brier == pytest.approx(brier_score_loss(label, [label.mean()] * 34))


def test_the_calibration_error_weighs_each_bin_by_its_count():
    bins = reliability([0, 0, 1, 1], [0.0, 0.05, 0.1, 0.75])
    assert (bins.low.tolist(), bins.count.tolist()) == ([0, 0.7], [3, 1])
    assert bins.error == pytest.approx(3 / 4 * (1 / 3 - 0.05) + 1 / 4 * 0.25)


def test_what_the_trainer_imports_needs_numpy_alone():
    code = "import sys, vdlib.stats.threshold; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "scipy", "sklearn", "pydantic"} & set(loaded)
