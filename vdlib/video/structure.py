"""Check the framing of a container. FFmpeg steps over holes, and takes any end for the end."""

import os
import struct
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import BinaryIO

_SPAN_BYTES = 1 << 17  # more than the longest Ogg page, MPEG-PS packet or ASF packet


def is_broken(path: Path, container_format: str) -> bool:
    """Whether the file is cut or has a hole. False also for a format that cannot tell."""
    if container_format not in _CHECKS:
        return False
    with path.open("rb") as file:
        return _CHECKS[container_format](file, file.seek(0, os.SEEK_END))


def avi_is_short(path: Path) -> bool:
    """Whether an AVI is shorter than it says. What is missing may be only its index."""
    with path.open("rb") as file:
        return 8 + int.from_bytes(_read(file, 4, 4), "little") > file.seek(0, os.SEEK_END)


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(max(offset, 0))
    return file.read(count)


def _first_bytes(file: BinaryIO, start: int, step: int, count: int) -> set[int]:
    """The values that `count` packets of `step` bytes begin with."""
    batch, found = max(1, _SPAN_BYTES // step), set[int]()
    for done in range(0, count, batch):
        found.update(_read(file, start + done * step, min(batch, count - done) * step)[::step])
    return found


def _mp4(file: BinaryIO, size: int) -> bool:
    """Fragments must be whole. An unfragmented file is checked against its index instead."""
    offset, fragmented, kind = 0, False, b""
    while offset < size and kind != b"mfra":
        box = _read(file, offset, 16)
        length, kind = int.from_bytes(box[:4]), box[4:8]
        length = int.from_bytes(box[8:]) if length == 1 else length
        fragmented |= kind == b"moof"
        if length == 0 and kind == b"mdat":  # it runs to the end of the file
            return False
        if length < 8 or offset + length > size:
            return fragmented and kind != b"mfra"
        offset += length
    return kind == b"moof"


def _transport_stream(file: BinaryIO, size: int) -> bool:
    """Whole packets, each starting with G: of 188 bytes, or with M2TS's prefix, or a checksum."""
    head = _read(file, 0, 2048)
    for start, step in product(range(204), (188, 192, 204)):
        if set(head[start::step]) == set(b"G"):
            count, rest = divmod(size - start + (4 if step == 192 else 0), step)
            return rest > 0 or _first_bytes(file, start, step, count) != set(b"G")
    return True


def _program_stream(file: BinaryIO, size: int) -> bool:
    """Each packet begins where the one before it ends, and the last ends with the file."""
    offset = max(_read(file, 0, _SPAN_BYTES).find(b"\0\0\1\xba"), 0)
    while offset < size:
        head = _read(file, offset, 20)
        if head == bytes(20) and _read(file, offset + 20, 3) in (b"", b"\0\0\1"):
            offset += 20  # a Video CD's padding
        elif head.startswith(b"\0\0\1\xb9"):  # the end code
            offset += 4
        elif len(head) < 6 or not head.startswith(b"\0\0\1"):
            return True
        elif head[3] == 0xBA:  # a pack header, of MPEG-2 or of MPEG-1
            offset += 14 + (head[:14][-1] & 7) if head[4] >> 6 == 1 else 12
        else:
            offset += 6 + int.from_bytes(head[4:6])
    return offset > size


def _flv(file: BinaryIO, size: int) -> bool:
    """Every tag is followed by its length."""
    length = int.from_bytes(_read(file, size - 4, 4))
    return int.from_bytes(_read(file, size - 4 - length + 1, 3)) + 11 != length


def _ogg(file: BinaryIO, size: int) -> bool:
    """The last page is whole, and marked as the last."""
    tail = _read(file, size - _SPAN_BYTES, _SPAN_BYTES)
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < 27 or not page[5] & 4:
        return True
    return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _asf(file: BinaryIO, size: int) -> bool:
    """The data object, which follows the header object, holds all the packets it counts."""
    start = min(int.from_bytes(_read(file, 16, 8), "little"), size)
    length, count = struct.unpack("<16xQ16xQ2x", _read(file, start, 50).ljust(50, b"\0"))
    if start + length > size:
        return True
    if not 0 < count <= length - 50:  # a live recording leaves both blank
        return False
    firsts = _first_bytes(file, start + 50, (length - 50) // count, count)
    return 0x82 in firsts and len(firsts) > 1  # the mark of error correction: on all, or on none


def _gif(file: BinaryIO, size: int) -> bool:
    """The last block is closed and followed by the trailer."""
    return not _read(file, size - 16, 16).rstrip(b"\0\r\n").endswith(b"\0;")


def _mjpeg(file: BinaryIO, size: int) -> bool:
    return b"\xff\xd9" not in _read(file, size - 128, 128)


def _ends_in_zeros(file: BinaryIO, size: int) -> bool:
    """Room was set aside for a download that never finished."""
    return not any(_read(file, size - 64, 64))


_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "mov": _mp4,
    "mpegts": _transport_stream,
    "mpeg": _program_stream,
    "flv": _flv,
    "ogg": _ogg,
    "asf": _asf,
    "gif": _gif,
    "mjpeg": _mjpeg,
    "jpeg_pipe": _mjpeg,
    "h264": _ends_in_zeros,
    "hevc": _ends_in_zeros,
}
