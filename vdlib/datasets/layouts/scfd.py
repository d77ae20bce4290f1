"""The Surveillance Camera Fight Dataset (Akti, Tataroglu and Ekenel, 2019; MIT licence)."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from vdlib.datasets.listing import Entry, Listing, files_in
from vdlib.datasets.public import (
    Download,
    compare_classes,
    folder_above,
    gather,
    naming,
    read_list,
    videos_among,
)
from vdlib.errors import InputError
from vdlib.files import atomic
from vdlib.params import GitDatasetParams
from vdlib.progress import say

_DOWNLOAD = Download(
    "scfd",
    "the Surveillance Camera Fight Dataset",
    get="It is fetched from datasets.scfd.url if the folder does not exist. Or bring a copy.",
    holds="videos in the folders fight and noFight",
)
_LABELS = {"fight": 1, "nofight": 0}
_VIDEO_ID = re.compile(r"(?:[?&]v=|youtu\.be/)([\w-]+)", re.IGNORECASE)
_RANGE = re.compile(r"((?:no)?fi)(\d+)\W+(?:no)?fi(\d+)\W+(.+)", re.IGNORECASE)
_CLIP = re.compile(r"((?:no)?fi)(\d+)\b", re.IGNORECASE)


def obtain(root: Path, settings: GitDatasetParams) -> None:
    """Check the pinned commit out into `root`, which appears only once it is complete."""
    by_hand = f"Put a copy of {settings.url} in {root}, or set datasets.scfd.path to one."
    if not shutil.which("git"):
        raise InputError(f"{root} is missing, and fetching it needs git. {by_hand}")
    say(f"Fetching {settings.url} into {root}")
    # DVC's experiments and git's hooks set variables that point at the project's repository.
    env = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}
    with atomic(root) as draft, TemporaryDirectory(dir=draft.parent) as history:
        draft.mkdir()
        for command in (
            ["init", "--quiet"],
            ["fetch", "--progress", "--depth=1", "--", settings.url, settings.commit],
            ["checkout", "--quiet", settings.commit],
        ):
            git = ["git", f"--git-dir={history}", f"--work-tree={draft}", *command]
            if subprocess.run(git, env=env | {"GIT_TERMINAL_PROMPT": "0"}).returncode:
                raise InputError(f"git could not fetch commit {settings.commit}. {by_hand}")


def _name(prefix: str, number: str | int) -> str:
    return f"{prefix.lower()}{int(number):03d}"


def _sources(lines: list[str]) -> dict[str, list[str]]:
    """Map each clip's name to the sources that videos.txt lists it under."""
    sources: dict[str, list[str]] = {}
    source = None
    for line in lines:
        if span := _RANGE.match(line):
            for number in range(int(span[2]), int(span[3]) + 1):
                sources.setdefault(_name(span[1], number), []).append(span[4])
        elif (clip := _CLIP.match(line)) and source:
            sources.setdefault(_name(*clip.groups()), []).append(source)
        elif "/" in line:
            source = video[1] if (video := _VIDEO_ID.search(line)) else line
    return sources


def list_clips(root: Path, settings: GitDatasetParams) -> Listing:
    """A source is a YouTube id, or the name of another collection."""
    files = list(files_in(root))
    listing, lines, rivals = read_list(root, files, "videos.txt")
    sources = _sources(lines)

    def entry_of(path: Path) -> Entry | None:
        label, name = _LABELS.get(folder_above(path, root)), _CLIP.match(path.stem)
        known = sources.get(_name(*name.groups()), ()) if name else ()
        return None if label is None else Entry(path, label, known)

    entries, notes = gather(_DOWNLOAD, root, videos_among(files), entry_of)
    if listing:
        unknown = [entry.path for entry in entries if not entry.sources]
        notes += rivals + naming(f"Clips for which {listing} names no source", unknown, root)
    else:
        notes.append(
            "videos.txt is missing, so it is not known which clips share a source video. Copy it "
            "from the dataset's repository."
        )
    return Listing(entries, notes + compare_classes(entries, 150, 150))
