"""Cells, exports and the few things that the report works out for itself."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from tests.predictions import fake_predictions, rows_of, sklearn_run
from vdlib.report.anova import tukey_letters
from vdlib.report.answer import verdict
from vdlib.report.curves import GRID, mean_curves
from vdlib.report.export import to_csv, to_latex
from vdlib.report.pictures import worst_clips
from vdlib.report.table import Table, interval, p_value, plain, spread


def one_row(**cells):
    return Table("name", "Title", [cells])


def parsed(table):
    """Quoted fields as text and the rest as numbers."""
    return list(csv.reader(io.StringIO(to_csv(table)), quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1+1", '=A1&"x",b'])
def test_a_name_like_a_formula_is_text_in_csv_and_a_negative_number_is_a_number(name):
    assert parsed(one_row(Clip=name, MCC=plain(-0.25)))[1] == [f"'{name}", -0.25]


@pytest.mark.parametrize("start", ["\t", "\r", "\n"])
def test_a_control_character_does_not_hide_a_formula(start):
    assert parsed(one_row(Clip=f"{start}=1+1"))[1] == ["' =1+1"]


def test_csv_gives_each_part_of_a_cell_a_column_and_leaves_undefined_ones_empty():
    table = one_row(
        MCC=spread({"mean": 0.6684, "sd": None, "sd_reason": "one seed"}),
        Group=interval({"x": None, "x_reason": "one test group"}, "x"),
    )
    assert parsed(table) == [
        ["MCC mean", "MCC sd", "Group low", "Group high"],
        [0.6684, "", "", ""],
    ]
    assert table.reasons == ["one test group"]


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("a_b & 5% #1 $x$", r"a\_b \& 5\% \#1 \$x\$"),
        ("<~^|>", r"\textless{}\textasciitilde{}\textasciicircum{}\textbar{}\textgreater{}"),
        ("[2em]*a--b\n\nc", "{[}2em]{*}a{-}{-}b  c"),
    ],
)
def test_latex_sets_a_name_as_it_is_spelt(name, latex):
    table = one_row(Clip=name, MCC=spread({"mean": -0.25, "sd": 0.1}))
    assert to_latex(table).splitlines()[5] == latex + r" & $-$0.250 $\pm$ 0.100 \\"


def test_a_change_that_rounds_to_zero_has_no_sign():
    assert str(plain(-0.0001, "+.3f")) == "0.000"


def test_a_small_p_value_is_not_shown_as_zero_and_a_bound_is_shown_as_one():
    assert str(p_value({"p": 0.00004}, "p")) == "4e-05"
    assert str(p_value({"p": 2e-9, "p_is_bound": True}, "p")) == "< 2e-09"


@pytest.mark.parametrize(
    ("difference", "p_holm", "different", "expected"),
    [
        (-0.2, 0.049, True, "worse"),
        (0.2, 0.049, True, "better"),
        (-0.2, 0.051, False, "not told apart"),
        (-0.2, 0.001, None, "no verdict"),
        (-0.2, None, None, "not tested"),
    ],
)
def test_the_verdict_follows_the_corrected_test(difference, p_holm, different, expected):
    rival = {"mcc_difference": difference, "p_holm": p_holm, "different": different}
    assert verdict(rival) == expected


def test_models_share_a_letter_unless_tukey_tells_them_apart():
    means = {"low": 0.1, "high": 0.9, "middle": 0.8, "third": 0.7}
    apart = [("low", "high"), ("low", "middle"), ("low", "third"), ("high", "third")]
    pairs = [{"a": a, "b": b, "tukey_significant": True} for a, b in apart]
    pairs.append({"a": "high", "b": "middle", "tukey_significant": False})
    assert tukey_letters(means, pairs) == {"high": "a", "middle": "ab", "third": "b", "low": "c"}


@pytest.mark.parametrize("area", ["roc_auc", "pr_auc"])
def test_the_area_under_a_curve_is_the_mean_of_each_folds_own(area):
    rows = rows_of(fake_predictions({"model": 1.0}, folds=5, clips=100))
    # Each fold's scores get a range of their own, which would ruin a pooled curve.
    rows = rows.assign(score=(rows["score"] + rows["fold"]) / 5)
    by_seed = dict(list(rows.groupby("seed")))
    expected = np.mean([sklearn_run(run)[area] for run in by_seed.values()])
    assert np.trapezoid(mean_curves(by_seed)[area], GRID) == pytest.approx(expected, abs=0.003)


def test_mistakes_of_all_seeds_come_first_and_then_the_farthest_past_their_threshold():
    clips = {"clip": ["right", "near", "far", "always"], "group": "g", "label": [1, 0, 0, 1]}
    runs = {
        "1": pd.DataFrame(clips | {"seed": 1, "score": [0.9, 0.95, 0.1, 0.8], "threshold": 0.9}),
        "2": pd.DataFrame(clips | {"seed": 2, "score": [0.9, 0.1, 0.6, 0.19], "threshold": 0.2}),
    }
    assert worst_clips(runs)["clip"].tolist() == ["always", "far", "near"]
