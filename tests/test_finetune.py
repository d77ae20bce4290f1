"""Fine-tuning and prediction, on the CPU and, where there is one, on a GPU."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import vdlib
from tests.study import DEVICES, open_study
from vdlib.clips.conditions import condition_views
from vdlib.clips.views import resize, treat
from vdlib.detector.scorer import Scorer
from vdlib.errors import InputError
from vdlib.models.backbone import pretrained_backbone
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint
from vdlib.runtime import Runtime
from vdlib.stats.evaluate import robustness
from vdlib.stats.threshold import best_threshold
from vdlib.store.shards import Store
from vdlib.training.embedder import Embedder

ONE_SEED = {"seeds": [1]}
ROADS = {
    "cached": {},
    "fresh views": {"profiles.quick.finetune.views": "fresh"},
    "whole backbone": {"profile": "paper"},
}


def changed_weights(study, folder):
    """The names of the backbone's weights and statistics that are no longer the pretrained ones."""
    network, _ = load_checkpoint(checkpoint_path(folder, 1, 0))
    before = pretrained_backbone(study.params.backbone).net.state_dict()
    after = network.backbone.net.state_dict()
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", ["transformer", "frozen", "transformer_8"])
def test_the_last_stage_trains_unless_frozen_and_batch_norm_keeps_its_statistics(
    study, tmp_path, model, device
):
    study = study(ONE_SEED | device)
    study.finetune(model, tmp_path)
    network, card = load_checkpoint(checkpoint_path(tmp_path, 1, 0))
    names = dict(network.backbone.net.named_parameters())
    last_stage = {name for name in names if name.startswith(("blocks.6", "conv_head", "bn2"))}
    assert changed_weights(study, tmp_path) == (set() if model == "frozen" else last_stage)
    assert card.preparation.frames == (8 if model == "transformer_8" else 4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_paper_profile_trains_the_whole_backbone(study, tmp_path, device, monkeypatch):
    values = iter(range(100))  # every epoch is the best so far
    monkeypatch.setattr("vdlib.training.trainer.composite", lambda _: next(values))
    study = study(ONE_SEED | device | {"profile": "paper", "profiles.paper.finetune.epochs": 9})
    runs = study.finetune("mean", tmp_path)
    names = set(dict(pretrained_backbone(study.params.backbone).net.named_parameters()))
    assert changed_weights(study, tmp_path) == names
    assert runs[["best_epoch", "epochs", "converged"]].to_numpy().tolist() == [[9, 9, False]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", ["transformer", "frozen"])
@pytest.mark.parametrize("road", ROADS)
def test_predictions_are_what_the_checkpoint_gives_on_the_video(
    study, videos, tmp_path, road, model, device
):
    study = study(ROADS[road] | device)
    study.finetune(model, tmp_path)
    predictions = study.predict(tmp_path).query("seed == 2")
    network, card = load_checkpoint(checkpoint_path(tmp_path, 2, 0))
    tolerance = 1e-4

    val = predictions.query("split == 'val'")
    assert set(predictions["threshold"]) == {card.threshold}
    assert card.threshold == pytest.approx(
        best_threshold(val["label"], val["score"]), abs=tolerance
    )

    clip = study.splits.query("split == 'test'").iloc[-1]
    pictures = vdlib.read_video(
        videos / clip["clip"], (card.preparation.decode_size_px,) * 2
    ).frames
    views = condition_views(len(pictures), 4, clip["sha256"], study.params.predict)
    pixels = resize(pictures, card.preparation.size_px)
    with torch.no_grad():
        logits = network(torch.stack([treat(pixels[list(v.frames)], v) for v in views.values()]))
    rows = predictions[predictions["clip"] == clip["clip"]][:9]
    assert rows["condition"].tolist() == list(views)
    np.testing.assert_allclose(rows["score"], logits.softmax(dim=1)[:, 1], atol=tolerance)
    assert rows["score"].nunique() == 9


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", ["frozen", "keyframe_cbam", "motion"])
def test_training_in_16_bits_saves_and_evaluates_the_scores_of_a_cpu_scan(
    study, videos, tmp_path, model, device
):
    study = study(ONE_SEED | (device or {"runtime.precision": "bf16"}))
    assert study.runtime.precision != "fp32"
    study = replace(study, splits=study.splits.groupby(["split", "label"]).head(2))
    study.finetune(model, tmp_path)
    study = replace(study, splits=study.splits.query("split == 'val'"))
    path = checkpoint_path(tmp_path, 1, 0)
    scorer = Scorer.load(path, Runtime(torch.device("cpu"), "fp32", 1))
    labels, card = study.splits["label"].to_numpy(), scorer.card
    expected = np.array([scorer.score_file(videos / name) for name in study.splits["clip"]])

    np.testing.assert_allclose(study.predict(tmp_path)["score"], expected, atol=1e-5)
    np.testing.assert_allclose(card.val_calm, np.sort(expected[labels == 0]), atol=1e-5)
    np.testing.assert_allclose(card.val_violent, np.sort(expected[labels == 1]), atol=1e-5)
    threshold = 0.5 if model == "motion" else best_threshold(labels, expected)
    assert card.threshold == pytest.approx(threshold, abs=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("road", ["cached", "whole backbone"])
def test_the_test_labels_change_no_checkpoint_or_threshold(study, tmp_path, road, device):
    study = study(ONE_SEED | ROADS[road] | device)

    def checkpoint(flipped):
        labels = study.splits["label"] ^ (study.splits["split"] == flipped).astype(int)
        runs = replace(study, splits=study.splits.assign(label=labels)).finetune("gru", tmp_path)
        return checkpoint_path(tmp_path, 1, 0).read_bytes(), runs["threshold"][0]

    unchanged = checkpoint(None)
    assert checkpoint("test") == unchanged
    assert checkpoint("val") != unchanged


def test_a_seeds_checkpoint_does_not_depend_on_the_seeds_before_it(study, tmp_path):
    study({"seeds": [1, 2]}).finetune("transformer", tmp_path / "both")
    study({"seeds": [2]}).finetune("transformer", tmp_path / "alone")
    first, second, alone = (
        checkpoint_path(tmp_path / folder, seed, 0).read_bytes()
        for folder, seed in [("both", 1), ("both", 2), ("alone", 2)]
    )
    assert first != second == alone


def test_models_and_seeds_share_the_frozen_work(study, tmp_path, monkeypatch):
    first = study(ONE_SEED)
    first.finetune("mean", tmp_path)
    expected = len(first.predict(tmp_path))
    monkeypatch.setattr(Embedder, "__call__", lambda *_: pytest.fail("the trunk ran again"))
    second = study({"seeds": [5]})
    second.finetune("frozen", tmp_path)
    assert len(second.predict(tmp_path)) == expected


def test_a_lost_store_is_rebuilt_with_the_same_predictions(videos, tmp_path):
    study = open_study(videos, tmp_path / "store", ONE_SEED)
    study.finetune("mean", tmp_path)
    before = study.predict(tmp_path)
    shutil.rmtree(tmp_path / "store")
    Store.recall.cache_clear()
    assert study.predict(tmp_path).equals(before)


def test_another_backbone_is_a_parameter(study, tmp_path):
    study = study(ONE_SEED | {"backbone.name": "resnet18.tv_in1k"})
    study.finetune("gru", tmp_path)
    assert {name.split(".")[0] for name in changed_weights(study, tmp_path)} == {"layer4"}
    assert study.predict(tmp_path)["condition"].nunique() == 18


def test_the_further_conditions_can_be_left_out(study, tmp_path):
    study(ONE_SEED).finetune("frozen", tmp_path)
    predictions = study(ONE_SEED | {"predict.further": False}).predict(tmp_path)
    nine = "clean dark bright noise blur jpeg drop early late"
    assert " ".join(robustness(predictions)["frozen"]) == nine


def test_a_damaged_checkpoint_is_refused_by_name(study, tmp_path):
    study(ONE_SEED).finetune("mean", tmp_path)
    path = checkpoint_path(tmp_path, 1, 0)
    whole, middle = path.read_bytes(), path.stat().st_size // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    other_setting = whole.replace(b'decode_size_px\\": 80', b'decode_size_px\\": 90')
    for damaged in (whole[:-1000], b"", flipped, other_setting):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"seed1_fold0\.safetensors is damaged"):
            load_checkpoint(path)
