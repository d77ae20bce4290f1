"""The generated demo videos."""

from pathlib import Path

from vdlib.datasets.listing import Entry, Listing, videos_in, visible
from vdlib.errors import InputError
from vdlib.params import Folder

LABELS = {"violent": 1, "calm": 0}


def obtain(root: Path, params: Folder) -> None:
    # Only a first run draws anything; every later one should start quickly.
    from vdlib.datasets.demo import generate

    generate(root)


def list_clips(root: Path, params: Folder) -> Listing:
    """The source is the scene."""
    entries = [
        Entry(path, LABELS[name.lower()], [path.stem.partition("_")[0]])
        for name, folder in visible(root).items()
        if name.lower() in LABELS and folder.is_dir()
        for path in videos_in(folder)
    ]
    if len({entry.label for entry in entries}) < len(LABELS):
        raise InputError(
            f"{root} should hold videos in the folders {' and '.join(LABELS)}. Point "
            "datasets.demo.path at a folder that does not exist yet, which is then filled, or use "
            "your own clips with `dataset: custom`."
        )
    return Listing(entries)
