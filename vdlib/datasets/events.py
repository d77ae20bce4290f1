"""When violence occurs in an untrimmed video: as a cell of the manifest, and frame by frame."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_ROUNDING_S = 1e-6


def events_text(events: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{start}:{end}" for start, end in events)


def violent_frames(text: str, unit: str, times_s: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each frame is shown from an event's start until before its end."""
    places = times_s + _ROUNDING_S if unit == "s" else np.arange(len(times_s))
    violent = np.zeros(len(times_s), bool)
    for event in text.split():
        start, end = np.searchsorted(places, list(map(float, event.split(":"))))
        violent[start:end] = True
    return violent
