"""The manifest: one row per video, with what its layout knows and the hash of its bytes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from vdlib.datasets.events import events_text
from vdlib.datasets.listing import Entry
from vdlib.datasets.names import as_text, clip_name
from vdlib.digest import digest
from vdlib.errors import VideoError
from vdlib.files import atomic
from vdlib.parallel import in_threads
from vdlib.progress import progress
from vdlib.video_files import content_digest, files_of


def _stamp(path: Path) -> str:
    stats = ((file.name, file.stat()) for file in files_of(path))
    return digest(str(path), [(n, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, s in stats])


def _look(path: Path) -> dict[str, Any]:
    # Imported late, so that a run in which no file has changed starts quickly.
    from vdlib.video import read_length

    facts = {"sha256": content_digest(path), "header_frames": 0, "header_s": 0.0}
    with suppress(VideoError):  # decoding will name it
        frames, fps = read_length(path)
        facts |= {"header_frames": frames, "header_s": round(frames / fps, 3)}
    return facts


@contextmanager
def _memo(path: Path) -> Iterator[dict[str, Any]]:
    """Saved after Ctrl-C too. It only saves time, so one that cannot be read or written is lost."""
    known = {}
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
    memo = dict(known)
    try:
        yield memo
    finally:
        if memo != known:
            with suppress(OSError), atomic(path) as draft:
                draft.write_text(json.dumps(memo), "utf-8")


def _row(entry: Entry, root: Path, memo: dict[str, Any]) -> dict[str, Any]:
    clip = clip_name(entry.path, root)
    facts = {"fault": as_text(entry.fault), "sha256": "", "header_frames": 0, "header_s": 0.0}
    try:
        if not entry.fault:
            if (stamp := _stamp(entry.path)) not in memo.get(clip, {}):
                memo[clip] = {stamp: _look(entry.path)}
            facts |= memo[clip][stamp]
    except FileNotFoundError:
        facts["fault"] = "the file does not exist"
    except OSError as error:
        facts["fault"] = str(error.strerror).lower()
    return {
        "clip": clip,
        "label": entry.label,
        "source": "|".join(as_text(name).replace("|", "/") for name in entry.sources),
        "official": entry.official,
        "events": events_text(entry.events),
        "unit": entry.unit if entry.events else "",
        **facts,
    }


def manifest_of(
    entries: Sequence[Entry], root: Path, memos: Path, workers: int = 1
) -> pd.DataFrame:
    """List `clip, label, source, official, events, unit, fault, sha256` and the header's length.

    `|` stands between several sources. A file is read again only when its size or one of its times
    has changed.
    """
    with _memo(memos / f"{digest(str(root.resolve()))}.json") as memo:
        done = in_threads(lambda entry: _row(entry, root, memo), entries, workers, ahead=8)
        rows = list(progress(done, "index", "clip", len(entries)))
    return pd.DataFrame(rows).sort_values("clip", ignore_index=True)
