"""What a scan finds. Times are seconds from the start of their source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

_TIME_DECIMALS, _SCORE_DECIMALS = 3, 4


class Moment(NamedTuple):
    """Half a window's time, with the mean score of the windows that cover it."""

    start_s: float
    end_s: float
    score: float


@dataclass(frozen=True)
class Event:
    """A run of moments at or above the threshold. Its score is that of the highest."""

    start_s: float
    end_s: float
    score: float
    peak_s: float  # the middle of that moment


@dataclass(frozen=True)
class Problem:
    """What was not looked at, or not as it should be. A time that is unknown is None."""

    start_s: float | None
    end_s: float | None
    cause: str

    def __str__(self) -> str:
        if self.start_s is None:
            return self.cause
        end = "the end" if self.end_s is None else timecode(self.end_s)
        return f"from {timecode(self.start_s)} to {end}, {self.cause}"


@dataclass(frozen=True, eq=False)
class Excerpt:
    """An event's footage: upright RGB pictures of one even size, timed as in their source."""

    event: Event
    times_s: NDArray[np.float64]
    pictures: Sequence[NDArray[np.uint8]] = field(repr=False)
    source_size: tuple[int, int]  # the height and width that the source shows


@dataclass(frozen=True)
class Scan:
    """One source. `score` is its highest moment's, and None if nothing could be looked at."""

    source: str  # as it was given, less any password
    duration_s: float
    score: float | None
    threshold: float
    events: list[Event]
    problems: list[Problem]
    moments: list[Moment] = field(repr=False)
    began: datetime | None = None  # the clock time of second 0, if the source was live
    offset_s: float = field(default=0.0, repr=False)  # of its first frame, on a player's clock
    path: Path | None = field(default=None, repr=False, compare=False)  # of a recording's frames
    owner: object = field(default=None, repr=False, compare=False)  # keeps a download on disk
    analysed_s: float = 0.0  # the part of `duration_s` that was read and lies in no problem

    @property
    def violent(self) -> bool | None:
        """None if there is no event and no part of the source was analysed."""
        if self.score is not None and self.score >= self.threshold:
            return True
        return None if self.score is None or (self.problems and not self.analysed_s) else False

    def as_dict(self) -> dict[str, Any]:
        """Its line of `vd scan --json`."""
        return {
            "source": self.source,
            "duration_s": round(self.duration_s, _TIME_DECIMALS),
            "score": None if self.score is None else round(self.score, _SCORE_DECIMALS),
            "violent": self.violent,
            "events": list(map(event_fields, self.events)),
            "threshold": round(self.threshold, _SCORE_DECIMALS),
            "problems": [{**_times(problem), "cause": problem.cause} for problem in self.problems],
            "analysed_s": round(self.analysed_s, _TIME_DECIMALS),
            **({"began": clock_text(self.began)} if self.began else {}),
        }


@dataclass(frozen=True)
class Notice:
    """News of a source that is still being scanned. A recording gives only `end`."""

    source: str
    kind: Literal["start", "end", "lost", "back", "behind"]
    event: Event | None = None  # at its start, as far as it is known
    time: datetime | None = None  # of a live source: when what it tells of happened
    detail: str = ""
    excerpt: Excerpt | None = None  # at the end of a live event, if footage was asked for

    @property
    def start_time(self) -> datetime | None:
        """When a live event began."""
        if self.time is None or self.event is None or self.kind != "end":
            return self.time
        return self.time - timedelta(seconds=self.event.end_s - self.event.start_s)

    def as_dict(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "kind": self.kind,
            **({"time": clock_text(self.time)} if self.time else {}),
            **(event_fields(self.event) if self.event else {}),
            **({"detail": self.detail} if self.detail else {}),
        }


def _times(span: Event | Problem) -> dict[str, float | None]:
    times = {"start_s": span.start_s, "end_s": span.end_s}
    return {name: time_s and round(time_s, _TIME_DECIMALS) for name, time_s in times.items()}


def event_fields(event: Event) -> dict[str, float | None]:
    return {**_times(event), "score": round(event.score, _SCORE_DECIMALS)}


def clock_text(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def timecode(time_s: float) -> str:
    """Such as 1:02:03.4."""
    minutes, tenths = divmod(round(time_s * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
