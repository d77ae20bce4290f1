"""The footage of events, cut from their recordings."""

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from vdlib.clips.sampling import frame_step_s
from vdlib.detector.results import Event, Excerpt
from vdlib.detector.windows import Picture
from vdlib.video import iter_frames, read_header, write_timed

MAX_S = 12
MAX_SIDE_PX = 640
MARGIN_S = 0.5
_MAX_FPS = 65  # a faster video is thinned, which bounds memory


def span_of(event: Event) -> tuple[float, float]:
    """The event with a margin or, of a long one, the part around its peak."""
    start_s, end_s = max(0.0, event.start_s - MARGIN_S), event.end_s + MARGIN_S
    start_s = max(start_s, min(event.peak_s - MAX_S / 2, end_s - MAX_S))
    return start_s, min(end_s, start_s + MAX_S)


def fitted(size: tuple[int, int], most_px: int = MAX_SIDE_PX) -> tuple[int, int]:
    """A height and width that H.264 takes, of the same shape and no larger than `most_px`."""
    scale = min(1, most_px / max(size))
    height, width = (max(2, 2 * round(side * scale / 2)) for side in size)
    return height, width


def rate_of(excerpt: Excerpt) -> float:
    return 1 / (frame_step_s(excerpt.times_s) or 1)


def write_excerpt(path: Path, excerpt: Excerpt, comment: str = "") -> None:
    frames = zip(excerpt.times_s, excerpt.pictures, strict=True)
    write_timed(path, frames, rate_of(excerpt), comment)


def cut_excerpts(path: Path, events: Iterable[Event]) -> Iterator[Excerpt]:
    """In order of time, from one pass that goes no further than it has to."""
    if not (todo := deque(sorted(events, key=span_of))):
        return
    header = read_header(path)
    size, held = (header.height, header.width), list[tuple[float, Picture]]()

    def wanted(time_s: float) -> bool:
        return time_s >= max(span_of(todo[0])[0], held[-1][0] + 1 / _MAX_FPS if held else 0)

    def finished(until_s: float) -> Iterator[Excerpt]:
        while todo and span_of(todo[0])[1] <= until_s:
            start_s, end_s = span_of(event := todo.popleft())
            held[:] = [frame for frame in held if frame[0] >= start_s]
            if own := [frame for frame in held if frame[0] < end_s]:
                times_s, pictures = zip(*own, strict=True)
                yield Excerpt(event, np.array(times_s), pictures, size)

    for time_s, picture in iter_frames(path, fitted(size), when=wanted, losses=[]):
        if picture is not None:
            held.append((time_s, picture))
        yield from finished(time_s)
        if not todo:
            return
    yield from finished(np.inf)
