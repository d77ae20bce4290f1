"""The forms in which `vd scan` prints what it finds. Each is written as it comes."""

import json
import sys
from contextlib import nullcontext
from dataclasses import dataclass

from tqdm import tqdm

from vdlib.cli.event_csv import COLUMNS, format_notice, format_rows
from vdlib.detector.results import Notice, Scan, timecode
from vdlib.detector.totals import compute_unanalysed_s
from vdlib.progress import say
from vdlib.text import counted, printable


def _line(text: str) -> None:
    with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
        print(text, flush=True)


def _live_line(notice: Notice) -> str:
    assert notice.time
    news = f"score {notice.event.score:.2f}" if notice.event else notice.detail
    when = f"{notice.time:%Y-%m-%d %H:%M:%S.%f}"[:-5]
    return printable(f"{when}  {notice.kind:<6}  {notice.source}  {news}".rstrip())


@dataclass
class Table:
    begun: bool = False

    def add(self, found: Notice | Scan) -> None:
        if isinstance(found, Notice) and found.time:
            _line(_live_line(found))
        elif isinstance(found, Notice) and (event := found.event):
            if not self.begun:
                _line(f"{'start':<10} {'end':<10} score  source")
                self.begun = True
            times = f"{timecode(event.start_s):<10} {timecode(event.end_s):<10}"
            _line(f"{times} {event.score:<5.2f}  {printable(found.source)}")


class JsonLines:
    def add(self, found: Notice | Scan) -> None:
        if isinstance(found, Scan) or found.time:
            _line(json.dumps(found.as_dict()))


class PrintedCsv:
    def __init__(self) -> None:
        _line(",".join(COLUMNS))

    def add(self, item: Notice | Scan) -> None:
        if isinstance(item, Notice) and item.kind == "end" and item.event:
            _line(format_rows([list(format_notice(item).values())]).rstrip("\n"))
        elif isinstance(item, Notice) and item.time:
            say(_live_line(item))


@dataclass
class Summary:
    """On standard error: each problem when it is known, and the sums at the end."""

    sources: int = 0
    troubled: int = 0
    has_live_source: bool = False
    events: int = 0
    analysed_s: float = 0
    unanalysed_s: float = 0

    def add(self, found: Notice | Scan) -> None:
        if isinstance(found, Notice):
            self.events += found.kind == "end"
            return
        self.sources += 1
        self.has_live_source |= found.began is not None
        self.troubled += bool(found.problems)
        self.analysed_s += found.analysed_s
        self.unanalysed_s += compute_unanalysed_s(found)
        for problem in found.problems:
            say(printable(f"Not seen: {found.source}: {problem}"))

    def __str__(self) -> str:
        events, sources = counted(self.events, "event"), counted(self.sources, "source")
        parts = [f"{events} in {timecode(self.analysed_s)} of {sources}"]
        if not (self.analysed_s or self.events):
            parts = [f"Nothing was analysed in {sources}"]
        if self.troubled:
            parts.append(f"{self.troubled} not wholly seen")
        if self.unanalysed_s:
            parts.append(f"{timecode(self.unanalysed_s)} not analysed")
        return f"{'; '.join(parts)}."
