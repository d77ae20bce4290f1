"""The results on an existing review page, which a new page may not repeat."""

import re
from collections.abc import Iterable
from html import unescape
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

from vdlib.detector.results import Scan
from vdlib.detector.writing import has_content

_SOURCE = re.compile(
    r'<article class="source" id="source-\d+"'
    r'(?: data-ids="(?P<ids>[^"]*)" data-analysed-s="(?P<analysed_s>[\d.]+)")?>\s*'
    r'<header><h3><bdi>(?P<name>[^<]*)</bdi></h3>\s*<p class="note">(?P<note>\d.*)'
)
_TOLERANCE_S = 0.1


class EarlierResult(NamedTuple):
    """An analysed source. A live one has no `source_ids`, since no scan can repeat it."""

    name: str
    source_ids: list[str]
    analysed_s: float | None  # None on a page that identifies recordings by name only


def read_results(path: Path) -> list[EarlierResult]:
    if not has_content(path):
        return []
    with path.open(encoding="utf-8", errors="replace") as file:
        text = "".join(takewhile(lambda line: not line.startswith('<section id="events"'), file))
    results = []
    for match in _SOURCE.finditer(text):
        by_name = match["ids"] is None and "· live from" not in match["note"]
        analysed_s = None if by_name else float(match["analysed_s"] or 0)
        source_ids = (match["ids"] or "").split()
        results.append(EarlierResult(unescape(match["name"]), source_ids, analysed_s))
    return results


def repeats_all(results: Iterable[EarlierResult], scans: list[tuple[Scan, list[str]]]) -> bool:
    """Whether `scans`, each with its source IDs, analysed no less of each source of `results`."""
    complete_names = {scan.source for scan, ids in scans if ids and not scan.problems}
    analysed_s = {key: scan.analysed_s for scan, ids in scans for key in ids}

    def is_repeated(result: EarlierResult) -> bool:
        if result.analysed_s is None:
            return result.name in complete_names
        shared_ids = analysed_s.keys() & result.source_ids
        return any(analysed_s[key] >= result.analysed_s - _TOLERANCE_S for key in shared_ids)

    return all(map(is_repeated, results))


def choose_backup_path(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}.earlier-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())
