import math
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from tests.predictions import CONDITIONS, fake_predictions, rows_of, shuffled, sklearn_run, written
from tests.study import small_params
from vdlib.stats.evaluate import model_results, robustness, summary
from vdlib.stats.metrics import METRICS
from vdlib.stats.probe import probe_results
from vdlib.stats.results import PValue, Undefined, read_json, write_json
from vdlib.tables import write_table

pytestmark = pytest.mark.filterwarnings("error")

SEEDS = (42, 123, 2026)


def per_seed(table, **values):
    return pd.DataFrame([sklearn_run(rows_of(table, seed=seed, **values)) for seed in SEEDS])


def spread(values):
    return pytest.approx({"mean": np.mean(values), "sd": np.std(values, ddof=1)})


@pytest.mark.parametrize("folds", [1, 5])
def test_figures_are_seed_means_of_scikit_learn_over_pooled_folds(folds):
    table = fake_predictions(folds=folds, conditions=("dark", "clean"))
    test, val = per_seed(table, model="gru"), per_seed(table, model="gru", split="val")
    names = ["accuracy", "f1", "mcc", "pr_auc", "roc_auc", "log_loss"]
    assert list(summary(table)) == ["transformer", "mean", "gru"]
    assert summary(table)["gru"] == pytest.approx(test[names].mean().to_dict())
    result = model_results(table)["models"]["gru"]
    for name in METRICS:
        assert result["test"][name] == spread(test[name])
        assert result["val"][name] == spread(val[name])
    assert result["val"]["composite"] == spread(val[["mcc", "f1", "pr_auc"]].mean(axis=1))
    assert result["test_by_seed"]["123"] == pytest.approx(test.iloc[1].to_dict())


def test_the_model_is_chosen_on_validation_alone():
    table = fake_predictions({"weak": 0.5, "strong": 3.0})
    table.loc[table["split"] == "test", "label"] ^= 1
    assert model_results(table)["chosen"] == "strong"


def test_of_equal_models_the_first_is_chosen():
    table = fake_predictions({"z": 1.0})
    assert model_results(pd.concat([table, table.assign(model="a")]))["chosen"] == "z"


def test_the_probe_needs_only_validation_rows():
    table = rows_of(fake_predictions({"transformer_4": 0.5, "gru_16": 3.0}), split="val")
    result = probe_results(table.assign(converged=table["seed"] != 42))
    assert result["variants"]["gru_16"]["unconverged_runs"] == 1
    assert (result["split"], result["chosen"]) == ("val", "gru_16")
    expected = per_seed(table, model="gru_16", split="val")[["mcc", "f1", "pr_auc"]].mean(axis=1)
    assert result["variants"]["gru_16"]["composite"] == spread(expected)


def test_robustness_compares_each_seed_with_its_own_clean_run():
    table = fake_predictions({"gru": 2.0}, conditions=CONDITIONS)
    result = robustness(table)["gru"]
    clean, dark = per_seed(table), per_seed(table, condition="dark")
    for name in ("mcc", "g_mean", "recall"):
        assert result["dark"][name] == spread(dark[name])
        assert result["dark"][f"{name}_change"] == spread(dark[name] - clean[name])
        assert result["dark"][f"{name}_change_percent"] == spread(
            100 * (dark[name] / clean[name] - 1)
        )
    assert result["dark"]["fn_rise"] == spread(dark["fn"] - clean["fn"])
    assert result["dark"]["by_seed"]["42"]["fn_rise"] == dark["fn"][0] - clean["fn"][0]


def test_conditions_come_in_their_order_and_unknown_ones_last():
    table = fake_predictions({"gru": 2.0}, [1], conditions=("snow", "fog", *CONDITIONS[::-1]))
    assert list(robustness(table)["gru"]) == [*CONDITIONS, "fog", "snow"]


def with_verdicts(**verdicts):
    """Four clips, of which the second and the fourth are violent."""
    table = fake_predictions({"gru": 1.0}, [1], conditions=verdicts, clips=4, groups=4)
    table.loc[table["split"] == "test", "score"] = np.concatenate(list(verdicts.values()))
    return shuffled(table)


def test_false_alarms_are_of_non_violent_clips_and_changed_verdicts_of_all():
    result = robustness(with_verdicts(clean=[0, 1, 0, 0], pan=[1, 0, 0, 1]))["gru"]
    for condition, expected in {"clean": [0, 0], "pan": [1 / 2, 3 / 4]}.items():
        own = result[condition]
        assert [own["false_alarms"]["mean"], own["verdicts_changed"]["mean"]] == expected


@pytest.mark.parametrize("condition", ["freeze", "black"])
def test_where_nothing_violent_is_shown_every_alarm_is_false(condition, tmp_path):
    table = with_verdicts(clean=[0, 1, 0, 1], **{condition: [0, 1, 0, 0]})
    result = written(robustness(table), tmp_path)["gru"]
    blank = result[condition]
    assert list(blank) == list(result["clean"])
    assert blank.pop("false_alarms")["mean"] == 1 / 4
    run = blank.pop("by_seed")["1"]
    for name, figure in blank.items():
        assert figure["mean"] is run[name] is None
        assert "nothing violent is shown" in figure["mean_reason"]


