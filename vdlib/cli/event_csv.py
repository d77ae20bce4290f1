"""The file of `--csv`, in which a scan replaces only the rows that it repeats."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, islice
from math import inf
from pathlib import Path

from vdlib.addresses import is_address
from vdlib.detector.rescan import (
    compute_path_ids,
    compute_source_ids,
    is_same_source,
    overlaps_any,
    supersedes_event,
)
from vdlib.detector.results import Event, Notice, Scan, clock_text, event_fields
from vdlib.detector.sidecar import Sidecar
from vdlib.detector.writing import append_lines, has_content, writing
from vdlib.errors import InputError
from vdlib.text import csv_text

COLUMNS = "source", "start_s", "end_s", "score", "time"
_NUMERIC_COLUMNS = COLUMNS[1:4]
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50
_BOM = "\ufeff"

Row = list[str]


def format_cells(source: str, event: Event, time: str = "") -> dict[str, str]:
    numbers = map(str, event_fields(event).values())
    return dict(zip(COLUMNS, [csv_text(source), *numbers, time], strict=True))


def format_notice(notice: Notice) -> dict[str, str]:
    assert notice.event
    time = clock_text(notice.start_time) if notice.start_time else ""
    return format_cells(notice.source, notice.event, time)


def format_rows(rows: Sequence[Sequence[str]], delimiter: str = ",", newline: str = "\n") -> str:
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=newline).writerows(rows)
    return text.getvalue()


def _normalize_name(cell: str) -> str:
    """Spreadsheets may drop the apostrophe that `csv_text` adds."""
    return cell.strip().removeprefix("'")


def _parse_number(cell: str) -> float:
    """The last point or comma is the decimal mark, and earlier ones group the thousands."""
    return float(re.sub(r"\s|[.,](?=.*[.,])", "", cell).replace(",", "."))


@dataclass(frozen=True)
class _Table:
    """The file's content, in the layout in which a spreadsheet may have saved it."""

    preamble: str  # up to and including the header
    header: Row
    rows: list[Row]
    delimiter: str = ","
    newline: str = "\n"
    decimal_mark: str = "."

    def get_cell(self, row: Row, column: str) -> str:
        index = self.header.index(column)
        return row[index].strip() if index < len(row) else ""

    def get_recording_name(self, row: Row) -> str:
        """Empty for a live event, which no scan repeats."""
        return "" if self.get_cell(row, "time") else _normalize_name(self.get_cell(row, "source"))

    def parse_interval(self, row: Row) -> tuple[float, float]:
        """An unreadable interval is placed last, so only a scan that ends replaces its row."""
        try:
            start_s, end_s = (_parse_number(self.get_cell(row, column)) for column in COLUMNS[1:3])
        except ValueError:
            return inf, inf
        return start_s, end_s

    def build_row(self, cells: dict[str, str], earlier_row: Sequence[str] = ()) -> Row:
        """Columns that the user added keep their values from `earlier_row`."""
        row = [*earlier_row, *[""] * (len(self.header) - len(earlier_row))]
        for column, value in cells.items():
            mark = self.decimal_mark if column in _NUMERIC_COLUMNS else "."
            row[self.header.index(column)] = value.replace(".", mark)
        return row


def _parse_table(text: str, delimiter: str) -> _Table | None:
    stream = io.StringIO(text.removeprefix(_BOM), newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    headers = ([cell.strip().lower() for cell in row] for row in islice(reader, _MAX_TITLE_ROWS))
    if not (header := next((names for names in headers if set(COLUMNS) <= set(names)), None)):
        return None
    preamble = text[: stream.tell() + text.startswith(_BOM)]
    newline = preamble[len(preamble.rstrip("\r\n")) :] or "\n"
    preamble = preamble.removesuffix(newline) + newline
    table = _Table(preamble, header, list(reader), delimiter, newline)
    has_commas = any("," in table.get_cell(row, "score") for row in table.rows)
    return replace(table, decimal_mark="," if has_commas else ".")


def _read_table(path: Path) -> _Table:
    if not has_content(path):
        return _Table(format_rows([COLUMNS]), list(COLUMNS), [])
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8; save it as "CSV UTF-8" or choose another name'
        ) from None
    cause = f"no header has the columns {', '.join(COLUMNS)}"
    for delimiter in _DELIMITERS:
        try:
            if table := _parse_table(text, delimiter):
                return table
        except csv.Error:
            cause += "" if "quot" in cause else ", or a quotation mark is unbalanced"
    raise InputError(f"{path} holds something else than events ({cause}); choose another name")


