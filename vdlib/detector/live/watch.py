"""Live sources watched together: a thread follows each, and a few more score their windows."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from vdlib.addresses import name_sources
from vdlib.detector.events import Timeline, Tracker
from vdlib.detector.live.background import BackgroundScan
from vdlib.detector.live.footage import Footage
from vdlib.detector.live.freeze import FROZEN, FreezeDetector
from vdlib.detector.live.logbook import TOO_FEW, Logbook
from vdlib.detector.live.turns import Job, Lane, Turns
from vdlib.detector.results import Notice, Scan
from vdlib.detector.threads import limit_current_thread
from vdlib.detector.windows import Frame, windows
from vdlib.errors import InputError, VideoError
from vdlib.video import Loss
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.connect import OPEN_S, WRONG_PASSWORD
from vdlib.video.stream.feed import Feed
from vdlib.video.stream.receive import NOT_LIVE

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

# Takes the function that starts a live source, and the event that cancels it.
ScanOthers = Callable[
    [Callable[[str], None], threading.Event], Generator[Notice | Scan, None, None]
]

MAX_UNREAD = 10_000
MAX_UNREAD_EXCERPTS = 8

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 5.0
_PASSWORD_RETRY_S = 30.0  # cameras lock an account that keeps failing
_STEADY_S = 10.0  # a connection that lasts this long starts the back-off anew
_POLL_S = 0.02
_LAST_WINDOWS_S = 3.0
_HANG_UP_S = 1.0


@dataclass
class _Outbox:
    """Notices that wait for their reader, in bounded memory."""

    unread: deque[Notice] = field(default_factory=deque)
    lock: threading.Lock = field(default_factory=threading.Lock)
    missed: Counter[str] = field(default_factory=Counter)

    def put(self, notice: Notice) -> None:
        with self.lock:
            if notice.excerpt and sum(bool(n.excerpt) for n in self.unread) >= MAX_UNREAD_EXCERPTS:
                notice = replace(notice, excerpt=None, detail="its footage was dropped")
            if len(self.unread) >= MAX_UNREAD:
                self.missed[self.unread.popleft().source] += 1
            self.unread.append(notice)

    def take(self) -> Notice | None:
        with self.lock:
            if self.missed:
                name, count = self.missed.popitem()
                detail = f"{count} notices were not read in time, and were dropped"
                return Notice(name, "behind", None, datetime.now().astimezone(), detail)
            return self.unread.popleft() if self.unread else None


@dataclass
class _Watch:
    """What the threads share. `changed` guards the turns and the logbooks."""

    detector: "Detector"
    turns: Turns = field(default_factory=Turns)
    changed: threading.Condition = field(default_factory=threading.Condition)
    stop_reading: threading.Event = field(default_factory=threading.Event)
    stop_scoring: bool = False
    opened: bool = False  # some source has given a frame
    errors: list[BaseException] = field(default_factory=list)

    def start(self, function: Callable[..., None], *arguments: object) -> threading.Thread:
        def run() -> None:
            try:
                function(self, *arguments)
            except BaseException as error:  # a dead thread must not pass for a quiet camera
                self.errors.append(error)

        thread = threading.Thread(target=run, name=f"vd{function.__name__}", daemon=True)
        thread.start()
        return thread

    def add(self, lane: Lane, item: Job | Callable[[], None]) -> None:
        with self.changed:
            self.turns.add(lane, item, now_s())
            self.changed.notify()


def _score(shared: _Watch, is_parallel: bool) -> None:
    if is_parallel:
        limit_current_thread()
    while True:
        with shared.changed:
            while not (shared.stop_scoring or (turn := shared.turns.take(now_s()))):
                shared.changed.wait()
            if shared.stop_scoring or not turn:
                return
        lane, job = turn
        scored = shared.detector.score(job.window, job.mask)
        with shared.changed:
            lane.logbook.scored(scored)
            shared.turns.done(lane, now_s())
            shared.changed.notify()


def _connection(shared: _Watch, feed: Feed, lane: Lane) -> str | None:
    """Queue the windows of one connection. Returns why it was lost, if it was."""
    detector, logbook = shared.detector, lane.logbook
    cause, size, mask, windowed_s = None, None, np.zeros(0, bool), inf
    freeze_detector = FreezeDetector()

    def frames() -> Iterator[Frame]:
        nonlocal cause, size, mask, windowed_s
        try:
            with closing(feed.frames()) as stream:
                for frame in stream:
                    if isinstance(frame, Loss):
                        with shared.changed:
                            logbook.missed(frame.start_s or 0.0, frame.end_s or 0.0, frame.cause)
                        continue
                    if frame.source_size != size:
                        mask, size = detector.mask(frame.source_size), frame.source_size
                    if windowed_s == inf:
                        shared.opened, windowed_s = True, frame.time_s
                        shared.add(lane, partial(logbook.back, frame.time_s))
                    frozen_since_s = freeze_detector.find_freeze_start(frame)
                    with shared.changed:
                        if frozen_since_s is not None:
                            logbook.missed(frozen_since_s, frame.time_s, FROZEN)
                        if logbook.footage:
                            logbook.footage.add(frame)
                        if frame.time_s - windowed_s > 3 * detector.window_s:
                            logbook.behind(windowed_s, TOO_FEW, frame.time_s)
                    yield frame.time_s, frame.picture
        except InputError as error:  # also a region that does not fit this size of picture
            cause = error.cause if isinstance(error, VideoError) else str(error)

    for window in windows(frames(), detector.window_s, live=True, single_frames=True):
        windowed_s = window.edges_s[-1]
        shared.add(lane, Job(window, mask, now_s()))
    return cause


def _follow(shared: _Watch, feed: Feed, lane: Lane) -> None:
    retry_s = _FIRST_RETRY_S
    while not feed.stop.is_set():
        tried_s = now_s() - feed.zero_s
        if (cause := _connection(shared, feed, lane)) is None:
            shared.add(
                lane, partial(lane.logbook.ended, inf if feed.stop.is_set() else feed.latest_s)
            )
            return
        shared.add(lane, partial(lane.logbook.lost, feed.latest_s, cause))
        if cause == NOT_LIVE:
            return
        if feed.latest_s - tried_s > _STEADY_S:
            retry_s = _FIRST_RETRY_S
        feed.stop.wait(_PASSWORD_RETRY_S if cause == WRONG_PASSWORD else retry_s)
        retry_s = min(2 * retry_s, _LONGEST_RETRY_S)


class _Watcher:
    """The threads of one run. Sources start one by one, each once it is known to be live."""

    def __init__(
        self, detector: "Detector", sources: list[str], duration_s: float | None, footage: bool
    ) -> None:
        self._shared, self._outbox = _Watch(detector), _Outbox()
        self._began, self._zero_s = datetime.now().astimezone(), now_s()
        self._names, self._footage = name_sources(sources), footage
        self._end_s = duration_s or inf
        self._started: dict[str, tuple[Feed, Lane]] = {}
        self._readers: list[threading.Thread] = []
        worker_count = min(detector.scorer.threads, len(sources))
        self._scorers = [self._shared.start(_score, worker_count > 1) for _ in range(worker_count)]
        # By a timer, since the reader of the notices may be busy when the time is up.
        timeout_s = min(self._end_s, threading.TIMEOUT_MAX)
        self._timer = threading.Timer(timeout_s, self._shared.stop_reading.set)
        self._timer.daemon = True
        self._timer.start()

    def start(self, source: str) -> None:
        """Any thread may call it."""
        shared, detector = self._shared, self._shared.detector
        timeline = Timeline(Tracker(detector.threshold, detector.window_s), self._end_s < inf)
        ring = Footage() if self._footage else None
        lane = Lane(Logbook(self._names[source], timeline, self._zero_s, self._outbox.put, ring))
        side_px = detector.card.preparation.decode_size_px
        feed = Feed(source, side_px, self._zero_s, shared.stop_reading)
        with shared.changed:
            self._started[source] = feed, lane
            self._readers.append(shared.start(_follow, feed, lane))

    def raise_errors(self) -> None:
        if self._shared.errors:
            raise self._shared.errors[0]

    def is_active(self) -> bool:
        """False once the time is up, every source has ended, or none opened at its first try."""
        with self._shared.changed:
            lanes = [lane for _, lane in self._started.values()]
            is_reading = any(reader.is_alive() for reader in self._readers)
            have_all_failed = all(lane.logbook.outage for lane in lanes) and not self._shared.opened
            is_working = is_reading or any(lane.busy or lane.waiting for lane in lanes)
        has_time = now_s() < self._zero_s + self._end_s + _LAST_WINDOWS_S
        return has_time and is_working and not have_all_failed

    def take_notice(self) -> Notice | None:
        # Until one source has opened, a loss may yet turn out to be the end of it all.
        is_settled = self._shared.opened or now_s() - self._zero_s > 2 * OPEN_S
        return self._outbox.take() if is_settled else None

    def stop(self) -> None:
        shared = self._shared
        self._end_s = min(self._end_s, now_s() - self._zero_s)
        self._timer.cancel()
        with shared.changed:
            shared.stop_scoring = True
            shared.changed.notify_all()
        shared.stop_reading.set()
        for thread in (*self._readers, *self._scorers):
            thread.join()
        until_s = now_s() + _HANG_UP_S
        for feed, _ in list(self._started.values()):
            feed.join(until_s)

    def close(self) -> Iterator[Notice | Scan]:
        """After `stop`: the last notices, then a scan of each source that was started."""
        scans = []
        for feed, lane in (self._started[s] for s in self._names if s in self._started):
            for item in lane.waiting:
                if not isinstance(item, Job):
                    item()
            scans.append(lane.logbook.close(self._began, self._end_s, feed.latest_s))
            yield from iter(self.take_notice, None)
        yield from scans


def watch(
    detector: "Detector",
    sources: list[str],
    duration_s: float | None,
    footage: bool,
    scan_others: ScanOthers | None = None,
) -> Iterator[Notice | Scan]:
    """Notices as things happen and, after `duration_s` or Ctrl-C, a `Scan` of each source.

    If no source opens at its first try, there are only the scans, which say why. With
    `scan_others`, that function starts those of `sources` that are live, and its results are
    passed on as they come. Ctrl-C before its end is raised again after the scans.
    """
    watcher, background = _Watcher(detector, sources, duration_s, footage), None
    interrupt = None
    try:
        if scan_others:
            stop = threading.Event()
            background = BackgroundScan(scan_others(watcher.start, stop), stop)
        else:
            for source in sources:
                watcher.start(source)
        while (background and background.is_running) or watcher.is_active():
            watcher.raise_errors()
            if result := watcher.take_notice() or (background and background.take_result()):
                yield result
            else:
                time.sleep(_POLL_S)
    except KeyboardInterrupt as error:
        interrupt = error if background and background.is_running else None
    finally:
        watcher.stop()
        if background:
            background.cancel()
    watcher.raise_errors()
    yield from watcher.close()
    if interrupt:
        raise interrupt
