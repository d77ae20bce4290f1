"""Whose window is scored next, and which are dropped when there is no time for all."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vdlib.detector.live.logbook import Logbook
from vdlib.detector.windows import Window

_MAX_WAIT_S = 0.9
_MAX_WAITING = 4  # of one source: the burst after a hiccup in the network is not dropped


class Job(NamedTuple):
    window: Window
    mask: NDArray[np.bool_]
    since_s: float


@dataclass(eq=False)
class Lane:
    """One source's windows, and between them what is to be noted in its turn."""

    logbook: Logbook
    waiting: deque[Job | Callable[[], None]] = field(default_factory=deque)
    busy: bool = False
    turn: int = 0  # the number of its last


@dataclass
class Turns:
    """Sources take turns, with one window each at a time. Its caller holds the lock."""

    _ready: list[Lane] = field(default_factory=list)
    _taken: int = 0

    def add(self, lane: Lane, item: Job | Callable[[], None], now_s: float) -> None:
        lane.waiting.append(item)
        self._tidy(lane, now_s)

    def take(self, now_s: float) -> tuple[Lane, Job] | None:
        if not self._ready:
            return None
        self._tidy(lane := min(self._ready, key=lambda ready: ready.turn), now_s)
        self._ready.remove(lane)
        self._taken += 1
        lane.busy, lane.turn, job = True, self._taken, lane.waiting.popleft()
        assert isinstance(job, Job)
        return lane, job

    def done(self, lane: Lane, now_s: float) -> None:
        lane.busy = False
        self._tidy(lane, now_s)

    def _tidy(self, lane: Lane, now_s: float) -> None:
        """The newest window always stays, so a source that waits for its turn has one to show."""
        jobs = [item for item in lane.waiting if isinstance(item, Job)]
        for place, job in enumerate(jobs[:-1]):
            if now_s - job.since_s > _MAX_WAIT_S or len(jobs) - place > _MAX_WAITING:
                lane.waiting = deque(item for item in lane.waiting if item is not job)
                lane.logbook.dropped(job.window.edges_s)
        if lane.busy:
            return
        while lane.waiting and not isinstance(note := lane.waiting[0], Job):
            lane.waiting.popleft()
            note()
        if lane.waiting and lane not in self._ready:
            self._ready.append(lane)
