"""How well the windows' scores rank the frames of untrimmed videos."""

from itertools import islice

import numpy as np
import pandas as pd

from vdlib.params import BootstrapParams
from vdlib.stats.metrics import Floats, measure_weighted
from vdlib.stats.resampling import CHUNK_CELLS, group_weights
from vdlib.stats.results import Result, Undefined

_AREAS = {"roc_auc": "roc_auc", "average_precision": "pr_auc"}


def _areas(windows: pd.DataFrame, videos: pd.Index, drawn: Floats) -> Floats:
    """Areas x draws, as means over seeds, where `drawn` is how often each video counts.

    A window stands for its violent frames and for its others, which gives exactly the figures of
    a table with a row for every frame.
    """
    violent, by_seed = windows["violent_frames"], []
    rows = pd.concat(
        [
            windows.assign(label=1, frames=violent),
            windows.assign(label=0, frames=windows["frames"] - violent),
        ]
    )
    for _, run in rows[rows["frames"] > 0].groupby("seed"):
        place, frames = videos.get_indexer(run["clip"]), run["frames"].to_numpy()
        step = max(1, 4 * CHUNK_CELLS // len(run))
        parts = (
            measure_weighted(run["label"], run["score"], 0.5, part[:, place] * frames, run["fold"])
            for part in np.split(drawn, range(step, len(drawn), step))
        )
        by_seed.append(np.hstack([[part[name] for name in _AREAS.values()] for part in parts]))
    return np.mean(by_seed, axis=0)


def _figures(windows: pd.DataFrame, params: BootstrapParams) -> Result | Undefined:
    scored, windows = windows["clip"].nunique(), windows[windows["uncounted"] == ""]
    # A fold's scores rank only against each other, so one with no violent frame says nothing.
    windows = windows[windows.groupby("fold")["violent_frames"].transform("max") > 0]
    if windows.empty:
        return Undefined("no violent video of this side has usable times of its events")
    videos = windows.groupby("clip")[["group", "label"]].first()
    draws = islice(group_weights(videos, params.seed), params.resamples)
    drawn = np.stack([np.ones(len(videos)), videos["label"], *draws])
    once = windows.drop_duplicates(["clip", "start_s"])
    result: Result = {
        "videos": len(videos),
        "uncounted_videos": scored - len(videos),
        "folds": windows["fold"].nunique(),
        "groups": videos["group"].nunique(),
        "unreliable": videos["group"][videos["label"] == 1].nunique() < params.min_groups,
        "frames": once["frames"].sum(),
        "violent_share": once["violent_frames"].sum() / once["frames"].sum(),
    }
    tail = (1 - params.confidence) / 2
    for name, values in zip(_AREAS, _areas(windows, videos.index, drawn), strict=True):
        defined = values[2:][~np.isnan(values[2:])]
        bounds: Result | Undefined = Undefined("too few groups")
        if result["groups"] > 1 and len(defined) > 1:
            bounds = dict(zip(("low", "high"), np.quantile(defined, [tail, 1 - tail]), strict=True))
        result[name] = {"estimate": values[0], "by_group": bounds, "in_violent_videos": values[1]}
    return result


def uncounted(windows: pd.DataFrame) -> pd.DataFrame:
    """List `clip, uncounted`: the violent videos whose frames have no known label, and why."""
    return windows.loc[windows["uncounted"] != "", ["clip", "uncounted"]].drop_duplicates()


def frame_results(windows: pd.DataFrame, params: BootstrapParams) -> Result:
    """Frame-level ROC-AUC and average precision of each model, on validation and on test."""
    return {
        model: {side: _figures(own[own["split"] == side], params) for side in ("val", "test")}
        for model, own in windows.groupby("model", sort=False)
    }
