"""Parse an HLS playlist (RFC 8216) into what is needed to download its segments."""

from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import m3u8

from vdlib.errors import VideoError

MAX_PLAYLIST_BYTES = 32_000_000


@dataclass(frozen=True)
class Encryption:
    method: str
    key_uri: str = field(repr=False)
    iv: bytes


@dataclass(frozen=True)
class Resource:
    uri: str = field(repr=False)  # relative to the playlist
    byte_range: range | None
    encryption: Encryption | None = field(compare=False)


@dataclass(frozen=True)
class Segment:
    sequence_number: int
    duration_s: float
    media: Resource
    init_section: Resource | None
    is_discontinuity: bool
    is_gap: bool


@dataclass(frozen=True)
class Playlist:
    url: str = field(repr=False)
    variant_uri: str | None = field(repr=False)  # of a master playlist: its largest variant
    segments: list[Segment]
    target_duration_s: float
    is_finished: bool


def _parse_byte_range(text: str | None, default_offset: int) -> range | None:
    if not text:
        return None
    length, _, offset = text.partition("@")
    start = int(offset or default_offset)
    return range(start, start + int(length))


def _parse_encryption(key: dict[str, str] | None, sequence_number: int) -> Encryption | None:
    if not key or key["method"] == "NONE":
        return None
    iv = int(key["iv"], 16) if "iv" in key else sequence_number
    return Encryption(key["method"], key["uri"], iv.to_bytes(16))


def _parse_segments(data: dict[str, Any]) -> list[Segment]:
    segments, next_offset = [], 0
    # An entry without a URI is the partial segment of a low-latency playlist.
    entries = (entry for entry in data["segments"] if "uri" in entry)
    for number, entry in enumerate(entries, data["media_sequence"] or 0):
        if not (isfinite(duration_s := entry["duration"]) and duration_s >= 0):
            raise ValueError(duration_s)
        byte_range = _parse_byte_range(entry.get("byterange"), next_offset)
        next_offset = byte_range.stop if byte_range else 0
        encryption, init_section = _parse_encryption(entry.get("key"), number), None
        if section := entry.get("init_section"):
            section_range = _parse_byte_range(section.get("byterange"), 0)
            init_section = Resource(section["uri"], section_range, encryption)
        media = Resource(entry["uri"], byte_range, encryption)
        flags = entry["discontinuity"], bool(entry["gap_tag"])
        segments.append(Segment(number, duration_s, media, init_section, *flags))
    return segments


def _rank_variant(variant: dict[str, Any]) -> tuple[int, int]:
    attributes = variant["stream_info"]
    width, height = attributes.get("resolution", "0x0").strip('"').lower().split("x")
    return int(width) * int(height), attributes.get("bandwidth", 0)


def _skip_target_duration(line: str, *_: object) -> bool:
    """The parser rejects a fractional value, which some servers write."""
    return line.startswith("#EXT-X-TARGETDURATION")


def parse_playlist(url: str, body: bytes) -> Playlist:
    try:
        data = m3u8.parse(body.decode("utf-8-sig", "surrogateescape"), False, _skip_target_duration)
        variant: dict[str, Any] = max(data["playlists"], key=_rank_variant, default={})
        segments = _parse_segments(data)
    except (ValueError, LookupError, TypeError, OverflowError):
        raise VideoError("the playlist is malformed") from None
    target_duration_s = max((segment.duration_s for segment in segments), default=0) or 1.0
    is_finished = data["is_endlist"] or data["playlist_type"] == "vod"
    return Playlist(url, variant.get("uri"), segments, target_duration_s, is_finished)
