"""The user's own videos: a folder of class folders, or a CSV."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from vdlib.datasets.custom.folders import read_folders
from vdlib.datasets.custom.labels import classes_of, how_to_map
from vdlib.datasets.custom.notes import note
from vdlib.datasets.custom.rows import read_rows
from vdlib.datasets.listing import Entry, Listing
from vdlib.datasets.names import clip_name
from vdlib.errors import InputError
from vdlib.params import CustomParams


def obtain(path: Path, settings: CustomParams) -> None:
    raise InputError(
        f"datasets.custom.path leads to {path}, which does not exist. Point it at a folder of "
        "class folders, such as violent and non_violent, or at a CSV of path and label. See "
        "docs/custom.md."
    )


def _require_both_classes(entries: list[Entry], path: Path, root: Path) -> None:
    usable = [entry for entry in entries if not entry.fault]
    for label, kind in enumerate(("non-violent", "violent")):
        if not any(entry.label == label for entry in usable):
            problem = f"{path} gives no {kind} video, and both classes are needed."
            if faulty := next((entry for entry in entries if entry.fault), None):
                problem += f" {clip_name(faulty.path, root)} does not count: {faulty.fault}."
            if path == root and entries:
                folders = sorted({clip_name(entry.path.parent, root) for entry in entries})
                problem += f" All videos count as the other class: {', '.join(folders[:10])}."
            raise InputError(f"{problem} Add some, or name their class. {how_to_map(['name'])}")


def _groups_by_pattern(entries: list[Entry], pattern: str, root: Path) -> list[str]:
    """Each entry's group, or an empty name."""
    search, groups = re.compile(unicodedata.normalize("NFC", pattern), re.IGNORECASE).search, []
    for entry in entries:
        found = search(unicodedata.normalize("NFC", clip_name(entry.path, root)))
        groups.append(("/".join(filter(None, found.groups())) or found[0]).strip() if found else "")
    if not any(groups):
        raise InputError(
            f"datasets.custom.group = '{pattern}' matches no path, such as "
            f"{clip_name(entries[0].path, root)}. Correct it, or set it to null."
        )
    return groups


def _spellings(names: set[str]) -> dict[str, str]:
    """One spelling for names that differ only in case, spacing or zeros, as 1, 01 and 1.0 do.

    Joining two groups by mistake costs little; parting one is a leak.
    """
    firsts: dict[str, str] = {}
    spellings = {}
    for name in sorted(names):
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        plain = re.sub(r"(?<![0-9])0+(?=[0-9])", "", re.sub(r"(?<=[0-9])[.,]0+$", "", plain))
        spellings[name] = firsts.setdefault(plain, name)
    return spellings


def list_clips(path: Path, settings: CustomParams) -> Listing:
    classes, root = classes_of(settings), path if path.is_dir() else path.parent
    try:
        if path == root:
            listing = read_folders(root, classes)
        else:
            listing = read_rows(path, classes, settings.untrimmed)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
    entries, notes = listing.entries, listing.notes
    _require_both_classes(entries, path, root)
    groups = [""] * len(entries)
    if settings.group:
        groups = _groups_by_pattern(entries, settings.group, root)
        missed = [entry.path for entry, group in zip(entries, groups, strict=True) if not group]
        notes += note("Videos in whose path datasets.custom.group finds no group", missed, root)
    spellings = _spellings({name for entry in entries for name in entry.sources} | set(groups))
    sides = {}
    if {entry.official for entry in entries} - {""} == {"train", "val"}:
        sides = {"val": "test"}
        notes.append("There is no test split, so val is the test side of the official split.")
    entries = [
        replace(
            entry,
            sources=sorted({spellings[name] for name in (*entry.sources, group) if name}),
            official=sides.get(entry.official, entry.official),
        )
        for entry, group in zip(entries, groups, strict=True)
    ]
    return Listing(entries, notes, listing.why_no_official)
