"""What an MP4 shows of the program that wrote it."""

from pathlib import Path
from typing import NamedTuple

import av

from vdlib.errors import VideoError
from vdlib.video.open import open_video
from vdlib.video.write import TIME_BASE

_X264_SETTINGS = b"x264 - core", b" subme=2 ", b" threads=1 ", b" crf=20.0 "


class Origin(NamedTuple):
    comment: str = ""
    matches_encoder: bool = False  # whether it has the settings of `write_timed`


def read_origin(path: Path) -> Origin:
    """Decodes nothing. A file that is not a readable video has the empty origin."""
    try:
        with open_video(path, decodes=False) as source:
            metadata = source.container.metadata
            matches = "encoder" not in metadata and source.stream.time_base == TIME_BASE
            if matches:
                packet = bytes(next(source.container.demux(source.stream), b""))
                matches = all(setting in packet for setting in _X264_SETTINGS)
            return Origin(metadata.get("comment", ""), matches)
    except (VideoError, av.FFmpegError):
        return Origin()
