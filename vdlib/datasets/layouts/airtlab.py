"""The AIRTLab dataset (Bianculli and others, 2020): staged scenes, each seen by two cameras."""

from pathlib import Path

from vdlib.datasets.listing import Entry, Listing, videos_in
from vdlib.datasets.public import Download, ask_for, compare_classes, folder_above, gather
from vdlib.params import Folder

_DOWNLOAD = Download(
    "airtlab",
    "AIRTLab",
    get="Download https://github.com/airtlab/A-Dataset-for-Automatic-Violence-Detection-in-Videos.",
    holds="clips like violent/cam1/1.mp4 and non-violent/cam2/1.mp4",
)
_LABELS = {"violent": 1, "nonviolent": 0}


def obtain(root: Path, settings: Folder) -> None:
    ask_for(_DOWNLOAD, root)


def list_clips(root: Path, settings: Folder) -> Listing:
    """The source is the scene. Each class numbers its own."""

    def entry_of(path: Path) -> Entry | None:
        if (label := _LABELS.get(folder_above(path, root, 2))) is None:
            return None
        return Entry(path, label, [f"{'violent' if label else 'non-violent'}/{path.stem}"])

    def view(entry: Entry) -> tuple[int, str, str]:
        return entry.label, folder_above(entry.path, root), entry.path.name

    entries, notes = gather(_DOWNLOAD, root, videos_in(root), entry_of, view)
    return Listing(entries, notes + compare_classes(entries, 230, 120))
