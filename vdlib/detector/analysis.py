"""From one window's frames to its score."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vdlib.detector.decoded import Decoded
from vdlib.detector.events import Scored
from vdlib.detector.quality import Inspection, inspect_window, list_pause_times
from vdlib.detector.regions import masked
from vdlib.detector.scorer import Scorer
from vdlib.detector.windows import Frame, Window

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

Mask = NDArray[np.bool_]


def _sample_frames(scorer: Scorer, frames: list[Frame]) -> tuple[int, ...]:
    times_s = np.array([time_s for time_s, _ in frames])
    return scorer.wanted(times_s - times_s[0])


def list_required_times(scorer: Scorer, window: Window) -> list[float]:
    """The times of the only frames whose pixels `score_window` reads."""
    sampled_s = [window.frames[index][0] for index in _sample_frames(scorer, window.frames)]
    return sampled_s + list_pause_times(window)


def _inspect(scorer: Scorer, window: Window, mask: Mask) -> Inspection:
    return inspect_window(window, _sample_frames(scorer, window.frames), mask)


def _prepare(
    detector: "Detector", window: Window, inspection: Inspection, mask: Mask
) -> tuple[list[float], Tensor]:
    frames = window.frames
    if inspection.distinct_indices:
        frames = [frames[index] for index in inspection.distinct_indices]
    times_s, pixels = map(list, zip(*frames, strict=True))
    for index in set(_sample_frames(detector.scorer, frames)) if detector.ignore else ():
        pixels[index] = masked(pixels[index][None], mask)[0]
    size_px = detector.card.preparation.decode_size_px
    clip = Decoded(detector.path, size_px, np.array(times_s) - times_s[0], pixels)
    indices = detector.scorer.choose(clip)
    return [times_s[index] for index in indices], detector.scorer.pixels(clip, indices)


def prepare_window(detector: "Detector", window: Window, mask: Mask) -> tuple[list[float], Tensor]:
    return _prepare(detector, window, _inspect(detector.scorer, window, mask), mask)


def score_window(detector: "Detector", window: Window, mask: Mask) -> Scored:
    inspection, score = _inspect(detector.scorer, window, mask), None
    if len(window.frames) > 1:
        with detector.scorer.concurrency_limit:
            score = detector.scorer.score(_prepare(detector, window, inspection, mask)[1])
    return Scored(window.edges_s, score, inspection.quality)
