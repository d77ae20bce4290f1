"""The ONNX file, held to the code that it restates and to the table of predictions."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import helper

from tests.study import ROOT, small_params
from vdlib import InputError, load_detector, read_video
from vdlib.clips.views import resize
from vdlib.detector.export import write as export
from vdlib.detector.export.choice import chosen_frames
from vdlib.detector.export.graph import named, nodes_of
from vdlib.detector.export.pixels import prepared
from vdlib.detector.regions import mask_of, masked
from vdlib.detector.windows import Window
from vdlib.models.checkpoint import Card, checkpoint_path, save_checkpoint
from vdlib.models.choice import candidate_frames, within_budget
from vdlib.models.network import build_network
from vdlib.models.onnx_runtime import open_session
from vdlib.models.plan import Architecture, Preparation, plan_of
from vdlib.video import write_video

EXAMPLE, WITH_SIZE = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text("utf-8"), re.S
)
CHOICES = {
    "pairs": Preparation(8, 16, 8, "pairs", gap_s=0.1667),
    "segments": Preparation(8, 4, 8),
    "many segments": Preparation(8, 32, 8),
    "all": Preparation(8, 12, 8, "all", fps=10),
    "windows": Preparation(8, 8, 8, "windows", window_s=0.3),
}
# Its lack of a bias and its mixed bounds are both things that the exporter needs help with.
OWN = """
import torch
from torch import nn

class Net(nn.Conv3d):
    def forward(self, clips):
        logits = super().forward(clips.transpose(1, 2).clamp(0.1, max=1)).mean(dim=(2, 3, 4))
        return {}

def network():
    return Net(3, 2, 1, bias=False)
