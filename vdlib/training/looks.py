"""The views in which a model is scored, whichever way it chooses its frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from vdlib.clips.sampling import (
    Pick,
    Times,
)
from vdlib.clips.views import View
from vdlib.models.choice import candidate_frames, within_budget
from vdlib.models.plan import Preparation
from vdlib.params import thinned_fps
from vdlib.runtime import Runtime
from vdlib.store.frames import Clip, Frames
from vdlib.training.keyframes import keyframes_of

# From a clip, its times and the way that frames are picked, to a view under each condition. It is
# handed in, so that training does not depend on the conditions' code.
Conditions = Callable[[Clip, Times, Pick], dict[str, View]]


def evaluation_views(
    clips: Sequence[Clip],
    preparation: Preparation,
    frames: Frames,
    runtime: Runtime,
    conditions: Conditions | None = None,
) -> list[dict[str, View]]:
    """Each clip's view under `clean` or under `conditions`, with its frames chosen."""

    if preparation.fps:  # a transfer dataset may be untrimmed where the model's own was not
        keyframes = preparation.keyframes and preparation.keyframes.thinned(frames.window_s)
        fps = thinned_fps(preparation.fps, frames.window_s)
        preparation = replace(preparation, fps=fps, keyframes=keyframes)

    def candidates(clip: Clip) -> dict[str, View]:
        times_s, pick = frames.times_s(clip), partial(candidate_frames, preparation=preparation)
        return conditions(clip, times_s, pick) if conditions else {"clean": View(pick(times_s))}

    frames.ensure(clips)
    views = list(map(candidates, clips))
    looks = [(clip, view) for clip, own in zip(clips, views, strict=True) for view in own.values()]
    if preparation.keyframes:
        kept = (k.rows for k in keyframes_of(looks, frames, preparation.keyframes, runtime))
    else:
        kept = (within_budget(range(len(view.frames)), preparation) for _, view in looks)
    return [{name: view.only(next(kept)) for name, view in own.items()} for own in views]
