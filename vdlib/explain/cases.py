"""Each model's most confident right and wrong decisions on the test split, explained."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from vdlib.clips.sampling import at_most
from vdlib.clips.views import View, resize
from vdlib.datasets.demo import Action
from vdlib.explain.cam import Explainer, Trace, steps_of_frames
from vdlib.explain.layer import NoMapError
from vdlib.explain.pictures import write_pictures
from vdlib.explain.pointing import hits, known_actions, pointing_results
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint
from vdlib.params import Params
from vdlib.progress import progress, say
from vdlib.runtime import Runtime
from vdlib.stats.results import Result, Undefined
from vdlib.store.frames import Frames, clips_of
from vdlib.training.looks import evaluation_views
from vdlib.training.windows import window_scores

# The true label and the predicted one.
_KINDS = {"tp": (1, 1), "tn": (0, 0), "fp": (0, 1), "fn": (1, 0)}


@dataclass(frozen=True)
class _Traced:
    """A row of the predictions, and the frames that it was made from."""

    row: Mapping[str, Any]
    indices: Sequence[int]
    times_s: NDArray[np.float64]
    pictures: NDArray[np.uint8]
    trace: Trace


def most_confident(rows: pd.DataFrame) -> dict[str, str]:
    """The clip of each kind that lies farthest past its threshold, for the kinds that occur."""
    margin = rows["score"] - rows["threshold"]
    ranked = rows.assign(predicted=(margin >= 0).astype(int), margin=margin.abs())
    ranked = ranked.sort_values(["margin", "clip"], ascending=[False, True])
    first = ranked.groupby(["label", "predicted"])["clip"].first()
    return {kind: first[pair] for kind, pair in _KINDS.items() if pair in first.index}


def weightiest(weights: Tensor, count: int) -> list[int]:
    """The places of the `count` greatest, in order. Ties, as in one step, are thinned evenly."""
    least = weights.topk(min(count, len(weights))).values[-1]
    above, tied = (own.nonzero()[:, 0].tolist() for own in (weights > least, weights == least))
    return sorted([*above, *at_most(tied, count - len(above))])


def _traces(
    rows: pd.DataFrame, checkpoints: Path, frames: Frames, runtime: Runtime
) -> Iterator[_Traced]:
    """Take each row's clip through the checkpoint that tested it."""
    for (seed, fold), own in rows.groupby(["seed", "fold"]):
        network, card = load_checkpoint(checkpoint_path(checkpoints, seed, fold))
        explainer, clips = Explainer.of(network, card.preparation, runtime), clips_of(own)
        views = evaluation_views(clips, card.preparation, frames, runtime)
        seen = [view["clean"] for view in views]
        if card.preparation.window_s:
            # All of a long video's windows would not fit, so those that score highest are traced.
            scores = window_scores(network, card, clips, frames, runtime)
            tops = (weightiest(torch.from_numpy(one), card.preparation.frames) for one in scores)
            seen = list(map(View.only, seen, tops))
        for row, clip, view in zip(own.to_dict("records"), clips, seen, strict=True):
            indices = view.frames
            pictures = frames.read(clip, indices)
            trace = explainer.trace(resize(pictures, card.preparation.size_px))
            yield _Traced(row, indices, frames.times_s(clip)[list(indices)], pictures, trace)


def _case(clip: _Traced, predicted: int, max_frames: int, folder: Path, stem: str) -> Result:
    maps = clip.trace.maps(predicted)
    weights = clip.trace.frame_weights(maps["grad_cam_pp"])
    steps = steps_of_frames(len(weights), len(maps["grad_cam_pp"]))
    shown = []
    for place in weightiest(weights, max_frames):
        own = {name: heat[steps[place]] for name, heat in maps.items()}
        shown.append(
            {
                "index": clip.indices[place],
                "time_s": clip.times_s[place],
                "weight": weights[place].item(),
                **write_pictures(clip.pictures[place], own, folder, f"{stem}_{place}"),
            }
        )
    about = {name: clip.row[name] for name in ("clip", "fold", "label", "score", "threshold")}
    return about | {"frames": shown}


def explain(
    predictions: pd.DataFrame,
    index: pd.DataFrame,
    checkpoints: Path,
    frames: Frames,
    params: Params,
    runtime: Runtime,
    folder: Path,
) -> tuple[Result, Result]:
    """Every model's cases, whose pictures go into `folder`, and how well the maps point."""
    tested = predictions.query("split == 'test' and condition == 'clean'")
    tested = tested.merge(index[["clip", "sha256", "length"]], on="clip")
    actions: dict[str, Action] = {}
    if params.dataset == "demo":
        actions = known_actions(frames.dataset_root, tested.query("label == 1")["clip"].unique())

    def one_model(model: str, stem: str) -> tuple[Result, list[dict[str, float]]]:
        runs = dict(list(tested[tested["model"] == model].groupby("seed")))
        seed = max(params.seeds, key=lambda seed: len(most_confident(runs[seed])))
        rows = runs[seed]
        kinds = {clip: kind for kind, clip in most_confident(rows).items()}
        wanted = rows[rows["clip"].isin([*kinds, *actions])]
        cases: Result = dict.fromkeys(_KINDS)
        found = []
        traces = _traces(wanted, checkpoints / model, frames, runtime)
        for clip in progress(traces, model, "clip", len(wanted)):
            if action := actions.get(clip.row["clip"]):
                found.append(hits(clip.trace.maps(1), clip.indices, action))
            if kind := kinds.get(clip.row["clip"]):
                predicted, most = _KINDS[kind][1], params.explain.max_frames
                cases[kind] = _case(clip, predicted, most, folder, f"{stem}_{kind}")
        fold = rows["fold"].iloc[0] if rows["fold"].nunique() == 1 else None
        weights = "map" if clip.trace.pooling is None else "pooling"
        return {"seed": seed, "fold": fold, "weights": weights, "cases": cases}, found

    models: Result = {}
    by_model = {}
    for number, model in enumerate(params.models):
        try:
            # Files are numbered, since a model's name can be the user's.
            models[model], by_model[model] = one_model(model, f"model{number}")
        except NoMapError as error:
            say(f"There are no maps of {model}: {error}")
            models[model] = Undefined(str(error))
    return {"models": models}, {"pointing": pointing_results(actions, by_model)}
