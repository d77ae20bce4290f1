"""One offline page for the person who reviews what a scan flagged."""

import unicodedata
from base64 import b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property, partial
from hashlib import sha256
from itertools import accumulate
from pathlib import Path
from typing import cast

from vdlib.arguments import (
    BOOLEAN,
    INTEGER,
    PATH,
    PathArgument,
    require_instance,
    require_items,
    validate_arguments,
)
from vdlib.datasets.listing import VIDEO_SUFFIXES
from vdlib.detector.api import Detector
from vdlib.detector.drawing.curve import Curve
from vdlib.detector.drawing.heat import Mapper
from vdlib.detector.excerpts import cut_excerpts
from vdlib.detector.rescan import compute_source_ids
from vdlib.detector.results import Event, Excerpt, Notice, Problem, Scan
from vdlib.detector.totals import compute_unanalysed_s
from vdlib.detector.writing import REVIEW_PAGE, check_writable, writing
from vdlib.errors import InputError, VideoError
from vdlib.progress import progress, say
from vdlib.report.review.earlier import choose_backup_path, read_results, repeats_all
from vdlib.report.review.films import Films, films_of
from vdlib.report.review.shelf import Shelf
from vdlib.report.review.timeline import COLUMNS, Timeline, period, stamp, timeline_of
from vdlib.report.templating import templates
from vdlib.text import counted, printable

MAX_EXCERPTS = 100
MAX_BYTES = 100_000_000  # of footage; the page is a third larger

_DETECTOR, _RESULT = require_instance(Detector), require_instance(Notice, Scan)


def _escaped(letter: str) -> str:
    if letter.isprintable() or unicodedata.category(letter) == "Zs":
        return letter
    # A byte that is not UTF-8 reaches Python as a surrogate.
    return (
        f"\\x{ord(letter) - 0xDC00:02x}" if "\udc80" <= letter <= "\udcff" else ascii(letter)[1:-1]
    )


def _legible(value: object) -> object:
    """Whatever goes on the page, with what cannot be shown or encoded spelt out."""
    if type(value) is not str or value.isprintable():
        return value
    return "".join(map(_escaped, value))


