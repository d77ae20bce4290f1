"""The files of a finished run, made from fake predictions, for the tests of the report."""

import numpy as np
import pandas as pd
import torch
from PIL import Image

from tests import awkward_videos
from tests.predictions import CONDITIONS, fake_predictions, rows_of
from tests.study import small_params
from vdlib.datasets.demo import Action
from vdlib.digest import file_digest
from vdlib.explain.cam import METHODS
from vdlib.explain.pointing import hits, pointing_results
from vdlib.models.plan import plan_of, write_plan
from vdlib.models.registry import MODELS
from vdlib.stats.anova import anova
from vdlib.stats.bootstrap import bootstrap, transfer
from vdlib.stats.evaluate import model_results, robustness
from vdlib.stats.frames import frame_results
from vdlib.stats.keyframes import keyframe_results
from vdlib.stats.probe import probe_results
from vdlib.stats.results import Undefined, write_json
from vdlib.store.frames import Frames, VideoFile
from vdlib.tables import WINDOW_COLUMNS, write_table

SETTINGS = {
    "probe.heads": ["transformer"],
    "probe.budgets": [4, 8],
    "probe.ablations": ["no_position"],
    "bootstrap.resamples": 200,
    "anova.metrics": ["accuracy"],
    "runtime.workers": 1,
}
PROBE = {"transformer_4": 1.0, "transformer_8": 3.0, "no_position_4": 0.5}


def predictions_of(skills, seeds=(1, 2, 3), folds=1, conditions=CONDITIONS, target=None):
    """Fake predictions, with rows of the transfer dataset `target` if one is named."""
    table = fake_predictions(skills, seeds, folds, conditions)
    if target:
        table = pd.concat([table, rows_of(table).assign(split="transfer", dataset=target)])
    return table.reset_index(drop=True)


def _write_clips(folder, params, predictions):
    """Every clip is the same video, so the store holds its frames under any name."""
    video = params.folder(params.dataset).under(folder) / "clip.mp4"
    video.parent.mkdir(parents=True)
    video.write_bytes(awkward_videos.encode(awkward_videos.Clip()))
    Frames.of(params, folder).ensure([VideoFile(video.name, file_digest(video))])

    own = predictions[predictions["split"] != "transfer"]
    splits = own[["clip", "group", "label", "fold", "split"]].drop_duplicates()
    training = splits[splits["split"] == "test"].assign(split="train")
    splits = pd.concat([splits, training.assign(clip="train/" + training["clip"])])
    clips = splits[["clip"]].drop_duplicates().assign(dataset="demo", length=awkward_videos.FRAMES)
    write_table(splits, folder / "data/splits.csv")
    write_table(clips.assign(sha256=file_digest(video)), folder / "data/frames.csv")
    keyframes = clips.assign(candidates=50, keyframes=10, bound="none", frames="0 1")
    write_table(keyframes, folder / "data/keyframes.csv")
    return keyframe_results(keyframes.merge(splits[["clip", "label"]].drop_duplicates()))


def _write_training(data, model, rows, params):
    """Returns the runs, of which those of seed 2 have not converged."""
    runs = rows[["seed", "fold", "threshold"]].drop_duplicates()
    runs = runs.assign(epochs=5, best_epoch=np.where(runs["seed"] == 2, 5, 3))
    history = runs[["seed", "fold"]].merge(pd.DataFrame({"epoch": range(1, 6)}), how="cross")
    loss = 0.7 / history["epoch"] + 0.02 * history["seed"] % 0.1
    history = history.assign(train_loss=loss, val_loss=loss + 0.1, val=1 - loss)
    write_table(history, data / "models" / model / "history.csv")
    plan = plan_of(model if model in MODELS else "mean", params)
    write_plan(plan, data / "plans" / f"{model}.json")
    return runs.assign(converged=runs["best_epoch"] < 5).to_dict("records")


def _write_cases(data, models, clip):
    """No model has a false positive."""
    (data / "explain").mkdir()
    Image.fromarray(awkward_videos.draw_frame(0, (96, 96))).save(data / "explain/frame.jpg")
    pictures = dict.fromkeys(["picture", "grad_cam", "grad_cam_pp"], "frame.jpg")
    frames = [{"index": i, "time_s": i / 25, "weight": (i + 1) / 10, **pictures} for i in range(4)]
    case = {"clip": clip, "label": 1, "score": 0.9, "threshold": 0.5, "frames": frames}
    cases = {"tp": case, "tn": case, "fp": None, "fn": case}
    result = {"seed": 1, "fold": 0, "weights": "pooling", "cases": cases}
    write_json({"models": dict.fromkeys(models, result)}, data / "explain/cases.json")


