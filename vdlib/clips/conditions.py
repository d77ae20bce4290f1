"""The conditions under which a model is tested: the sampling study's nine, and further ones."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from vdlib.clips.sampling import (
    Pick,
    Times,
    at_most,
    evaluation_frames,
    frame_step_s,
    nearest_frames,
    without_pauses,
)
from vdlib.clips.treatments import Blur, Cuts, Flicker, Gain, Jpeg, Noise, Pan, Shake
from vdlib.clips.views import View
from vdlib.params import MAX_CLIP_FRAMES, PredictParams

_RATES = (12, 25, 60)

Indices = tuple[int, ...]


def _views(
    clean: Indices, moved: Sequence[Indices], length: int, clip_sha256: str, params: PredictParams
) -> dict[str, View]:
    """`moved` holds the frames under `drop`, `early` and `late`."""
    views = {
        "clean": View(clean),
        "dark": View(clean, Gain(params.dark)),
        "bright": View(clean, Gain(params.bright)),
        "noise": View(clean, Noise(params.noise_sd, clip_sha256)),
        "blur": View(clean, Blur(params.blur_kernel_px, params.blur_sigma_px)),
        "jpeg": View(clean, Jpeg(params.jpeg_quality)),
    }
    for (name, step), frames in zip(
        {"drop": -1, "early": -1, "late": 1}.items(), moved, strict=True
    ):
        if frames == clean:
            # With very short segments, or only one, the condition would otherwise test nothing.
            frames = tuple(min(max(frame + step, 0), length - 1) for frame in clean)
        views[name] = View(frames)
    return views


def condition_views(
    length: int, budget: int, clip_sha256: str, params: PredictParams
) -> dict[str, View]:
    """A view of a clip of `length` frames under each condition, one frame a segment."""
    middle = evaluation_frames(length, budget)
    dropped = tuple(middle[i - (i % params.drop_every == 1)] for i in range(budget))
    shifted = [evaluation_frames(length, budget, offset) for offset in (params.early, params.late)]
    return _views(middle, [dropped, *shifted], length, clip_sha256, params)


def _left(frames: Indices, params: PredictParams) -> list[Indices]:
    """What `drop`, `early` and `late` leave of a run of frames."""

    def left_out(offset: float) -> int:
        return min(ceil(abs(offset - 0.5) * len(frames)), len(frames) - 1)

    dropped = tuple(frame - (frame % params.drop_every == 1) for frame in frames)
    return [
        dropped,
        frames[: len(frames) - left_out(params.early)],
        frames[left_out(params.late) :],
    ]


def whole_clip_views(
    frames: Indices, length: int, clip_sha256: str, params: PredictParams
) -> dict[str, View]:
    """The same for a model that samples no segments, and would look at `frames`."""
    return _views(frames, _left(frames, params), length, clip_sha256, params)


def pair_views(
    pick: Pick, times_s: Times, clip_sha256: str, params: PredictParams
) -> dict[str, View]:
    """The same for a model that takes pairs, which it takes anew from what is left of the clip."""
    length = len(times_s)
    dropped, *kept = _left(tuple(range(length)), params)
    clean = pick(times_s)
    moved = [tuple(own[place] for place in pick(times_s[list(own)])) for own in kept]
    return _views(
        clean, [tuple(dropped[frame] for frame in clean), *moved], length, clip_sha256, params
    )


def further_views(
    pick: Pick, times_s: Times, clip_sha256: str, params: PredictParams
) -> dict[str, View]:
    """What a camera, an editor or a recorder does to footage, for any model."""
    clean, step_s = pick(times_s), frame_step_s(times_s)
    views = {
        # Cuts at even quarters would fall between the pairs of `motion`.
        "cut": View(clean, Cuts(max(1, 3 * len(times_s) // 4) / 4)),
        "flicker": View(clean, Flicker(params.flicker, clip_sha256)),
        "shake": View(clean, Shake(params.shake, clip_sha256)),
        "pan": View(clean, Pan(params.pan_per_s * step_s)),
    }
    # A very slow clip would otherwise become far more frames than it has.
    times_s, most = without_pauses(times_s), max(len(clean), min(6 * len(times_s), MAX_CLIP_FRAMES))
    for fps in _RATES:
        ticks_s = np.arange(max(1, round((times_s[-1] + step_s) * fps))) / fps
        shown = nearest_frames(times_s, ticks_s[list(at_most(pick(ticks_s), most))])
        views[f"fps_{fps}"] = View(tuple(shown.tolist()))
    held = (clean[len(clean) // 2],) * len(clean)
    return views | {"freeze": View(held), "black": View(held, Gain(0))}
