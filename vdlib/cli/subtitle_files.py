"""The files of `--subtitles`: one for each recording, under a name that it keeps between runs."""

import os
from collections.abc import Set
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from vdlib.datasets.listing import VIDEO_SUFFIXES
from vdlib.detector.rescan import compute_source_ids, is_same_source, supersedes_event
from vdlib.detector.results import Notice, Scan
from vdlib.detector.sidecar import Sidecar
from vdlib.detector.subtitles import parse_events, to_srt
from vdlib.detector.writing import has_content, writing
from vdlib.progress import say
from vdlib.text import printable, short_name

_SUFFIX = ".vd.srt"
_SIDECAR_NAME = ".vd.srt.sources"


def _has_other_video(stem: Path, video: Path) -> bool:
    """Whether a player would show `stem`.vd.srt over a file other than `video`."""
    suffixes = ["", *VIDEO_SUFFIXES, *map(str.upper, VIDEO_SUFFIXES)]
    paths = (Path(f"{stem}{suffix}") for suffix in suffixes)
    return any(os.path.isfile(path) and not path.samefile(video) for path in paths)  # noqa: PTH113


def _read_text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if has_content(path) else ""


@dataclass
class SubtitleFiles:
    """Subdirectories of a source are mirrored, so that it can be its own `output_directory`."""

    output_directory: Path
    sources: Set[Path]
    _sidecars: dict[Path, Sidecar[list[str]]] = field(default_factory=dict)

    def add(self, item: Notice | Scan) -> None:
        if not isinstance(item, Scan) or not item.path or item.score is None:
            return
        path = self._allocate_path(item, item.path)
        earlier = parse_events(_read_text(path), item.offset_s) or []
        retained = [e for e in earlier if not supersedes_event(item, e.start_s, e.end_s)]
        with writing(path, [item.path]) as draft:
            draft.write_text(to_srt(replace(item, events=item.events + retained)), "utf-8")

    def _allocate_path(self, scan: Scan, video: Path) -> Path:
        root = next((parent for parent in video.parents if parent in self.sources), video.parent)
        directory = self.output_directory / video.parent.relative_to(root)
        shares_stem = _has_other_video(video.parent / video.stem, video)
        stem = video.name if shares_stem else short_name(scan.source)
        if directory not in self._sidecars:
            self._sidecars[directory] = Sidecar(directory / _SIDECAR_NAME, list[str])
        sidecar = self._sidecars[directory]
        source_ids = compute_source_ids(video, bool(scan.owner), directory)
        adjacent = directory.resolve() == video.parent.resolve()

        def is_available(name: str) -> bool:
            path = directory / f"{name}{_SUFFIX}"
            if _has_other_video(directory / name, video):
                return False
            if not (text := _read_text(path)):
                return True
            if parse_events(text) is None:
                return False
            if owner_ids := sidecar.entries.get(name):
                return is_same_source(owner_ids, source_ids)
            # A file that lists other events, and whose source is unknown, is never replaced.
            known_names = map(str.lower, sidecar.entries)
            return name.lower() not in known_names and (
                (adjacent and name == stem) or text == to_srt(scan)
            )

        earlier_names = (n for n, ids in sidecar.entries.items() if is_same_source(ids, source_ids))
        new_names = (stem if number == 1 else f"{stem}.{number}" for number in count(1))
        name = next(filter(is_available, earlier_names), "") or next(
            filter(is_available, new_names)
        )
        if not (adjacent and name == stem) or name in sidecar.entries:
            sidecar.store(name, source_ids)
        path = directory / f"{name}{_SUFFIX}"
        if name != stem:
            say(printable(f"The subtitles of {scan.source} are in {path}"))
        return path
