"""RWF-2000 (Cheng, Cai and Li, 2020), which its authors have withdrawn."""

import re
from pathlib import Path

from vdlib.datasets.layouts.ucf_crime import video_name
from vdlib.datasets.listing import Entry, Listing, videos_in
from vdlib.datasets.public import (
    Download,
    ask_for,
    compare_classes,
    compare_counts,
    folder_above,
    gather,
    some,
)
from vdlib.params import Folder

_DOWNLOAD = Download(
    "rwf2000",
    "RWF-2000",
    get="Its authors have withdrawn it (https://github.com/mchengny/"
    "RWF2000-Video-Database-for-Violence-Detection), so bring a copy that you already hold.",
    holds="videos in train/Fight, train/NonFight, val/Fight and val/NonFight",
)
_LABELS = {"fight": 1, "nonfight": 0}
_SIDES = {"train": "train", "val": "test"}  # papers report val as the test set
_PUBLISHED = {"training clips": 1600, "test clips (val)": 400}


def obtain(root: Path, settings: Folder) -> None:
    ask_for(_DOWNLOAD, root)


def _source(stem: str) -> str:
    """Bare if another dataset can know the video by it, which `3` or `videoplayback` is not."""
    name = re.sub(r"_\d+$", "", stem)
    youtube = re.fullmatch(r"[\w-]{11}", name, re.ASCII)
    return video_name(name) or (name if youtube else f"rwf2000/{name}")


def list_clips(root: Path, settings: Folder) -> Listing:
    def entry_of(path: Path) -> Entry | None:
        label, side = _LABELS.get(folder_above(path, root)), folder_above(path, root, 2)
        return (
            None
            if label is None
            else Entry(path, label, [_source(path.stem)], _SIDES.get(side, ""))
        )

    entries, notes = gather(_DOWNLOAD, root, videos_in(root), entry_of)
    notes += compare_classes(entries, 1000, 1000)
    kinds = dict(zip(_SIDES.values(), _PUBLISHED, strict=True))
    if sided := [kinds[entry.official] for entry in entries if entry.official]:
        notes += compare_counts(sided, _PUBLISHED)
    if len(entries) < sum(_PUBLISHED.values()):
        notes.append(
            "Unpacking can stop at a name in train/Fight that starts with 1060314 and is too long "
            "for some file systems. If it did, unpack again without that clip."
        )
    loose = some([entry.path for entry in entries if not entry.official], root)
    return Listing(entries, notes, f"this copy has clips outside train and val: {loose}")
