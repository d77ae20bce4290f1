"""RGB pictures to an H.264 MP4."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray

from vdlib.errors import VideoError

TIME_BASE = Fraction(1, 90_000)


def write_video(path: Path, frames: Iterable[NDArray[np.uint8]], fps: int) -> None:
    """Write RGB pictures of one even size as an H.264 MP4, the same bytes on any processor."""
    _write(path, enumerate(frames), fps, Fraction(1, fps), {})


def write_timed(
    path: Path, frames: Iterable[tuple[float, NDArray[np.uint8]]], fps: float, comment: str = ""
) -> None:
    """As `write_video`, of (seconds, picture) in rising order, for a browser to play at once.

    `fps` is the usual rate, which says how long the last picture is shown. `comment` is stored
    in the container's metadata.
    """
    ticks = ((round(time_s * TIME_BASE.denominator), picture) for time_s, picture in frames)
    rate = Fraction(fps).limit_denominator(1001)
    _write(path, ticks, rate, TIME_BASE, {"movflags": "+faststart"}, comment)


def _write(
    path: Path,
    frames: Iterable[tuple[int, NDArray[np.uint8]]],
    rate: int | Fraction,
    tick_s: Fraction,
    layout: Mapping[str, str],
    comment: str = "",
) -> None:
    frames = iter(frames)
    first = next(frames, None)
    if first is None:
        raise _unwritable(path, "there are no frames")
    height, width = first[1].shape[:2]
    if height % 2 or width % 2:
        raise _unwritable(path, f"height and width must be even, got {first[1].shape}")
    options = {"preset": "veryfast", "crf": "20", "x264-params": "cpu-independent=1"}
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
    reformatter, latest = VideoReformatter(), -1
    # Absolute, since a colon in a relative name is taken for a protocol.
    name, layout = str(path.absolute()), {"fflags": "+bitexact", **layout}
    with av.open(name, "w", "mp4", container_options=layout) as output:
        if comment:
            output.metadata["comment"] = comment
        stream = output.add_stream("libx264", rate=rate, options=options)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = height, width, "yuv420p"
        stream.cctx.thread_count, stream.cctx.time_base = 1, tick_s
        for index, (tick, picture) in enumerate(chain([first], frames)):
            if picture.shape != (height, width, 3):
                cause = f"frame {index} has shape {picture.shape}, not {(height, width, 3)}"
                raise _unwritable(path, cause)
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame = reformatter.reformat(frame, format="yuv420p", interpolation=exact, threads=1)
            frame.pts = latest = max(tick - first[0], latest + 1)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def _unwritable(path: Path, cause: str) -> VideoError:
    return VideoError(f"Cannot write {path}: {cause}.", cause)
