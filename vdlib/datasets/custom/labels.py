"""What the names of classes and of splits mean."""

import json
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from vdlib.errors import InputError
from vdlib.params import CustomParams

IGNORED = -1  # a label beside 0 and 1

_VIOLENT = (
    "violent", "violence", "fight", "fights", "fighting", "assault", "assaults", "aggression",
    "aggressive",
)  # fmt: skip
_CALM = ("normal", "normals", "calm", "peaceful", "safe")
KNOWN_CLASSES = {
    name + ending: label
    for label, names in [
        (1, _VIOLENT),
        (0, _CALM),
        (0, [negation + name for negation in ("no", "non", "not") for name in _VIOLENT]),
    ]
    for name in names
    for ending in ("", "videos", "clips")
}
CODES = {"1": 1, "true": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "no": 0, "n": 0}
SPLITS = {
    "train": "train", "training": "train", "trainset": "train", "trainingset": "train",
    "val": "val", "valid": "val", "validation": "val", "valset": "val", "validationset": "val",
    "dev": "val", "test": "test", "testing": "test", "testset": "test", "testingset": "test",
}  # fmt: skip


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name less its case and separators. A number keeps its sign, and 01 and 1.0 are 1."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    if number := re.fullmatch(r"(-?[0-9]{1,18})(?:[.,]0+)?", name):
        return str(int(number[1]))
    if re.fullmatch(r"[-0-9.,]+", name):
        return name
    return re.sub(r"[\s_.\-\u2010-\u2015]", "", name)


def classes_of(settings: CustomParams) -> dict[str, int]:
    """The label of each name's key: ours, overruled by the user's."""
    labels = {"violent": 1, "non_violent": 0, "ignore": IGNORED}
    listed_in: dict[str, str] = {}
    for setting in labels:
        for name in getattr(settings, setting):
            if (other := listed_in.setdefault(key(str(name)), setting)) != setting:
                raise InputError(
                    f"{name!r} is in both datasets.custom.{other} and datasets.custom.{setting}. "
                    "Keep it in one."
                )
    return KNOWN_CLASSES | {name: labels[setting] for name, setting in listed_in.items()}


def how_to_map(names: Iterable[str]) -> str:
    # JSON is YAML too, and its quotes keep 1.0 or null a name.
    example = json.dumps(next(iter(names)), ensure_ascii=False)
    return (
        "List each name in params.yaml under datasets.custom.violent, datasets.custom.non_violent "
        f"or, to leave its videos out, datasets.custom.ignore, in the form [{example}]."
    )
