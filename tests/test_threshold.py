from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import matthews_corrcoef

from vdlib.stats.metrics import measure
from vdlib.stats.threshold import best_threshold


@pytest.mark.parametrize(
    ("label", "score", "expected"),
    [
        pytest.param([0, 0, 1, 1], [0.1, 0.2, 0.6, 0.9], 0.4, id="separable"),
        pytest.param([0, 1, 0, 1], [0.1, 0.2, 0.5, 0.9], 0.7, id="wider gap above"),
        pytest.param([0, 1, 0, 1], [0.1, 0.5, 0.8, 0.9], 0.3, id="wider gap below"),
        pytest.param([0, 1, 0, 1], [0.0, 0.25, 0.5, 0.75], 0.125, id="equal gaps"),
        pytest.param([0, 0, 1, 1, 1], [0.2, 0.6, 0.6, 0.6, 0.7], 0.4, id="tied scores"),
        pytest.param([0, 0, 1, 1], [0.0, 0.0, 1.0, 1.0], 0.5, id="saturated"),
        pytest.param([0, 1], [0.6, 0.6], 0.3, id="constant"),
        pytest.param([0, 1], [0.0, 0.0], 0.0, id="all zero"),
        pytest.param([0, 1], [1.0, 1.0], 0.5, id="all one"),
        pytest.param([1, 0], [0.2, 0.8], 0.1, id="worse than chance"),
    ],
)
def test_the_threshold_is_the_middle_of_the_widest_best_gap(label, score, expected):
    assert best_threshold(label, score) == pytest.approx(expected)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 16)), max_size=12))
def test_it_agrees_with_trying_every_gap_in_scikit_learn(clips):
    label, sixteenths = map(np.array, zip(*clips, (0, 7), (1, 9), strict=True))
    score = sixteenths / 16
    quality, _, lower = max(
        (round(matthews_corrcoef(label, score >= above), 9), above - below, -(above + below) / 2)
        for below, above in pairwise(np.unique(score))
    )
    expected = -lower if quality >= 0 else score.min() / 2
    assert best_threshold(label, score) == expected
    assert best_threshold(label[::-1], score[::-1]) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_separates_adjacent_floats(dtype):
    score = np.array([0.5, np.nextafter(dtype(0.5), dtype(1))], dtype)
    assert measure([0, 1], score, best_threshold([0, 1], score))["mcc"] == 1


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="every label is 1"):
        best_threshold([1, 1], [0.2, 0.8])
