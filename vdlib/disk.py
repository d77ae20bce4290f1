"""How much disk a run needs, worked out from the videos' headers before any is decoded."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd

from vdlib.datasets.thumbnail import UNTRIMMED_STEP, thumbnail
from vdlib.models.plan import Plan
from vdlib.params import MAX_CLIP_FRAMES, MAX_FRAMES, MotionAugmentParams, Params, thinned_fps

_SHARD_BYTES = 8000  # what HDF5 adds to a file, and the file system to its last block
_KEYFRAME_SHARE = 0.25
_TREATMENTS = 9  # the conditions that change the pixels of every frame
# The test views of a clip, in whole views: most conditions that only move frames add few new ones.
_TESTED = {"segments": 4.5 + _TREATMENTS, "pairs": 8 + _TREATMENTS}


@dataclass(frozen=True)
class Sizes:
    """A network's bytes: of what its frozen part makes of a frame, and of its weights."""

    frame: float
    weights: int = 0
    trained: int = 0


def _at_rate(clips: pd.DataFrame, fps: float) -> pd.Series:
    rates = [thinned_fps(fps, window_s) for window_s in clips["window_s"]]
    return np.minimum(clips["header_frames"], np.ceil(clips["header_s"] * rates))


def _decoded(clips: pd.DataFrame, params: Params) -> float:
    frames, trimmed = clips["header_frames"], clips["window_s"] == 0
    thumbnails = frames.where(trimmed, frames / UNTRIMMED_STEP).clip(upper=MAX_CLIP_FRAMES)
    thumbnail_bytes = prod(thumbnail(np.zeros((params.decode.size_px,) * 2 + (3,), np.uint8)).shape)
    pixels = frames[trimmed & (frames <= MAX_CLIP_FRAMES)].sum() * 3 * params.decode.size_px**2
    kept = min(pixels, params.store.frames_gb * 1e9)
    return kept + (8 * frames + thumbnail_bytes * thumbnails + _SHARD_BYTES).sum()


def _shards(rows: pd.Series, row_bytes: float) -> float:
    return (rows * row_bytes + _SHARD_BYTES).sum()


def _seen(clips: pd.DataFrame, plan: Plan) -> pd.Series:
    """The frames in one view of each clip."""
    preparation = plan.preparation
    if preparation.window_s:
        return _at_rate(clips, 1 / preparation.window_s)
    if preparation.fps:
        share = _KEYFRAME_SHARE if preparation.keyframes else 1
        return (share * _at_rate(clips, preparation.fps)).clip(1, preparation.frames)
    return pd.Series(preparation.frames, clips.index)


def _parts(
    clips: pd.DataFrame, params: Params, plans: Sequence[Plan], sizes: Mapping[str, Sizes]
) -> Iterator[float]:
    own, others = (clips[(clips["dataset"] == params.dataset) == side] for side in (True, False))
    split, selector = params.split, sizes["keyframes.backbone"].frame
    folds: int = split.folds
    if split.by == "official":
        folds = len(set(own["official"]) - {"train", "val", "test"}) or 1
    # Over five folds, nearly every clip is on every side in turn.
    val, test = (split.val, split.test) if folds == 1 else (1, 1)
    train = 1 - val - test if folds == 1 else 1

    yield _decoded(clips, params)
    embedded = own["header_frames"].clip(upper=MAX_FRAMES if own["window_s"].any() else None)
    yield _shards(embedded, sizes["backbone"].frame)
    fps = params.keyframes_in_use.fps
    yield _shards(_at_rate(own, fps), selector)
    if any(plan.preparation.keyframes for plan in plans):
        yield _shards(_at_rate(own, fps), selector) * _TREATMENTS * test
        yield _shards(_at_rate(others, fps), selector)
    # Models with the same input and frozen part share their activations.
    for plan in {(p.backbone, p.preparation, p.stages): p for p in plans}.values():
        kept, frame = plan.schedule.views, sizes[plan.model].frame
        views = 0.0 if kept == "fresh" else kept
        if isinstance(plan.augment, MotionAugmentParams):
            views += 1 + plan.augment.decoys
        tested = _TESTED.get(plan.preparation.selection, 1.5 + _TREATMENTS)
        yield _shards(_seen(own, plan), frame) * (train * views + val + test * tested)
        yield _shards(_seen(others, plan), frame)
    for plan in plans:
        # A checkpoint lies in the workspace and in DVC's cache, and its trained part in the store.
        network = sizes[plan.model]
        yield len(params.seeds) * folds * (2 * network.weights + network.trained)


def size_text(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


def needed_bytes(
    manifest: pd.DataFrame, params: Params, plans: Sequence[Plan], sizes: Mapping[str, Sizes]
) -> float:
    """What a run from nothing writes, given the manifest of all its datasets."""
    clips = manifest[manifest["fault"] == ""].drop_duplicates(["dataset", "sha256"])
    return float(sum(_parts(clips, params, plans, sizes)))


def disk_advice(needed: float, store: Path) -> str:
    held = sum(path.stat().st_size for path in store.glob("*/*.h5"))
    free = shutil.disk_usage(store).free
    text = f"Disk: this run needs about {size_text(needed)} in all, and {size_text(free)} are free."
    if held:
        text += f" The store holds {size_text(held)}, of which it reuses what it can."
    if needed > free:
        verdict = "will not fit" if needed > free + held else "fits only if enough is reused"
        text += f" That {verdict}. For room, lower store.frames_gb and then run `vd prune`."
    return text
