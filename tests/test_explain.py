import json
import shutil
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from tests.study import small_params
from vdlib.datasets.demo import Action, known_action
from vdlib.explain.cam import Explainer, grad_cam, grad_cam_pp
from vdlib.explain.cases import explain, most_confident, weightiest
from vdlib.explain.layer import NoMapError
from vdlib.explain.pictures import overlay
from vdlib.explain.pointing import hits, pointing_results
from vdlib.models.checkpoint import Card, checkpoint_path, save_checkpoint
from vdlib.models.network import Network, build_network
from vdlib.models.plan import Architecture, Preparation, plan_of
from vdlib.models.registry import MODELS
from vdlib.models.stack import PerFrame, Stack
from vdlib.runtime import Runtime
from vdlib.stats.results import json_text
from vdlib.video import read_video, write_video

CPU = Runtime(torch.device("cpu"), "fp32", 1)
# Steps and side of the map for 4 frames of 64 pixels (32 for c3d), where they are not (4, 2).
GRIDS = {"c3d": (1, 2), "i3d": (1, 2), "vivit": (2, 4), "st_vit": (4, 4)}
POOLED = {"transformer", "no_transformer", "no_position", "frozen", "gated_cnn", "mil_transformer"}
NO_CONVOLUTION = """
from torch import nn
def network():
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(2))
"""


def clip_of(frames, side, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (frames, 3, side, side), dtype=torch.uint8, generator=generator)


def traced(model, changes=None, frames=4):
    torch.manual_seed(0)
    plan = plan_of(model, small_params(changes))
    network, pixels = build_network(plan, weights=False), clip_of(frames, plan.preparation.size_px)
    return network, pixels, Explainer.of(network, plan.preparation, CPU).trace(pixels)


def traced_own(module):
    module(torch.zeros(1, 4, 3, 16, 16))  # gives lazy layers their sizes
    network = Network(Stack([], nn.Identity(), 4, 16, scratch=True), module)
    return Explainer.of(network, Preparation(16, 4, 16), CPU).trace(clip_of(4, 16))


def save_untrained(model, params, folder, fold=0, weights=False):
    torch.manual_seed(fold)
    plan = plan_of(model, params)
    about = {field.name: getattr(plan, field.name) for field in fields(Architecture)}
    path = checkpoint_path(folder / model, params.seeds[0], fold)
    card = Card(**about, threshold=0.5, settings={}, run={})
    save_checkpoint(path, build_network(plan, weights), card)
    return path


def test_both_methods_match_a_sum_worked_by_hand():
    # One step of two channels and two positions.
    activations = torch.tensor([[[[1.0, 3.0]], [[2.0, 0.0]]]])
    gradients = torch.tensor([[[[1.0, 0.5]], [[-3.0, 2.0]]]])
    # The mean gradients are 3/4 and -1/2, which give -1/4 and 9/4.
    assert grad_cam(activations, gradients).flatten().tolist() == [0, 1]
    # The channels weigh 1/6 + 1/8 = 7/24 and 0 + 2/6 = 8/24, which give 23/24 and 21/24.
    assert grad_cam_pp(activations, gradients).flatten().tolist() == pytest.approx([1, 21 / 23])


