"""Long videos with labels for the whole: windows, training, and frame-level figures."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from ruamel.yaml import YAML
from sklearn.metrics import average_precision_score, roc_auc_score

import vdlib
from benchmarks.joined import FPS, join
from tests.predictions import fake_windows
from tests.study import DEVICES, ROOT, open_study, small_params, write_params
from vdlib.clips.sampling import window_edges, window_middles
from vdlib.datasets.events import events_text, violent_frames
from vdlib.detector.scorer import Scorer
from vdlib.errors import InputError
from vdlib.models.checkpoint import checkpoint_path
from vdlib.models.network import build_head
from vdlib.models.plan import list_deployable_models, plan_of
from vdlib.preflight import check_clip_durations, check_settings
from vdlib.stats.frames import frame_results, uncounted
from vdlib.stats.threshold import best_threshold
from vdlib.store.frames import clips_of
from vdlib.tables import write_table
from vdlib.training.embedder import Embedder
from vdlib.training.looks import evaluation_views
from vdlib.training.windows import locate_fold
from vdlib.video import write_video

BOOTSTRAP = small_params({"bootstrap.resamples": 100}).bootstrap
UNTRIMMED = {
    "dataset": "custom",
    "datasets.custom.untrimmed": True,
    "untrimmed.window_s": 0.5,
    "seeds": [1],
    "networks.mil_transformer.frames": 8,
    "keyframe_study.training.batch_size": 8,
    "profiles.quick.untrimmed.epochs": 15,
    "profiles.quick.untrimmed.head_lr": 0.0003,
    "profiles.paper.untrimmed.epochs": 1,
}


@given(st.lists(st.floats(0.001, 3), min_size=1, max_size=60), st.floats(0.1, 5))
def test_windows_hold_every_frame_once_and_none_is_longer_than_asked(steps_s, window_s):
    times_s = np.cumsum([0, *steps_s])
    edges, middles = window_edges(times_s, window_s), window_middles(times_s, window_s)
    assert edges[0] == 0 and edges[-1] == len(times_s)
    assert ((edges[:-1] <= middles) & (middles < edges[1:])).all()
    assert (times_s[edges[1:] - 1] - times_s[edges[:-1]] < window_s * 1.001).all()


def test_a_window_of_a_second_has_a_seconds_frames():
    assert np.diff(window_edges(np.arange(100) * (1 / 30), 1.0)).tolist() == [30, 30, 30, 10]


@pytest.mark.parametrize(
    ("events", "unit"), [([(3, 6), (9, 12)], "frame"), ([(0.3, 0.6), (0.85, 60.0)], "s")]
)
def test_an_event_holds_its_start_and_not_its_end_and_stops_with_the_video(events, unit):
    violent = violent_frames(events_text(events), unit, np.cumsum([0] + [0.1] * 9))
    assert np.flatnonzero(violent).tolist() == [3, 4, 5, 9]


def by_frame(windows, measure):
    """scikit-learn's figure on a row for every frame, as the mean over seeds and folds."""
    rows = windows.reset_index(drop=True)
    rows = rows.loc[rows.index.repeat(rows["frames"])]
    rows["truth"] = rows.groupby(level=0).cumcount() < rows["violent_frames"]
    runs = rows.groupby(["seed", "fold"])
    return np.mean([measure(run["truth"], run["score"]) for _, run in runs])


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([1, 2]))
def test_frame_level_figures_are_scikit_learns_on_the_annotated_videos(seed, folds):
    windows = fake_windows(seed, folds)
    windows.loc[windows["clip"] == "1.mp4", "uncounted"] = "no times"
    result, known = (
        frame_results(windows, BOOTSTRAP)["mil_transformer"],
        windows.query("clip != '1.mp4'"),
    )
    test = result["test"]
    assert (test["uncounted_videos"], test["frames"]) == (1, known["frames"].sum() / 2)
    for name, measure in [
        ("roc_auc", roc_auc_score),
        ("average_precision", average_precision_score),
    ]:
        assert test[name]["estimate"] == pytest.approx(by_frame(known, measure))
        inside = by_frame(known.query("label == 1"), measure)
        assert test[name]["in_violent_videos"] == pytest.approx(inside)
        assert test[name]["by_group"]["low"] < test[name]["by_group"]["high"]
    assert "no violent video" in result["val"].reason


def test_a_fold_without_an_annotated_event_costs_the_others_nothing():
    windows = fake_windows(folds=2)
    windows.loc[(windows["fold"] == 1) & (windows["label"] == 1), "uncounted"] = "no times"
    test = frame_results(windows, BOOTSTRAP)["mil_transformer"]["test"]
    assert (test["folds"], test["videos"], test["uncounted_videos"]) == (1, 12, 12)
    expected = by_frame(windows.query("fold == 0"), roc_auc_score)
    assert test["roc_auc"]["estimate"] == pytest.approx(expected)


