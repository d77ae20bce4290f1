import pytest
import torch

from tests.study import ROOT, small_params, write_params
from vdlib.errors import InputError
from vdlib.params import load_params
from vdlib.preflight import check_settings


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("frames", 0, "a whole number from 1 to 64"),
        ("frames", 65, "a whole number from 1 to 64"),
        ("frames", "eight", "a whole number from 1 to 64"),
        ("frames", True, "a whole number from 1 to 64"),
        ("dataset", "rwf", "'demo', 'custom', 'scfd'"),
        ("transfer", "hockey", "a valid list"),
        ("networks.keyframe_cbam.init", "xavier", "'imagenet' or 'he'"),
        ("profile", "fast", "'quick' or 'paper'"),
        ("seeds", [1, 1], "each entry once"),
        ("seeds", 42, "a valid list"),
        ("models", [], "at least 1 item"),
        ("split.folds", 3, "1 or 5"),
        ("split.by", "camera", "'group', 'clip' or 'official'"),
        ("datasets.custom.group", "cam(", "a regular expression"),
        ("datasets.custom.violent", "brawl", "a list of names"),
        ("datasets.ucf_crime.classes", ["Brawl"], "'all' or a list of Abuse"),
        ("split.shuffle", True, "by, folds, val, test, seed"),
        ("head.dropout", float("nan"), "a number from 0 to below 1"),
        ("profiles.paper.finetune.stages", 0, "'all' or a whole number from 1"),
        ("bootstrap.resamples", 10**9, "from 100 to 100000"),
    ],
)
def test_a_wrong_setting_is_named_with_its_value_and_what_is_allowed(
    tmp_path, name, value, allowed
):
    with pytest.raises(InputError) as error:
        load_params(write_params(tmp_path, {name: value}))
    assert f"{name} = {value!r}" in str(error.value)
    assert allowed in str(error.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split.val": 0.5, "split.test": 0.5}, "add up to less than 1"),
        ({"head.width": 250}, "multiple of attention_heads"),
        ({"profiles.quick.finetune.epochs": 1}, "more than warmup_epochs"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_params(write_params(tmp_path, changes))


@pytest.mark.parametrize("text", ["", "frames: [", "frames: 4\nframes: 8", "- a list"])
def test_a_broken_file_is_named(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=r"params\.yaml"):
        load_params(tmp_path / "params.yaml")


def test_a_file_without_the_cluster_and_the_further_conditions_reads_the_same(tmp_path):
    lines = (ROOT / "params.yaml").read_text().splitlines()
    kept = [line for line in lines if not line.startswith(("  cluster:", "  further:"))]
    (tmp_path / "params.yaml").write_text("\n".join(kept))
    assert len(kept) == len(lines) - 2
    assert load_params(tmp_path / "params.yaml") == load_params(ROOT / "params.yaml")


def test_a_file_saved_on_windows_with_an_exponent_reads_the_same(tmp_path):
    text = (ROOT / "params.yaml").read_text().replace("0.00001", "1e-5").replace("\n", "\r\n")
    (tmp_path / "params.yaml").write_bytes(text.encode("utf-8-sig"))
    assert load_params(tmp_path / "params.yaml") == load_params(ROOT / "params.yaml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"models": ["lstm"]}, "models holds 'lstm'.*transformer, mean, gru"),
        ({"probe.heads": ["frozen"]}, "probe.heads holds 'frozen'"),
        ({"backbone.name": "efficentnet_b0"}, "backbone.name = 'efficentnet_b0'.*efficientnet_b0"),
        ({"backbone.name": "resnet18.no_such_tag"}, "backbone.name = 'resnet18.no_such_tag'"),
        ({"profiles.quick.finetune.stages": 9}, "stages = 9.*from 1 to 8"),
        (
            {"profiles.quick.finetune.stages": "all"},
            "epochs = 3: thaws only 2 of the 8.*at least 9",
        ),
        (
            {"models": ["mil_transformer"], "keyframe_study.training.batch_size": 1},
            "batch_size = 1: should be at least 2 for mil_transformer",
        ),
        (
            {
                "models": ["keyframe_cbam"],
                "networks.keyframe_cbam.init": "he",
                "networks.keyframe_cbam.backbone": "efficientnet_b0.ra_in1k",
            },
            "networks.keyframe_cbam: the backbone should be a ResNet",
        ),
        ({"transfer": ["demo"]}, "transfer holds 'demo', which is the dataset that"),
        ({"keyframes.backbone.name": "resnet"}, "keyframes.backbone.name = 'resnet'"),
        (
            {"models": ["vivit"], "networks.vivit.backbone": "resnet18.tv_in1k"},
            "networks.vivit: the backbone should be a plain ViT",
        ),
        (
            {"models": ["i3d"], "networks.i3d.backbone": "efficientnet_b0.ra_in1k"},
            "networks.i3d: the backbone should be a plain ResNet",
        ),
        ({"runtime.precision": "fp16"}, "runtime.precision = 'fp16'"),
    ],
)
def test_what_the_file_alone_cannot_show_is_checked_before_any_work(tmp_path, changes, message):
    for _ in range(2):  # a failure is not remembered as a pass
        with pytest.raises(InputError, match=message):
            check_settings(small_params(changes), tmp_path)


def test_a_store_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"store\.path = "):
        check_settings(small_params(), tmp_path / "file" / "store")


def test_cuda_that_is_asked_for_and_missing_is_not_replaced_by_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no CUDA device"):
        check_settings(small_params({"runtime.device": "cuda"}), tmp_path)
