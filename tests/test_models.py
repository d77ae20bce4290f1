import json
import math
import os
import subprocess
import sys

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.study import ROOT, small_params
from vdlib.detector.api import WEIGHTS
from vdlib.errors import InputError
from vdlib.models import trunk
from vdlib.models.backbone import Backbone
from vdlib.models.checkpoint import _checksum, load_checkpoint
from vdlib.models.head import Head, sinusoids
from vdlib.models.network import build_network
from vdlib.models.plan import plan_of
from vdlib.models.registry import HEADS
from vdlib.params import BackboneParams

PARAMS = small_params()


@pytest.mark.parametrize(
    ("name", "millions"), [("mean", 4.34), ("gru", 4.73), ("transformer", 5.39)]
)
def test_parameter_counts_are_the_published_ones(name, millions):
    network = build_network(plan_of(name, PARAMS), weights=False)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 2) == millions


def test_positions_are_encoded_by_the_closed_form():
    angle = 5 / 10_000 ** (6 / 256)
    assert sinusoids(64, 256)[5, 6:8].tolist() == pytest.approx(
        [math.sin(angle), math.cos(angle)], abs=1e-5
    )


@pytest.mark.parametrize("name", HEADS)
def test_only_heads_with_positions_or_recurrence_see_the_order_of_frames(name):
    torch.manual_seed(0)
    head, features = Head(16, HEADS[name], PARAMS.head).eval(), torch.randn(3, 8, 16)
    blind = torch.allclose(head(features), head(features.flip(1)), atol=1e-5)
    assert blind == (name in ("mean", "no_position"))
    torch.testing.assert_close(head(features)[1:2], head(features[1:2]))


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("transformer", {"transformer", "attention"}),
        ("no_transformer", {"attention"}),
        ("mean_pooling", {"transformer"}),
    ],
)
def test_an_ablation_lacks_the_part_that_it_names(name, parts):
    head = Head(16, HEADS[name], PARAMS.head)
    assert set(dict(head.named_children())) == parts | {"projection", "classifier"}


@pytest.mark.parametrize("stages", [1, 2])
@pytest.mark.parametrize(
    "name",
    [
        "efficientnet_b0",
        "tf_efficientnet_b0",
        "resnet18",
        "convnext_atto",
        "vit_tiny_patch16_224",
        "swin_tiny_patch4_window7_224",
    ],
)
def test_trunk_and_top_make_up_the_backbone(name, stages):
    torch.manual_seed(0)
    backbone, pixels = Backbone(BackboneParams(name=name, size_px=64)), torch.rand(2, 3, 64, 64)
    for buffer in backbone.net.buffers():
        if buffer.is_floating_point() and buffer.ndim == 1:
            buffer.add_(torch.rand_like(buffer) / 10)  # so that folding batch norm is not trivial
    below, top = trunk.cut(backbone, stages)
    torch.testing.assert_close(top(below(pixels)), backbone(pixels), atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(
        trunk.frozen(backbone)(pixels), backbone(pixels), atol=1e-4, rtol=1e-3
    )
    training = {id(weight) for stage in backbone.top_stages(stages) for weight in stage}
    assert training == {id(weight) for weight in top.parameters()}


def test_all_stages_cover_every_weight_once():
    backbone = Backbone(BackboneParams(name="convnext_atto", size_px=64))
    staged = [id(weight) for stage in backbone.top_stages("all") for weight in stage]
    assert sorted(staged) == sorted(map(id, backbone.parameters()))


def test_a_backbone_that_cannot_be_traced_runs_whole():
    backbone = Backbone(PARAMS.backbone)
    forward = backbone.net.forward
    backbone.net.forward = lambda pixels: forward(pixels if pixels.sum() > 0 else -pixels)
    assert trunk.cut(backbone, 1) == (None, backbone)
    assert trunk.frozen(backbone) is backbone


def test_missing_weights_say_what_to_do_and_are_not_replaced_by_random_ones(tmp_path):
    code = (
        "from vdlib.models.backbone import *;"
        "pretrained_backbone(BackboneParams(name='resnet18.tv_in1k', size_px=64))"
    )
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=env, cwd=ROOT, capture_output=True)
    assert b"InputError: cannot load the weights of resnet18.tv_in1k" in done.stderr
    assert b"hf download timm/resnet18.tv_in1k" in done.stderr


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "not a vdlib checkpoint"),
        ({"vdlib": json.dumps({"format_version": 1})}, "damaged"),
        ({"vdlib": json.dumps({"format_version": 99})}, "format 99.*upgrade"),
    ],
)
def test_another_file_is_not_read_as_a_checkpoint(tmp_path, metadata, message):
    save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(InputError, match=f"other.safetensors.*{message}"):
        load_checkpoint(tmp_path / "other.safetensors")


def test_a_checkpoint_without_the_keys_for_scanning_opens_whole(tmp_path):
    with safe_open(WEIGHTS, "pt") as file:
        about, weights = json.loads(file.metadata()["vdlib"]), load_file(WEIGHTS)
    for key in ("window_s", "val_calm", "val_violent", "ignore", "checksum"):
        del about[key]
    about["checksum"] = _checksum(about, weights)
    save_file(weights, tmp_path / "bare.safetensors", {"vdlib": json.dumps(about)})
    network, card = load_checkpoint(tmp_path / "bare.safetensors")
    assert (card.window_s, card.threshold, card.val_calm) == (2, about["threshold"], ())
    assert torch.equal(network.head.weight, weights["head.weight"])
