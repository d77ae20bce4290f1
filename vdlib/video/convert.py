"""From a decoded frame to an upright RGB picture of a wanted size."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from vdlib.video.limits import MAX_SIDE_PX, refusal
from vdlib.video.open import complaints

Converter = Callable[[av.VideoFrame], NDArray[np.uint8]]


def _orientation(frame: av.VideoFrame) -> tuple[bool, int]:
    """Whether to flip top and bottom, and the anticlockwise quarter turns to make after that."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return False, 0
    # The angle alone reads a mirror as a turn.
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    if a * d == b * c:  # a blank matrix has no angle
        return False, 0
    return a * d < b * c, round(frame.rotation / 90) % 4


def display_size(stream: VideoStream, frame: av.VideoFrame) -> tuple[int, int]:
    """Height and width with square pixels, upright and within the limit."""
    height, width = frame.height, frame.width * float(stream.sample_aspect_ratio or 1)
    scale = min(1, MAX_SIDE_PX / width)
    height, width = max(1, round(height * scale)), max(1, round(width * scale))
    return (width, height) if _orientation(frame)[1] % 2 else (height, width)


def converter(path: Path | str, first: av.VideoFrame, size: tuple[int, int]) -> Converter:
    """Return a function from a decoded frame to its upright RGB picture."""
    flipped, turns = _orientation(first)
    height, width = size[::-1] if turns % 2 else size
    reformatter = VideoReformatter()

    def to_rgb(frame: av.VideoFrame) -> av.VideoFrame:
        # A colour matrix that swscale does not know is better guessed than refused.
        for matrix in (None, Colorspace.DEFAULT):
            with suppress(av.FFmpegError), complaints():  # or another thread would print them
                # swscale widens its bilinear filter when shrinking, so it does not alias.
                return reformatter.reformat(
                    frame, width, height, "rgb24", matrix, matrix, Interpolation.BILINEAR, threads=1
                )
        raise refusal(path, "its colours cannot be converted to RGB")

    def convert(frame: av.VideoFrame) -> NDArray[np.uint8]:
        converted = to_rgb(frame)
        rgb = converted.to_ndarray()
        # Damaged frames show what a decoder's buffer last held, so a caller must not keep one.
        rgb = rgb.copy() if converted is frame else rgb
        rgb = rgb[::-1] if flipped else rgb
        return np.ascontiguousarray(np.rot90(rgb, turns) if turns else rgb, dtype=np.uint8)

    return convert
