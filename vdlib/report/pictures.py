"""Frames to look at: the heat maps, and the most confident mistakes."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from PIL import Image

from vdlib.clips.sampling import at_most
from vdlib.report.figure import Figure
from vdlib.report.inputs import Inputs
from vdlib.report.section import TEMPLATES, Blocks, Gallery
from vdlib.report.table import Row, Table, number, plain, show
from vdlib.stats.results import Result
from vdlib.store.frames import Frames, clips_of
from vdlib.text import counted

_THUMBNAIL_PX = 160
_MISTAKE_FRAMES = 4
_CASES = {
    "tp": "true positive", "tn": "true negative", "fp": "false positive", "fn": "false negative",
}  # fmt: skip
_LAYERS = {"picture": "Frame", "grad_cam": "Grad-CAM", "grad_cam_pp": "Grad-CAM++"}
_BLIND = {"Chance": "chance", "Always the centre": "centre"}
_TIMING = {
    "Grad-CAM, in time": "grad_cam_after_start",
    "Grad-CAM++, in time": "grad_cam_pp_after_start",
    "Chance, in time": "after_start_chance",
}
_WEIGHTS = {
    "pooling": "Bars are the model's pooling weights.",
    "map": "Bars are each frame's share of the map.",
}
_TRUTH = ("not violent", "violent")


def _thumbnail(picture: Image.Image) -> str:
    picture.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    out = io.BytesIO()
    picture.save(out, "JPEG", quality=75)
    return "data:image/jpeg;base64," + base64.b64encode(out.getvalue()).decode()


def _thumbnail_of(path: Path) -> str:
    with Image.open(path) as picture:
        return _thumbnail(picture.convert("RGB"))


def _strip(
    clip: str, captions: Sequence[str], rows: Mapping[str, Sequence[str]], weights: Sequence[float]
) -> str:
    """Thumbnails in labelled rows. Not through matplotlib, which would store each as a PNG."""
    template = TEMPLATES.get_template("strip.svg")
    return template.render(clip=clip, captions=captions, rows=rows, weights=weights)


def _heat_map(model: str, kind: str, case: Result, folder: Path) -> Figure:
    frames = case["frames"]
    svg = _strip(
        case["clip"],
        [f"{frame['time_s']:.2f} s" for frame in frames],
        {
            label: [_thumbnail_of(folder / frame[key]) for frame in frames]
            for key, label in _LAYERS.items()
        },
        [frame["weight"] for frame in frames],
    )
    note = (
        f"{case['clip']} scored {show(case['score'])}; the threshold is {show(case['threshold'])}."
    )
    return Figure(f"heat_map_{model}_{kind}", f"{model}: a {_CASES[kind]}", svg, note)


def heat_maps(inputs: Inputs) -> Blocks:
    yield (
        "Where a model looked for the class that it predicted. Maps are scaled for each clip, so "
        "quiet frames look quiet."
    )
    if pointing := inputs.metrics["explain"]["pointing"]:
        rows: list[Row] = [
            {"Model": model, "Clips": result["clips"]}
            | {_LAYERS[key]: number(result, key, ".1%") for key in ("grad_cam", "grad_cam_pp")}
            | {label: number(pointing, key, ".1%") for label, key in _BLIND.items()}
            | {label: number(result, key, ".1%") for label, key in _TIMING.items()}
            for model, result in pointing["models"].items()
        ]
        note = (
            "A peak counts if it is in the box around the two figures. They stand in the middle, "
            "so the harder test is whether its frame comes after the action has started."
        )
        yield Table("pointing", "How often the map's peak lies on the action", rows, note)
    for model in sorted(inputs.models, key=lambda name: name != inputs.featured):
        if not (result := inputs.cases[model]):
            yield f"There are no maps of `{model}`: {inputs.cases[f'{model}_reason']}."
            continue
        cases = result["cases"]
        figures = [
            _heat_map(model, kind, cases[kind], inputs.data / "explain")
            for kind in _CASES
            if cases[kind]
        ]
        notes = [f"This run has no {name}." for kind, name in _CASES.items() if not cases[kind]]
        title = f"{model}, seed {result['seed']}"
        yield Gallery(
            title,
            figures,
            " ".join([_WEIGHTS[result["weights"]], *notes]),
            model != inputs.featured,
        )


def worst_clips(by_seed: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Misjudged clips: first those that most seeds get wrong, then by how far past the threshold.

    `score`, `threshold` and `margin` are means over the `seeds` that were wrong.
    """
    rows = pd.concat(by_seed.values())
    wrong = rows[(rows["score"] >= rows["threshold"]) != (rows["label"] == 1)]
    wrong = wrong.assign(margin=(wrong["score"] - wrong["threshold"]).abs())
    means = {name: (name, "mean") for name in ("score", "threshold", "margin")}
    clips = wrong.groupby(["clip", "group", "label"]).agg(seeds=("seed", "size"), **means)
    return clips.reset_index().sort_values(
        ["seeds", "margin", "clip"], ascending=[False, False, True]
    )


def mistakes(inputs: Inputs, frames: Frames) -> Blocks:
    model, seeds = inputs.featured, len(inputs.test[inputs.featured])
    wrong = worst_clips(inputs.test[model])
    yield f"`{model}` gets {counted(len(wrong), 'clean test clip')} wrong with at least one seed."
    files = inputs.splits[["clip", "sha256", "length"]].drop_duplicates()
    shown = wrong.head(inputs.params.report.mistakes).merge(files, on="clip")
    records, clips = shown.to_dict("records"), clips_of(shown)
    rows: list[Row] = [
        {
            "Clip": record["clip"],
            "Group": record["group"],
            "Truth": _TRUTH[record["label"]],
            "Seeds wrong": record["seeds"],
            "Score": plain(round(record["score"], 4)),
            "Threshold": plain(round(record["threshold"], 4)),
        }
        for record in records
    ]
    note = (
        "First the clips that most seeds get wrong, then those farthest past the threshold. Score "
        "and threshold are means over the wrong seeds."
    )
    yield Table("mistakes", f"The most confident mistakes of {model}", rows, note)
    frames.ensure(clips)
    for rank, (record, clip) in enumerate(zip(records, clips, strict=True), start=1):
        indices = at_most(range(clip.length), _MISTAKE_FRAMES)
        pictures = [_thumbnail(Image.fromarray(frame)) for frame in frames.read(clip, indices)]
        svg = _strip(clip.name, [f"frame {index}" for index in indices], {"": pictures}, [])
        kind = "Missed violence" if record["label"] else "False alarm"
        title = f"{rank}. {kind}, with {record['seeds']} of {counted(seeds, 'seed')}"
        yield Figure(f"mistake_{rank}", title, svg)
