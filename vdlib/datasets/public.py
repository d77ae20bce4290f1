"""What public datasets' layouts share: finding things in a download, and saying what is odd."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from vdlib.datasets.listing import VIDEO_SUFFIXES, Entry
from vdlib.datasets.names import clip_name
from vdlib.errors import InputError

_NAMED = 5


@dataclass(frozen=True)
class Download:
    name: str  # under `datasets`
    title: str
    get: str  # a sentence on where it comes from
    holds: str  # what its folder should hold
    mark: str = ""  # a pattern in its clips' names, if another dataset has the same folders

    @property
    def advice(self) -> str:
        return (
            f"{self.get} Unpack it there, with no renaming, or set datasets.{self.name}.path to "
            "the folder that holds it."
        )


def ask_for(download: Download, root: Path) -> NoReturn:
    raise InputError(
        f"{root} is missing, and {download.title} cannot be fetched for you. {download.advice}"
    )


def videos_among(files: Iterable[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]


def folder_above(path: Path, root: Path, levels: int = 1) -> str:
    """A folder's name in lower case, less separators. Folders outside the dataset have none."""
    parts = path.relative_to(root).parts
    return re.sub("[-_ ]", "", parts[-1 - levels].lower()) if levels < len(parts) else ""


def by_class_folder(root: Path, labels: Mapping[str, int]) -> Callable[[Path], Entry | None]:
    """Makes the entries of a dataset that tells nothing but each clip's class."""

    def entry_of(path: Path) -> Entry | None:
        label = labels.get(folder_above(path, root))
        return None if label is None else Entry(path, label)

    return entry_of


def some(paths: Sequence[Path], root: Path) -> str:
    names = ", ".join(clip_name(path, root) for path in paths[:_NAMED])
    return names + (f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else "")


def naming(what: str, paths: Sequence[Path], root: Path) -> list[str]:
    """A note that counts some files and names the first, unless there are none."""
    return [f"{what} ({len(paths):,}): {some(paths, root)}."] if paths else []


def compare_counts(found: Iterable[str], published: Mapping[str, int]) -> list[str]:
    """A note on the kinds of which `found` has another number, unless there are none."""
    counts = Counter(found)
    odd = [
        f"{kind}, {counts[kind]:,} against {n:,}"
        for kind, n in published.items()
        if counts[kind] != n
    ]
    return [f"Counts differ from the published ones: {'; '.join(odd)}."] if odd else []


def compare_classes(entries: Iterable[Entry], violent: int, others: int) -> list[str]:
    kinds = ("non-violent clips", "violent clips")
    return compare_counts((kinds[e.label] for e in entries), {kinds[1]: violent, kinds[0]: others})


def _fullest_first(path: Path) -> tuple[int, int, Path]:
    # Unpacking that was cut short leaves a short file.
    return -(path.stat().st_size if path.is_file() else 0), len(path.parts), path


def gather(
    download: Download,
    root: Path,
    videos: Sequence[Path],
    entry_of: Callable[[Path], Entry | None],
    identity: Callable[[Entry], Hashable] = lambda e: (e.label, e.official, e.path.name),
    spare: Callable[[Path], bool] = lambda path: False,
) -> tuple[list[Entry], list[str]]:
    """The labelled videos, one of each `identity`, and notes that name the rest.

    A `spare` copy is used only if there is no other.
    """
    copies: dict[Hashable, list[Entry]] = defaultdict(list)
    strays = []
    for path in videos:
        if entry := entry_of(path):
            copies[identity(entry)].append(entry)
        else:
            strays.append(path)
    for same in copies.values():
        if len(same) > 1:
            same.sort(key=lambda entry: (spare(entry.path), _fullest_first(entry.path)))
    entries = [same[0] for same in copies.values()]
    marked = any(re.search(download.mark, entry.path.name) for entry in entries)
    if len({entry.label for entry in entries}) < 2 or not marked:
        found = f"only {some(videos, root)}" if videos else "no video"
        raise InputError(
            f"{root} should hold {download.title}: {download.holds}. It has {found}. "
            f"{download.advice}"
        )
    repeats = [entry.path for same in copies.values() for entry in same[1:]]
    return entries, [
        *naming("Second copies of a video, left out", repeats, root),
        *naming("Videos that have no label, left out", strays, root),
    ]


def read_list(root: Path, files: Iterable[Path], *names: str) -> tuple[str, list[str], list[str]]:
    """The name and lines of the text file called one of `names`, and a note if it has rivals.

    All are empty if there is no such file.
    """
    wanted = {name.lower() for name in names}
    paths = sorted(
        (f for f in files if f.name.lower() in wanted and f.is_file()), key=_fullest_first
    )
    if not paths:
        return "", [], []
    texts = {path: path.read_text("utf-8-sig", "replace") for path in paths}
    name, text = clip_name(paths[0], root), texts[paths[0]]
    if "\0" in text:
        raise InputError(f"{paths[0]} is not UTF-8 text. Save it as UTF-8, or download it again.")
    rivals = [path for path in paths if texts[path].split() != text.split()]
    notes = naming(f"Lists that differ from {name}, not read", rivals, root)
    return name, [line.strip() for line in text.split("\n")], notes


def fields_of(line: str) -> list[str]:
    """A list's line, as an editor or a spreadsheet saves it."""
    return re.findall(r"""[^\s,;|"']+""", line)


def read_split(
    root: Path,
    files: Sequence[Path],
    lists: Mapping[str, tuple[str, int]],
    video_name: Callable[[str], str | None],
) -> tuple[dict[str, str], list[str]]:
    """Each listed video's side, and notes. `lists` has each side's file and published length."""
    listed, notes = {}, []
    for side, (file, published) in lists.items():
        name, lines, rivals = read_list(root, files, file)
        listed[side] = {v for line in lines for f in fields_of(line) if (v := video_name(f))}
        if name:
            kind = f"videos in {name}"
            notes += rivals + compare_counts([kind] * len(listed[side]), {kind: published})
    if both := sorted(listed["train"] & listed["test"]):
        notes += naming("Videos in both lists, only tested on", list(map(Path, both)), root)
    return dict.fromkeys(listed["train"], "train") | dict.fromkeys(listed["test"], "test"), notes
