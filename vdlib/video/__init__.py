"""Videos to timed, upright RGB frames, and back. The only importer of av."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vdlib.arguments import (
    INDICES,
    PATH,
    ArgumentType,
    PathArgument,
    describe_value,
    require_instance,
    validate_arguments,
)
from vdlib.errors import InputError, VideoError, VideoWarning
from vdlib.video import folder
from vdlib.video.convert import converter, display_size
from vdlib.video.decode import count_frames, timed_frames
from vdlib.video.limits import MAX_SIDE_PX, Loss, refusal
from vdlib.video.open import moving_streams, open_video
from vdlib.video.write import write_timed, write_video
from vdlib.video_files import pictures_in

__all__ = [
    "MAX_SIDE_PX",
    "Header",
    "Loss",
    "Video",
    "VideoError",
    "VideoWarning",
    "iter_frames",
    "read_header",
    "read_length",
    "read_video",
    "write_timed",
    "write_video",
]


@dataclass(frozen=True)
class Header:
    """A video as displayed. `frames` is how many are stored; fewer may decode."""

    width: int
    height: int
    codec: str
    frames: int
    fps: float
    start_s: float = 0.0  # of the first frame, on the clock of a player
    other_tracks: int = 0  # of video, which are not read


@dataclass(frozen=True, eq=False)
class Video:
    """Frames (time x height x width x RGB) and when each is shown, counted from the first."""

    frames: NDArray[np.uint8]
    times_s: NDArray[np.float64]

    def __repr__(self) -> str:
        return f"Video(frames={self.frames.shape}, times_s={self.times_s.shape})"


@validate_arguments(path=PATH)
def read_video(path: PathArgument, size: tuple[int, int] | None = None) -> Video:
    """Read a whole video into memory, stretched to `size` (height, width) if given."""
    times_s, pictures = zip(*iter_frames(path, size), strict=True)
    return Video(np.stack(pictures), np.array(times_s, dtype=np.float64))


def read_length(path: Path) -> tuple[int, float]:
    """The frames that a video stores, and their rate as far as that shows with none decoded."""
    if pictures := _pictures(path):
        return len(pictures), folder.FPS
    with open_video(path, decodes=False) as source:
        return count_frames(source), source.fps


def read_header(path: Path) -> Header:
    """Look at a video, decoding only its start. Raises the VideoError that shows there."""
    if pictures := _pictures(path):
        width, height, codec = folder.describe(path, pictures)
        return Header(width, height, codec, len(pictures), folder.FPS)
    frames = read_length(path)[0]
    with open_video(path) as source:
        _, first = next(timed_frames(source))
        height, width = display_size(source.stream, first)
        others = sum(own.index != source.stream.index for own in moving_streams(source.container))
        codec = source.stream.cctx.name
        return Header(width, height, codec, frames, source.fps, source.start_s, others)


@validate_arguments(
    path=PATH,
    wanted=INDICES,
    when=ArgumentType("a function of a time", callable),
    losses=require_instance(list),
)
def iter_frames(
    path: PathArgument,
    size: tuple[int, int] | None = None,
    wanted: Container[int] | None = None,
    when: Callable[[float], bool] | None = None,
    losses: list[Loss] | None = None,
) -> Iterator[tuple[float, NDArray[np.uint8] | None]]:
    """Stream (seconds since the first frame, upright RGB picture) in display order, on one thread.

    Pictures are stretched to `size` (height, width), by default the display size of the first.
    A frame whose index is not in `wanted`, or whose time `when` turns down, is decoded but not
    converted: its picture is None. Damage gives one VideoWarning, after the last frame, unless
    there is a list `losses` to add it to as it is found.
    """
    if size is not None:
        _check_size(size)
    path = Path(path)

    def shown(index: int, time_s: float) -> bool:
        return (wanted is None or index in wanted) and (when is None or when(time_s))

    if pictures := _pictures(path):
        yield from folder.iter_frames(path, pictures, size, shown, losses)
        return
    with open_video(path) as source:
        for index, (time_s, frame) in enumerate(timed_frames(source, losses)):
            if index == 0:
                convert = converter(path, frame, size or display_size(source.stream, frame))
            yield time_s, convert(frame) if shown(index, time_s) else None


def _check_size(size: object) -> None:
    sides = size if isinstance(size, tuple | list) else ()
    if len(sides) != 2 or not all(
        isinstance(side, int | np.integer) and 1 <= side <= MAX_SIDE_PX for side in sides
    ):
        raise InputError(
            f"size must be (height, width), whole numbers from 1 to {MAX_SIDE_PX}; "
            f"got {describe_value(size)}."
        )


def _pictures(path: Path) -> list[Path]:
    try:
        return pictures_in(path)
    except OSError as error:
        raise refusal(path, str(error.strerror).lower()) from error