def _length(duration_s: float) -> str:
    if round(duration_s, 1) < 60:
        return f"{duration_s:.1f} s"
    minutes, seconds = divmod(round(duration_s), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


_TEMPLATES = templates(
    {"base64": _base64, "duration": _length, "score": "{:.2f}".format, "counted": counted},
    finalize=_legible,
)


@dataclass
class _Source:
    number: int
    scan: Scan
    source_ids: list[str]  # empty unless it is an analysed recording
    entries: list["_Entry"] = field(default_factory=list)  # strongest first

    @cached_property
    def curve(self) -> Curve:
        return Curve.of(self.scan)

    @property
    def unanalysed_s(self) -> float:
        return compute_unanalysed_s(self.scan)

    @property
    def timeline(self) -> Timeline:
        return timeline_of(self.scan, self.curve, ((e.rank, e.event) for e in self.entries))


@dataclass
class _Entry:
    rank: int
    event: Event
    source: _Source = field(repr=False)
    films: Films | None = None
    fault: str = "its footage was not kept"  # why, if it has no films


def _unfinished(notices: list[Notice], threshold: float) -> Scan:
    """What is known of a source whose scan never ended."""
    events = [notice.event for notice in notices if notice.event]
    last, end_s = notices[-1], events[-1].end_s
    began = last.time and last.time - timedelta(seconds=end_s)
    problem = Problem(end_s, None, "the scan was stopped before it ended")
    score = max(event.score for event in events)
    # A live source may have been offline between its events.
    analysed_s = sum(event.end_s - event.start_s for event in events) if began else end_s
    return Scan(
        last.source, end_s, score, threshold, events, [problem], [], began, analysed_s=analysed_s
    )


def _within_budget(entries: list[_Entry]) -> list[_Entry]:
    """The strongest that the page has room for. The others lose their films."""
    sizes = accumulate(entry.films.bytes if entry.films else 0 for entry in entries)
    room = max(1, sum(size <= MAX_BYTES for size in sizes))
    for entry in entries[room:]:
        entry.films = None
    return entries[:room]


def _compute_ids(scan: Scan, directory: Path) -> list[str]:
    if not scan.path or scan.score is None:
        return []
    return compute_source_ids(scan.path, bool(scan.owner), directory)


def _plan_backup(path: Path, sources: list[_Source]) -> Path | None:
    """Where to move the page at `path`, if it has results that `sources` do not repeat."""
    if repeats_all(read_results(path), [(source.scan, source.source_ids) for source in sources]):
        return None
    if all(source.scan.violent is None for source in sources):
        raise InputError(f"nothing was analysed, so the earlier results in {path} are unchanged")
    return choose_backup_path(path)


def check_path(path: Path) -> None:
    """Raise the InputError that writing the page there would, before any time is spent."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(f"the report is {path}: should be a page, such as report.html")
    check_writable(path, replaces=REVIEW_PAGE)


class Review:
    """Takes all that `Detector.follow` yields, and then writes the page."""

    @validate_arguments(detector=_DETECTOR, excerpts=INTEGER, progress=BOOLEAN)
    def __init__(
        self, detector: Detector, *, excerpts: int = MAX_EXCERPTS, progress: bool = False
    ) -> None:
        if excerpts < 0:
            raise InputError(f"the number of excerpts is {excerpts}: should be 0 or more")
        self._detector, self._show, self._shelf = detector, progress, Shelf(excerpts)
        self._scans: list[Scan] = []
        self._going: dict[str, list[Notice]] = {}

    @validate_arguments(item=_RESULT)
    def add(self, item: Notice | Scan) -> None:
        if isinstance(item, Scan):
            self._scans.append(item)
            self._going.pop(item.source, None)
        elif item.kind == "end" and item.event:
            bare = Notice(item.source, "end", item.event, item.time)
            self._going.setdefault(item.source, []).append(bare)
            if item.excerpt and len(item.excerpt.times_s):
                self._shelf.put(item.source, item.excerpt)

    def _excerpts(self, scan: Scan, events: list[Event]) -> Iterator[Excerpt]:
        if scan.path:
            yield from cut_excerpts(scan.path, events)
        else:
            yield from filter(None, (self._shelf.get(scan.source, event) for event in events))

    def _film(self, entries: list[_Entry], mapper: Mapper) -> list[_Entry]:
        """Give the strongest their films, with one pass over each source. Returns those."""
        shown = entries[: self._shelf.most]
        sources = {entry.source.number: entry.source for entry in shown}
        with progress(None, "excerpts", "event", len(shown), self._show) as bar:
            for source in sources.values():
                scan, own = (
                    source.scan,
                    {e.event: e for e in source.entries if e.rank <= len(shown)},
                )
                cause = "the file no longer holds this part" if scan.path else _Entry.fault
                try:
                    for excerpt in self._excerpts(scan, list(own)):
                        if (entry := own[excerpt.event]).rank <= len(shown):
                            entry.films = films_of(
                                excerpt, source.curve, mapper, partial(stamp, scan)
                            )
                            shown = _within_budget(shown)
                        bar.update()
                except (InputError, OSError) as error:
                    cause = error.cause if isinstance(error, VideoError) else str(error)
                for entry in own.values():
                    entry.fault = cause
        return shown

    @validate_arguments(path=PATH)
    def write(self, path: PathArgument) -> None:
        """For when the scan is over, as the heat maps need the network to themselves."""
        check_path(path := Path(path))
        detector, mapper = self._detector, Mapper(self._detector)
        scans = self._scans + [_unfinished(own, detector.threshold) for own in self._going.values()]
        sources = [
            _Source(number, scan, _compute_ids(scan, path.parent))
            for number, scan in enumerate(scans, 1)
        ]
        backup_path = _plan_backup(path, sources)
        found = [(event, source) for source in sources for event in source.scan.events]
        found.sort(key=lambda pair: -pair[0].score)
        entries = [_Entry(rank, *pair) for rank, pair in enumerate(found, 1)]
        for entry in entries:
            entry.source.entries.append(entry)
        script = _TEMPLATES.get_template("review.js").render()
        with writing(path, [scan.path for scan in scans if scan.path]) as draft:
            shown = self._film(entries, mapper)
            page = _TEMPLATES.get_template("review.html").generate(
                detector=detector,
                written=datetime.now().astimezone(),
                sources=sorted(sources, key=lambda source: -(source.scan.score or 0)),
                shown=shown,
                listed=entries[len(shown) :],
                backup_path=backup_path,
                no_maps=mapper.fault,
                columns=COLUMNS,
                period=period,
                stamp=stamp,
                script=script,
                script_hash=_base64(sha256(script.encode()).digest()),
            )
            with draft.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(page)
            if backup_path:
                path.rename(backup_path)
                say(printable(f"Moved the earlier page to {backup_path}: it has other results."))


@validate_arguments(detector=_DETECTOR, items=require_items(_RESULT), path=PATH)
def write_report(
    detector: Detector, items: Scan | Iterable[Notice | Scan], path: PathArgument
) -> None:
    """Write the page for `detector.follow(...)`, or for the scans that `scan_all` returned."""
    check_path(Path(path))
    review = Review(detector)
    for item in cast(Iterable[Notice | Scan], items):
        review.add(item)
    review.write(path)
