"""What clips' paths say about their sources: subdirectories, prefixes, numbers and times."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import pairwise, takewhile
from pathlib import PurePosixPath

from vdlib.datasets.custom.labels import KNOWN_CLASSES, SPLITS, key
from vdlib.datasets.groups import Pair

Paths = Mapping[int, PurePosixPath]  # by row

_MAX_NUMBER_GAP = 10
_MAX_TIME_GAP_S = 3600
_EPOCH = datetime(1970, 1, 1)
_DATE_TIME = re.compile(
    r"((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)\D{0,4}(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d))?"
)
_UNIX_TIME = re.compile(r"(?<!\d)(1\d{9})(?:\d{3})?(?!\d)")
# Not the last number if that belongs to a codec's name, as in Abuse001_x264.
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})\D*(?:[xh]26[45]\D*)?")


def parse_recording_time(stem: str) -> tuple[str, float] | None:
    """The text before a date and time or a Unix time in `stem`, and that time in seconds."""
    if match := _DATE_TIME.search(stem):
        year, month, day, hour, minute, second = map(int, match.groups("0"))
        with suppress(ValueError):  # digits that are no date
            time = datetime(year, month, day, hour, minute, second)
            return stem[: match.start()], (time - _EPOCH).total_seconds()
    if match := _UNIX_TIME.search(stem):
        return stem[: match.start()], float(match[1])
    return None


def remove_common_suffix(paths: Paths) -> Paths:
    """The paths without the words that end all their stems, such as `_720p` or `/video`."""
    if any(parse_recording_time(path.stem) for path in paths.values()):
        return paths  # the common suffix of hourly recordings is part of their time
    stems = {row: str(path.parent / path.stem) for row, path in paths.items()}
    # The first and last in sorted order bound the common prefix of the reversed stems.
    reversed_stems = sorted(stem[::-1] for stem in stems.values())
    pairs = zip(reversed_stems[0], reversed_stems[-1], strict=False)
    common = "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))[::-1]
    if not (match := re.search(r"[-_. /].*", common)):
        return paths
    return {
        row: PurePosixPath(stems[row].removesuffix(match[0]) + path.suffix)
        for row, path in paths.items()
    }


def get_subdirectories(paths: Paths, labels: Mapping[int, int]) -> dict[int, str]:
    """Each path's directories, less the names of classes and splits.

    A name that is above more than half of a class counts as a class's name, or a wrapper's.
    """
    names = {row: [key(name) for name in path.parent.parts] for row, path in paths.items()}
    class_totals = Counter(labels.values())
    counts = Counter((name, labels[row]) for row in paths for name in set(names[row]))
    excluded = {name for (name, label), count in counts.items() if 2 * count > class_totals[label]}
    excluded |= {*KNOWN_CLASSES, *SPLITS}
    return {row: "/".join(name for name in names[row] if name not in excluded) for row in paths}


def get_prefix(path: PurePosixPath) -> str:
    """The file name before its recording time or its last number, or else its whole stem."""
    stem = path.stem.casefold()
    if recording := parse_recording_time(stem):
        return recording[0]
    return match[1] if (match := _LAST_NUMBER.fullmatch(stem)) else stem


def pair_consecutive_times(paths: Paths) -> Iterator[Pair]:
    """Successive recordings with one prefix that are at most an hour apart."""
    sequences = defaultdict(list)
    for row, path in paths.items():
        if recording := parse_recording_time(path.stem.casefold()):
            sequences[recording[0]].append((recording[1], row))
    for sequence in sequences.values():
        yield from _pair_consecutive(sequence, _MAX_TIME_GAP_S)


def pair_consecutive_numbers(paths: Paths) -> Iterator[Pair]:
    """Successive file numbers with one prefix that are at most 10 apart."""
    by_prefix = defaultdict(list)
    for row, path in paths.items():
        stem = path.stem.casefold()
        if not parse_recording_time(stem) and (match := _LAST_NUMBER.fullmatch(stem)):
            by_prefix[match[1]].append((int(match[2]), row))
    for files in by_prefix.values():
        # Directories that repeat each other's numbers count separately; others share one counter.
        distinct = {(paths[row].parent, number) for number, row in files}
        shared_counter = len(distinct) == len({number for number, _ in files})
        sequences = defaultdict(list)
        for number, row in files:
            sequences[None if shared_counter else paths[row].parent].append((float(number), row))
        for sequence in sequences.values():
            yield from _pair_consecutive(sequence, _MAX_NUMBER_GAP)


def _pair_consecutive(sequence: list[tuple[float, int]], max_gap: float) -> Iterator[Pair]:
    for (earlier, a), (later, b) in pairwise(sorted(sequence)):
        if later - earlier <= max_gap:
            yield a, b
