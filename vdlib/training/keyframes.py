"""Keyframes of stored clips, chosen from embeddings that the store keeps."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd
from threadpoolctl import threadpool_limits
from torch import nn
from torchvision.transforms.v2 import Resize

from vdlib.clips.keyframes import Keyframes, choose_keyframes
from vdlib.clips.sampling import at_rate
from vdlib.clips.views import Treatment, View
from vdlib.models.backbone import pretrained_backbone
from vdlib.models.trunk import frozen
from vdlib.params import KeyframesParams
from vdlib.runtime import Runtime
from vdlib.store.frames import Clip, Frames, clips_of
from vdlib.training.embedder import Embedder
from vdlib.training.sources import Pixels, store_activations


def selector(params: KeyframesParams) -> nn.Module:
    """From frames x RGB x size x size, in 0..1, to the embeddings that are clustered."""
    backbone = frozen(pretrained_backbone(params.backbone, lighting=True))
    return nn.Sequential(Resize([params.backbone.size_px] * 2), backbone).eval()


def keyframes_of(
    looks: Sequence[tuple[Clip, View]], frames: Frames, params: KeyframesParams, runtime: Runtime
) -> list[Keyframes]:
    """The keyframes among each look's frames, as its treatment leaves them."""
    runtime = runtime.to_fp32()  # a scan must select the same frames
    # Looks that only choose other frames share a shard.
    wanted: dict[tuple[Clip, Treatment | None], set[int]] = defaultdict(set)
    for clip, view in looks:
        wanted[clip, view.treatment].update(view.frames)
    whole = {key: View(tuple(sorted(indices)), key[1]) for key, indices in wanted.items()}
    covers = [(clip, whole[clip, view.treatment]) for clip, view in looks]
    embed = Embedder(selector(params), params.backbone.name, frames.store, runtime)
    embed.batch = max(embed.batch, 16)  # its maps are small, and its weights large
    shards = [(clip, [view]) for clip, view in dict.fromkeys(covers)]
    stored = store_activations(shards, Pixels(frames, params.size_px, False, runtime), embed)
    chosen = []
    # The matrices are too small to gain from threads, whose number would change the rounding.
    with threadpool_limits(1, "blas"):
        for (_, view), cover in zip(looks, covers, strict=True):
            key, rows = stored.places[cover]
            row_of = dict(zip(cover[1].frames, rows, strict=True))
            embeddings = frames.store.read(key)[[row_of[index] for index in view.frames]]
            chosen.append(choose_keyframes(embeddings, params))
    return chosen


def keyframe_table(
    index: pd.DataFrame, frames: Frames, params: KeyframesParams, runtime: Runtime
) -> pd.DataFrame:
    """List `dataset, clip, length, candidates, keyframes, bound, frames` for an index's clips."""
    clips = clips_of(index)
    frames.ensure(clips)
    candidates = [at_rate(frames.times_s(clip), params.fps) for clip in clips]
    looks = list(zip(clips, map(View, candidates), strict=True))
    chosen = keyframes_of(looks, frames, params, runtime)
    return index[["dataset", "clip", "length"]].assign(
        candidates=list(map(len, candidates)),
        keyframes=[len(choice.rows) for choice in chosen],
        bound=[choice.bound for choice in chosen],
        frames=[
            " ".join(str(indices[row]) for row in choice.rows)
            for indices, choice in zip(candidates, chosen, strict=True)
        ],
    )
