"""The Hockey Fight dataset (Bermejo Nievas and others, 2011). It states no licence."""

import re
from pathlib import Path

from vdlib.datasets.listing import Entry, Listing, videos_in
from vdlib.datasets.public import Download, ask_for, compare_classes, gather
from vdlib.params import Folder

_DOWNLOAD = Download(
    "hockey",
    "Hockey Fight",
    get='Download "Hockey Fight" from kaggle.com.',
    holds="clips named like fi1_xvid.avi and no1_xvid.avi",
)
_LABELS = {"fi": 1, "no": 0}


def obtain(root: Path, settings: Folder) -> None:
    ask_for(_DOWNLOAD, root)


def _entry(path: Path) -> Entry | None:
    # The digit keeps out final.avi and notes.mp4.
    prefix = re.match(r"(fi|no)\d", path.name.lower())
    return Entry(path, _LABELS[prefix[1]]) if prefix else None


def list_clips(root: Path, settings: Folder) -> Listing:
    entries, notes = gather(_DOWNLOAD, root, videos_in(root), _entry)
    return Listing(entries, notes + compare_classes(entries, 500, 500))
