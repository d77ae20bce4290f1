"""What a layout finds in a dataset's folder, and the ways to look."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

VIDEO_SUFFIXES = {
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv",
    ".h264", ".h265", ".hevc", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov",
    ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm",
    ".wmv", ".y4m",
}  # fmt: skip
_OF_THE_DRIVE = {"lost+found", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


@dataclass(frozen=True)
class Entry:
    """One video: a file, or a folder of pictures."""

    path: Path
    label: int  # 1 is violent
    sources: Sequence[str] = ()  # what it shares with others of its group; none if unknown
    official: str = ""  # train, val or test; or the fold that tests it, from 0
    # When violence occurs in an untrimmed video: each start and the end, which is past it.
    events: Sequence[tuple[float, float]] = ()
    unit: Literal["frame", "s"] = "frame"  # of the events; both count from 0
    fault: str = ""  # why it cannot be used, in words that follow its name and a colon


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)  # sentences for the terminal and the report
    why_no_official: str = "it has none"  # shown if entries lack `official` and it is asked for


def visible(folder: Path) -> dict[str, Path]:
    """A folder's entries by name, less hidden ones such as the `._*` files that macOS leaves."""
    return {path.name: path for path in folder.iterdir() if not path.name.startswith(".")}


def files_in(
    folder: Path, above: frozenset[str] = frozenset(), faults: list[OSError] | None = None
) -> Iterator[Path]:
    """The visible files at any depth, in order. Links are followed, except round a loop.

    A folder that cannot be listed raises its error, unless there are `faults` to add it to.
    """
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        if faults is None:
            raise
        faults.append(error)
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _OF_THE_DRIVE:
            continue
        path = folder / entry.name
        if path.is_dir() if entry.is_symlink() else entry.is_dir():
            yield from files_in(path, above | {real}, faults)
        else:
            yield path


def videos_in(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if path.suffix.lower() in VIDEO_SUFFIXES]
