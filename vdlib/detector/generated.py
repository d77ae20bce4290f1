"""Recognition of the videos that vdlib writes: saved clips and explained videos."""

import re
from collections.abc import Iterable
from pathlib import Path

from vdlib.video.origin import read_origin

SHEET = "labels.csv"  # in every directory of saved clips
CLIP_COMMENT = "vdlib clip"
EXPLAINED_SUFFIX = ".explained.mp4"
CLIP_NAME = re.compile(
    r"(?:(?P<source>.*)_)?"
    r"(?:(?P<offset>\d+_\d\d_\d\d_\d)|(?P<date>\d{4}_\d\d_\d\d)T(?P<time>\d\d_\d\d_\d\d))"
    r"_(?P<pixel_digest>[0-9a-f]{12})\.mp4"
)
_EXPLAINED_COMMENT = "vdlib explain"


def _read_comment(path: Path) -> str:
    """For an output without a comment, it is inferred from the name and the encoder's settings."""
    if path.suffix.lower() != ".mp4":
        return ""
    comment, matches_encoder = read_origin(path)
    if matches_encoder and not comment:
        if CLIP_NAME.fullmatch(path.name):
            return CLIP_COMMENT
        if path.name.endswith(EXPLAINED_SUFFIX):
            return _EXPLAINED_COMMENT
    # An editor may copy the comment to a video that also contains other footage.
    return comment if matches_encoder else ""


def is_saved_clip(path: Path) -> bool:
    return _read_comment(path) == CLIP_COMMENT


def is_generated(path: Path) -> bool:
    return _read_comment(path).startswith((CLIP_COMMENT, _EXPLAINED_COMMENT))


def format_explained_comment(source_ids: Iterable[str]) -> str:
    return " ".join([_EXPLAINED_COMMENT, *source_ids])


def read_explained_source_ids(path: Path) -> list[str] | None:
    """None if `path` is not an explained video, and empty if its source is unknown."""
    comment = _read_comment(path)
    if not comment.startswith(_EXPLAINED_COMMENT):
        return None
    return comment.removeprefix(_EXPLAINED_COMMENT).split()
