"""From the scores of windows to smoothed moments, and from those to events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import isnan
from typing import Literal, NamedTuple

from vdlib.detector.quality import Quality
from vdlib.detector.results import Event, Moment

Change = tuple[Literal["start", "end"], Event]


class Scored(NamedTuple):
    """A window's `edges_s`, and its score, which is None for a single frame."""

    edges_s: tuple[float, ...]
    score: float | None
    quality: Quality = Quality()


def apart(end_s: float, start_s: float, window_s: float) -> bool:
    """Whether two high moments are of two events. One low moment between them is too little."""
    return start_s - end_s > 0.75 * window_s


@dataclass
class Tracker:
    """Joins moments into events."""

    threshold: float
    window_s: float
    going: Event | None = None

    def add(self, moment: Moment) -> Iterator[Change]:
        high = moment.score >= self.threshold
        low_until_s = moment.start_s if high else moment.end_s
        if self.going and apart(self.going.end_s, low_until_s, self.window_s):
            yield from self.close()
        if not high:
            return
        own = Event(*moment, peak_s=(moment.start_s + moment.end_s) / 2)
        if self.going is None:
            self.going = own
            yield "start", own
        else:
            higher = own if own.score > self.going.score else self.going
            self.going = replace(higher, start_s=self.going.start_s, end_s=own.end_s)

    def close(self) -> Iterator[Change]:
        if event := self.going:
            self.going = None
            yield "end", event


def events_of(moments: Iterable[Moment], threshold: float, window_s: float) -> list[Event]:
    tracker = Tracker(threshold, window_s)
    changes = [change for moment in moments for change in tracker.add(moment)]
    return [event for kind, event in (*changes, *tracker.close()) if kind == "end"]


@dataclass
class Timeline:
    """Takes one source's windows in order, and says when an event starts or ends.

    With `keep` false it holds no moments, so that an endless source takes no more memory.
    """

    tracker: Tracker
    keep: bool = True
    moments: list[Moment] = field(default_factory=list)
    score: float | None = None  # the highest so far
    _waiting: Moment | None = None  # a window's second half, until the next window has had its say

    def add(self, window: Scored) -> list[Change]:
        edges_s, score, _ = window
        if score is None or isnan(score):  # a problem of the source, and no moment
            return []
        first, waiting, ready = Moment(edges_s[0], edges_s[1], score), self._waiting, []
        if waiting and waiting.start_s == first.start_s:
            first = first._replace(score=(waiting.score + score) / 2)
        elif waiting:
            ready.append(waiting)
        self._waiting = Moment(edges_s[1], edges_s[2], score) if len(edges_s) > 2 else None
        return self._take([*ready, first])

    def close(self) -> list[Change]:
        """For when the source ends or is lost. More windows may follow."""
        waiting, self._waiting = self._waiting, None
        return [*self._take([waiting] if waiting else []), *self.tracker.close()]

    def _take(self, moments: list[Moment]) -> list[Change]:
        for moment in moments:
            self.score = max(self.score or 0.0, moment.score)
        if self.keep:
            self.moments += moments
        return [change for moment in moments for change in self.tracker.add(moment)]
