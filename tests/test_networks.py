"""The keyframe study's network and its baselines, held to their definitions."""

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from tests.study import ROOT, small_params
from vdlib.models.backbone import even_lighting, pretrained_backbone
from vdlib.models.cbam import Cbam
from vdlib.models.head import LinearHead, apply_head
from vdlib.models.network import build_backbone, build_head, build_network
from vdlib.models.plan import plan_of, read_plan, write_plan
from vdlib.models.registry import MODELS
from vdlib.models.trunk import cut
from vdlib.params import load_params

PARAMS = small_params()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network, kind):
    return sum(isinstance(layer, kind) for layer in network.modules())


def test_c3d_has_its_published_layers_and_size():
    with torch.device("meta"):
        network = build_network(plan_of("c3d", load_params(ROOT / "params.yaml")), weights=False)
    assert (count(network, torch.nn.Conv3d), count(network, torch.nn.MaxPool2d)) == (8, 5)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == 78


@pytest.mark.parametrize("model", ["i3d", "vivit", "st_vit", "keyframe_cbam"])
def test_on_a_still_clip_a_new_network_gives_what_its_image_network_does(model):
    plan, picture = plan_of(model, PARAMS), torch.rand(1, 3, 64, 64)
    expected = pretrained_backbone(plan.backbone, lighting=True)(picture)
    features = build_network(plan, weights=True).features(picture.expand(1, 4, -1, -1, -1))
    torch.testing.assert_close(features[0], expected.expand_as(features[0]), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("model", ["c3d", "i3d", "resnet_lstm", "vivit", "st_vit"])
def test_a_temporal_baseline_sees_the_order_of_frames_and_not_its_batch(model):
    network, clips = build_network(plan_of(model, PARAMS), True).eval(), torch.rand(2, 4, 3, 64, 64)
    if model == "c3d":
        clips = clips[..., :32, :32]
    for weight in network.parameters():
        if not weight.any():  # as training would move them
            weight.data.normal_(0, 0.1)
    with torch.no_grad():
        logits = network(clips)
        assert not torch.allclose(network(clips.flip(1)), logits, atol=1e-4)
        torch.testing.assert_close(network(clips[1:]), logits[1:], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", ["i3d", "st_vit"])
def test_trunk_and_top_make_up_a_stack(model):
    stack, clips = build_backbone(plan_of(model, PARAMS), False), torch.rand(1, 4, 3, 64, 64)
    trunk, top = cut(stack, 1)
    torch.testing.assert_close(top(trunk(clips)), stack(clips))
    assert set(top.parameters()) == set(stack.top_stages(1)[0])


def test_cbam_gates_channels_and_then_places():
    gate, maps = Cbam(8, 4, 3), torch.randn(2, 8, 5, 5)
    assert gate.idle and torch.equal(gate(maps), maps)
    for weight in gate.parameters():
        weight.data.normal_()
    hidden = (maps.mean((2, 3)) @ gate.squeeze.weight.T + gate.squeeze.bias).clamp(min=0)
    gated = maps * 2 / (1 + torch.exp(-hidden @ gate.excite.weight.T))[..., None, None]
    summary = torch.cat([gated.mean(1, keepdim=True), gated.max(1, keepdim=True).values], dim=1)
    expected = gated * 2 / (1 + torch.exp(-conv2d(summary, gate.spatial.weight, padding=1)))
    torch.testing.assert_close(gate(maps), expected)


@pytest.mark.parametrize(
    ("model", "gates"), [("keyframe_cbam", 8), ("all_frames_cbam", 8), ("keyframe_plain", 0)]
)
def test_every_residual_block_has_attention_except_in_ablation_b(model, gates):
    assert count(build_backbone(plan_of(model, PARAMS), False), Cbam) == gates


def test_a_trunk_keeps_the_gates_that_have_trained():
    backbone = build_backbone(plan_of("keyframe_cbam", PARAMS), True)
    backbone.net.layer2[0].se.spatial.weight.data.normal_()
    (trunk, top), pixels = cut(backbone, 1), torch.rand(2, 3, 64, 64)
    assert count(trunk, Cbam) == 1
    torch.testing.assert_close(top(trunk(pixels)), backbone(pixels), atol=1e-4, rtol=1e-3)


def test_he_initialisation_loads_no_weights_and_trains_everything_from_the_start():
    plan = plan_of("keyframe_cbam", small_params({"networks.keyframe_cbam.init": "he"}))
    backbone = build_backbone(plan, True)
    assert backbone.net.layer4[1].conv2.weight.std() == pytest.approx((2 / 4608) ** 0.5, rel=0.02)
    assert backbone.train().net.bn1.training
    assert (plan.stages, plan.schedule.warmup_epochs) == ("all", 0)


def test_lighting_takes_out_a_tint_and_most_of_the_dark_and_leaves_black_alone():
    day = 0.15 + 0.6 * torch.rand(1, 1, 32, 32).expand(1, 3, -1, -1)
    night = day * torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)
    assert even_lighting(night).mean(dim=(2, 3))[0].tolist() == pytest.approx([0.45] * 3, abs=0.02)
    assert even_lighting(torch.zeros(1, 3, 8, 8)).max() <= 0.011


def test_clips_of_unequal_length_score_as_they_do_alone():
    head, clips = LinearHead(6), [torch.randn(length, 6) for length in (1, 5, 3, 5)]
    alone = torch.stack([head.weight @ clip.mean(dim=0) + head.bias for clip in clips])
    torch.testing.assert_close(apply_head(head, clips), alone)


def test_gated_cnn_weighs_each_frame_by_its_gate():
    head, features = build_head(plan_of("gated_cnn", PARAMS), 16).eval(), torch.randn(2, 5, 16)
    gates = head.attention(head.projection(features)).sigmoid()[..., 0]
    torch.testing.assert_close(head.frame_weights(features), gates / gates.sum(1, keepdim=True))


def test_the_mil_loss_ranks_top_segments_with_smoothness_and_sparsity():
    weights = {"networks.mil_transformer.smoothness": 0.5, "networks.mil_transformer.sparsity": 0.1}
    head = build_head(plan_of("mil_transformer", small_params(weights)), 16).eval()
    features = torch.randn(3, 6, 16)
    with torch.no_grad():
        fight, calm, quiet = scores = head.segment_scores(features).numpy()
        hinge = np.mean([1 - fight.max() + other.max() for other in (calm, quiet)])
        expected = hinge + 0.5 * (np.diff(fight) ** 2).sum() + 0.1 * fight.sum()
        assert head.loss(features, torch.tensor([1, 0, 0])) == pytest.approx(expected, abs=1e-5)
        assert head.loss(features, torch.tensor([0, 0, 0])) == 0
        np.testing.assert_allclose(head(features).softmax(1)[:, 1], scores.max(1), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "affected"),
    [
        ({"frames": 8}, {"gru"}),
        ({"augment.flip": 0}, {"gru", "transformer_8"}),
        ({"keyframes.grid_ratio": 2}, {"keyframe_cbam"}),
        ({"keyframes.fps": 10}, {"keyframe_cbam", "all_frames_cbam"}),
        ({"networks.i3d.frames": 8}, {"i3d"}),
        ({"keyframe_study.training.batch_size": 2}, {"keyframe_cbam", "all_frames_cbam", "i3d"}),
    ],
)
def test_a_setting_changes_only_the_plans_of_the_models_that_use_it(change, affected):
    models = ["gru", "transformer_8", "keyframe_cbam", "all_frames_cbam", "i3d"]
    after = small_params(change)
    assert {m for m in models if plan_of(m, PARAMS) != plan_of(m, after)} == affected


def test_every_plan_is_read_as_it_was_written(tmp_path):
    for model in MODELS:
        write_plan(plan_of(model, PARAMS), tmp_path / "plan.json")
        assert read_plan(tmp_path / "plan.json") == plan_of(model, PARAMS)
