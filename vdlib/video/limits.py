"""The limit on frame size, and the wording of refusals and warnings, for files and folders."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from vdlib.errors import VideoError, VideoWarning

MAX_SIDE_PX = 8192
TOO_LARGE = f"its frames are larger than the limit of {MAX_SIDE_PX} px on a side"


@dataclass(frozen=True)
class Loss:
    """A stretch that could not be read as it should. A time that is unknown is None."""

    start_s: float | None
    end_s: float | None
    cause: str


def refusal(path: Path | str, cause: str) -> VideoError:
    return VideoError(f"Cannot read {path}: {cause}.", cause)


def warn(path: Path, cause: str) -> None:
    warnings.warn(VideoWarning(f"{path}: {cause}.", cause), stacklevel=2)


def refuse_if_too_large(path: Path | str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX:
        raise refusal(path, f"{TOO_LARGE} ({width}x{height})")
