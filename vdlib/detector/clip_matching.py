"""Whether a saved clip was cut from a recording, decided by their pixels."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vdlib.detector.excerpts import MAX_S, fitted
from vdlib.errors import VideoError
from vdlib.video import iter_frames, read_header

Interval = tuple[float, float]

_THUMBNAIL_SIZE = 32, 32
_MAX_DIFFERENCE = 12  # of any thumbnail pixel, out of 255; encoding a clip changes less
_TIME_TOLERANCE_S = 0.002


class _Thumbnails(NamedTuple):
    times_s: NDArray[np.float64]
    pixels: NDArray[np.uint8]


def _read_thumbnails(path: Path, intervals: Iterable[Interval]) -> _Thumbnails:
    header, intervals = read_header(path), list(intervals)
    last_s = max(end_s for _, end_s in intervals)

    def is_selected(time_s: float) -> bool:
        return any(start_s <= time_s <= end_s for start_s, end_s in intervals)

    size, times_s, thumbnails = fitted((header.height, header.width)), [], []
    for time_s, frame in iter_frames(path, size, when=is_selected, losses=[]):
        if time_s > last_s:
            break
        if frame is not None:
            image = Image.fromarray(frame).convert("L")
            thumbnails.append(np.asarray(image.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)))
            times_s.append(time_s)
    return _Thumbnails(np.array(times_s), np.array(thumbnails, np.uint8))


def _find_clip(clip: _Thumbnails, recording: _Thumbnails, starts: Interval) -> Interval | None:
    def are_similar(clip_pixels: NDArray[np.uint8], pixels: NDArray[np.uint8]) -> bool:
        return bool(np.abs(clip_pixels.astype(np.int16) - pixels).max() <= _MAX_DIFFERENCE)

    middle = len(clip.times_s) // 2
    for start_s in recording.times_s[slice(*recording.times_s.searchsorted(starts))]:
        indices = recording.times_s.searchsorted(start_s + clip.times_s - _TIME_TOLERANCE_S)
        if (
            indices[-1] < len(recording.times_s)
            and are_similar(clip.pixels[middle], recording.pixels[indices[middle]])
            and are_similar(clip.pixels, recording.pixels[indices])
        ):
            return float(start_s), float(recording.times_s[indices[-1]])
    return None


def locate_clips(recording: Path, starts: Mapping[Path, Interval]) -> dict[Path, Interval]:
    """The times of the first and last frame of each clip that `recording` contains.

    `starts` gives, for each clip, the interval in which to search for its first frame.
    """
    if not starts:
        return {}
    thumbnails = _read_thumbnails(recording, ((a, b + MAX_S) for a, b in starts.values()))
    located = {}
    for path, interval in starts.items():
        try:
            clip = _read_thumbnails(path, [(0, MAX_S)])
        except VideoError:
            continue
        if found := _find_clip(clip, thumbnails, interval):
            located[path] = found
    return located
