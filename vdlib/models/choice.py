"""The frames of a clip that a model's preparation asks for."""

from collections.abc import Sequence

from vdlib.clips.sampling import (
    Times,
    at_most,
    at_rate,
    evaluation_frames,
    pair_frames,
    window_middles,
)
from vdlib.models.plan import Preparation


def candidate_frames(times_s: Times, preparation: Preparation) -> tuple[int, ...]:
    """The frames that a model sees, or from which it chooses."""
    if preparation.window_s:
        return window_middles(times_s, preparation.window_s)
    if preparation.gap_s:
        return pair_frames(times_s, preparation.frames // 2, preparation.gap_s)
    if preparation.fps:
        return at_rate(times_s, preparation.fps)
    return evaluation_frames(len(times_s), preparation.frames)


def within_budget(candidates: Sequence[int], preparation: Preparation) -> tuple[int, ...]:
    """The choice of a model that takes no keyframes. No window is left out."""
    return tuple(candidates) if preparation.window_s else at_most(candidates, preparation.frames)