def _generate_names(source: str, path: Path) -> Iterator[str]:
    """The values for the column `source`, best first. Another recording may have the first."""
    yield source
    if not is_address(source):
        yield (source := str(path.resolve()))
    yield from (f"{source} ({number})" for number in count(2))


class EventCsv:
    """Each change is written at once. One that fails is retried with the next, and by `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._version = self._get_version()
        self._table = _read_table(path)
        self._source_ids = Sidecar(path.with_name(f".{path.name}.sources"), list[str])
        self._compute_ids = cache(lambda name: compute_path_ids(Path(name), path.parent))
        self._pending: deque[Callable[[], None]] = deque()

    def add(self, item: Notice | Scan) -> None:
        if isinstance(item, Scan):
            if item.path and item.score is not None:
                supersedes = partial(supersedes_event, item)
                self._submit(partial(self._merge, item.source, item.path, item.events, supersedes))
        elif item.kind == "end" and item.event:
            if item.time:
                self._submit(partial(self._append, format_notice(item)))
            elif not is_address(item.source):  # only its `Scan` identifies a download
                events = [item.event]
                supersedes = partial(overlaps_any, events)
                self._submit(
                    partial(self._merge, item.source, Path(item.source), events, supersedes)
                )

    def close(self) -> None:
        self._submit(lambda: self._write(self._table.rows))

    def _get_version(self) -> tuple[int, int] | None:
        if not has_content(self._path):
            return None
        return (status := self._path.stat()).st_mtime_ns, status.st_size

    def _submit(self, change: Callable[[], None]) -> None:
        self._pending.append(change)
        while self._pending:
            if (version := self._get_version()) != self._version:  # another process wrote it
                self._table, self._version = _read_table(self._path), version
            self._pending[0]()
            self._pending.popleft()

    def _append(self, cells: dict[str, str]) -> None:
        self._write([*self._table.rows, self._table.build_row(cells)])

    def _merge(
        self,
        source: str,
        path: Path,
        events: list[Event],
        supersedes: Callable[[float, float], bool],
    ) -> None:
        table = self._table
        source_ids = compute_source_ids(path, is_address(source), self._path.parent)
        row_names = list(map(table.get_recording_name, table.rows))
        names = set(row_names) - {""}
        same_names = {name for name in names if self._refers_to(name, source, source_ids)}
        earlier = [
            row for row, name in zip(table.rows, row_names, strict=True) if name in same_names
        ]
        rows = [row for row in earlier if not supersedes(*table.parse_interval(row))]
        if events:
            name = next(
                name
                for name in _generate_names(source, path)
                if _normalize_name(csv_text(name)) not in names - same_names
            )
            if (key := _normalize_name(csv_text(name))) != str(path.resolve()):
                self._source_ids.store(key, source_ids)
            for event in events:
                overlapping = (
                    r for r in earlier if overlaps_any([event], *table.parse_interval(r))
                )
                rows.append(table.build_row(format_cells(name, event), next(overlapping, ())))
        rows.sort(key=table.parse_interval)
        others = [
            r for r, name in zip(table.rows, row_names, strict=True) if name not in same_names
        ]
        index = table.rows.index(earlier[0]) if earlier else len(others)
        self._write([*others[:index], *rows, *others[index:]])

    def _refers_to(self, name: str, source: str, source_ids: list[str]) -> bool:
        """A name that the sidecar lacks is taken as relative to the working directory."""
        if recorded_ids := self._source_ids.entries.get(name):
            return is_same_source(recorded_ids, source_ids)
        try:
            name_ids = self._compute_ids(name)
        except ValueError:  # the file system cannot represent the name
            name_ids = []
        return name == _normalize_name(csv_text(source)) or is_same_source(name_ids, source_ids)

    def _write(self, rows: list[Row]) -> None:
        table, row_count = self._table, len(self._table.rows)
        if self._version is None or rows[:row_count] != table.rows:
            with writing(self._path) as draft:
                text = table.preamble + format_rows(rows, table.delimiter, table.newline)
                draft.write_text(text, "utf-8", newline="")
        elif added := rows[row_count:]:
            append_lines(self._path, format_rows(added, table.delimiter, table.newline))
        self._table, self._version = replace(table, rows=rows), self._get_version()
