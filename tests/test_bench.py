"""The benchmark's check that a baseline did the same work."""

import numpy as np
import pytest

from benchmarks.bench.check import compare, compare_epochs, control

OURS = {"a": [0.1, 0.9], "b": [0.3, 0.7]}


def test_near_answers_agree_and_their_difference_is_stated():
    found = compare("score", OURS, {"a": [0.11, 0.87], "b": [0.3, 0.7]})
    assert found == {"agrees": True, "mean": 0.01, "most": 0.03}


@pytest.mark.parametrize("theirs", [[0.53] * 20, [0.7] + [0.5] * 19], ids=["all", "one"])
def test_a_drift_of_all_or_a_jump_of_one_differs(theirs):
    assert not compare("score", {"a": [0.5] * 20}, {"a": theirs})["agrees"]


@pytest.mark.parametrize(
    ("theirs", "cause"),
    [
        ({"a": OURS["a"]}, "only one way has ['b']"),
        ({"a": OURS["a"], "c": OURS["b"]}, "only one way has ['b', 'c']"),
        (OURS | {"b": [0.3]}, "shaped (2,) and (1,)"),
        (OURS | {"b": [0.3, np.nan]}, "not a number"),
    ],
)
def test_missing_answers_and_nan_differ_with_a_cause(theirs, cause):
    found = compare("score", OURS, theirs)
    assert not found["agrees"]
    assert cause in found["cause"]


def test_a_baseline_may_give_just_the_stated_part():
    assert compare("robustness", OURS, {"b": OURS["b"]}, count=1)["agrees"]
    assert not compare("robustness", OURS, {}, count=1)["agrees"]


def test_features_are_compared_by_direction():
    ours = {"clip": [[1, 0], [0, 2]]}
    assert compare("features", ours, {"clip": [[3, 0], [0, 1]]})["most"] == 0
    assert compare("features", ours, {"clip": [[3, 0], [1, 0]]})["most"] == 1


def test_the_nearest_epoch_stands_for_the_one_that_was_kept():
    epochs = [[0.5, 0.5], [0.1, 0.9], [0.0, 1.0]]
    assert compare("probe", {"a": OURS["a"]}, {"a": epochs})["most"] == 0


def test_a_run_that_stopped_early_is_held_to_the_same_epochs():
    whole = {"a": [[0.5, 0.5], [0.3, 0.7], [0.1, 0.9]], "b": [[0.5, 0.5]] * 3}
    assert compare_epochs("probe", whole, {"a": whole["a"][:2]}, 1)["agrees"]
    assert not compare_epochs("probe", whole, {"a": whole["a"][1:]}, 1)["agrees"]


def test_the_control_passes_only_answers_that_are_all_alike():
    assert not control("score", OURS)["agrees"]
    assert control("score", {"a": [0.5, 0.51]})["agrees"]
