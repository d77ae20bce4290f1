"""Download and demux the segments of an HLS playlist, and account for each one that is missing."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import dropwhile
from math import inf
from statistics import fmean

import av
from av.video.codeccontext import VideoCodecContext
from cachetools import LRUCache, cached
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from vdlib.errors import VideoError
from vdlib.video.stream import connect
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.http_client import HttpClient, TransientHttpError, resolve_reference
from vdlib.video.stream.playlist import (
    MAX_PLAYLIST_BYTES,
    Playlist,
    Resource,
    Segment,
    parse_playlist,
)

MISSING_SEGMENT = "a playlist segment is missing"
EXPIRED = "it expired before it was downloaded"
RETRY_DELAYS_S = (0.2, 0.6)

_MAX_SEGMENT_BYTES = 256_000_000
_LIVE_START_SEGMENT_COUNT = 2
_MIN_RELOAD_INTERVAL_S = 0.1


@dataclass(frozen=True)
class DemuxedSegment:
    segment: Segment
    decoder: VideoCodecContext
    packets: list[av.Packet]
    timestamps_s: list[float]  # each packet's PTS
    overdue_after_s: float  # a time on `now_s`; due before it, the segment was published late


@dataclass(frozen=True)
class MissingSegments:
    duration_s: float
    cause: str


@dataclass
class PlaylistCursor:
    """Outlives a connection, so that a stalled playlist's last segments are not played again."""

    sequence_number: int | None = None  # of the last segment that was loaded


def _decrypt(data: bytes, key: bytes, iv: bytes) -> bytes:
    try:
        decryptor = Cipher(algorithms.AES128(key), modes.CBC(iv)).decryptor()
        unpadder = padding.PKCS7(128).unpadder()
        return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
    except ValueError:
        raise VideoError("it cannot be decrypted with its key") from None


def _get_timestamps_s(packets: list[av.Packet], tick_s: float, duration_s: float) -> list[float]:
    """Each packet's PTS. A packet without one follows its predecessor at the mean frame rate."""
    timestamps_s: list[float] = []
    for packet in packets:
        if packet.pts is not None:
            timestamps_s.append(packet.pts * tick_s)
        else:
            timestamps_s.append(timestamps_s[-1] + duration_s / len(packets) if timestamps_s else 0)
    return timestamps_s


def _select_initial_segments(playlist: Playlist) -> list[Segment]:
    if playlist.is_finished:
        return playlist.segments
    # Servers pad a new live playlist with gaps, which precede the start of the scan.
    last_segments = playlist.segments[-_LIVE_START_SEGMENT_COUNT:]
    return list(dropwhile(lambda segment: segment.is_gap, last_segments))