@pytest.mark.parametrize("label", [0, 1])
def test_under_a_mean_and_one_layer_the_maps_are_closed_forms_of_its_weights(label):
    network, pixels, trace = traced("keyframe_plain", frames=40)  # more than one batch
    backbone = network.backbone
    maps = backbone.net.forward_features(backbone.normalise(pixels / 255))
    gradient = network.head.weight[label].view(1, -1, 1, 1) / maps[:, 0].numel()
    rising = gradient.relu() / (2 + maps.sum(dim=(2, 3), keepdim=True) * gradient.relu())
    for name, weights in [("grad_cam", gradient), ("grad_cam_pp", rising)]:
        expected = (maps * weights).sum(dim=1).relu()
        expected = expected / expected.max() if expected.any() else expected
        torch.testing.assert_close(trace.maps(label)[name], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", [grad_cam, grad_cam_pp])
def test_a_quiet_frame_looks_quiet_and_an_empty_map_is_zero(method):
    activations = torch.ones(2, 3, 2, 2) * torch.tensor([1, 0.01]).view(2, 1, 1, 1)
    loud, quiet = method(activations, torch.full_like(activations, 1e-6)).amax(dim=(1, 2))
    assert loud == 1 and quiet == pytest.approx(0.01, rel=1e-3)
    assert method(activations, -activations).eq(0).all()
    assert method(-torch.ones(1, 1, 1, 2), torch.ones(1, 1, 1, 2)).eq(0).all()  # 2 + S g = 0


@pytest.mark.parametrize(
    "model", [name for name in MODELS if not name.startswith(("transformer_", "motion"))]
)
def test_every_model_has_maps_of_its_own_decision_and_frame_weights(model):
    network, pixels, trace = traced(model)
    torch.testing.assert_close(trace.logits, network(pixels[None] / 255)[0], atol=1e-4, rtol=1e-4)
    steps, side = GRIDS.get(model, (4, 2))
    heat = trace.maps(1)["grad_cam_pp"]
    assert heat.shape == (steps, side, side) and trace.back(1)[1].any()
    weights = trace.frame_weights(heat)
    assert weights.shape == (4,) and weights.sum() == pytest.approx(1, abs=1e-5)
    assert (trace.pooling is not None) == (model in POOLED)
    if model in POOLED:
        expected = network.head.frame_weights(network.features(pixels[None] / 255))[0]
        torch.testing.assert_close(weights, expected)


@pytest.mark.parametrize(
    ("name", "grid"),
    [
        ("convnext_atto.d2_in1k", (320, 2, 2)),
        ("swin_tiny_patch4_window7_224.ms_in1k", (768, 2, 2)),
        ("deit_tiny_distilled_patch16_224.fb_in1k", (192, 4, 4)),  # two tokens are not patches
    ],
)
def test_other_backbones_are_read_as_channels_by_height_by_width(name, grid):
    activations, gradients = traced("mean", {"backbone.name": name})[2].back(1)
    assert activations.shape == (4, *grid) and gradients.any()


def test_a_patch_of_a_tubelet_keeps_its_place_and_its_step():
    plan = plan_of("vivit", small_params())
    explainer = Explainer.of(build_network(plan, weights=False), plan.preparation, CPU)
    plain = clip_of(4, 64)
    changed = plain.clone()
    changed[2:, :, :16, 48:] = plain[2:, :, :16, 48:].flip(2)
    before, after = (explainer.trace(pixels).back(1)[0] for pixels in (plain, changed))
    moved = (after - before).norm(dim=1)
    assert np.unravel_index(int(moved.argmax()), moved.shape) == (1, 0, 3)


def test_nothing_below_the_layer_is_kept_for_the_way_back():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        trace = traced("all_frames_cbam", frames=64)[2]
    assert sum(map(len, trace.outputs)) == 64 and max(map(len, trace.outputs)) < 64
    assert sum(values.numel() for values in saved) < 2 * 64 * 512 * 2 * 2


class TimeInwards(nn.Module):
    def forward(self, clips):
        return clips.transpose(1, 2)


class Detached(nn.Module):
    def forward(self, values):
        return values.detach()


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([TimeInwards(), nn.Conv3d(3, 4, 2, 2), nn.ReLU(inplace=True)], (2, 8, 8)),
        ([PerFrame(nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.Conv2d(4, 4, 4)))], (4, 4, 4)),
        ([nn.Flatten(1, 2), nn.Conv2d(12, 4, 2, 2)], (1, 8, 8)),
    ],
)
def test_a_users_network_is_explained_at_its_last_convolution_that_has_places(layers, shape):
    trace = traced_own(nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(2)))
    assert trace.maps(1)["grad_cam"].shape == shape


def test_a_network_that_cuts_the_gradient_says_so():
    layers = [PerFrame(nn.Conv2d(3, 1, 4, 4)), Detached(), nn.Flatten(), nn.Linear(64, 2)]
    with pytest.raises(NoMapError, match="no gradient"):
        traced_own(nn.Sequential(*layers)).maps(1)


def test_cases_follow_the_threshold_and_are_the_most_confident():
    rows = pd.DataFrame(
        [("a", 1, 0.8), ("b", 1, 0.95), ("c", 1, 0.7), ("d", 1, 0.6), ("e", 0, 0.7), ("f", 0, 0.1)],
        columns=["clip", "label", "score"],
    ).assign(threshold=0.8)
    assert most_confident(rows) == {"tp": "b", "fn": "d", "tn": "f"}
    assert most_confident(rows[:1]) == {"tp": "a"}


def test_the_frames_shown_weigh_most_and_equal_ones_are_spread_over_the_clip():
    assert weightiest(torch.tensor([0.3, 0.1, 0.2, 0.4]), 2) == [0, 3]
    assert weightiest(torch.tensor([1, 1, 1, 1, 1, 1, 2]), 3) == [1, 4, 6]
    assert weightiest(torch.tensor([0.4, 0.6]), 8) == [0, 1]


def test_an_overlay_colours_only_where_the_map_is():
    heat = np.zeros((4, 4), np.float32)
    heat[0, 3] = 1
    pixels = np.asarray(overlay(Image.new("RGB", (40, 40), (9, 9, 9)), heat))
    assert pixels[2, 37, 0] > 150 and (pixels[20:] == 9).all() and (pixels[:, :20] == 9).all()


