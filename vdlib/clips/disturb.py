"""Training views for `motion`: pairs at random times, disturbed in ways that change no label."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from vdlib.clips.sampling import frame_step_s, pair_frames
from vdlib.clips.treatments import Blur, Chain, Flicker, Jpeg, Mirror, Noise, Pan, Shake
from vdlib.clips.views import Treatment, View
from vdlib.params import MotionAugmentParams


def _disturbance(step_s: float, degrade: float, camera: float, rng: Generator) -> list[Treatment]:
    seed = rng.bytes(16).hex()
    moves = [
        Shake(rng.uniform(0.005, 0.03), seed),
        Pan(rng.uniform(0.05, 0.3) * step_s),
    ]
    noise = Noise(
        rng.uniform(0.02, 0.06), seed
    )  # it hides the most, and so is drawn twice as often
    faults = [noise, noise, Blur(9, rng.uniform(0.5, 2)), Jpeg(int(rng.integers(20, 70)))]
    kinds: list[tuple[list[Any], float]] = [([Mirror()], 0.5), (moves, camera), (faults, degrade)]
    return [own[rng.integers(len(own))] for own, chance in kinds if rng.random() < chance]


def disturbed_view(
    times_s: NDArray[np.float64],
    pairs: int,
    gap_s: float,
    params: MotionAugmentParams,
    rng: Generator,
) -> View:
    frames = pair_frames(times_s, pairs, gap_s, rng.random(pairs))
    steps = _disturbance(frame_step_s(times_s), params.degrade, params.camera, rng)
    return View(frames, Chain(tuple(steps)))


def decoy_view(length: int, pairs: int, gap_s: float, rng: Generator) -> View:
    """One frame of a clip, held, before a flickering light and a camera that may move."""
    flicker = Flicker(rng.uniform(0, 0.4), rng.bytes(16).hex())
    steps: tuple[Treatment, ...] = flicker, *_disturbance(gap_s, 0.7, 0.7, rng)
    return View((int(rng.integers(length)),) * 2 * pairs, Chain(steps, renumber=True))