def test_a_segment_is_the_mean_of_its_windows_and_videos_may_differ_in_length():
    head = build_head(plan_of("mil_transformer", small_params(UNTRIMMED)), 16).eval()
    long, short, labels = torch.randn(24, 16), torch.randn(3, 16), torch.tensor([1, 0])
    means = long.view(8, 3, 16).mean(dim=1)
    with torch.no_grad():
        torch.testing.assert_close(head(long[None]), head(means[None]))
        tops = [head(clip[None]).softmax(1)[0, 1].item() for clip in (long, short)]
        assert head.loss([long, short], labels) == pytest.approx(1 - tops[0] + tops[1], abs=1e-3)
        assert [len(head.window_scores(clip)) for clip in (long, short)] == [24, 3]


def apply_suggested_command(error, overrides):
    """Return the parameters after the `dvc exp run` command that ends the message of `error`."""
    arguments = shlex.split(str(error.value).splitlines()[-1])
    assert arguments[:3] == ["dvc", "exp", "run"] and set(arguments[3::2]) == {"-S"}
    pairs = (argument.split("=") for argument in arguments[4::2])
    return small_params(overrides | {name: YAML(typ="safe").load(value) for name, value in pairs})


@pytest.mark.parametrize("dataset", ["ucf_crime", "shanghaitech", "custom"])
def test_default_models_stop_before_any_work_with_a_command_that_works(tmp_path, dataset):
    overrides = UNTRIMMED | {"dataset": dataset, "models": ["transformer", "motion"]}
    with pytest.raises(InputError, match="is untrimmed") as error:
        check_settings(small_params(overrides), tmp_path)
    assert not any(tmp_path.iterdir())
    assert list_deployable_models(apply_suggested_command(error, overrides)) == ["mil_transformer"]


def test_long_custom_videos_are_not_trained_on_as_clips():
    overrides = {"dataset": "custom"}
    manifest = pd.DataFrame({"dataset": "custom", "header_s": [0, 0, 4, 5, 600]})
    check_clip_durations(manifest, small_params(overrides))
    manifest.loc[3, "header_s"] = 90
    with pytest.raises(InputError, match="median video lasts 90 s") as error:
        check_clip_durations(manifest, small_params(overrides))
    params = apply_suggested_command(error, overrides)
    check_clip_durations(manifest, params)
    assert plan_of(*params.models, params).preparation.window_s == 1


@pytest.mark.parametrize(
    ("dataset", "expected"), [("ucf_crime", "mil_transformer"), ("demo", "motion")]
)
def test_a_clip_model_with_better_validation_is_deployed_only_on_trimmed_data(
    tmp_path, monkeypatch, dataset, expected
):
    monkeypatch.chdir(tmp_path)
    scores = {"motion": [0.1, 0.2, 0.8, 0.9], "mil_transformer": [0.1, 0.6, 0.4, 0.9]}
    run = {"seed": 1, "fold": 0, "threshold": 0.5}
    clips = pd.DataFrame({"clip": list("abcd"), "group": list("abcd"), "label": [0, 0, 1, 1]})
    clips = clips.assign(**run, dataset=dataset, split="val", condition="clean")
    tables = [clips.assign(model=model, score=values) for model, values in scores.items()]
    write_table(pd.concat(tables), Path("data/predictions.csv"))
    for model in scores:
        runs = pd.DataFrame([run | {"checkpoint": "weights", "window_s": 10}])
        write_table(runs, Path("data/models", model, "runs.csv"))
        Path("data/models", model, "weights").write_text(model)
    write_params(tmp_path, {"dataset": dataset, "models": list(scores)})
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    subprocess.run([sys.executable, "-m", "stages.deploy"], env=environment, check=True)
    assert Path("data/deploy/model.safetensors").read_text() == expected


def localise(clips, root, tmp_path, changes):
    """Train on joined videos. Returns the study, its windows, and the truth of every test frame."""
    videos = join(clips, root, tmp_path / "long", pools=5, videos=6, length=8, size_px=64)
    study = open_study(tmp_path / "long/labels.csv", tmp_path / "store", UNTRIMMED | changes)
    study.finetune("mil_transformer", tmp_path)
    windows = locate_fold(tmp_path, 1, study.splits, study.frames, study.scoring_runtime)
    tested = windows.query("split == 'test'").merge(videos, left_on="clip", right_on="path")
    frames = tested.loc[tested.index.repeat(tested["frames"])]
    times_s = (frames.groupby("clip").cumcount() + 0.5) / FPS
    truth = (frames["start"] < times_s) & (times_s < frames["end"])
    auc = frame_results(windows, BOOTSTRAP)["mil_transformer"]["test"]["roc_auc"]
    assert auc["estimate"] == pytest.approx(roc_auc_score(truth, frames["score"]))
    return study, auc


