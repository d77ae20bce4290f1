"""Events saved as clips, with a CSV to label that `dataset: custom` reads."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import cast

from vdlib.arguments import PATH, PathArgument, require_instance, require_items, validate_arguments
from vdlib.datasets.custom.columns import by_header
from vdlib.datasets.custom.sheet import header_of
from vdlib.datasets.listing import files_in
from vdlib.detector.clip_matching import locate_clips
from vdlib.detector.excerpts import MARGIN_S, cut_excerpts, write_excerpt
from vdlib.detector.generated import CLIP_COMMENT, CLIP_NAME, SHEET, is_saved_clip
from vdlib.detector.rescan import overlaps_any
from vdlib.detector.results import Event, Excerpt, Notice, Scan, clock_text, timecode
from vdlib.detector.sidecar import Sidecar
from vdlib.detector.writing import append_lines, has_content, writing
from vdlib.text import csv_text, short_name
from vdlib.video_files import content_digest

_SIDECAR_NAME = ".labels.csv.clips"
_DIGEST_LENGTH = 12
_COLUMNS = "path", "label", "group", "score", "when"
_NAME_PRECISION_S = 0.1


@dataclass(frozen=True)
class _ClipRecord:
    """The sidecar's entry for a clip. It outlives the clip and its row, which users delete."""

    group: str
    when: str
    score: str = ""
    recording_digest: str = ""  # empty if the event was live or its recording is unknown
    start_s: float | None = None  # of the event, in its recording
    end_s: float | None = None
    listed: bool = True  # whether its row has been written

    def overlaps(self, events: Iterable[Event]) -> bool:
        return self.start_s is not None and overlaps_any(events, self.start_s, self.end_s or inf)


def _sanitize_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text).strip("_")


def _format_prefix(source: str) -> str:
    return _sanitize_name(short_name(source)[-40:])


def _parse_record(name: re.Match[str]) -> _ClipRecord:
    """What a clip's file name says, for a clip that the sidecar lacks."""
    group = name["source"] or "video"
    if not name["offset"]:
        date = name["date"].replace("_", "-")
        return _ClipRecord(f"{group} {date}", f"{date}T{name['time'].replace('_', ':')}")
    hours, minutes, seconds, tenths = map(int, name["offset"].split("_"))
    start_s = 3600 * hours + 60 * minutes + seconds + tenths / 10
    return _ClipRecord(group, timecode(start_s), start_s=start_s)


