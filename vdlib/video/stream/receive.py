"""A thread that keeps reading one connection, however slowly its packets are decoded."""

import threading
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import av
import av.logging
from av.container import InputContainer
from av.format import Flags
from av.video.codeccontext import VideoCodecContext

from vdlib.addresses import is_address
from vdlib.errors import VideoError
from vdlib.video.limits import Loss
from vdlib.video.stream import connect
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.http_client import HttpClient, HttpError, Response
from vdlib.video.stream.playback import TICK_S, Player
from vdlib.video.stream.playlist import MAX_PLAYLIST_BYTES, parse_playlist
from vdlib.video.stream.probe import BodyKind, probe_body
from vdlib.video.stream.segments import PlaylistCursor, SegmentLoader

NOT_LIVE = "it is a file, not a live stream, and was unavailable at the start; scan it again"

_MAX_BYTES = 64_000_000
_MAX_PACKETS = 2000


@dataclass(frozen=True)
class Track:
    """What decoding needs to know. It outlives the connection."""

    decoder: VideoCodecContext
    tick_s: float | None  # None if its stamps are made up, as MJPEG's are
    opened_s: float


class Arrival(NamedTuple):
    packet: av.Packet
    track: Track
    time_s: float
    after_gap: bool  # packets before it were thrown away


@dataclass
class _BodyReader:
    """A response body as a file for FFmpeg. PyAV prints exceptions that `read` raises."""

    response: Response
    head: bytes

    def read(self, size: int) -> bytes:
        if self.head:
            chunk, self.head = self.head[:size], self.head[size:]
            return chunk
        try:
            return self.response.read_chunk(size)
        except HttpError:
            self.response.close()
            return b""


@dataclass(eq=False)
class Receiver:
    source: str = field(repr=False)
    cursor: PlaylistCursor
    is_open: bool = False
    is_playlist: bool = False  # it enforces its own timeouts, and its times are on `now_s`
    ending: str | None = None  # why no more will come; empty at the end of a recording
    stop: threading.Event = field(default_factory=threading.Event)
    _held: deque[Arrival | Loss] = field(default_factory=deque)
    _bytes: int = 0
    _packet_count: int = 0
    _changed: threading.Condition = field(default_factory=threading.Condition)

    def __post_init__(self) -> None:
        # A daemon, since nothing can call a thread back from a read in FFmpeg.
        self.thread = threading.Thread(target=self._run, name="vd-receive", daemon=True)
        self.thread.start()

    def take(self, wait_s: float) -> Arrival | Loss | str | None:
        """The oldest packet, or else the ending, or None if there is neither in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._held or self.ending is not None, wait_s)
            if not self._held:
                return self.ending
            if isinstance(item := self._held.popleft(), Arrival):
                self._bytes -= item.packet.size
                self._packet_count -= 1
            return item

    def _put_loss(self, loss: Loss) -> None:
        with self._changed:
            self._held.append(loss)
            self._changed.notify()

    def _put(self, packet: av.Packet, track: Track) -> None:
        with self._changed:
            if full := self._bytes > _MAX_BYTES or self._packet_count >= _MAX_PACKETS:
                self._held = deque(item for item in self._held if isinstance(item, Loss))
                self._bytes = self._packet_count = 0
            self._held.append(Arrival(packet, track, now_s(), full))
            self._bytes += packet.size
            self._packet_count += 1
            self._changed.notify()

    def _run(self) -> None:
        ending = "it cannot be read"
        try:
            # If FFmpeg's log has been turned on, it holds the address.
            with av.logging.Capture() as log:
                ending = self._read_source(log)
        except av.FFmpegError as error:
            ending = connect.cause_of(error, self.source)
        except VideoError as error:
            ending = error.cause
        except Exception as error:  # its text might hold the address
            ending = f"it cannot be read ({type(error).__name__})"
        finally:
            with self._changed:
                self.ending = ending
                self._changed.notify()

    def _read_source(self, log: list) -> str:
        if not is_address(self.source):
            return self._read_container(connect.open_camera(self.source), log)
        if not connect.is_http(url := connect.resolve_url(self.source)):
            return self._read_container(connect.open_rtsp(url), log)
        client = HttpClient(connect.OPEN_S)
        with closing(client.open_url(url)) as response:
            kind, head = probe_body(response)
            if kind is BodyKind.FILE:  # playing it in real time could drop frames
                return NOT_LIVE
            if kind is BodyKind.STREAM:
                demuxer = "mpjpeg" if response.is_multipart else None
                container = connect.open_bytes(_BodyReader(response, head), demuxer)
                return self._read_container(container, log)
            playlist = parse_playlist(response.url, head + response.read_body(MAX_PLAYLIST_BYTES))
        return self._read_playlist(SegmentLoader(client, playlist, self.cursor, self.stop))

    def _read_playlist(self, loader: SegmentLoader) -> str:
        self.is_playlist, track = True, None
        for item in Player(self.stop).play(loader):
            if isinstance(item, Loss):
                self._put_loss(item)
                continue
            if not track or track.decoder is not item.decoder:
                track = Track(item.decoder, TICK_S, now_s())
            self._put(item.packet, track)
        return ""

    def _read_container(self, container: InputContainer, log: list) -> str:
        with container:
            stream, demuxer = connect.select_video_stream(container), container.format
            unstamped = Flags.no_timestamps in Flags(demuxer.flags) or "jpeg" in demuxer.name
            tick_s = None if unstamped or not stream.time_base else float(stream.time_base)
            self.is_open, track = True, Track(stream.cctx, tick_s, now_s())
            for packet in connect.iterate_packets(container, self.stop):
                log.clear()
                if packet.size and packet.stream_index == stream.index:
                    self._put(packet, track)
        return "the stream ended"
