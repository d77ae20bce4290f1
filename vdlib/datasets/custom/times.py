"""When violence occurs, from the time columns of a CSV."""

import re
from typing import Literal, NamedTuple

from vdlib.datasets.custom.sheet import Row, Sheet, refusal

_COLUMNS: dict[Literal["frame", "s"], tuple[str, str]] = {
    "frame": ("start_frame", "end_frame"),  # first, being the more exact where a row has both
    "s": ("start", "end"),
}
_BLANK = {"", "-", "na", "n/a", "nan", "none", "null"}
_FRAME = re.compile(r"([0-9]{1,12})(?:[.,]0{1,2})?")
_SECONDS = re.compile(r"([0-9]{1,9}(?:[.,][0-9]*)?|[.,][0-9]+)(?: ?s)?")
_CLOCK = re.compile(r"(?:([0-9]{1,4}):(?=[0-5]?[0-9]:))?([0-9]{1,4}):([0-5][0-9](?:[.,][0-9]+)?)")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}(?: ?s)?")


class Span(NamedTuple):
    start: float
    end: float  # past it
    unit: Literal["frame", "s"]


def _given(row: Row, part: str) -> str:
    text = row.cells.get(part, "")
    return "" if text.lower() in _BLANK else text


def _frame(text: str) -> int:
    if not (number := _FRAME.fullmatch(text)):
        raise ValueError(f"the frame {text!r} should be a whole number from 0, such as 1250.")
    return int(number[1])


def _seconds(text: str, decimal_marks: set[str]) -> float:
    if (grouped := _THOUSANDS.fullmatch(text)) and grouped[1] not in decimal_marks:
        raise ValueError(
            f"the mark in the time {text!r} could stand for decimals or for thousands. Add a "
            "fourth decimal, or remove the mark."
        )
    if number := _SECONDS.fullmatch(text):
        return float(number[1].replace(",", "."))
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return round(3600 * hours + 60 * minutes + seconds, 9)
    raise ValueError(f"the time {text!r} should be written as 62.5 (seconds), 1:02.5 or 0:01:02.5.")


def _span(row: Row, untrimmed: bool, decimal_marks: set[str]) -> Span | None:
    for unit, parts in _COLUMNS.items():
        first, last = _given(row, parts[0]), _given(row, parts[1])
        if not first and not last:
            continue
        if not untrimmed:
            raise ValueError(
                f"a time is given ({first or last!r}), but datasets.custom.untrimmed is false. Set "
                "it to true, or remove the time columns if each label holds for a whole clip."
            )
        if not first or not last:
            raise ValueError(f"only one of {' and '.join(parts)} is given. Give both or neither.")
        if unit == "frame":
            span = Span(_frame(first), _frame(last) + 1, unit)
        else:
            span = Span(_seconds(first, decimal_marks), _seconds(last, decimal_marks), unit)
        if span.end <= span.start:
            raise ValueError(
                f"the end ({last}) should be after the start ({first}). Leave both empty for a "
                "video without times."
            )
        return span
    return None


def spans_of(sheet: Sheet, untrimmed: bool) -> tuple[dict[int, Span], list[str]]:
    """The span of each line that gives one, and notes."""
    if not any(part in sheet.rows[0].cells for parts in _COLUMNS.values() for part in parts):
        return {}, []
    times = [text for row in sheet.rows for part in _COLUMNS["s"] if (text := _given(row, part))]
    # Spreadsheets write semicolons where the comma marks decimals.
    decimal_marks = {"," if sheet.delimiter == ";" else "."}
    decimal_marks |= {mark for text in times if not _THOUSANDS.fullmatch(text) for mark in text}
    spans = {}
    for row in sheet.rows:
        try:
            if span := _span(row, untrimmed, decimal_marks):
                spans[row.line] = span
        except ValueError as error:
            raise refusal(sheet.path, row.line, str(error)) from None
    notes = []
    if times and all(re.fullmatch("[0-9]+:[0-9]+:00", text) for text in times):
        notes = [
            f"All times in the CSV are read as whole minutes, such as {times[-1]}. If minutes and "
            "seconds were meant, a spreadsheet has turned 1:02 into 01:02:00: write 0:01:02."
        ]
    return spans, notes
