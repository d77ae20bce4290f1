"""A score for every window of an untrimmed video, from the features that the store keeps."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from vdlib.clips.sampling import window_edges
from vdlib.datasets.events import violent_frames
from vdlib.models.checkpoint import Card, checkpoint_path, load_checkpoint
from vdlib.models.mil import MilHead
from vdlib.models.network import Network
from vdlib.models.trunk import frozen
from vdlib.runtime import Runtime
from vdlib.store.frames import Clip, Frames, clips_of
from vdlib.tables import WINDOW_COLUMNS
from vdlib.training.embedder import Embedder
from vdlib.training.looks import evaluation_views
from vdlib.training.sources import Pixels, store_activations


@torch.no_grad()
def window_scores(
    network: Network, card: Card, clips: Sequence[Clip], frames: Frames, runtime: Runtime
) -> Iterator[NDArray[np.float64]]:
    """Each clip's scores, one for each of the frames of its clean view."""
    head = network.head.to(runtime.device)
    assert isinstance(head, MilHead)
    views = evaluation_views(clips, card.preparation, frames, runtime)
    looks = [(clip, own["clean"]) for clip, own in zip(clips, views, strict=True)]
    embed = Embedder.of(frozen(network.backbone), card, False, frames.store, runtime)
    pixels = Pixels(frames, card.preparation.size_px, False, runtime)
    stored = store_activations([(clip, [view]) for clip, view in looks], pixels, embed)
    for features in stored([[look] for look in looks]):
        yield head.window_scores(features).cpu().numpy()


def _why_uncounted(row: pd.Series, violent: NDArray[np.bool_], damaged: bool) -> str:
    """Why it is unknown which of a video's frames are violent, if it is."""
    if not row["label"]:
        return ""
    if not row["events"]:
        return "no times are given for its events"
    if damaged:
        return "it is damaged, so the times of its events may not fit its frames"
    return "" if violent.any() else f"no event lies within its {row['duration_s']:g} s"


def _windows(row: pd.Series, clip: Clip, frames: Frames) -> pd.DataFrame:
    times_s = frames.times_s(clip)
    edges = window_edges(times_s, row["window_s"])
    violent = violent_frames(row["events"], row["unit"], times_s)
    return pd.DataFrame(
        {
            **row[["fold", "split", "clip", "group", "label"]],
            "start_s": times_s[edges[:-1]].round(3),
            "end_s": np.append(times_s, row["duration_s"])[edges[1:]].round(3),
            "frames": np.diff(edges),
            "uncounted": _why_uncounted(row, violent, bool(frames.facts(clip)["damage"])),
            "violent_frames": np.add.reduceat(violent, edges[:-1], dtype=int),
        }
    )


def locate_fold(
    folder: Path, seed: int, fold: pd.DataFrame, frames: Frames, runtime: Runtime
) -> pd.DataFrame:
    """A row for each window of a fold's validation and test videos, given their `events`."""
    network, card = load_checkpoint(checkpoint_path(folder, seed, fold["fold"].iloc[0]))
    clips = clips_of(rows := fold[fold["split"] != "train"])
    scores = window_scores(network, card, clips, frames, runtime)
    windows = pd.concat(
        _windows(row, clip, frames).assign(score=own)
        for (_, row), clip, own in zip(rows.iterrows(), clips, scores, strict=True)
    )
    return windows.assign(model=card.model, seed=seed)[WINDOW_COLUMNS]
