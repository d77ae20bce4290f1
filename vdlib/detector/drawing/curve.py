"""A source's score over time, read at an instant or shrunk to a width."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vdlib.detector.results import Moment, Scan

_SLACK_S = 1e-6


@dataclass(frozen=True, eq=False)
class Curve:
    starts_s: NDArray[np.float64]
    ends_s: NDArray[np.float64]
    scores: NDArray[np.float64]
    only_events: bool = False  # each at its peak: all that an endless or stopped scan has kept

    @classmethod
    def of(cls, scan: Scan) -> Self:
        """A score below the threshold inside a problem is omitted, since it is no all-clear."""
        spans = scan.moments or [Moment(e.start_s, e.end_s, e.score) for e in scan.events]
        starts_s, ends_s, scores = np.array(spans, float).reshape(-1, 3).T.copy()
        midpoints_s, is_valid = (starts_s + ends_s) / 2, np.ones(len(scores), bool)
        for problem in scan.problems:
            if problem.start_s is not None:
                end_s = np.inf if problem.end_s is None else problem.end_s
                is_valid[slice(*midpoints_s.searchsorted([problem.start_s, end_s]))] = False
        is_valid |= scores >= scan.threshold
        return cls(starts_s[is_valid], ends_s[is_valid], scores[is_valid], not scan.moments)

    def _within(self, start_s: float, end_s: float) -> slice:
        first = self.ends_s.searchsorted(start_s + _SLACK_S, "right")
        return slice(first, self.starts_s.searchsorted(end_s - _SLACK_S, "right"))

    def highest(self, start_s: float, end_s: float) -> float | None:
        """None if nothing in between was looked at."""
        scores = self.scores[self._within(start_s, end_s)]
        return float(scores.max()) if len(scores) else None

    def at(self, time_s: float) -> float | None:
        return self.highest(time_s, time_s + 2 * _SLACK_S)

    def peaks(self, start_s: float, end_s: float, columns: int) -> NDArray[np.float64]:
        """The highest score in each of equal stretches, so no spike is lost. NaN where unseen."""
        own, peaks = self._within(start_s, end_s), np.full(columns, np.nan)
        per_s = columns / max(end_s - start_s, _SLACK_S)
        firsts = ((self.starts_s[own] - start_s) * per_s).round().clip(0, columns - 1).astype(int)
        lasts = ((self.ends_s[own] - start_s) * per_s).round().clip(0, columns).astype(int)
        np.fmax.at(peaks, firsts, self.scores[own])
        for wide in np.flatnonzero(lasts > firsts + 1):
            covered = slice(firsts[wide], lasts[wide])
            peaks[covered] = np.fmax(peaks[covered], self.scores[own][wide])
        return peaks