def test_the_boxes_are_tight_around_the_dark_figures_of_every_demo_clip(videos):
    for path in sorted(videos.glob("violent/*_0.mp4")):
        action, frames = known_action(videos, f"violent/{path.name}"), read_video(path).frames
        assert not action.started[0] and action.started[-1]
        for frame, box in zip(frames, action.boxes * (256, 192, 256, 192), strict=True):
            rows, columns = np.nonzero(frame.mean(axis=2) < 105)  # clothes, but not heads
            dark = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
            margins = (dark - box) * (1, 1, -1, -1)
            assert margins.min() >= -2 and margins.max() < 20


def test_a_file_that_only_has_the_name_of_a_demo_clip_has_no_known_action(videos, tmp_path):
    (tmp_path / "violent").mkdir()
    frames = read_video(videos / "violent/scene00_0.mp4").frames
    for changed in (frames[:-1], frames[::-1], np.concatenate([frames, frames[-1:]])):
        write_video(tmp_path / "violent/scene00_0.mp4", np.ascontiguousarray(changed), 12)
        assert known_action(tmp_path, "violent/scene00_0.mp4") is None
    for name in ("scene00_1", "scene00_7", "mine"):
        shutil.copy(videos / "violent/scene00_0.mp4", tmp_path / f"violent/{name}.mp4")
        assert known_action(tmp_path, f"violent/{name}.mp4") is None


def test_a_peak_is_judged_in_its_own_frame_beside_chance_and_the_centre():
    boxes = np.array([[0, 0, 1, 1]] * 2 + [[0.6, 0, 1, 0.5]] * 2)
    action = Action(boxes, np.array([False, False, False, True]))
    on, off, early, empty = torch.zeros(4, 2, 2, 2)
    on[1, 0, 1] = off[1, 1, 0] = early[0, 1, 0] = 1
    found = hits({"on": on, "off": off, "early": early, "empty": empty}, [1, 3], action)
    assert found == {
        "on": 1, "on_after_start": 1, "off": 0, "off_after_start": 1, "early": 1,
        "early_after_start": 0, "empty": 0, "empty_after_start": 0, "after_start_chance": 0.5,
    }  # fmt: skip
    results = pointing_results({"clip": action}, {"model": [{"on": 1}, {"on": 0}]})
    assert (results["chance"], results["centre"]) == pytest.approx((0.6, 0.5))
    assert results["models"] == {"model": {"clips": 2, "on": 0.5}}


def test_the_stage_uses_each_folds_checkpoint_and_survives_a_model_without_maps(
    study, tmp_path, monkeypatch
):
    small = study({"models": ["gated_cnn", "flat"], "explain.max_frames": 2})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "networks").mkdir()
    (tmp_path / "networks/flat.py").write_text(NO_CONVOLUTION)
    rows = [
        ("violent/scene00_0.mp4", 1, 0.9, 0),
        ("violent/scene01_0.mp4", 1, 0.2, 1),
        ("calm/scene01_0.mp4", 0, 0.1, 1),
    ]
    tested = pd.DataFrame(rows, columns=["clip", "label", "score", "fold"])
    tested = tested.assign(seed=1, split="test", condition="clean", threshold=0.5)
    others = [{"seed": 2}, {"split": "val"}, {"condition": "dark"}]
    table = pd.concat([tested, *(tested.assign(score=1.0, **other) for other in others)])
    table = pd.concat(table.assign(model=model) for model in small.params.models)

    def run(folder, params=small.params):
        arguments = (table, small.splits, tmp_path, small.frames, params, small.runtime)
        return [json.loads(json_text(part)) for part in explain(*arguments, tmp_path / folder)]

    for model, fold in [("flat", 0), ("gated_cnn", 0), ("gated_cnn", 1)]:
        save_untrained(model, small.params, tmp_path, fold, weights=True)
    cases, results = run("out")
    assert cases["models"]["flat"] is None and "Conv2d" in cases["models"]["flat_reason"]
    assert results["pointing"]["models"].keys() == {"gated_cnn"}
    assert results["pointing"]["models"]["gated_cnn"]["clips"] == 2
    found = cases["models"]["gated_cnn"]
    assert (found["weights"], found["fold"], found["cases"]["fp"]) == ("pooling", None, None)
    assert [found["cases"][kind]["fold"] for kind in ("tp", "fn", "tn")] == [0, 1, 1]
    first, second = found["cases"]["tp"]["frames"]
    assert first["index"] < second["index"] and first["weight"] + second["weight"] > 0.5
    assert second["time_s"] == pytest.approx(second["index"] / 12, abs=1e-4)
    for key in ("picture", "grad_cam", "grad_cam_pp"):
        with Image.open(tmp_path / "out" / first[key]) as picture:
            assert picture.format == "JPEG"

    shutil.copy(*(checkpoint_path(tmp_path / "gated_cnn", 1, fold) for fold in (0, 1)))
    cases, results = run("again", small.params.model_copy(update={"dataset": "scfd"}))
    again = cases["models"]["gated_cnn"]["cases"]
    assert again["tp"] == found["cases"]["tp"] and again["fn"] != found["cases"]["fn"]
    assert results["pointing"] is None and "demo" in results["pointing_reason"]
