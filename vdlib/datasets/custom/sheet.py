"""A CSV as people and spreadsheets write it, read into rows of named cells."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from vdlib.datasets.custom.columns import by_content, by_header, like_a_time, names_video
from vdlib.datasets.custom.labels import key
from vdlib.datasets.names import as_text
from vdlib.errors import InputError

Record = tuple[int, list[str]]  # a row's first line, from 1, and its cells

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
_ARCHIVES = {".zip", ".rar", ".7z", ".tar", ".gz", ".tgz"}


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # by part: path, label and so on, as far as the sheet has them
    other_labels: list[str]  # the cells of label columns that were passed over


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    label_header: str
    rows: list[Row]
    notes: list[str]


def refusal(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


def _text(path: Path) -> str:
    if names_video(path.name) or path.suffix.lower() in _ARCHIVES:
        raise InputError(
            f"datasets.custom.path leads to {path}, which should be a folder of class folders "
            "or a CSV. An archive has to be unpacked first."
        )
    try:
        text = "\0" if path.suffix.lower() in _WORKBOOKS else path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without its mark passes for UTF-8, but is full of these
        raise InputError(
            f'{path} is not a CSV in UTF-8. Save it from the spreadsheet as "CSV UTF-8", and use '
            "that file."
        )
    return text


def _records(path: Path, text: str, delimiter: str) -> Iterator[Record]:
    """The rows that hold anything, less comments."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for raw in reader:
            cells = [cell.strip().strip("\ufeff\u200b") for cell in raw]
            if any(cells[1:]) or (any(cells) and not re.match(r"#(\s|$)", cells[0])):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise refusal(path, line, f"{error}. Is a quotation mark left open?") from None


def _header(top: list[Record]) -> Record | None:
    """The row above the first video that names the most columns; a title may name a few."""
    above = takewhile(lambda record: not any(map(names_video, record[1])), top)
    headers = [record for record in above if {"path", "label"} <= by_header(record[1]).keys()]
    return max(headers, key=lambda record: (len(by_header(record[1])), record[0]), default=None)


def _delimiter(path: Path, text: str) -> str:
    """The one that gives a header, or else the most rows with a video's name in a cell."""

    def merit(delimiter: str) -> tuple[bool, int, int]:
        try:
            top = list(islice(_records(path, text, delimiter), _TITLE_ROWS))
        except InputError:
            return False, 0, 0
        split = [cells for _, cells in top if len(cells) > 1]
        return bool(_header(top)), sum(any(map(names_video, row)) for row in split), len(split)

    return max(_DELIMITERS, key=merit)


def _refuse_open_quotes(path: Path, records: list[Record], delimiter: str) -> None:
    """An open quotation mark makes one cell of the rows below it, which would then be lost."""
    for line, cells in records:
        for lost in (text for cell in cells if "\n" in cell for text in cell.split("\n")[1:]):
            if delimiter in lost and any(names_video(c.strip(' "')) for c in lost.split(delimiter)):
                raise refusal(path, line, "a quotation mark is left open. Close or remove it.")


def _with_header(path: Path, header: Record, records: list[Record], delimiter: str) -> Sheet:
    (first, names), rows = header, []
    columns = by_header(names)
    for best, *others in columns.values():
        if any(key(names[other]) == key(names[best]) for other in others):
            raise refusal(path, first, f"two columns are named {names[best]!r}. Rename one.")
    for line, cells in records:
        if line <= first or cells == names:  # joined files repeat the header
            continue
        if any(cells[len(names) :]):
            problem = f"the row has {len(cells)} cells and the header {len(names)}."
            raise refusal(path, line, f"{problem} Put a cell that holds {delimiter!r} in quotes.")
        cells = cells + [""] * (len(names) - len(cells))
        parts = {part: cells[places[0]] for part, places in columns.items()}
        rows.append(Row(line, parts, [cells[place] for place in columns["label"][1:]]))
    notes = [
        f"The CSV's {part} is taken from the column '{names[best]}', not from '{names[other]}'."
        for part, (best, *others) in columns.items()
        for other in others
    ]
    known = {place for places in columns.values() for place in places}
    notes += [
        f"The CSV's column '{name}' is not read: times go in start and end, or in start_frame and "
        "end_frame, with a row for each event."
        for place, name in enumerate(names)
        if place not in known and like_a_time(name)
    ]
    return Sheet(path, delimiter, names[columns["label"][0]], rows, [*map(as_text, notes)])


def _without_header(
    path: Path, records: list[Record], delimiter: str, classes: dict[str, int]
) -> Sheet:
    # A title has one cell. A row of more that names no video is a header that we do not know.
    body = (r for r in records if sum(map(bool, r[1])) > 1 or any(map(names_video, r[1])))
    first, top = next(body, records[0])
    records = [record for record in records if record[0] >= first]
    if not (columns := by_content([cells for _, cells in records], classes)):
        raise refusal(
            path,
            first,
            f"it is unclear which of the columns {delimiter.join(top)[:200]!r} holds what. Name "
            "them in a first row: path, label and, if there are any, group, split, start and end.",
        )
    rows = [
        Row(line, {part: "".join(cells[n : n + 1]) for part, n in columns.items()}, [])
        for line, cells in records
    ]
    notes = []
    if "group" in columns:
        notes = [f"The CSV has no header; column {columns['group'] + 1} is taken as the group."]
    return Sheet(path, delimiter, "", rows, notes)


def _parsed(path: Path) -> tuple[str, list[Record], Record | None]:
    """The delimiter, the rows, and the header among them."""
    text = _text(path)
    if stated := re.match(rf'(?i)"?sep=([{_DELIMITERS}]).*', text):
        text, delimiter = text[stated.end() :], stated[1]
    else:
        delimiter = _delimiter(path, text)
    records = list(_records(path, text, delimiter))
    _refuse_open_quotes(path, records, delimiter)
    return delimiter, records, _header(records[:_TITLE_ROWS])


def header_of(path: Path) -> tuple[str, list[str]]:
    """The delimiter and the names of the columns, by which to add a row."""
    delimiter, _, header = _parsed(path)
    if header is None:
        raise InputError(f"{path} needs a header that names the columns path and label")
    return delimiter, header[1]


def read_sheet(path: Path, classes: dict[str, int]) -> Sheet:
    delimiter, records, header = _parsed(path)
    if not records or records[-1] == header:
        raise InputError(f"{path} lists no video. Give each a row with its path and its label.")
    if header:
        return _with_header(path, header, records, delimiter)
    return _without_header(path, records, delimiter, classes)
