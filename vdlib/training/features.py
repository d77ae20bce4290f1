"""The frozen backbone's features for every frame of every clip."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from vdlib.clips.sampling import at_most
from vdlib.clips.views import View, resize, treat
from vdlib.digest import code_digest
from vdlib.models.backbone import pretrained_backbone
from vdlib.models.trunk import frozen
from vdlib.params import MAX_FRAMES, BackboneParams, RuntimeParams
from vdlib.progress import say
from vdlib.runtime import Runtime, quiet_runtime, start_runtime
from vdlib.store.frames import Clip, Frames
from vdlib.store.shards import Store
from vdlib.training.embedder import Embedder, Job
from vdlib.training.nodes import on_nodes
from vdlib.training.parts import batched

_FRAMES_AT_ONCE = 32
_CLIPS_A_JOB = 8


def embedded_frames(clip: Clip, frames: Frames) -> Sequence[int]:
    """All of a clip's; of an untrimmed video, as many as a head can take."""
    return at_most(range(clip.length), MAX_FRAMES) if frames.untrimmed else range(clip.length)


@lru_cache(1)  # a cluster's worker gets many jobs
def _embedder(params: BackboneParams, store: Store, runtime: Runtime, count: int) -> Embedder:
    return Embedder(frozen(pretrained_backbone(params)), params.name, store, runtime, count)


def _embed(
    clips: Sequence[Clip], frames: Frames, params: BackboneParams, count: int, where: RuntimeParams
) -> tuple[list[str], int]:
    """Some of a dataset of `count` frames. Returns their keys, and how many were missing."""
    runtime = quiet_runtime(where, scoring=False)
    embed = _embedder(params, frames.store, runtime, count)

    def compute(clip: Clip) -> Tensor:
        pictures, features = frames.stream(clip, embedded_frames(clip, frames)), []
        while chunk := list(islice(pictures, _FRAMES_AT_ONCE)):
            pixels = runtime.send(resize(np.stack(chunk), params.size_px))
            features.append(embed(treat(pixels, View(()))))
        return torch.cat(features)

    recipe = {"size_px": params.size_px, "code": code_digest(embed_clips, View, at_most)}
    jobs = [Job({**recipe, "frames": frames.key(clip)}, partial(compute, clip)) for clip in clips]
    return embed.keys("features", jobs), embed.fill("features", jobs)


def embed_clips(
    clips: Sequence[Clip], frames: Frames, params: BackboneParams, where: RuntimeParams
) -> list[str]:
    """Make sure that the store has each clip's frames x features, and return their keys."""
    frames.ensure(clips)
    count = sum(len(embedded_frames(clip, frames)) for clip in clips)
    if where.cluster:
        jobs = [(own, frames.on_node(), params, count) for own in batched(clips, _CLIPS_A_JOB)]
        results = on_nodes(_embed, jobs, where, "features")
    else:
        start_runtime(where)
        results = [_embed(clips, frames, params, count, where)]
    say(f"Embedded {sum(new for _, new in results)} of {len(clips)} clips")
    return [key for keys, _ in results for key in keys]
