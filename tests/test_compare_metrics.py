import json
import shutil
import subprocess
import sys

import pytest

from tests.compare_metrics import TOLERANCES, problems
from tests.study import ROOT

COMMITTED = ROOT / "metrics"


@pytest.fixture
def fresh(tmp_path):
    return shutil.copytree(COMMITTED, tmp_path / "metrics")


def edit(path, keys, change):
    whole = block = json.loads(path.read_text())
    for key in keys[:-1]:
        block = block[key]
    block[keys[-1]] = change(block[keys[-1]])
    path.write_text(json.dumps(whole))


def exit_code(fresh):
    command = [sys.executable, "-m", "tests.compare_metrics", COMMITTED, fresh]
    return subprocess.run(command, cwd=ROOT).returncode


@pytest.mark.parametrize("metric", TOLERANCES)
@pytest.mark.parametrize(("share", "code"), [(0.9, 0), (1.1, 1)])
def test_the_check_fails_just_past_each_tolerance(fresh, metric, share, code):
    edit(fresh / "summary.json", ["transformer", metric], lambda v: v + share * TOLERANCES[metric])
    assert exit_code(fresh) == code


@pytest.mark.parametrize(
    ("file", "keys"),
    [
        ("probe", ["variants", "gru_8", "mcc", "mean"]),
        ("robustness", ["transformer", "noise", "mcc", "mean"]),
        ("models", ["models", "transformer", "val", "f1", "mean"]),
        ("bootstrap", ["intervals", "transformer", "mcc", "estimate"]),
        ("bootstrap", ["clips"]),
        ("anova", ["models", "f1", "means", "transformer"]),
    ],
)
@pytest.mark.parametrize("change", [lambda value: value - 0.5, lambda _: None])
def test_a_changed_or_lost_figure_is_found_in_every_file(fresh, file, keys, change):
    edit(fresh / f"{file}.json", keys, change)
    (problem,) = problems(COMMITTED, fresh)
    assert problem.startswith(file)


def test_a_condition_without_an_mcc_agrees_only_with_another(fresh, tmp_path):
    path = fresh / "robustness.json"
    blank = {"mcc": {"mean": None, "mean_reason": "none"}, "false_alarms": {"mean": 0.5}}
    edit(path, ["transformer"], lambda conditions: conditions | {"blank": blank})
    other = shutil.copytree(fresh, tmp_path / "other")
    assert not list(problems(other, fresh))
    assert len(list(problems(other, COMMITTED))) == 1
    edit(path, ["transformer", "blank", "mcc", "mean"], lambda _: 0.0)
    assert len(list(problems(other, fresh))) == 1


def test_a_model_that_learnt_nothing_fails_even_if_it_was_committed(fresh):
    edit(fresh / "summary.json", ["transformer", "roc_auc"], lambda _: 0.7)
    assert list(problems(fresh, fresh)) == ["summary transformer roc_auc: 0.7 is not above 0.75"]