def test_a_rise_from_a_negative_mcc_is_a_positive_percentage():
    table = fake_predictions({"gru": -4.0}, conditions=("clean", "dark"))
    dark = robustness(table)["gru"]["dark"]
    assert dark["mcc_change"]["mean"] > 0
    assert dark["mcc_change_percent"]["mean"] > 0


@pytest.mark.parametrize("report", [summary, model_results, robustness, probe_results])
def test_row_order_changes_nothing(report):
    table = fake_predictions(folds=5, conditions=CONDITIONS[:3]).assign(converged=True)
    assert repr(report(shuffled(table))) == repr(report(table))


def test_one_seed_has_no_deviation(tmp_path):
    result = written(model_results(fake_predictions(seeds=[1])), tmp_path)
    mcc = result["models"]["gru"]["test"]["mcc"]
    assert (mcc["sd"], mcc["sd_reason"]) == (None, "one seed")
    assert mcc["mean"] > 0


def test_one_class_has_no_mcc_and_chooses_no_model(tmp_path):
    table = fake_predictions(conditions=("clean", "dark")).assign(label=1)
    gru = written(summary(table), tmp_path)["gru"]
    assert (gru["mcc"], gru["mcc_reason"]) == (None, "seed 42: the labels hold one class")
    assert gru["accuracy"] > 0
    assert written(model_results(table), tmp_path)["chosen"] is None
    dark = written(robustness(table), tmp_path)["gru"]["dark"]
    assert dark["mcc_change"]["mean"] is None
    assert dark["false_alarms"]["mean_reason"] == "seed 42: every clip is violent"


def test_a_seed_that_calls_nothing_violent_has_no_precision_and_no_percent_change(tmp_path):
    table = fake_predictions(conditions=("clean", "dark"))
    table.loc[table["seed"] == 123, "threshold"] = 1.0
    precision = written(model_results(table), tmp_path)["models"]["gru"]["test"]["precision"]
    assert precision["mean_reason"] == "seed 123: no clip is called violent"
    dark = written(robustness(table), tmp_path)["gru"]["dark"]
    assert dark["mcc_change_percent"]["mean_reason"] == "seed 123: the clean value is 0"
    assert dark["by_seed"]["123"]["mcc_change"] == 0


def test_a_model_without_test_rows_is_refused():
    with pytest.raises(ValueError, match="transformer has no predictions for split test"):
        summary(rows_of(fake_predictions(), split="val"))


def test_two_datasets_are_never_pooled():
    table = fake_predictions()
    with pytest.raises(ValueError, match="demo, scfd"):
        summary(pd.concat([table, table.assign(dataset="scfd")]))


def test_json_is_rounded_compact_and_never_nan(tmp_path):
    result = {
        "numbers": {"x": 1 / 3, "zero": -1e-9, "p": PValue(1.23456e-12), "n": np.int64(3)},
        "runs": [{"ok": np.True_, "sd": Undefined("one seed")}, {7: np.float32(0.1)}],
        "seeds": (1, 2),
        "bad": math.inf,
    }
    write_json(result, tmp_path / "new" / "result.json")
    assert (tmp_path / "new" / "result.json").read_bytes() == (
        b"{\n"
        b'  "numbers": {"x": 0.3333, "zero": 0.0, "p": 1.235e-12, "n": 3},\n'
        b'  "runs": [\n'
        b'    {"ok": true, "sd": null, "sd_reason": "one seed"},\n'
        b'    {"7": 0.1}\n'
        b"  ],\n"
        b'  "seeds": [1, 2],\n'
        b'  "bad": null,\n'
        b'  "bad_reason": "not a finite number"\n'
        b"}\n"
    )


@pytest.mark.parametrize("guessed_count", [0, 80])
def test_the_metrics_files_say_whether_groups_were_guessed(tmp_path, monkeypatch, guessed_count):
    monkeypatch.chdir(tmp_path)
    table = fake_predictions({"gru": 1.0}, seeds=[1])
    write_table(table, tmp_path / "data/scores/gru.csv")
    write_table(
        rows_of(table).assign(dataset="hockey", split="transfer"), tmp_path / "data/transfer.csv"
    )
    write_table(table[["seed"]][:1], tmp_path / "data/models/gru/runs.csv")
    evidence = ["subdirectories"] if guessed_count else []
    audit = {
        "demo": {"guessed": guessed_count, "guessed_from": evidence},
        "hockey": {"guessed": 40, "guessed_from": ["file numbers"]},
    }
    write_json(audit, tmp_path / "data/audit.json")
    params = small_params({"dataset": "demo", "models": ["gru"], "bootstrap.resamples": 100})
    for stage in ("evaluate", "bootstrap"):
        with monkeypatch.context() as patch:
            # Importing `stages` would otherwise disable garbage collection for later tests.
            patch.setattr("vdlib.startup.suspend_garbage_collection", lambda: None)
            import_module(f"stages.{stage}").main(params)
    metrics = {path.stem: read_json(path) for path in (tmp_path / "metrics").iterdir()}
    guessed = guessed_count > 0
    expected = {"guessed": guessed, "guessed_clips": guessed_count, "guessed_from": evidence}
    assert metrics["models"]["grouping"] == metrics["bootstrap"]["grouping"] == expected
    assert metrics["summary"]["gru"].get("groups_guessed", False) is guessed
    assert metrics["transfer"]["datasets"]["hockey"]["grouping"]["guessed_clips"] == 40
