"""Real Life Violence Situations (Soliman and others, 2019). It has no open licence."""

from pathlib import Path

from vdlib.datasets.listing import Listing, videos_in
from vdlib.datasets.public import Download, ask_for, by_class_folder, compare_classes, gather
from vdlib.params import Folder

_DOWNLOAD = Download(
    "rlvs",
    "Real Life Violence Situations",
    get="Download mohamedmustafa/real-life-violence-situations-dataset from kaggle.com.",
    holds="clips like Violence/V_1.mp4 and NonViolence/NV_1.mp4",
    mark=r"(?i)^n?v_\d",
)
_LABELS = {"violence": 1, "nonviolence": 0}


def obtain(root: Path, settings: Folder) -> None:
    ask_for(_DOWNLOAD, root)


def list_clips(root: Path, settings: Folder) -> Listing:
    entries, notes = gather(_DOWNLOAD, root, videos_in(root), by_class_folder(root, _LABELS))
    return Listing(entries, notes + compare_classes(entries, 1000, 1000))
