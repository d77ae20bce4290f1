"""What is known of one live source: its events, and every stretch that was not looked at."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Literal

from vdlib.detector.coverage import QualityMonitor, compute_analysed_s
from vdlib.detector.events import Change, Scored, Timeline
from vdlib.detector.live.footage import Footage
from vdlib.detector.results import Event, Excerpt, Notice, Problem, Scan
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.feed import BEHIND, DAMAGED

TOO_FEW = "too few frames came to score"
MAX_PROBLEMS = 1000
MAX_EVENTS = 10_000

_MANY = "there were more gaps than are listed"
_REMINDER_S = 10.0
_NO_GAP_S = 0.25
_JOINED_S = 0.5


@dataclass
class Logbook:
    """Times count from `zero_s` on the clock of `now_s`. Its caller holds the lock."""

    name: str
    timeline: Timeline
    zero_s: float
    tell: Callable[[Notice], None]
    footage: Footage | None = None
    seen_s: float | None = None  # all before this is scored, or is among the problems
    outage: Problem | None = None
    _events: deque[Event] = field(default_factory=lambda: deque(maxlen=MAX_EVENTS))
    _monitor: QualityMonitor = field(default_factory=QualityMonitor)
    _first_window_s: float = inf
    _forgotten: int = 0
    _gaps: list[tuple[float, float, str]] = field(default_factory=list)
    _dropped_s: float = 0.0  # the end of the last window that was dropped
    _told_s: float = -inf
    _ended_s: float = inf

    def scored(self, window: Scored) -> None:
        start_s = resumed_s = window.edges_s[0]
        for pause in window.quality.pauses:
            if pause.is_hold and pause.end_s == start_s:
                resumed_s = pause.start_s
            elif not pause.is_hold and pause.end_s > start_s:
                self.missed(pause.start_s, pause.end_s, TOO_FEW)
        self._unseen_until(resumed_s)
        for problem in self._monitor.find_problems(window):
            self.missed(problem.start_s or 0.0, problem.end_s or 0.0, problem.cause)
        self._first_window_s = min(self._first_window_s, start_s)
        self.seen_s = window.edges_s[-1]
        self._announce(self.timeline.add(window))

    def dropped(self, edges_s: tuple[float, ...]) -> None:
        """A window was not scored. That is a problem only where its neighbours leave a gap."""
        self._dropped_s = edges_s[-1]
        self.behind(edges_s[0], BEHIND)

    def missed(self, start_s: float, end_s: float, cause: str) -> None:
        self._add_gap(start_s, end_s, cause)
        if cause != DAMAGED or end_s - start_s > self.timeline.tracker.window_s:
            self.behind(start_s, cause, end_s)

    def behind(self, time_s: float, cause: str, until_s: float = 0.0) -> None:
        if (latest_s := max(time_s, until_s)) - self._told_s >= _REMINDER_S:
            self._told_s = latest_s
            self._notice("behind", time_s, detail=cause)

    def lost(self, time_s: float, cause: str) -> None:
        if self.outage:
            first = self.outage.cause.partition("; then ")[0]
            cause = first if cause == first else f"{first}; then {cause}"
            self.outage = Problem(self.outage.start_s, None, cause)
            return
        self._unseen_until(time_s)
        self._announce(self.timeline.close())
        self.outage = Problem(time_s, None, cause)
        self._notice("lost", time_s, detail=cause)

    def back(self, time_s: float) -> None:
        """Also for the first frame of all: the wait for that is no outage unless a try failed."""
        if self.outage:
            away_s = self._end_outage(time_s)
            self._notice("back", time_s, detail=f"after {away_s:.1f} s")
        self.seen_s = time_s

    def ended(self, time_s: float) -> None:
        """No more frames will come. `time_s` is the end of a playlist, or else infinite."""
        self._announce(self.timeline.close())
        self._ended_s = time_s

    def close(self, began: datetime, end_s: float, latest_s: float) -> Scan:
        """`latest_s` is the time of the last frame."""
        self._announce(self.timeline.close())
        end_s = min(end_s, self._ended_s)
        outage, window_s = self.outage, self.timeline.tracker.window_s
        if outage:
            self._end_outage(end_s)
        elif self.seen_s is not None:
            # What was still on its way to a score is left out, and is no problem.
            if end_s - self.seen_s > 2 * window_s or self._dropped_s > self.seen_s:
                self._unseen_until(latest_s)
                if end_s - latest_s > window_s:
                    self._add_gap(latest_s, end_s, TOO_FEW)
            else:
                end_s = self.seen_s
        problems = [Problem(*gap) for gap in sorted(self._gaps)]
        if self.seen_s is None:
            problems = [Problem(None, None, outage.cause if outage else "no frame came in time")]
        elif self.timeline.score is None and not problems:
            problems = [Problem(None, None, TOO_FEW)]
        if self._forgotten:
            problems.append(Problem(None, None, f"its first {self._forgotten} events are left out"))
        timeline, events = self.timeline, list(self._events)
        threshold = timeline.tracker.threshold
        scan = Scan(
            self.name, end_s, timeline.score, threshold, events, problems, timeline.moments, began
        )
        if timeline.score is None or self.seen_s is None:
            return scan
        until_s = min(self.seen_s, end_s, latest_s)
        analysed_s = compute_analysed_s(self._first_window_s, until_s, problems)
        return replace(scan, analysed_s=analysed_s)

    def _end_outage(self, time_s: float) -> float:
        assert self.outage is not None
        start_s, cause, self.outage = self.outage.start_s or 0.0, self.outage.cause, None
        self._add_gap(start_s, max(start_s, time_s), cause, join_s=-inf)
        return time_s - start_s

    def _unseen_until(self, time_s: float) -> None:
        if self.seen_s is None or time_s - self.seen_s <= _NO_GAP_S:
            return
        known = [c for start, end, c in self._gaps[-8:] if start < time_s and end > self.seen_s]
        cause = BEHIND if self._dropped_s > self.seen_s else known[-1] if known else TOO_FEW
        self.missed(self.seen_s, time_s, cause)

    def _add_gap(self, start_s: float, end_s: float, cause: str, join_s: float = _JOINED_S) -> None:
        gaps = self._gaps
        # Decoding reports its gaps ahead of scoring, so the one to join may not be the last.
        for place in reversed(range(max(0, len(gaps) - 8), len(gaps))):
            own_start_s, own_end_s, own_cause = gaps[place]
            if own_cause == cause and max(start_s - own_end_s, own_start_s - end_s) <= join_s:
                start_s, end_s = min(start_s, own_start_s), max(end_s, own_end_s)
                del gaps[place]
        if len(gaps) >= MAX_PROBLEMS:
            own_start_s, own_end_s, _ = gaps.pop()
            start_s, end_s, cause = min(start_s, own_start_s), max(end_s, own_end_s), _MANY
        gaps.append((start_s, end_s, cause))

    def _announce(self, changes: list[Change]) -> None:
        for kind, event in changes:
            if kind == "start":
                self._notice(kind, event.start_s, event)
                continue
            self._forgotten += len(self._events) == MAX_EVENTS
            self._events.append(event)
            excerpt = self.footage.excerpt(event) if self.footage else None
            self._notice(kind, event.end_s, event, excerpt=excerpt)
        if self.footage and self.timeline.tracker.going:
            self.footage.keep(self.timeline.tracker.going)

    def _notice(
        self,
        kind: Literal["start", "end", "lost", "back", "behind"],
        time_s: float,
        event: Event | None = None,
        detail: str = "",
        excerpt: Excerpt | None = None,
    ) -> None:
        # Counted back from now, so that it follows the clock when that is set or summer time ends.
        time = datetime.now(UTC) - timedelta(seconds=now_s() - self.zero_s - time_s)
        self.tell(Notice(self.name, kind, event, time.astimezone(), detail, excerpt))
