"""Classify an HTTP response as a finite file, a playlist or an endless stream."""

from enum import Enum, auto

from vdlib.video.open import is_text
from vdlib.video.stream.http_client import HttpError, Response

_MIN_HEAD_BYTES = 16
_MAX_HEAD_BYTES = 4096


class BodyKind(Enum):
    FILE = auto()
    PLAYLIST = auto()
    STREAM = auto()


def _classify_head(head: bytes, has_length: bool, is_complete: bool) -> BodyKind | None:
    """None if more bytes are needed, which is never the case once the head `is_complete`."""
    content = head.lstrip(b"\xef\xbb\xbf\r\n ")
    if content.startswith(b"#EXTM3U"):
        return BodyKind.PLAYLIST
    if content.startswith(b"--"):  # a multipart boundary
        return BodyKind.STREAM
    if len(head) < _MIN_HEAD_BYTES and not is_complete:
        return None
    if head and is_text(head) and not head.startswith(b"YUV4MPEG"):
        if is_complete:
            raise HttpError("it is text, such as a web page, not a video")
        return None
    if has_length:
        return BodyKind.FILE
    if head[4:8] == b"ftyp" and b"mvex" not in head:  # only a fragmented MP4 can be endless
        return BodyKind.FILE if is_complete else None
    return BodyKind.STREAM


def probe_body(response: Response) -> tuple[BodyKind, bytes]:
    """The kind of the body, and the bytes that were consumed to determine it."""
    if response.is_multipart:
        return BodyKind.STREAM, b""
    head = b""
    while True:
        head += (chunk := response.read_chunk(_MAX_HEAD_BYTES - len(head)))
        is_complete = not chunk or len(head) == _MAX_HEAD_BYTES
        if kind := _classify_head(head, response.length_bytes is not None, is_complete):
            return kind, head