class SegmentLoader:
    """Follows one playlist to its end, or until `stop` is set."""

    def __init__(
        self, client: HttpClient, playlist: Playlist, cursor: PlaylistCursor, stop: threading.Event
    ) -> None:
        self._client, self._playlist, self._cursor, self._stop = client, playlist, cursor, stop
        self._download_shared = cached(LRUCache(4))(self._download)  # keys and init sections
        self._overdue_after_s = -inf

    def iterate_segments(self) -> Iterator[DemuxedSegment | MissingSegments]:
        """Raises VideoError if no segment can be read, or a live playlist stalls or restarts."""
        if variant_uri := self._playlist.variant_uri:
            self._playlist = self._load_playlist(resolve_reference(self._playlist.url, variant_uri))
        next_number, has_video, cause = None, False, None
        loaded_s = progress_s = now_s()
        while not self._stop.is_set():
            playlist = self._playlist
            segments = playlist.segments
            if next_number is not None:
                segments = [s for s in segments if s.sequence_number >= next_number]
                if segments and (expired_count := segments[0].sequence_number - next_number):
                    mean_duration_s = fmean(segment.duration_s for segment in playlist.segments)
                    yield MissingSegments(expired_count * mean_duration_s, EXPIRED)
            else:
                segments = _select_initial_segments(playlist)
                numbers = [segment.sequence_number for segment in segments]
                last_number = self._cursor.sequence_number
                if last_number is not None and last_number in numbers:
                    segments = segments[numbers.index(last_number) + 1 :]
                    next_number, has_video = last_number + 1, True
            for segment in segments:
                if self._stop.is_set():
                    return
                try:
                    demuxed = self._retry(self._load_segment, segment)
                except VideoError as error:
                    yield MissingSegments(segment.duration_s, cause := error.cause)
                else:
                    yield demuxed
                    self._cursor.sequence_number = segment.sequence_number
                    has_video, cause, progress_s = True, None, now_s()
                next_number = segment.sequence_number + 1
            if not has_video and (cause or playlist.is_finished):
                raise VideoError(cause or "the playlist has no segments")
            if playlist.is_finished:
                return
            timeout_s = max(connect.PLAYLIST_STALL_S, 3 * playlist.target_duration_s)
            if now_s() - progress_s > timeout_s:
                raise VideoError(cause or f"it stalled: no segment came for {timeout_s:.0f} s")
            self._overdue_after_s = loaded_s - playlist.target_duration_s
            self._stop.wait(max(_MIN_RELOAD_INTERVAL_S, playlist.target_duration_s / 2))
            try:
                self._reload_playlist()
                loaded_s = now_s()
            except TransientHttpError as error:
                cause = error.cause

    def _retry[T, R](self, function: Callable[[T], R], argument: T) -> R:
        for delay_s in RETRY_DELAYS_S:
            try:
                return function(argument)
            except TransientHttpError:
                if self._stop.wait(delay_s):
                    raise
        return function(argument)

    def _load_playlist(self, url: str) -> Playlist:
        with closing(self._retry(self._client.open_url, url)) as response:
            return parse_playlist(response.url, response.read_body(MAX_PLAYLIST_BYTES))

    def _reload_playlist(self) -> None:
        previous, current = self._playlist.segments, self._load_playlist(self._playlist.url)
        if previous and not current.segments and not current.is_finished:
            return  # the server is rewriting the file
        numbers = [segment.sequence_number for segment in current.segments]
        if previous and numbers and numbers[-1] < previous[0].sequence_number:
            raise VideoError("the playlist restarted")
        self._playlist = current

    def _download(self, resource: Resource) -> bytes:
        url = resolve_reference(self._playlist.url, resource.uri)
        return self._client.download(url, _MAX_SEGMENT_BYTES, resource.byte_range)

    def _decrypt_resource(self, resource: Resource, data: bytes) -> bytes:
        if not (encryption := resource.encryption):
            return data
        if encryption.method != "AES-128":
            raise VideoError("its encryption method is not supported; only AES-128 is")
        key = self._download_shared(Resource(encryption.key_uri, None, None))
        return _decrypt(data, key, encryption.iv)

    def _load_segment(self, segment: Segment) -> DemuxedSegment:
        if segment.is_gap:
            raise VideoError("the server marks it as a gap")
        if segment.is_discontinuity:  # a restarted encoder may reuse the URIs
            self._download_shared.cache_clear()
        data = self._decrypt_resource(segment.media, self._download(segment.media))
        if section := segment.init_section:
            header = self._download_shared(section)
            # A key applies to the init section only if it precedes it, which the parser discards.
            is_transport_stream = header[::188] == b"G" * (len(header) // 188)
            is_plaintext = header[4:8] in (b"ftyp", b"moov") or is_transport_stream
            data = (header if is_plaintext else self._decrypt_resource(section, header)) + data
        try:
            with connect.open_bytes(io.BytesIO(data)) as container:
                stream = connect.select_video_stream(container)
                packets = [
                    packet
                    for packet in connect.iterate_packets(container, self._stop)
                    if packet.size and packet.stream_index == stream.index
                ]
                decoder, tick_s = stream.cctx, float(stream.time_base or 0)
        except av.FFmpegError:
            packets = []
        if not packets:
            raise VideoError(connect.NOT_VIDEO)
        timestamps_s = _get_timestamps_s(packets, tick_s, segment.duration_s)
        return DemuxedSegment(segment, decoder, packets, timestamps_s, self._overdue_after_s)
