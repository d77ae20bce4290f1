"""`vd scan` and `vd explain`: what each does with its detector, and prints."""

import signal
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from vdlib.addresses import is_address, is_camera
from vdlib.cli.event_csv import EventCsv
from vdlib.cli.findings import JsonLines, PrintedCsv, Summary, Table
from vdlib.cli.streams import GuardedStream
from vdlib.cli.subtitle_files import SubtitleFiles
from vdlib.detector.api import DAY_S, Detector
from vdlib.detector.labelling import Clips
from vdlib.detector.results import Notice, Problem, Scan
from vdlib.errors import InputError
from vdlib.progress import say
from vdlib.text import counted, printable

if TYPE_CHECKING:
    from vdlib.report.review.page import Review

_REMAINING = "(the remaining sources)"
_STOPPED = Problem(None, None, "the scan was stopped before it analysed them")
_MAX_QUEUED_FOOTAGE = 16  # excerpts and downloads, which bounds memory and temporary files

Sink = Callable[[Notice | Scan], None]


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    csv: Path | None  # - is standard output
    subtitles: Path | None
    clips: Path | None
    report: Path | None


def prepare_scan_options(resume: bool) -> dict[str, Any]:
    # A service is stopped with SIGTERM, and should end as cleanly as with Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    saved = platformdirs.user_cache_path("vdlib", appauthor=False) / "scans"
    return {"saved": saved if resume else None, "progress": True}


def _attempt_output(label: str, write: Callable[[], object]) -> bool:
    """Returns whether `write` succeeded. A failure is printed, and stops no other output."""
    try:
        write()
    except (InputError, OSError) as error:
        say(printable(f"Not saved by {label}: {error}"))
        return False
    return True


def _write_review(review: "Review", path: Path) -> bool:
    if is_written := _attempt_output("--report", partial(review.write, path)):
        say(f"Wrote {path}")
    return is_written


class _BackgroundWriter:
    """Writes one output on its own thread, so that no alarm and no other output waits for it."""

    def __init__(self, option: str, output: EventCsv | SubtitleFiles | Clips) -> None:
        self._option, self._output, self._pool = option, output, ThreadPoolExecutor(1)
        self._queue: deque[tuple[Future[bool], bool]] = deque()
        self._footage_count = 0
        self._interrupted = self.failed = False

    def __enter__(self) -> "_BackgroundWriter":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._interrupted = error_type is not None
        with self._pool:
            while self._queue:
                self._collect_result()
        if isinstance(self._output, EventCsv | Clips):
            self.failed |= not _attempt_output(self._option, self._output.close)

    def add(self, item: Notice | Scan) -> None:
        has_footage = bool(item.owner if isinstance(item, Scan) else item.excerpt)
        self._queue.append((self._pool.submit(self._write, item), has_footage))
        self._footage_count += has_footage
        while self._queue and (
            self._footage_count > _MAX_QUEUED_FOOTAGE or self._queue[0][0].done()
        ):
            self._collect_result()

    def _collect_result(self) -> None:
        future, has_footage = self._queue.popleft()
        self._footage_count -= has_footage
        self.failed |= not future.result()

    def _write(self, item: Notice | Scan) -> bool:
        if self._interrupted and isinstance(item, Scan) and isinstance(self._output, Clips):
            return True  # cutting a recording takes long, and the next run does it
        return _attempt_output(f"{self._option}: {item.source}", partial(self._output.add, item))


def _dispatch(following: Generator[Notice | Scan, None, None], sinks: Sequence[Sink]) -> None:
    """Ctrl-C is passed to `following` wherever it lands, so that live sources get their ending."""
    advance: Callable[[], Notice | Scan] = following.__next__
    with closing(following), suppress(StopIteration):
        while True:
            item, advance = advance(), following.__next__
            for sink in sinks:
                try:
                    sink(item)
                except KeyboardInterrupt as interrupt:
                    advance = partial(following.throw, interrupt)


def _check_stream(stream: GuardedStream, _: Notice | Scan) -> None:
    if stream.error:
        raise stream.error


def scan(
    detector: Detector,
    sources: Sequence[str],
    outputs: Outputs,
    duration_s: float | None,
    resume: bool,
    stdout: GuardedStream,
) -> bool:
    """Returns whether all of the footage was seen, and all was saved."""
    summary, review, prints_csv = Summary(), None, str(outputs.csv) == "-"
    writers = []
    if outputs.csv and not prints_csv:
        writers.append(_BackgroundWriter("--csv", EventCsv(outputs.csv)))
    if outputs.subtitles:
        subtitles = SubtitleFiles(outputs.subtitles, set(map(Path, sources)))
        writers.append(_BackgroundWriter("--subtitles", subtitles))
    if clips := outputs.clips and Clips(outputs.clips):
        writers.append(_BackgroundWriter("--clips", clips))
    screen = PrintedCsv() if prints_csv else JsonLines() if outputs.as_json else Table()
    sinks: list[Sink] = [summary.add, screen.add, *(writer.add for writer in writers)]
    if outputs.report:
        from vdlib.report.review.page import Review

        sinks.append((review := Review(detector, progress=True)).add)
        if duration_s is None and any(is_address(s) or is_camera(s) for s in sources):
            say("For the report, a live source is watched for a day; --duration changes that.")
            duration_s = DAY_S
    if not (writers or review):  # with no output left, the scan has no purpose
        sinks.append(partial(_check_stream, stdout))
    options = {"footage": bool(clips or review), **prepare_scan_options(resume)}
    with ExitStack() as stack:
        for writer in writers:
            stack.enter_context(writer)
        try:
            _dispatch(detector.follow(sources, duration_s=duration_s, **options), sinks)
        except KeyboardInterrupt:
            say(f"Stopped before the end.{' The same command goes on from here.' * resume}")
            # The next run can scan the recordings again, but not the live sources' footage.
            if review and outputs.report and summary.has_live_source:
                review.add(Scan(_REMAINING, 0, None, detector.threshold, [], [_STOPPED], []))
                _write_review(review, outputs.report)
            raise
    say(str(summary))
    if clips and clips.relisted_count:
        say(f"Restored {counted(clips.relisted_count, 'row')} in {clips.csv_path}")
    if clips:
        say(f"Added {clips.added_count} to label in {clips.csv_path}")
    if review and outputs.report and not _write_review(review, outputs.report):
        return False
    return not (summary.troubled or any(writer.failed for writer in writers))


def explain(detector: Detector, video: str, output: Path | None, resume: bool) -> bool:
    from vdlib.detector.drawing.video import write_explained_video

    result, output = write_explained_video(detector, video, output, **prepare_scan_options(resume))
    summary, table = Summary(), Table()
    items: list[Notice | Scan] = [Notice(result.source, "end", event) for event in result.events]
    for item in [*items, result]:
        table.add(item)
        summary.add(item)
    say(f"{summary}\nWrote {output}")
    return not result.problems
