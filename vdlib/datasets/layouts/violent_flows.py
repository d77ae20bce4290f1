"""Violent Flows, or Crowd Violence (Hassner, Itcher and Kliper-Gross, 2012)."""

from collections import defaultdict
from pathlib import Path

from vdlib.datasets.listing import Entry, Listing, videos_in
from vdlib.datasets.public import (
    Download,
    ask_for,
    compare_classes,
    compare_counts,
    folder_above,
    gather,
    naming,
    some,
)
from vdlib.params import Folder

_DOWNLOAD = Download(
    "violent_flows",
    "Violent Flows",
    get="Request movies.rar at https://www.openu.ac.il/home/hassner/data/violentflows/.",
    holds="clips named KEYWORD__TITLE__UPLOADER__ID.avi in folders called Violence and NonViolence",
    mark="__",
)
_LABELS = {"violence": 1, "nonviolence": 0}
_FOLDS = {str(fold + 1): str(fold) for fold in range(5)}
_PUBLISHED = {
    f"clips in folder {name}": n for name, n in zip(_FOLDS, (50, 50, 50, 48, 48), strict=True)
}


def obtain(root: Path, settings: Folder) -> None:
    ask_for(_DOWNLOAD, root)


def _sources(stem: str) -> list[str]:
    # A quarter of the names are cut short before the id ends, so the title has to do.
    keyword, _, rest = stem.lower().partition("__")
    title = rest.removeprefix(f"{keyword}__")[:60]
    return [title] if title else []


def _crossing(entries: list[Entry]) -> list[Path]:
    folds = defaultdict(set)
    for entry in entries:
        for source in entry.sources:
            folds[source].add(entry.official)
    return [entry.path for entry in entries if any(len(folds[s]) > 1 for s in entry.sources)]


def list_clips(root: Path, settings: Folder) -> Listing:
    def entry_of(path: Path) -> Entry | None:
        label, fold = _LABELS.get(folder_above(path, root)), folder_above(path, root, 2)
        return (
            None if label is None else Entry(path, label, _sources(path.stem), _FOLDS.get(fold, ""))
        )

    entries, notes = gather(_DOWNLOAD, root, videos_in(root), entry_of)
    notes += compare_classes(entries, 123, 123)
    if folded := [entry for entry in entries if entry.official]:
        notes += compare_counts(
            (f"clips in folder {int(e.official) + 1}" for e in folded), _PUBLISHED
        )
        notes += naming("Clips whose source is in several official folds", _crossing(folded), root)
    loose = some([entry.path for entry in entries if not entry.official], root)
    return Listing(entries, notes, f"this copy has clips outside the folders 1 to 5: {loose}")
