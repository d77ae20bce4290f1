"""Videos labelled by the names of the folders above them."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from vdlib.datasets.custom.labels import CODES, IGNORED, SPLITS, how_to_map, key
from vdlib.datasets.custom.notes import IGNORED_NOTE, note, some
from vdlib.datasets.listing import VIDEO_SUFFIXES, Entry, Listing, files_in
from vdlib.datasets.names import as_text
from vdlib.errors import InputError
from vdlib.video_files import pictures_in

Parts = tuple[str, ...]  # a folder, as the names that lead to it from the root

SIDECAR = re.compile(
    r"(?i).*\.(txt|json|jsonl|xml|ya?ml|md|csv|tsv|xlsx?|pdf|html|ini|db|log|srt|vtt|nfo|dvc|py)"
    r"|readme|licen[cs]e"
)
_THUMBNAILS = re.compile(r"thumb(nail)?s?|previews?|posters?|screenshots?")
# These two only choose which folder of a path a refusal names.
_LIKE_A_CLASS = re.compile(r"pos(itive)?s?|neg(ative)?s?|(class|label).*|anomal.*|abnormal|others?")
_LIKE_A_CAMERA = re.compile(r"(cam|camera|ch|channel)([0-9]+|[a-z])")


def is_film(folder: Path, files: list[Path]) -> bool:
    """Whether the pictures differ only in one number, and are not stills of other videos."""
    pictures = pictures_in(folder)
    shapes = {re.sub(r"[0-9]+(?=[^0-9]*$)", "/", picture.stem) for picture in pictures}
    return (
        len(pictures) > 1
        and len(shapes) == 1
        and "/" in shapes.pop()
        and not any(file.suffix.lower() in VIDEO_SUFFIXES for file in files)
        and not _THUMBNAILS.fullmatch(key(folder.name))
    )


def _walk(root: Path, classes: dict[str, int]) -> tuple[dict[Parts, list[Path]], list[str]]:
    """Each folder's videos, and notes on the other files."""
    files: dict[Parts, list[Path]] = defaultdict(list)
    depth = len(root.parts)
    for file in files_in(root):
        files[file.parts[depth:-1]].append(file)
    parents = {parts[:end] for parts in files for end in range(len(parts))}
    videos: dict[Parts, list[Path]] = defaultdict(list)
    films, others, filmed = [], [], set()
    for parts, inside in files.items():
        for file in inside:
            if file.suffix.lower() in VIDEO_SUFFIXES:
                videos[parts].append(file)
                filmed.add((*parts, file.stem))
    for parts, inside in files.items():
        folder, name = root.joinpath(*parts), key(parts[-1]) if parts else ""
        rest = [file for file in inside if file.suffix.lower() not in VIDEO_SUFFIXES]
        rest = [file for file in rest if not SIDECAR.fullmatch(file.name)]
        # Pictures that lie directly in a class folder may as well be unrelated photographs.
        own_folder = name and name not in classes and name not in SPLITS and parts not in parents
        if rest and own_folder and parts not in filmed and is_film(folder, inside):
            videos[parts[:-1]].append(folder)
            films.append(folder)
            rest = sorted(set(rest) - set(pictures_in(folder)))
        others += rest
    return videos, [
        *note("Folders of numbered pictures, each taken as one video at 24 fps", films, root),
        *note("Files left out because their suffix is not a video's", others, root),
    ]


def _class_folders(folders: Collection[Parts], classes: dict[str, int]) -> dict[Parts, int]:
    """The folders whose name is a label.

    That of a wrapper is not: it holds both classes, and the opposite class is not beside it.
    """
    named = {
        parts[: place + 1]: classes[key(name)]
        for parts in folders
        for place, name in enumerate(parts)
        if key(name) in classes
    }
    below = {(parts[:end], label) for parts, label in named.items() for end in range(len(parts))}
    beside = {(parts[:-1], label) for parts, label in named.items()}
    return {
        parts: label
        for parts, label in named.items()
        if label == IGNORED
        or not {(parts, 0), (parts, 1)} <= below
        or (parts[:-1], 1 - label) in beside
    }


def _likeliest_class(names: list[str]) -> str:
    def unlikeness(name: str) -> tuple[bool, bool]:
        like_a_class = key(name) in CODES or _LIKE_A_CLASS.fullmatch(key(name))
        return not like_a_class, bool(_LIKE_A_CAMERA.fullmatch(key(name)))

    return min(names, key=unlikeness)


def _unclear(unlabelled: list[Parts], labelled: Collection[Parts]) -> list[str]:
    """The names that stand where a class's would. Wrappers and splits do not."""
    above = {parts[:end] for parts in labelled for end in range(len(parts))}
    if not labelled and len(unlabelled) > 1:
        shared = (unlabelled[0][:end] for end in range(len(unlabelled[0]) + 1))
        above = {top for top in shared if all(parts[: len(top)] == top for parts in unlabelled)}
    candidates = (
        [n for end, n in enumerate(parts, 1) if parts[:end] not in above and key(n) not in SPLITS]
        for parts in unlabelled
    )
    return sorted({as_text(_likeliest_class(names)) for names in candidates if names})


def _refuse_unclear(root: Path, unclear: list[str], any_class: bool) -> None:
    problems = []
    if unclear:
        problems.append(
            f"in {root} it is unclear which class these folders hold: {', '.join(unclear)}. "
            f"{how_to_map(unclear)}"
        )
    elif not any_class:
        problems.append(
            f"{root} holds no videos in class folders. Put them in folders such as violent and "
            "non_violent, or list them in a CSV of path and label."
        )
    if not any_class:
        sheets = [file for file in files_in(root) if file.suffix.lower() in (".csv", ".tsv")]
        if sheets:
            problems.append(
                f"If the labels are in {some(sheets, root)}, point datasets.custom.path at that "
                "CSV and not at the folder."
            )
    if problems:
        raise InputError(" ".join(problems))


def read_folders(root: Path, classes: dict[str, int]) -> Listing:
    videos, notes = _walk(root, classes)
    labelled = _class_folders(videos, classes)
    entries: list[Entry] = []
    ignored: list[Path] = []
    unlabelled = []
    for parts, paths in videos.items():
        tops = (parts[: place + 1] for place in range(len(parts)))
        names = {labelled[top]: as_text(top[-1]) for top in tops if top in labelled}
        if IGNORED in names:
            ignored += paths
        elif len(names) > 1:
            raise InputError(
                f"in {root}, both '{names[1]}' (violent) and '{names[0]}' (non-violent) are above "
                f"{some(paths, root)}. Move the videos, rename one of the folders, or label them "
                "in a CSV. If the outer folder only wraps the dataset, point datasets.custom.path "
                "at it."
            )
        elif names:
            splits = [SPLITS[key(name)] for name in parts if key(name) in SPLITS]
            official = splits[-1] if splits else ""  # an outer `test` may be a mere wrapper
            entries += [Entry(path, next(iter(names)), official=official) for path in paths]
        else:
            unlabelled.append(parts)
    _refuse_unclear(root, _unclear(unlabelled, labelled), bool(labelled))
    loose = [path for parts in unlabelled for path in videos[parts]]
    notes += note("Videos left out because they lie in no class folder", loose, root)
    notes += note(IGNORED_NOTE, ignored, root)
    lacking = [entry.path for entry in entries if not entry.official]
    return Listing(entries, notes, f"no train, val or test folder holds {some(lacking, root)}")
