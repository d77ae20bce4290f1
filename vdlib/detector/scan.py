"""Recordings scanned from end to end, with their scores kept so that a scan can go on."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from vdlib.detector.coverage import Coverage, compute_analysed_s
from vdlib.detector.events import Change, Scored, Timeline, Tracker
from vdlib.detector.reading import ByIndex, InOrder, by_index
from vdlib.detector.results import Event, Notice, Problem, Scan, timecode
from vdlib.detector.saved import Ending, Saved, Unsound
from vdlib.detector.sources import Recording
from vdlib.detector.tasks import Entry, Task, Work, guarded, here, on_cluster
from vdlib.digest import digest
from vdlib.errors import InputError
from vdlib.progress import progress, say
from vdlib.text import printable
from vdlib.video import read_header
from vdlib.video.indexed import read_index
from vdlib.video_files import content_digest

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

_WINDOWS_A_TASK = 4  # a recording of no more is read by the core that scores it
_WINDOWS_A_JOB = 120  # on a cluster


@dataclass
class _Job:
    """One recording, from its first window to its ending."""

    recording: Recording
    timeline: Timeline
    coverage: Coverage = field(default_factory=Coverage)
    mask: NDArray[np.bool_] = field(default_factory=lambda: np.zeros((0, 0), bool))
    expected_s: float = 0
    offset_s: float = 0
    saved: Saved | None = None
    known: int = 0  # the entries that an earlier scan saved
    taken: int = 0
    resume_s: float = 0.0  # where the last window taken starts
    over: bool = False
    events: list[Event] = field(default_factory=list)


def _shared_out(detector: "Detector", job: _Job, reading: InOrder | ByIndex) -> Iterator[Work]:
    """In parts that are read where they are scored, or else read here, window by window."""
    # A download lies on this machine alone, and only for as long as its job does.
    away, in_place = bool(detector.cluster), not job.recording.owner
    short_s = detector.window_s / 2 * (_WINDOWS_A_JOB * 3 if away else _WINDOWS_A_TASK)
    if in_place and away and isinstance(reading, ByIndex) and reading.index.divisible:
        for first in range(0, max(1, len(reading.planned)), _WINDOWS_A_JOB):
            yield reading.part(first, _WINDOWS_A_JOB)
    elif in_place and job.expected_s <= short_s and (away or detector.scorer.threads > 1):
        yield reading
    else:
        yield from reading.read(detector, detector.scorer.runtime.workers)


def _work(detector: "Detector", job: _Job, folder: Path | None) -> Iterator[Work]:
    """What an earlier scan saved, then what is left to do."""
    if (path := job.recording.path) is None:
        raise InputError(job.recording.fault)
    other_tracks, index = 0, read_index(path)
    if index:
        job.expected_s, job.offset_s = index.times_s[-1], index.start_s
    if not index or detector.ignore:
        header = read_header(path)
        job.mask, other_tracks = detector.mask((header.height, header.width)), header.other_tracks
        job.expected_s, job.offset_s = header.frames / header.fps, header.start_s
    earlier, resume_s = [], 0.0
    if folder:
        job.saved = Saved(folder / f"{digest(detector.fingerprint, content_digest(path))}.jsonl")
        job.known = len(earlier := job.saved.read())
    if earlier:
        yield list(earlier)
        if isinstance(latest := earlier[-1], Ending):
            return
        resume_s = latest.edges_s[0]
    reading: InOrder | ByIndex = InOrder(path, other_tracks, job.known, resume_s)
    if index and not (job.saved and job.saved.unsound):
        reading = by_index(detector, path, index).part(job.known)
    yield from _shared_out(detector, job, reading)


def _entries(
    detector: "Detector", jobs: Iterable[_Job], folder: Path | None
) -> Iterator[tuple[_Job, Entry]]:
    """In order. A recording that proves unsound is read again here, for the windows it lacks."""

    def tasks(job: _Job, work: Iterator[Work]) -> Iterator[tuple[_Job, Task]]:
        return ((job, Task(own, job.mask)) for own in guarded(work))

    todo = (task for job in jobs for task in tasks(job, _work(detector, job, folder)))
    done = (
        on_cluster(detector, detector.cluster, todo) if detector.cluster else here(detector, todo)
    )
    for job, entries in done:
        if job.over:
            continue
        yield from ((job, entry) for entry in entries)
        if isinstance(entries[-1], Unsound) and job.recording.path:
            again = InOrder(job.recording.path, 0, job.taken, job.resume_s).read(detector, 1)
            yield from (
                (job, entry) for _, own in here(detector, tasks(job, again)) for entry in own
            )


def _scan(job: _Job, ending: Ending | Problem) -> Scan:
    recording, timeline = job.recording, job.timeline
    duration_s = job.coverage.duration_s
    problems = job.coverage.list_problems(
        ending.problems
        if isinstance(ending, Ending)
        else [replace(ending, start_s=duration_s or None)]
    )
    return Scan(
        source=recording.name,
        duration_s=duration_s,
        score=timeline.score,
        threshold=timeline.tracker.threshold,
        events=job.events,
        problems=problems,
        moments=timeline.moments,
        offset_s=job.offset_s,
        path=recording.path,
        owner=recording.owner,
        analysed_s=0.0 if timeline.score is None else compute_analysed_s(0, duration_s, problems),
    )


def _ended(job: _Job, changes: list[Change]) -> list[Notice]:
    events = [event for kind, event in changes if kind == "end"]
    job.events += events
    return [Notice(job.recording.name, "end", event) for event in events]


def scan_recordings(
    detector: "Detector",
    recordings: Iterable[Recording],
    folder: Path | None,
    show: bool,
    stop: threading.Event,
) -> Iterator[Notice | Scan]:
    """Each event as it ends, and each recording once it is done. Scores are kept in `folder`."""
    jobs = (_Job(r, Timeline(Tracker(detector.threshold, detector.window_s))) for r in recordings)
    saving = True
    for job, entry in _entries(detector, jobs, folder):
        if stop.is_set():
            return
        # A problem is not saved, as it may pass.
        if saving and job.saved and job.taken >= job.known and not isinstance(entry, Problem):
            try:
                job.saved.add(job.taken, entry)
            except OSError as error:
                say(f"This scan cannot be resumed: {folder}: {error.strerror}")
                saving = False
        if isinstance(entry, Unsound):
            continue
        if not job.taken:
            name = printable(job.recording.name[-40:])
            bar = progress(None, name, "s", round(job.expected_s), show)
        job.taken += 1
        if isinstance(entry, Scored):
            if show and job.taken == job.known + 1 > 1:
                say(f"Going on from {timecode(entry.edges_s[0])}, where a scan stopped.")
            job.resume_s = entry.edges_s[0]
            job.coverage.add(entry)
            bar.update(round(min(entry.edges_s[-1], job.expected_s)) - bar.n)
            yield from _ended(job, job.timeline.add(entry))
        else:
            job.over = True
            bar.close()
            yield from _ended(job, job.timeline.close())
            yield _scan(job, entry)
