"""The recordings in a directory tree."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from vdlib.datasets.custom.folders import SIDECAR, is_film
from vdlib.datasets.listing import VIDEO_SUFFIXES, files_in
from vdlib.detector.generated import SHEET, is_generated, is_saved_clip
from vdlib.errors import VideoError
from vdlib.progress import say
from vdlib.text import counted, printable
from vdlib.video import read_header
from vdlib.video_files import is_picture


@dataclass(frozen=True)
class Recording:
    name: str
    path: Path | None = None
    fault: str = ""  # why it has no path
    owner: object = None  # keeps a download on disk


def _holds_video(file: Path) -> bool:
    """By its ending or else its content. A link that leads nowhere may have led to one."""
    if file.suffix.lower() in VIDEO_SUFFIXES or not os.path.exists(file):  # noqa: PTH110
        return True
    try:
        return not (is_picture(file) or SIDECAR.fullmatch(file.name)) and bool(read_header(file))
    except VideoError:
        return False


def _exclude_generated(directory: Path, videos: list[Path]) -> Iterator[Recording]:
    """Saved clips are scanned only if `directory` is theirs and contains no other footage."""
    generated = []
    for path in videos:
        if is_generated(path):
            generated.append(path)
        else:
            yield Recording(str(path), path)
    if generated and len(generated) == len(videos):
        clips = list(filter(is_saved_clip, generated))
        if any(path.parent == directory for path in clips) or (directory / SHEET).is_file():
            yield from (Recording(str(path), path) for path in clips)
            generated = sorted(set(generated) - set(clips))
        if len(generated) == len(videos):
            yield Recording(str(directory), fault="the directory has only videos that vdlib wrote")
    if generated:
        skipped = f"{counted(len(generated), 'video')} that vdlib wrote, such as {generated[0]}"
        say(printable(f"Skipped {skipped}. To scan one, name it as a source."))


def find_recordings(folder: Path, skip: Collection[Path]) -> Iterator[Recording]:
    """Its videos at any depth. A folder of numbered pictures is one, unless it is a video's."""
    faults, files, found = list[OSError](), defaultdict[Path, list[Path]](list), list[Path]()
    for file in files_in(folder, faults=faults):
        files[file.parent].append(file)
    left_out = {path.resolve() for path in skip} - {folder.resolve()}
    for parent, inside in files.items():
        if not any(map(parent.resolve().is_relative_to, left_out)):
            found += filter(_holds_video, inside)
            found += [parent] if is_film(parent, inside) else []
    filmed = {path.with_suffix("") for path in found if path not in files}
    found = sorted(path for path in found if not (path in files and path in filmed))
    for fault in faults:
        yield Recording(str(fault.filename), fault=str(fault.strerror).lower())
    yield from _exclude_generated(folder, found)
    if not (found or faults):
        yield Recording(str(folder), fault="the folder holds no videos")
