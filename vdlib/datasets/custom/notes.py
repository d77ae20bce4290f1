"""Sentences that name a few of many videos."""

from collections.abc import Sequence
from pathlib import Path

from vdlib.datasets.names import as_text, clip_name

IGNORED_NOTE = "Left out by datasets.custom.ignore"
_SHOWN = 3


def some(paths: Sequence[Path], root: Path) -> str:
    """Notes are published with the report, so a video outside `root` shows only its own name."""
    names = [
        clip_name(path, root) if path.is_relative_to(root) else as_text(path.name)
        for path in paths[:_SHOWN]
    ]
    return ", ".join(names) + (f" and {len(paths) - _SHOWN} more" if paths[_SHOWN:] else "")


def note(what: str, paths: Sequence[Path], root: Path) -> list[str]:
    """One sentence, or none if there are no `paths`."""
    return [f"{what} ({len(paths)}): {some(paths, root)}."] if paths else []