class Clips:
    """Adds each incident to a directory once. Existing clips, rows and the CSV's layout stay."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory, self.csv_path = output_directory, output_directory / SHEET
        self.added_count = self.relisted_count = 0
        self._rebuilds = not has_content(self.csv_path)
        if not self._rebuilds:
            header_of(self.csv_path)  # refused now, and not after hours of scanning
        self._sidecar = Sidecar(output_directory / _SIDECAR_NAME, _ClipRecord)
        self._paths: dict[str, Path] = {}  # users may sort the clips into subdirectories
        self._records = dict(self._sidecar.entries)
        for path in files_in(output_directory, faults=[]):
            name = CLIP_NAME.fullmatch(path.name)
            if name and (path.name in self._records or is_saved_clip(path)):
                self._paths[path.name] = path
                self._records.setdefault(path.name, _parse_record(name))
        # A clip that was never written, or was deleted along with the CSV, is saved again.
        self._records = {
            name: replace(record, listed=record.listed and not self._rebuilds)
            for name, record in self._records.items()
            if name in self._paths or (record.listed and not self._rebuilds)
        }

    def add(self, item: Notice | Scan) -> None:
        if isinstance(item, Notice) and item.excerpt:
            self._save(item.source, item.excerpt, item.start_time)
        elif isinstance(item, Scan) and item.path and item.events:
            self._add_recording(item, item.path)

    def close(self) -> None:
        """List the clips that have no row because the CSV was deleted or could not be written."""
        self._create_csv()
        for name, record in list(self._records.items()):
            if not record.listed and name in self._paths:
                self.relisted_count += self._append_row(name)

    def _add_recording(self, scan: Scan, path: Path) -> None:
        if path.name in self._paths and path.samefile(self._paths[path.name]):
            return
        # One recording is one group, by whichever path it was reached.
        source = scan.source if scan.owner else str(path.resolve())
        recording_digest = content_digest(path)
        if new_events := self._select_new_events(scan.events, recording_digest):
            self._identify_clips(source, path, recording_digest, new_events)
        for excerpt in cut_excerpts(path, self._select_new_events(new_events, recording_digest)):
            self._save(source, excerpt, None, recording_digest)

    def _select_new_events(self, events: list[Event], recording_digest: str) -> list[Event]:
        records = [r for r in self._records.values() if r.recording_digest == recording_digest]
        return [event for event in events if not any(r.overlaps([event]) for r in records)]

    def _identify_clips(
        self, source: str, path: Path, recording_digest: str, events: list[Event]
    ) -> None:
        """Find the clips of a recording whose bytes have changed, or that the sidecar lacks."""
        starts, last_s = {}, max(event.end_s for event in events)
        for name, clip_path in self._paths.items():
            record, parts = self._records[name], CLIP_NAME.fullmatch(name)
            same_name = parts and (parts["source"] or "") == _format_prefix(source)
            if same_name and record.start_s is not None and record.overlaps(events):
                first_s = record.start_s - MARGIN_S - _NAME_PRECISION_S
                starts[clip_path] = first_s, record.end_s or last_s
        for clip_path, (clip_start_s, clip_end_s) in locate_clips(path, starts).items():
            record = self._records[clip_path.name]
            # Without a recorded end, the clip less its margin is the known part of the event.
            end_s = record.end_s or max(clip_end_s - MARGIN_S, (clip_start_s + clip_end_s) / 2)
            record = replace(record, group=source, recording_digest=recording_digest, end_s=end_s)
            self._store(clip_path.name, record)

    def _save(
        self, source: str, excerpt: Excerpt, time: datetime | None, recording_digest: str = ""
    ) -> None:
        event, pixels = excerpt.event, b"".join(f[::8, ::8].tobytes() for f in excerpt.pictures)
        ending = f"_{sha256(pixels).hexdigest()[:_DIGEST_LENGTH]}.mp4"
        if any(name.endswith(ending) for name in self._records):
            return
        self._create_csv()
        when = clock_text(time) if time else timecode(event.start_s)
        name = _sanitize_name(f"{_format_prefix(source)} {when[:19]}") + ending
        # A camera's days are groups, since a split needs several.
        group = f"{source} {time:%Y-%m-%d}" if time else source
        record = _ClipRecord(group, when, f"{event.score:.3f}", recording_digest, listed=False)
        if not time:
            record = replace(record, start_s=event.start_s, end_s=event.end_s)
        with writing(path := self.output_directory / name) as draft:
            write_excerpt(draft, excerpt, CLIP_COMMENT)
            self._store(name, record)
        self._paths[name] = path
        self.added_count += self._append_row(name)

    def _store(self, name: str, record: _ClipRecord) -> None:
        self._sidecar.store(name, record)
        self._records[name] = record

    def _create_csv(self) -> None:
        if self._rebuilds:
            # Stored first, so that the next run completes a rebuild that is interrupted.
            for name in self._sidecar.entries.keys() | self._records.keys():
                self._sidecar.store(name, self._records.get(name))
            self._rebuilds = False
        if not has_content(self.csv_path):
            with writing(self.csv_path) as draft:
                # The byte order mark tells a spreadsheet that this is UTF-8.
                draft.write_text(",".join(_COLUMNS) + "\n", "utf-8-sig")

    def _append_row(self, name: str) -> bool:
        """Returns False if the CSV already has a row for the clip."""
        record = self._records[name]
        if is_new := name.encode() not in self.csv_path.read_bytes():
            path = self._paths[name].relative_to(self.output_directory).as_posix()
            cells = {
                "path": path,
                "group": record.group,
                "score": record.score,
                "when": record.when,
            }
            delimiter, header = header_of(self.csv_path)
            columns = {indices[0]: column for column, indices in by_header(header).items()}
            row = [cells.get(columns.get(i, title.lower()), "") for i, title in enumerate(header)]
            writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n")
            writer.writerow(map(csv_text, row))
            append_lines(self.csv_path, text.getvalue())
        self._store(name, replace(record, listed=True))
        return is_new


@validate_arguments(found=require_items(require_instance(Notice, Scan)), folder=PATH)
def save_clips(found: Scan | Iterable[Notice | Scan], folder: PathArgument) -> Path:
    """Save the events of what `Detector.follow` or `scan_all` gives. Returns the CSV."""
    clips = Clips(Path(folder))
    for item in cast(Iterable[Notice | Scan], found):
        clips.add(item)
    clips.close()
    return clips.csv_path
