"""Whether a scan repeats an earlier result, which decides what an output may replace."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vdlib.detector.results import Event, Scan
from vdlib.digest import digest
from vdlib.video_files import content_digest


def compute_path_ids(path: Path, output_directory: Path) -> list[str]:
    """Digests of the absolute path and of the path relative to `output_directory`.

    Two sources are the same if they share an ID, so the output can be moved with or without them.
    """
    spellings = [os.path.realpath(path)]
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        spellings.append(os.path.relpath(spellings[0], os.path.realpath(output_directory)))
    return [digest(os.path.normcase(spelling)) for spelling in spellings]


def compute_source_ids(path: Path, downloaded: bool, output_directory: Path) -> list[str]:
    """A download is identified by its content, since different URLs can be equal once redacted."""
    return [content_digest(path)] if downloaded else compute_path_ids(path, output_directory)


def is_same_source(first_ids: Iterable[str], second_ids: Iterable[str]) -> bool:
    return not set(first_ids).isdisjoint(second_ids)


def overlaps_any(events: Iterable[Event], start_s: float, end_s: float) -> bool:
    return any(event.start_s < end_s and start_s < event.end_s for event in events)


def supersedes_event(scan: Scan, start_s: float, end_s: float) -> bool:
    """Whether `scan` has an event in this interval, or analysed the interval without a problem."""
    interrupted = any(
        problem.start_s is not None
        and problem.start_s < end_s
        and (problem.end_s is None or start_s < problem.end_s)
        for problem in scan.problems
    )
    return overlaps_any(scan.events, start_s, end_s) or not (interrupted or scan.score is None)
