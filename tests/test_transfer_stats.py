import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef

from tests.predictions import fake_predictions, rows_of, sklearn_run, written
from vdlib.params import BootstrapParams
from vdlib.stats.bootstrap import bootstrap, transfer
from vdlib.stats.evaluate import model_results, robustness, summary
from vdlib.stats.seeds import metrics_by_seed

pytestmark = pytest.mark.filterwarnings("error")

PARAMS = BootstrapParams(resamples=100, seed=7, confidence=0.9, min_groups=10)
OWN = fake_predictions({"gru": 2.0, "mean": 1.0}, seeds=(1, 2), folds=5)


def foreign(dataset, folds=5, clips=24):
    """Every fold's model scores every clip. Clips bear the names of the trained-on dataset's."""
    scored = fake_predictions({"gru": 1.0, "mean": 0.3}, range(2 * folds), clips=clips, groups=6)
    rows = rows_of(scored)
    return rows.assign(
        seed=rows["seed"] % 2 + 1, fold=rows["seed"] // 2, dataset=dataset, split="transfer"
    )


BOTH = pd.concat([OWN, foreign("scfd"), foreign("hockey", clips=30)], ignore_index=True)


def test_transfer_rows_change_no_other_figure():
    for figures in (summary, model_results, robustness, lambda table: bootstrap(table, PARAMS)):
        assert figures(BOTH) == figures(OWN)
    assert metrics_by_seed(BOTH, "val") == metrics_by_seed(OWN, "val")


def test_without_transfer_there_are_no_datasets(tmp_path):
    assert written(transfer(OWN, PARAMS), tmp_path) == {"trained_on": "demo", "datasets": {}}


def test_each_dataset_is_measured_alone_and_against_the_models_own_test(tmp_path):
    result = written(transfer(BOTH, PARAMS), tmp_path)
    assert result["trained_on"] == "demo" and list(result["datasets"]) == ["scfd", "hockey"]
    hockey = result["datasets"]["hockey"]
    assert (hockey["clips"], hockey["groups"], hockey["unreliable"]) == (30, 6, True)

    def mean(metric, **where):
        runs = [rows_of(BOTH, model="gru", seed=seed, **where) for seed in (1, 2)]
        return np.mean([sklearn_run(run)[metric] for run in runs])

    gru, there = hockey["models"]["gru"], {"split": "transfer", "dataset": "hockey"}
    for metric in ("mcc", "roc_auc", "log_loss", "brier"):
        assert gru[metric]["estimate"] == pytest.approx(mean(metric, **there), abs=1e-4)
    assert gru["mcc_change"] == pytest.approx(mean("mcc", **there) - mean("mcc"), abs=1e-4)


def test_a_clip_scored_by_five_folds_is_drawn_once():
    once = foreign("scfd", folds=1)
    tables = [pd.concat([OWN, *(once.assign(fold=k) for k in range(n))]) for n in (1, 5)]
    one, five = (transfer(t, PARAMS)["datasets"]["scfd"]["models"]["gru"]["mcc"] for t in tables)
    run = rows_of(once, split="transfer", model="gru")
    each = [
        matthews_corrcoef(r["label"], r["score"] >= r["threshold"]) for _, r in run.groupby("seed")
    ]
    assert five["estimate"] == pytest.approx(np.mean(each))
    for by in ("by_group", "by_clip"):
        assert five[by] == pytest.approx(one[by])
