"""One source's timeline on the review page, of the same small size however long the source is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from vdlib.detector.drawing.curve import Curve
from vdlib.detector.results import Event, Scan, timecode

COLUMNS = 500
_LINKS = 100  # of events closer together than a hundredth of the width, the strongest is linked

Span = tuple[float, float]  # the left edge and the width, in percent


@dataclass(frozen=True)
class Timeline:
    """The outlines are SVG paths in a box of `COLUMNS` by 100."""

    calm: str
    flagged: str
    unseen: list[Span]
    links: list[tuple[int, Event, Span]]  # with each event's rank


def stamp(scan: Scan, time_s: float) -> str:
    """To the second: the time of day for a live source, and otherwise the time into it."""
    if scan.began:
        return f"{scan.began + timedelta(seconds=time_s):%H:%M:%S}"
    return timecode(int(time_s))[:-2]


def period(scan: Scan, start_s: float, end_s: float | None) -> str:
    if not scan.began:
        return f"{timecode(start_s)} to {'the end' if end_s is None else timecode(end_s)}"
    start, end = (scan.began + timedelta(seconds=s or 0) for s in (start_s, end_s))
    until = f"{end:%H:%M:%S}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M:%S}"
    return f"{start:%Y-%m-%d %H:%M:%S} to {'the end' if end_s is None else until}"


def _runs(values: NDArray[np.generic]) -> Iterator[tuple[int, int, int]]:
    """The start, length and value of each run of equal values."""
    start = 0
    for value, run in groupby(values.tolist()):
        yield start, (length := len(list(run))), value
        start += length


def _outline(peaks: NDArray[np.float64], shown: NDArray[np.bool_]) -> str:
    heights = np.where(shown, (100 * peaks).round().clip(min=1), 0).astype(int)
    parts = []
    for start, length, on in _runs(shown):
        steps = (f"V{100 - height}h{n}" for _, n, height in _runs(heights[start : start + length]))
        parts.append(f"M{start} 100{''.join(steps)}V100z" if on else "")
    return "".join(parts)


def _unseen(scan: Scan, per_s: float) -> list[Span]:
    unseen = np.full(COLUMNS, scan.score is None)
    for problem in scan.problems:
        if problem.start_s is not None:
            first = min(int(problem.start_s * per_s), COLUMNS - 1)
            last = COLUMNS if problem.end_s is None else round(problem.end_s * per_s)
            unseen[first : max(last, first + 1)] = True
    return [(100 * x / COLUMNS, 100 * width / COLUMNS) for x, width, on in _runs(unseen) if on]


def timeline_of(scan: Scan, curve: Curve, ranked: Iterable[tuple[int, Event]]) -> Timeline:
    """`ranked` holds the source's events, strongest first."""
    duration_s = scan.duration_s or 1
    peaks, links = curve.peaks(0, duration_s, COLUMNS), dict[int, tuple[int, Event, Span]]()
    for rank, event in ranked:
        left, right = (100 * min(1, s / duration_s) for s in (event.start_s, event.end_s))
        span = round(left, 2), round(right - left, 2)
        links.setdefault(int(_LINKS * event.peak_s / duration_s), (rank, event, span))
    return Timeline(
        calm=_outline(peaks, peaks < scan.threshold),
        flagged=_outline(peaks, peaks >= scan.threshold),
        unseen=_unseen(scan, COLUMNS / duration_s),
        links=[links[place] for place in sorted(links)],
    )