"""


def runner(output, *inputs):
    """A graph with one output, as a function of `inputs`: names, types and numbers of axes."""
    graph = helper.make_graph(
        nodes_of({"result": output}, "test"),
        "test",
        [helper.make_tensor_value_info(name, kind, [None] * axes) for name, kind, axes in inputs],
        [helper.make_empty_tensor_value_info("result")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    session, names = open_session(model.SerializeToString()), [name for name, *_ in inputs]
    return lambda *values: session.run(
        None, dict(zip(names, map(np.asarray, values), strict=True))
    )[0]


TIMES = "times_s", onnx.TensorProto.DOUBLE, 1


@cache
def chooser(name):
    return runner(chosen_frames(named("times_s"), CHOICES[name]), TIMES)


def preparer(preparation, ignore=()):
    inputs = ("frames", onnx.TensorProto.UINT8, 4), TIMES, ("size", onnx.TensorProto.INT64, 1)
    return runner(prepared(*(named(name) for name, *_ in inputs), preparation, ignore), *inputs)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


@st.composite
def clocks(draw):
    """Steady or variable, with pauses, perhaps rounded as a container does, from any start."""
    step_s = 1 / draw(st.sampled_from([0.5, 1, 3, 6, 10, 12, 24, 25, 30000 / 1001, 30, 60]))
    steps = draw(st.sampled_from([st.just(step_s), st.floats(step_s / 3, 3 * step_s)]))
    count = draw(st.integers(0, 6) | st.integers(0, 150))
    steps_s = draw(st.lists(steps, min_size=count, max_size=count))
    for place, pause_s in draw(
        st.lists(st.tuples(st.integers(0, count), st.floats(0.5, 60)), max_size=2)
    ):
        steps_s.insert(place, pause_s)
    times_s = np.cumsum([0.0, *steps_s]).round(draw(st.sampled_from([3, 15])))
    return times_s + draw(st.sampled_from([0, -0.08, 1.4, 1.7e9]))


@pytest.mark.parametrize("name", CHOICES)
@settings(max_examples=120)
@given(clocks())
@example(np.array([5.0]))
@example(np.array([0, 30.0]))
def test_the_graph_chooses_the_frames_that_evaluation_does(name, times_s):
    preparation = CHOICES[name]
    expected = within_budget(candidate_frames(times_s - times_s[0], preparation), preparation)
    assert tuple(chooser(name)(times_s)) == expected


@pytest.mark.parametrize("sides", [(256, 256), (256, 224), (256, 112), (80, 64), (64, 80)])
def test_frames_of_the_decoded_size_become_vdlibs_own_pixels(sides):
    frames = noise(2, sides[0], sides[0])
    pixels = preparer(Preparation(sides[0], 2, sides[1]))(frames, [0.0, 1.0], [1, 1])
    np.testing.assert_array_equal(pixels, resize(frames, sides[1]))


@pytest.mark.parametrize(
    "regions",
    [[(0.7, 0, 1, 0.33)], [(300, 20, 2000, 240)], [(0, 0.5, 0.25, 1), (160, 90, 320, 180)]],
)
@pytest.mark.parametrize("size", [(360, 640), (1280, 721)])
def test_regions_are_filled_as_a_scan_fills_them(regions, size):
    frames = noise(2, 80, 80) // np.array([1, 2, 3], np.uint8)
    pixels = preparer(Preparation(80, 2, 64), regions)(frames, [0.0, 1.0], size)
    np.testing.assert_array_equal(pixels, resize(masked(frames, mask_of(regions, size, 80)), 64))


@pytest.mark.parametrize(
    ("count", "times_s", "size", "words"),
    [
        (3, [0, 1], [99, 99], "one time for each frame"),
        (0, [], [99, 99], "at least one frame"),
        (3, [0, 2, 1], [99, 99], "rising order"),
        (3, [0, np.nan, 1], [99, 99], "rising order"),
        (3, [0, 1, np.inf], [99, 99], "rising order"),
        (3, [0, 1, 2], [99, 99, 3], "a height and a width"),
        (3, [0, 1, 2], [0, 99], "above 0"),
        (3, [0, 1, 2], [99, 2], "lies outside"),
        (3, [0, 1, 2], [40, 40], "cover the whole picture"),
    ],
)
def test_input_that_cannot_be_right_stops_the_run_and_says_why(count, times_s, size, words):
    run = preparer(CHOICES["pairs"], [(2, 0, 50, 50)])
    with pytest.raises(Exception, match=words):
        run(noise(count, 8, 8), np.array(times_s, float), size)


def untrained(model, folder, changes=None, **options):
    plan, path = plan_of(model, small_params(changes)), folder / "model.safetensors"
    about = {field.name: getattr(plan, field.name) for field in fields(Architecture)}
    torch.manual_seed(0)
    card = Card(**about, threshold=0.5, settings={}, run={})
    save_checkpoint(path, build_network(plan, weights=True), card)
    return load_detector(path, device="cpu", **options)


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Makes a detector of a user's network, given what its `forward` returns."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "networks").mkdir()

    def detector(result="logits", **options):
        (tmp_path / "networks/mine.py").write_text(OWN.format(result))
        return untrained("mine", tmp_path, **options)

    return detector


def run_example(folder, clip, code=EXAMPLE):
    (folder / "clip.mp4").write_bytes(clip.read_bytes())
    barred = "import sys; sys.modules.update(torch=None, vdlib=None, onnx=None)\n"
    done = subprocess.run(
        [sys.executable, "-c", barred + code], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    score, violent = done.stdout.split()
    return float(score), {"True": True, "False": False}[violent]


@pytest.fixture(scope="module", params=["motion", "transformer"])
def exported(request, study, tmp_path_factory):
    """A trained detector, its file, and its clean rows of the predictions."""
    folder = tmp_path_factory.mktemp(request.param)
    short = {"profiles.quick.finetune.epochs": 2, "profiles.quick.motion.views": 1}
    small = study({"seeds": [1], **short})
    small.finetune(request.param, folder)
    held_out = small.splits.groupby("split").head(2).query("split != 'train'")
    rows = replace(small, splits=held_out).predict(folder).query("condition == 'clean'")
    # Between the scores, so that both verdicts are seen.
    threshold = rows["score"].median()
    detector = load_detector(checkpoint_path(folder, 1, 0), threshold=threshold, device="cpu")
    detector.export(folder / "detector.onnx")
    return detector, folder / "detector.onnx", rows


@pytest.fixture(scope="module")
def exported_session(exported):
    return open_session(exported[1].read_bytes())


def test_the_file_the_scan_and_the_predictions_agree(exported, exported_session, videos):
    detector, _, rows = exported
    session, verdicts = exported_session, set()
    for row in rows.itertuples():
        video = read_video(videos / row.clip, (80, 80))
        score, violent = session.run(None, {"frames": video.frames, "times_s": video.times_s})
        assert score == pytest.approx(row.score, abs=0.002)
        assert score == pytest.approx(detector.scan(videos / row.clip).score, abs=0.002)
        assert violent == (score >= detector.threshold)
        verdicts.add(bool(violent))
    assert verdicts == {False, True}


@pytest.mark.parametrize("size", [(360, 640), (80, 81), (79, 80), (40, 160), (1, 1)])
def test_frames_of_another_size_are_rejected(exported_session, size):
    with pytest.raises(Exception, match=r"(?s)invalid dimensions for input: frames.*Expected: 80"):
        exported_session.run(None, {"frames": noise(2, *size), "times_s": np.arange(2.0)})


@pytest.mark.parametrize("size", [(48, 64), (80, 80), (322, 182), (360, 640)])
def test_the_example_matches_a_scan_at_any_video_size(
    exported, videos, size, tmp_path, monkeypatch, capsys
):
    detector, path, rows = exported
    monkeypatch.chdir(tmp_path)
    shutil.copy(path, "detector.onnx")
    write_video(Path("clip.mp4"), read_video(videos / rows["clip"].iloc[0], size).frames[:12], 10)
    exec(EXAMPLE, {})
    score = float(capsys.readouterr().out.split()[0])
    assert score == pytest.approx(detector.scan("clip.mp4").score, abs=0.002)


def test_the_example_has_ten_lines_and_runs_without_torch(exported, videos):
    detector, path, rows = exported
    assert len(EXAMPLE.splitlines()) <= 10
    score, violent = run_example(path.parent, videos / rows["clip"].iloc[0])
    assert score == pytest.approx(rows["score"].iloc[0], abs=0.002)
    assert violent == (score >= detector.threshold)


def test_the_file_stands_alone_and_tells_nothing_of_the_machine(exported):
    detector, path, _ = exported
    model = onnx.load(path, load_external_data=False)
    onnx.checker.check_model(model, full_check=True)
    about = {entry.key: entry.value for entry in model.metadata_props}
    assert about["model"] == detector.card.model
    assert float(about["threshold"]) == detector.threshold
    assert float(about["window_s"]) == detector.window_s
    assert {node.domain for node in model.graph.node} == {""}
    assert not any(weight.external_data for weight in model.graph.initializer)
    for trace in (ROOT, sys.prefix, path.parent, 'File "'):
        assert os.fsencode(trace) not in path.read_bytes()


def test_a_users_network_exports_quietly_with_regions_in_pixels(own, videos, tmp_path, capfd):
    clip, detector = next(videos.rglob("*.mp4")), own("logits * 20", ignore=["0,0,90,60"])
    capfd.readouterr()
    detector.export("detector.onnx")
    assert capfd.readouterr() == ("", "")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    *start, last = EXAMPLE.splitlines(keepends=True)
    score = run_example(tmp_path, clip, "".join([*start, WITH_SIZE, last]))[0]
    assert score == pytest.approx(detector.scan(clip).score, rel=1e-4)
    assert score != pytest.approx(replace(detector, ignore=()).scan(clip).score, rel=1e-3)


def test_a_network_of_windows_takes_fewer_or_more_than_its_segments(tmp_path):
    untrimmed = {"datasets.custom.untrimmed": True, "untrimmed.window_s": 0.5}
    detector = untrained("mil_transformer", tmp_path, {"dataset": "custom", **untrimmed})
    detector.export(tmp_path / "detector.onnx")
    session = open_session((tmp_path / "detector.onnx").read_bytes())
    for count in (1, 4, 7):
        frames, times_s = noise(count, 4, 4).repeat(20, 1).repeat(20, 2), np.arange(count) / 2
        window = Window((0, count / 2), list(zip(times_s, frames, strict=True)))
        score = session.run(None, {"frames": frames, "times_s": times_s})[0]
        pixels = detector.prepare(window, detector.mask((80, 80)))[1]
        assert score == pytest.approx(detector.scorer.score(pixels), 1e-4)


def test_a_file_that_scores_wrongly_does_not_replace_the_old_one(own, tmp_path, monkeypatch):
    # Both scores are then within 0.02 of 0, and only their log odds differ.
    detector, right = own("logits * 5 + torch.tensor([9.0, 0.0])"), export.prepared
    monkeypatch.setattr(export, "prepared", lambda *given: right(*given) / np.float32(2))
    (path := tmp_path / "out/detector.onnx").parent.mkdir()
    path.write_text("\x12\x05vdlib")
    with pytest.raises(InputError, match="in ONNX it gives a trial clip"):
        detector.export(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["\x12\x05vdlib"]


def test_the_export_check_fails_for_a_graph_that_accepts_other_sizes():
    session = SimpleNamespace(run=lambda names, inputs: [0.5])
    with pytest.raises(ValueError, match="accepts frames of 9x8 pixels"):
        export._check_size_rejection(session, {"frames": noise(2, 8, 8)})


def test_a_network_that_branches_on_its_values_is_refused_in_a_line(own, tmp_path, capfd):
    detector = own("logits if logits.sum() > 0 else -logits")
    capfd.readouterr()
    with pytest.raises(InputError, match=r"^mine cannot be exported: .*data-dependent.*vd scan.*$"):
        detector.export("detector.onnx")
    assert capfd.readouterr() == ("", "")
    assert not (tmp_path / "detector.onnx").exists()


@pytest.mark.parametrize(
    ("output", "ignore", "words"),
    [
        ("networks", [], "is a folder"),
        ("model.safetensors", [], "is the file that is being read"),
        ("networks/mine.py/detector.onnx", [], "Cannot write"),
        ("detector.onnx", ["0,0,1,1"], "^the ignored regions cover"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_work(own, monkeypatch, output, ignore, words):
    monkeypatch.delattr(export, "network_graph")
    with pytest.raises(InputError, match=words):
        own(ignore=ignore).export(output)


def test_keyframes_are_refused_with_a_way_on(tmp_path):
    with pytest.raises(InputError, match=r"clustering.*all_frames_cbam"):
        untrained("keyframe_plain", tmp_path).export(tmp_path / "detector.onnx")
