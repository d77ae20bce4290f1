"""A model's checkpoints applied to clips: validation, test under every condition, and transfer."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vdlib.clips.conditions import (
    condition_views,
    further_views,
    pair_views,
    whole_clip_views,
)
from vdlib.clips.sampling import Pick, Times
from vdlib.clips.views import View
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint
from vdlib.models.plan import Preparation
from vdlib.params import PredictParams
from vdlib.runtime import Runtime
from vdlib.store.frames import Clip, Frames, clips_of
from vdlib.training.folds import prediction_rows, side
from vdlib.training.looks import Conditions, evaluation_views
from vdlib.training.scoring import score_views


def all_conditions(preparation: Preparation, params: PredictParams) -> Conditions:
    def views(clip: Clip, times_s: Times, pick: Pick) -> dict[str, View]:
        if preparation.selection == "segments":
            nine = condition_views(clip.length, preparation.frames, clip.sha256, params)
        elif preparation.selection == "pairs":
            nine = pair_views(pick, times_s, clip.sha256, params)
        else:
            nine = whole_clip_views(pick(times_s), clip.length, clip.sha256, params)
        return nine | further_views(pick, times_s, clip.sha256, params) if params.further else nine

    return views


def predict_fold(
    folder: Path,
    seeds: Sequence[int],
    fold: pd.DataFrame,
    frames: Frames,
    params: PredictParams,
    runtime: Runtime,
) -> pd.DataFrame:
    """Predictions of one fold's checkpoints for its rows, less those that it trained on.

    Test clips are scored under every condition, and the others under `clean`.
    """
    number = fold["fold"].iloc[0]
    networks, cards = zip(
        *(load_checkpoint(checkpoint_path(folder, seed, number)) for seed in seeds), strict=True
    )
    card, sides, requests = cards[0], [], []
    every = all_conditions(card.preparation, params)
    for name, conditions in [("val", None), ("test", every), ("transfer", None)]:
        if clips := clips_of(rows := side(fold, name)):
            views = evaluation_views(clips, card.preparation, frames, runtime, conditions)
            sides.append(rows.assign(condition=list(map(list, views))).explode("condition"))
            requests += [(clip, list(own.values())) for clip, own in zip(clips, views, strict=True)]
    scores = score_views(networks, card, requests, frames, runtime)
    scored = pd.concat(sides)
    return pd.concat(
        prediction_rows(scored, card.model, seed, score, card.threshold)
        for seed, score, card in zip(seeds, scores, cards, strict=True)
    )
