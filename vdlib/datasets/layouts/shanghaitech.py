"""ShanghaiTech Campus (Luo, Liu and Gao, 2017), whose label is anomaly and not violence."""

import re
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from vdlib.datasets.listing import Entry, Listing, files_in
from vdlib.datasets.public import (
    Download,
    ask_for,
    compare_counts,
    folder_above,
    gather,
    read_split,
    some,
    videos_among,
)
from vdlib.params import ShanghaiTechParams
from vdlib.video_files import pictures_in

_DOWNLOAD = Download(
    "shanghaitech",
    "ShanghaiTech Campus",
    get="Download shanghaitech.tar.gz from https://svip-lab.github.io/dataset/campus_dataset.html.",
    holds="videos like training/videos/01_001.avi, folders of pictures like "
    "testing/frames/01_0014, and their masks in testing/test_frame_mask",
)
_PUBLISHED = {"training videos": 330, "test sequences": 107}
_LISTS = {"train": ("SH_Train.txt", 238), "test": ("SH_Test.txt", 199)}
_GET_LISTS = (
    "Put SH_Train.txt and SH_Test.txt, the weakly supervised re-split, from the folder "
    "ShanghaiTech_new_split of https://github.com/jx-zhong-for-academic-purpose/"
    "GCN-Anomaly-Detection anywhere under datasets.shanghaitech.path"
)
_ANOMALY = (
    "In ShanghaiTech the label means anomaly, not violence: cycling, vehicles, running and so on. "
    "Few of its sequences show a fight."
)


def obtain(root: Path, settings: ShanghaiTechParams) -> None:
    ask_for(_DOWNLOAD, root)


def _video_name(text: str) -> str | None:
    found = re.fullmatch(r"(?:.*[/\\])?(\d\d_\d{3,4})(?:\.\w+)?", text)
    return found[1] if found else None


def _is_test(path: Path) -> bool:
    """01_001 is a training video, and 01_0014 a test sequence."""
    return len(path.stem) == len("01_0014")


def _entry(path: Path) -> Entry | None:
    return Entry(path, int(_is_test(path))) if _video_name(path.name) else None


def _masked(entry: Entry, mask_path: Path | None) -> Entry:
    """A test sequence with its label and events, or its fault."""
    name = f"its mask test_frame_mask/{entry.path.stem}.npy"
    if mask_path is None:
        return replace(entry, fault=f"{name} is missing")
    try:
        # Never unpickles, nor allocates what a damaged header claims.
        mask = np.lib.format.open_memmap(mask_path, mode="r")
    except (OSError, ValueError, SyntaxError, TokenError):
        return replace(entry, fault=f"{name} cannot be read as an array of numbers")
    if mask.ndim != 1 or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        return replace(entry, fault=f"{name} should hold one 0 or 1 for each picture")
    if entry.path.is_dir() and len(mask) != (pictures := len(pictures_in(entry.path))):
        return replace(
            entry, fault=f"it has {pictures} pictures, but {name} has {len(mask)} values"
        )
    edges = np.flatnonzero(np.diff(mask.astype(int), prepend=0, append=0)).tolist()
    events = list(zip(edges[::2], edges[1::2], strict=True))
    return replace(entry, label=int(bool(events)), events=events)


def list_clips(root: Path, settings: ShanghaiTechParams) -> Listing:
    files = list(files_in(root))
    folders = [f for f in sorted({file.parent for file in files} - {root}) if _video_name(f.name)]
    found, notes = gather(
        _DOWNLOAD,
        root,
        videos_among(files) + folders,
        _entry,
        identity=lambda entry: entry.path.stem,
        # People turn the videos into pictures and the pictures into videos, beside the originals.
        spare=lambda path: path.is_dir() != _is_test(path),
    )
    arrays = [file for file in files if file.suffix.lower() == ".npy"]
    masks = {file.stem: file for file in arrays if folder_above(file, root) == "testframemask"}
    sides, on_lists = read_split(root, files, _LISTS, _video_name)
    entries = []
    for entry in found:
        name = entry.path.stem
        source = name if settings.group == "video" else f"scene {name[:2]}"
        entry = replace(entry, sources=[source], official=sides.get(name, ""))
        entries.append(_masked(entry, masks.get(name)) if _is_test(entry.path) else entry)
    kinds = ("test sequences" if _is_test(e.path) else "training videos" for e in entries)
    notes = [_ANOMALY, *notes, *compare_counts(kinds, _PUBLISHED), *on_lists]
    why = "its own, for one-class learning, has no anomalous video to train on"
    if sides:
        why = f"no list places {some([e.path for e in entries if not e.official], root)}"
    return Listing(entries, notes, f"{why}. {_GET_LISTS}")
