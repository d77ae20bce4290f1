"""Movies Fight, or Peliculas (Bermejo Nievas and others, 2011)."""

from pathlib import Path

from vdlib.datasets.listing import Listing, videos_in
from vdlib.datasets.public import Download, ask_for, by_class_folder, compare_classes, gather
from vdlib.params import Folder

_DOWNLOAD = Download(
    "movies_fight",
    "Movies Fight",
    get="Download naveenk903/movies-fight-detection-dataset from kaggle.com.",
    holds="videos in the folders fights and noFights",
)
_LABELS = {"fights": 1, "nofights": 0}


def obtain(root: Path, settings: Folder) -> None:
    ask_for(_DOWNLOAD, root)


def list_clips(root: Path, settings: Folder) -> Listing:
    """`4 (1).mpg` and its like are clips of their own, not spare copies."""

    entries, notes = gather(_DOWNLOAD, root, videos_in(root), by_class_folder(root, _LABELS))
    notes += compare_classes(entries, 100, 100)
    if not compare_classes(entries, 100, 101):
        notes.append("That is as expected: the usual copy has one clip more than the paper says.")
    return Listing(entries, notes)