def _write_efficiency(data, models):
    """The nth model takes 100 n ms from file to score, and 30 ms more with Grad-CAM++."""
    costs = {
        model: {
            "parameters": 5_390_000, "size_mb": 21.6, "frames_per_clip": 4, "gflops": 3.1,
            "forward_ms": 50.0 * n, "clips_per_s": 20 / n, "frames_per_s": 80 / n,
            "ms_per_frame": 12.5 * n, "peak_memory_mb": Undefined("not measured"),
            "decode_ms": 40.0, "selection_ms": 0.0, "file_to_score_ms": 100.0 * n,
            "selection_share": 0.0, "explain_ms": 30.0,
        }
        for n, model in enumerate(models, start=1)
    }  # fmt: skip
    machine = {"device": "cpu", "precision": "fp32", "threads": 2, "processor": "Some CPU"}
    write_json(machine | {"models": costs}, data / "efficiency.json")


def _write_audit(data, params, predictions, windows):
    """Hockey names no sources, has a shortcut, and gave trouble with one file of each kind."""
    clean = {"clips": 120, "groups": 30, "guessed": 0, "largest_group": 4}
    clean |= {name: [] for name in ("copies", "cameras", "conflicts", "overlap", "shortcuts")}
    audit, notes = {params.dataset: clean}, {params.dataset: []}
    problems = pd.DataFrame(columns=["dataset", "clip", "kept", "cause"])
    if "hockey" in set(predictions["dataset"]):
        shortcut = {"feature": "size", "balanced_accuracy": 0.8, "predicts": True, "rule": "Wide."}
        audit["hockey"] = clean | {
            "guessed": 120,
            "copies": [{"clips": ["a.avi", "b.avi"], "kind": "identical"}],
            "cameras": [["c.avi", "d.avi"]],
            "conflicts": [["fi1.avi", "no1.avi"]],
            "overlap": [{"clip": "no2.avi", "of": "0001.mp4"}],
            "shortcuts": [shortcut],
        }
        notes["hockey"] = ["It has 120 clips, not 1,000."]
        problems.loc[0] = "hockey", "<i>.avi", False, "the file is empty"
        problems.loc[1] = "hockey", "cut.avi", True, "the file is cut short"
    write_json(audit, data / "audit.json")
    write_json(notes, data / "notes.json")
    write_table(problems, data / "problems.csv")
    write_table(windows, data / "windows.csv")


def write_run(folder, predictions, changes=None, windows=None):
    """Fill `folder` with what the stages before the report write. Returns the parameters."""
    data, models = folder / "data", list(predictions["model"].unique())
    seeds = sorted(map(int, predictions["seed"].unique()))
    params = small_params(SETTINGS | {"models": models, "seeds": seeds} | (changes or {}))
    probe = fake_predictions(PROBE, seeds).assign(converged=True)
    write_table(predictions, data / "predictions.csv")
    results = model_results(predictions)
    for model, rows in predictions.groupby("model"):
        results["models"][model]["runs"] = _write_training(data, model, rows, params)
    _write_cases(data, models, min(rows_of(predictions)["clip"], key=str.isascii))
    _write_efficiency(data, models)
    windows = pd.DataFrame(columns=WINDOW_COLUMNS) if windows is None else windows
    _write_audit(data, params, predictions, windows)
    actions = {"clip": Action(np.array([[0.2, 0.2, 0.6, 0.9]]), np.array([True]))}
    found = [hits(dict.fromkeys(METHODS, torch.ones(1, 1, 1)), [0], actions["clip"])]
    pointing = pointing_results(
        actions if params.dataset == "demo" else {}, dict.fromkeys(models, found)
    )
    metrics = {
        "models": results,
        "probe": probe_results(probe),
        "robustness": robustness(predictions),
        "bootstrap": bootstrap(predictions, params.bootstrap),
        "transfer": transfer(predictions, params.bootstrap),
        "anova": anova(probe, predictions, params.anova),
        "keyframes": _write_clips(folder, params, predictions),
        "frames": frame_results(windows, params.bootstrap),
        "explain": {"pointing": pointing},
    }
    for name, result in metrics.items():
        write_json(result, folder / "metrics" / f"{name}.json")
    return params
