"""Videos labelled by the rows of a CSV."""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from vdlib.datasets.custom.columns import inverts
from vdlib.datasets.custom.disk import Disk
from vdlib.datasets.custom.labels import CODES, IGNORED, SPLITS, how_to_map, key
from vdlib.datasets.custom.notes import IGNORED_NOTE, note
from vdlib.datasets.custom.sheet import Row, Sheet, read_sheet, refusal
from vdlib.datasets.custom.times import Span, spans_of
from vdlib.datasets.listing import Entry, Listing
from vdlib.errors import InputError


def _against_codes(sheet: Sheet, classes: dict[str, int], words: set[str]) -> str:
    """Why 1, true and yes may not mean violent here, if there is a reason."""
    if inverts(sheet.label_header):
        return f"Under the header {sheet.label_header!r}, 1 or yes may mean non-violent. "
    if any(re.fullmatch("-?[0-9]+", word) for word in words - CODES.keys()):
        return "With numbers other than 0 and 1, no number has a usual meaning. "
    if any(classes.get(word) == 1 - CODES[word] for word in words & CODES.keys()):
        return "The settings reverse the usual meaning of another label. "
    # Classes numbered in alphabetical order give fight 0 and noFight 1.
    pairs: Counter[tuple[int, int]] = Counter()
    for row in sheet.rows:
        if (code := CODES.get(key(row.cells["label"]))) is not None:
            names = [*re.split(r"[/\\]", row.cells["path"])[:-1], *row.other_labels]
            if named := [classes[key(name)] for name in names if key(name) in classes]:
                pairs[code, named[-1]] += 1
    if pairs[0, 1] > pairs[1, 1] and pairs[1, 0] > pairs[0, 0]:
        return "Going by the folders or another column, 1 or yes means non-violent here. "
    return ""


def _labels(sheet: Sheet, classes: dict[str, int]) -> dict[int, int]:
    """The label of each line."""
    firsts: dict[str, Row] = {}
    for row in sheet.rows:
        for part in ("path", "label"):
            if not row.cells[part]:
                problem = f"the {part} is empty. Fill it in, or remove the row."
                raise refusal(sheet.path, row.line, problem)
        firsts.setdefault(key(row.cells["label"]), row)
    doubt = _against_codes(sheet, classes, set(firsts))
    meanings = classes if doubt else CODES | classes
    unclear = {row.cells["label"]: row.line for word, row in firsts.items() if word not in meanings}
    if unclear:
        names = ", ".join(f"{name!r} (line {line})" for name, line in unclear.items())
        raise InputError(
            f"in {sheet.path} it is unclear which class these labels mean: {names}. "
            f"{doubt}{how_to_map(unclear)}"
        )
    return {row.line: meanings[key(row.cells["label"])] for row in sheet.rows}


def _official(sheet: Sheet, rows: list[Row]) -> str:
    for row in rows:
        text = row.cells["split"]
        if key(text) not in SPLITS:
            problem = (
                f"the split should be train, val or test, not {repr(text) if text else 'empty'}"
            )
            raise refusal(sheet.path, row.line, f"{problem}. Correct it, or remove the column.")
        if SPLITS[key(text)] != (official := SPLITS[key(rows[0].cells["split"])]):
            problem = f"{row.cells['path']!r} is in {text!r}, but line {rows[0].line} puts it in"
            raise refusal(sheet.path, row.line, f"{problem} {official!r}. Keep it on one side.")
    return official


def _entry(
    sheet: Sheet,
    path: Path,
    rows: list[Row],
    labels: dict[int, int],
    spans: dict[int, Span],
    official: str,
) -> Entry:
    """All the rows of one video."""
    violent = [row.line for row in rows if labels[row.line]]
    # With times, a non-violent row speaks only of that stretch.
    calm = [row.line for row in rows if not labels[row.line] and row.line not in spans]
    fault = ""
    if violent and calm:
        fault = f"it is violent on line {violent[0]} of the CSV and non-violent on line {calm[0]}"
    events = sorted({spans[line] for line in violent if line in spans})
    if len({event.unit for event in events}) > 1:
        problem = f"{rows[0].cells['path']!r} has events both in seconds and in frames. Use one."
        raise refusal(sheet.path, violent[0], problem)
    return Entry(
        path,
        label=int(bool(violent)),
        sources=[group for row in rows if (group := row.cells.get("group"))],
        official=official,
        events=[(event.start, event.end) for event in events],
        unit=events[0].unit if events else "frame",
        fault=fault,
    )


def read_rows(path: Path, classes: dict[str, int], untrimmed: bool) -> Listing:
    sheet, root = read_sheet(path, classes), path.parent
    labels, disk = _labels(sheet, classes), Disk(root)
    spans, time_notes = spans_of(sheet, untrimmed)
    videos: dict[Path, list[Row]] = defaultdict(list)
    for row in sheet.rows:
        rows = videos[disk.find(row.cells["path"])]
        if labels[row.line] != IGNORED:
            rows.append(row)
    if not any(map(os.path.exists, videos)):
        first = sheet.rows[0]
        raise InputError(
            f"none of the videos in {path} exists. Paths start from the CSV's folder, {root}, so "
            f"{first.cells['path']!r} on line {first.line} leads to {next(iter(videos))}. Move the "
            "CSV, or correct the paths."
        )
    has_splits = any(row.cells.get("split") for row in sheet.rows)
    entries = [
        _entry(sheet, video, rows, labels, spans, _official(sheet, rows) if has_splits else "")
        for video, rows in videos.items()
        if rows
    ]
    notes = [
        *sheet.notes,
        *time_notes,
        *note(IGNORED_NOTE, [video for video, rows in videos.items() if not rows], root),
        *note("Videos left out because the CSV has no row for them", disk.passed_over(), root),
    ]
    return Listing(entries, notes, "its CSV gives no split")