@pytest.mark.parametrize("device", DEVICES)
def test_labels_of_whole_videos_teach_where_the_event_is(tmp_path, monkeypatch, device):
    monkeypatch.setattr("vdlib.training.finetune._WINDOW_S", (0.5, 2))  # several scan windows each
    rng, rows = np.random.default_rng(0), []
    for number in range(40):
        # Noise of its own in every frame, under bars that stand if the clip is violent.
        bars = np.tile(np.arange(64) // 4 % 2 * 150, (64, 1))
        noise = rng.integers(0, 100, (rng.integers(15, 25), 8, 8, 3)).repeat(8, 1).repeat(8, 2)
        pictures = (noise + (bars if number % 2 else bars.T)[..., None]).astype(np.uint8)
        write_video(tmp_path / f"{number}.mp4", pictures, FPS)
        rows.append({"clip": f"{number}.mp4", "group": number // 2, "label": number % 2})
    study, auc = localise(pd.DataFrame(rows), tmp_path, tmp_path, device)
    assert auc["estimate"] > 0.9 and auc["in_violent_videos"] > 0.9
    assert not (tmp_path / "store/pixels").exists()

    path, predictions = checkpoint_path(tmp_path, 1, 0), study.predict(tmp_path)
    scorer = Scorer.load(path, study.scoring_runtime)
    val = predictions.query("split == 'val'")
    val_files = [tmp_path / "long" / name for name in val["clip"]]
    top_segments = pd.Series(map(scorer.score_file, val_files), val["label"])
    hinge = np.mean([1 - high + low for high in top_segments[1] for low in top_segments[0]])
    history = scorer.card.run["history"]
    assert min(epoch["val_loss"] for epoch in history) == pytest.approx(hinge, abs=1e-4)

    detector = vdlib.load_detector(path, device=study.runtime.device.type)
    scan_scores = [detector.scan(file).score for file in val_files]
    np.testing.assert_allclose(val["score"], scan_scores, atol=1e-4)
    assert detector.threshold == pytest.approx(best_threshold(val["label"], scan_scores), abs=1e-4)

    monkeypatch.setattr(Embedder, "__call__", lambda *_: pytest.fail("the backbone ran again"))
    paper = {"profile": "paper", "seeds": [2]}
    again = open_study(tmp_path / "long/labels.csv", tmp_path / "store", UNTRIMMED | device | paper)
    again.finetune("mil_transformer", tmp_path)


def test_fights_are_found_in_videos_joined_from_real_clips(public, tmp_path):
    names = [
        (f"{kind}{n}_xvid.avi", n, kind == "fi") for kind in ("fi", "no") for n in range(15, 65)
    ]
    clips = pd.DataFrame(names, columns=["clip", "number", "label"])
    auc = localise(clips.assign(group=clips["number"] // 5), public / "data/hockey", tmp_path, {})[
        1
    ]
    assert auc["estimate"] > 0.7


def test_folders_of_pictures_are_videos_whose_masks_give_the_truth(tmp_path):
    rng, root = np.random.default_rng(0), tmp_path / "shanghaitech"
    for part in ("training/videos", "testing/test_frame_mask"):
        (root / part).mkdir(parents=True)
    for number in range(5):
        calm, other = rng.integers(0, 256, (2, 30, 32, 32, 3), np.uint8)
        write_video(root / f"training/videos/01_00{number}.avi", calm, 24)
        (folder := root / f"testing/frames/01_000{number}").mkdir(parents=True)
        for index, picture in enumerate(other):
            Image.fromarray(picture).save(folder / f"{index:03}.jpg")
        mask = (np.arange(30) >= 10) & (np.arange(30) < 26)
        np.save(root / f"testing/test_frame_mask/{folder.name}.npy", mask.astype(int))
    changes = {"dataset": "shanghaitech", "datasets.shanghaitech.path": str(root), "seeds": [1]}
    study = open_study(root, tmp_path / "store", changes)
    assert {clip.length for clip in clips_of(study.splits)} == {30}
    study.finetune("mil_transformer", tmp_path)
    windows = locate_fold(tmp_path, 1, study.splits, study.frames, study.scoring_runtime)
    violent = windows.query("label == 1 and split == 'test'")
    assert violent[["frames", "violent_frames"]].to_numpy().tolist() == [[24, 14], [6, 2]]

    name = violent["clip"].iloc[0]
    for events, why in [("", "no times"), ("30:40", "within its 1.25 s"), ("10:26", "damaged")]:
        if why == "damaged":
            (root / name / "005.jpg").write_bytes(b"")
            study = open_study(root, tmp_path / "store", changes)
        rows = study.splits[study.splits["clip"] == name].assign(events=events, split="test")
        ((clip, cause),) = uncounted(
            locate_fold(tmp_path, 1, rows, study.frames, study.scoring_runtime)
        ).values
        assert clip == name and why in cause

    # A model of trimmed clips, as in a transfer test, also chooses among one frame a window.
    trimmed = plan_of("keyframe_cbam", small_params({"keyframes.still": 0.0})).preparation
    (views,) = evaluation_views(clips_of(rows), trimmed, study.frames, study.scoring_runtime)
    assert views["clean"].frames == (0, 18)
