from tests.study import small_params
from vdlib.store.frames import clips_of
from vdlib.training.features import embed_clips
from vdlib.training.probe import probe, variants

FEW = {"probe.budgets": [4], "probe.heads": ["transformer", "gru"], "probe.ablations": []}


def run(study):
    keys = embed_clips(
        clips_of(study.splits), study.frames, study.params.backbone, study.params.runtime
    )
    return probe(study.splits.assign(key=keys), study.frames.store, study.params)


def test_heads_run_at_every_budget_and_ablations_at_frames():
    grid = {(head, budget) for head in ("transformer", "mean", "gru") for budget in (4, 8, 16)}
    ablated = {
        (head, 6) for head in ("transformer", "no_transformer", "no_position", "mean_pooling")
    }
    assert sorted(variants(small_params({"frames": 6}))) == sorted(grid | ablated)


def test_each_folds_validation_clips_are_scored_and_no_others(study):
    study = study(FEW | {"split.folds": 5})
    val = study.splits.query("split == 'val'")[["fold", "clip", "label"]].to_numpy().tolist()
    runs = run(study).groupby(["model", "seed"])
    assert len(runs) == 4
    for _, rows in runs:
        assert rows[["fold", "clip", "label"]].to_numpy().tolist() == val


def test_results_depend_on_neither_the_workers_nor_the_test_labels(study):
    other = study(FEW | {"runtime.workers": 2})
    other.splits["label"] ^= (other.splits["split"] == "test").astype(int)
    assert run(other).equals(run(study(FEW)))
