"""Training that is stopped, and goes on from the store."""

from dataclasses import replace

import pytest

from tests.study import DEVICES
from vdlib.training import trainer
from vdlib.training.journal import Journal

SCRATCH = {"networks.keyframe_cbam.init": "he", "networks.keyframe_cbam.max_frames": 2}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def epochs(monkeypatch):
    """A list that gains an entry whenever an epoch has trained."""
    trained, validate = [], trainer._validate
    monkeypatch.setattr(trainer, "_validate", lambda *a: trained.append(1) or validate(*a))
    return trained


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("transformer", {}),
        ("gru", {"profile": "paper", "seeds": [1]}),
        ("all_frames_cbam", SCRATCH | {"seeds": [1]}),
        (
            "motion",
            {"seeds": [1], "profiles.quick.motion.epochs": 2, "profiles.quick.motion.views": 1},
        ),
    ],
)
def test_a_run_stopped_after_every_epoch_ends_as_an_unbroken_one(
    study, tmp_path, monkeypatch, epochs, model, changes, device
):
    study, save = study(changes | device), Journal.save
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "save", lambda *_: None)
        unbroken = study.finetune(model, tmp_path / "unbroken")

    def save_and_stop(journal, state):
        save(journal, state)
        raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "save", save_and_stop)
    for _ in range(total := unbroken["epochs"].sum()):
        with pytest.raises(KeyboardInterrupt):
            study.finetune(model, tmp_path / "broken", resume=True)
    assert study.finetune(model, tmp_path / "broken", resume=True).equals(unbroken)
    assert files(tmp_path / "broken") == files(tmp_path / "unbroken")
    assert len(epochs) == 2 * total


def test_no_run_goes_on_from_another_ones_state_or_from_a_damaged_one(study, tmp_path, epochs):
    first = study({"seeds": [1]})
    first.finetune("frozen", tmp_path)
    expected = files(tmp_path)
    (state,) = (first.frames.store.root / "training").iterdir()
    state.write_bytes(state.read_bytes()[:-9])
    others = [first, study({"seeds": [2]}), study({"seeds": [1], "training.weight_decay": 0.1})]
    for side in ("train", "val"):
        labels = first.splits["label"] ^ (first.splits["split"] == side).astype(int)
        others.append(replace(first, splits=first.splits.assign(label=labels)))
    for other in others:
        epochs.clear()
        runs = other.finetune("frozen", tmp_path, resume=True)
        assert len(epochs) == runs["epochs"][0]
        assert (files(tmp_path) == expected) == (other is first)
