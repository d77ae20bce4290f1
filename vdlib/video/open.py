"""Open a video file with FFmpeg and choose its stream, or say why that cannot be done."""

import io
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import av.logging
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from vdlib.video.limits import MAX_SIDE_PX, refusal, refuse_if_too_large

Log = list[tuple[int, str, str]]  # level, sender, message

# The margin is for the padding that decoders add before they check.
DECODER_OPTIONS = {"threads": "1", "max_pixels": str((MAX_SIDE_PX + 64) ** 2)}
_CONTAINER_OPTIONS = {"protocol_whitelist": "none"}  # a playlist cannot be followed anywhere
_MPEGTS_OPTIONS = {"merge_pmt_versions": "1"}  # joined recordings may renumber their streams
_UNDECODED = {"codec_whitelist": "none", "fpsprobesize": "0"}
_ARTWORK = Disposition.attached_pic | Disposition.timed_thumbnails
_FALLBACK_FPS = 25.0
MAX_FPS = 1000  # a "rate" from here up is the tick of the container's clock
_PACKETS_TO_FIND_SIZE = 8

_log_lock = threading.Lock()
_log_settings: list[tuple[int | None, bool]] = []


@dataclass(frozen=True)
class Source:
    """An open video, with what FFmpeg logged while opening it."""

    path: Path
    container: InputContainer
    stream: VideoStream
    log: Log

    @property
    def format(self) -> str:
        """FFmpeg's first name for the container: `mov` covers MP4, and `matroska` WebM."""
        return self.container.format.name.split(",")[0]

    @property
    def fps(self) -> float:
        rates = [self.stream.guessed_rate, self.stream.average_rate]
        if self.format == "mov":  # only MP4 measures its average; a raw stream always claims 25
            rates.reverse()
        elif self.format == "mpeg":  # not every frame has a stamp, which misleads the guess
            rates.insert(0, self.stream.cctx.framerate)
        return next((float(r) for r in rates if r and 0 < r < MAX_FPS), _FALLBACK_FPS)

    @property
    def start_s(self) -> float:
        """How long after the file's start, by a player's clock, the picture begins."""
        own_s = (self.stream.start_time or 0) * float(self.stream.time_base or 0)
        return max(0.0, round(own_s - (self.container.start_time or 0) / av.time_base, 3))


class _File(io.FileIO):
    """A file as FFmpeg expects one: a seek to a garbled offset fails without raising."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


@contextmanager
def complaints() -> Iterator[Log]:
    """Collect what FFmpeg logs on this thread: much damage is reported in no other way."""
    with _log_lock:
        _log_settings.append((av.logging.get_level(), av.logging.get_skip_repeated()))
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        # The settings are the whole process's; the last thread out restores the first one's.
        with _log_lock:
            level, skip_repeated = _log_settings.pop()
            # Not None: PyAV 19 crashes if that is set while another thread is logging.
            av.logging.set_level(av.logging.PANIC if level is None else level)
            av.logging.set_skip_repeated(skip_repeated)


def refused_sizes(log: Log) -> set[tuple[int, int]]:
    """The (width, height) over the limit that a decoder declined to allocate."""
    found = (re.match(r"(?:Picture|Frame) size (\d+)x(\d+) ", message) for *_, message in log)
    sizes = {(int(size[1]), int(size[2])) for size in found if size}
    return {size for size in sizes if max(size) > MAX_SIDE_PX}


@contextmanager
def open_video(path: Path, decodes: bool = True) -> Iterator[Source]:
    """Unless it `decodes`, only packets can be read, and opening takes a fraction of the time."""
    with ExitStack() as stack:
        try:
            if not path.is_file():
                raise refusal(path, _why_not_file(path))
            file = stack.enter_context(_File(path))
            head = file.read(512)
        except OSError as error:
            raise refusal(path, str(error.strerror).lower()) from error
        if not head:
            raise refusal(path, "the file is empty")
        # With no extension to go by, the same bytes are read alike under any name.
        file.name = ""
        for size in _declared_sizes(file) if decodes else ():
            refuse_if_too_large(path, *size)
        try:
            with complaints() as log:
                container = stack.enter_context(
                    _open_container(file, **{} if decodes else _UNDECODED)
                )
        except (av.FFmpegError, OSError) as error:
            raise refusal(path, _why_not_video(head)) from error
        stream = main_stream(container)
        if stream is None:
            sound = bool(container.streams.audio)
            raise refusal(path, "there is no video stream" if sound else _why_not_video(head))
        if stream.cctx is None:
            raise refusal(path, "its video codec is not supported, or its header is damaged")
        stream.cctx.options = dict(DECODER_OPTIONS)
        log = [line for line in log if decodes or "whitelist" not in line[2]]
        yield Source(path, container, stream, log)


def _open_container(file: _File, **options: str) -> InputContainer:
    def open_with(container_options: dict[str, str]) -> InputContainer:
        file.seek(0)
        return av.open(file, "r", None, DECODER_OPTIONS, _CONTAINER_OPTIONS | container_options)

    container = open_with(options)
    if container.format.name != "mpegts":
        return container
    container.close()  # PyAV warns of an option that the demuxer lacks, so the format comes first
    return open_with(options | _MPEGTS_OPTIONS)


def moving_streams(container: InputContainer) -> list[VideoStream]:
    return [s for s in container.streams.video if not s.disposition & _ARTWORK and s.frames != 1]


def main_stream(container: InputContainer) -> VideoStream | None:
    """Choose as a player does: a moving picture, marked as the default, the largest, the first."""

    def rank(stream: VideoStream) -> tuple[bool, bool, bool, int]:
        known = stream.cctx is not None
        default = bool(stream.disposition & Disposition.default)
        return (
            known,
            stream.frames != 1,
            default,
            stream.cctx.width * stream.cctx.height if known else 0,
        )

    streams = (s for s in container.streams.video if not s.disposition & _ARTWORK)
    return max(streams, key=rank, default=None)


def _declared_sizes(file: _File) -> set[tuple[int, int]]:
    """Frame sizes found with nothing allocated; an ordinary opening decodes the first frames."""
    with (
        complaints() as log,
        suppress(av.FFmpegError, OSError, IndexError),
        _open_container(file, **_UNDECODED) as container,
    ):
        stream = main_stream(container)
        if stream is not None and stream.cctx is not None:
            if stream.cctx.width:
                return {(stream.cctx.width, stream.cctx.height)}
            # Only the codec knows, and a decoder allowed one pixel says what it would need.
            stream.cctx.options = {**DECODER_OPTIONS, "max_pixels": "1"}
            for packet in islice(container.demux(stream), _PACKETS_TO_FIND_SIZE):
                with suppress(av.FFmpegError):
                    stream.cctx.decode(packet)
                if any(" size " in message and "exceeds" in message for *_, message in log):
                    break
    return refused_sizes(log)


def _why_not_file(path: Path) -> str:
    if path.is_dir():
        return "it is a folder with no pictures in it, not a video"
    return "it is not a regular file" if path.exists() else "the file does not exist"


def is_text(head: bytes) -> bool:
    return all(byte >= 32 or byte in b"\t\n\r" for byte in head) and b"\xff" not in head


def _why_not_video(head: bytes) -> str:
    if head[4:8] == b"ftyp":
        return "the MP4 is incomplete: its index (moov atom) is missing or damaged"
    if is_text(head):
        return "it is text, such as a web page or a playlist, not a video"
    return "it is not a video, or its header is damaged"
