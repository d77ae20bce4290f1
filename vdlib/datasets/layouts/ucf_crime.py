"""UCF-Crime (Sultani, Chen and Shah, 2018): untrimmed videos, with event times for the test set."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from vdlib.datasets.listing import Entry, Listing, files_in
from vdlib.datasets.public import (
    Download,
    ask_for,
    compare_counts,
    fields_of,
    folder_above,
    gather,
    naming,
    read_list,
    read_split,
    some,
    videos_among,
)
from vdlib.errors import InputError
from vdlib.params import UcfCrimeParams

Events = list[tuple[int, int]]

_SITE = "https://www.crcv.ucf.edu/projects/real-world/"
_DOWNLOAD = Download(
    "ucf_crime",
    "UCF-Crime",
    get=f"Download UCF_Crimes.zip or its parts, and the temporal annotation, from {_SITE}.",
    holds="videos named like Abuse028_x264.mp4, and normal ones like Normal_Videos001_x264.mp4",
)
_NORMAL = "Normal"
_PUBLISHED = {
    "Abuse": 50, "Arrest": 50, "Arson": 50, "Assault": 50, "Burglary": 100, "Explosion": 50,
    "Fighting": 50, "RoadAccidents": 150, "Robbery": 150, "Shooting": 50, "Shoplifting": 50,
    "Stealing": 100, "Vandalism": 50, _NORMAL: 950,
}  # fmt: skip
# Normal_Videos003 and Normal_Videos_003 would be two videos.
_PREFIXES = {
    prefix.lower(): prefix
    for prefix in [*_PUBLISHED.keys() - {_NORMAL}, "Normal_Videos", "Normal_Videos_"]
}
_LISTS = {"train": ("Anomaly_Train.txt", 1610), "test": ("Anomaly_Test.txt", 290)}
_ANNOTATIONS = (
    "Temporal_Anomaly_Annotation.txt",
    "Temporal_Anomaly_Annotation_for_Testing_Videos.txt",
)
_COPIES = {"znormalvideosevent", "normalvideosforeventrecognition"}


def obtain(root: Path, settings: UcfCrimeParams) -> None:
    ask_for(_DOWNLOAD, root)


def video_name(text: str) -> str | None:
    """The name, such as Abuse028_x264, of the video that a path or a file's name stands for."""
    found = re.fullmatch(r"(?:.*[/\\])?([a-z_]+)(\d+)(?:_x264)?(?:\.\w+)?", text.lower())
    return f"{_PREFIXES[found[1]]}{found[2]}_x264" if found and found[1] in _PREFIXES else None


def _class(entry: Entry) -> str:
    return re.split(r"[_\d]", entry.sources[0])[0]


def _entry(path: Path) -> Entry | None:
    # The name holds the class, whichever folder the download has it in.
    name = video_name(path.name)
    return Entry(path, int(not name.startswith(_NORMAL)), [name]) if name else None


def _events(fields: list[str]) -> Events:
    """From pairs of frames that count from 1 and include their end."""
    if len(fields) not in (2, 4):  # or 1,275 would pass for a pair
        raise ValueError
    frames = [int(field.replace("\N{MINUS SIGN}", "-").removesuffix(".0")) for field in fields]
    pairs = [pair for pair in zip(frames[::2], frames[1::2], strict=True) if pair != (-1, -1)]
    if not all(0 <= start <= end for start, end in pairs):
        raise ValueError
    return [(max(start - 1, 0), end) for start, end in pairs]


def _read_annotation(root: Path, files: list[Path]) -> tuple[dict[str, Events], list[str]]:
    name, lines, notes = read_list(root, files, *_ANNOTATIONS)
    if not name:
        return {}, [
            f"{_ANNOTATIONS[0]} is missing, so there will be no frame-level figures. Download it "
            f"from {_SITE} and put it anywhere under datasets.ucf_crime.path."
        ]
    events: dict[str, Events] = {}
    for number, line in enumerate(lines, 1):
        fields = fields_of(line)
        if video := next(filter(None, map(video_name, fields)), None):
            try:
                events[video] = sorted({*events.get(video, []), *_events(fields[2:])})
            except ValueError:
                raise InputError(
                    f"line {number} of {root / name} is {line!r}. It should hold a video, its "
                    "class, and the first and last frame of two events, with -1 -1 for none: "
                    "Abuse028_x264.mp4  Abuse  165  240  -1  -1"
                ) from None
    kind = f"videos in {name}"
    return events, notes + compare_counts([kind] * len(events), {kind: _LISTS["test"][1]})


def _choose(entries: list[Entry], settings: UcfCrimeParams) -> tuple[list[Entry], list[str]]:
    """Other anomalies are left out: they are neither violent nor normal."""
    wanted = [*_PUBLISHED] if settings.classes == "all" else [*settings.classes, _NORMAL]
    chosen = [entry for entry in entries if _class(entry) in wanted]
    others = Counter(_class(entry) for entry in entries if _class(entry) not in wanted)
    left = ", ".join(f"{name} ({n})" for name, n in sorted(others.items()))
    if not any(entry.label for entry in chosen):
        raise InputError(
            f"datasets.ucf_crime.classes = {settings.classes}, but this copy's only anomalies are "
            f"{left}. Name some of those, or download the other parts from {_SITE}."
        )
    published = {f"{name} videos": _PUBLISHED[name] for name in wanted}
    notes = compare_counts((f"{_class(entry)} videos" for entry in chosen), published)
    if others:
        notes.append(f"Left out, as datasets.ucf_crime.classes does not name them: {left}.")
    return chosen, notes


def list_clips(root: Path, settings: UcfCrimeParams) -> Listing:
    """The source is the video."""
    files = list(files_in(root))
    found, notes = gather(
        _DOWNLOAD,
        root,
        videos_among(files),
        _entry,
        identity=lambda entry: entry.sources[0],
        spare=lambda path: folder_above(path, root) in _COPIES,
    )
    chosen, on_classes = _choose(found, settings)
    events, on_events = _read_annotation(root, files)
    sides, on_lists = read_split(root, files, _LISTS, video_name)
    notes += on_classes + on_events + on_lists
    # The annotation file names the test videos, as does the test list where it stands alone.
    rest = "train" if events or set(sides.values()) == {"test"} else ""
    entries = []
    for entry in chosen:
        name = entry.sources[0]
        side = sides.get(name, "test" if name in events else rest)
        entries.append(replace(entry, official=side, events=events.get(name, ())))
    if events:
        untimed = [e.path for e in entries if e.label and e.official == "test" and not e.events]
        notes += naming("Anomalous test videos with no annotated event", untimed, root)
    if events and len(set(sides.values())) == len(_LISTS):
        unlisted = [entry.path for entry in entries if entry.sources[0] not in sides]
        notes += naming("Videos in neither list, placed by the annotation file", unlisted, root)
    loose = some([entry.path for entry in entries if not entry.official], root)
    why = (
        f"no list places {loose}. Put Anomaly_Train.txt and Anomaly_Test.txt, or "
        f"{_ANNOTATIONS[0]}, from {_SITE} anywhere under datasets.ucf_crime.path"
    )
    return Listing(entries, notes, why)
