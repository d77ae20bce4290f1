"""A live source as timed RGB frames, a connection at a time, never far behind the clock."""

import threading
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, cast

import av
import av.logging
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from vdlib.addresses import without_secrets
from vdlib.video.convert import converter, display_size
from vdlib.video.limits import MAX_SIDE_PX, Loss, refuse_if_too_large
from vdlib.video.stream.clock import Clock, now_s
from vdlib.video.stream.connect import NO_ANSWER, OPEN_S, STALL_S, failure
from vdlib.video.stream.receive import Arrival, Receiver, Track
from vdlib.video.stream.segments import PlaylistCursor

BEHIND = "the machine fell behind, and frames were dropped"
DAMAGED = "the stream is damaged"
RUSHED = "frames came faster than real time, and were not seen at their own speed"

_MAX_LAG_S = 1.0
_SETTLE_S = 0.2  # what arrives this soon after opening was waiting, and its time is unknown
_KEY_WAIT_S = 12.0  # longer than cameras wait between key frames; a few never mark them
_UNDECODABLE_S = 20.0
_POLL_S = 0.1
_MAX_STUCK = 3


class LiveFrame(NamedTuple):
    time_s: float
    picture: NDArray[np.uint8]
    source_size: tuple[int, int]  # the height and width that the source shows
    is_key_frame: bool = False


@dataclass(eq=False)
class Feed:
    """Times count from `zero_s` on the clock of `now_s`, and rise across connections."""

    source: str = field(repr=False)
    side_px: int
    zero_s: float
    stop: threading.Event
    latest_s: float = 0.0
    _receivers: list[Receiver] = field(default_factory=list)
    _cursor: PlaylistCursor = field(default_factory=PlaylistCursor)

    def frames(self) -> Generator[LiveFrame | Loss, None, None]:
        """Connect, and go on until told to stop or a playlist ends. Otherwise raise VideoError."""
        self._receivers = [old for old in self._receivers if old.thread.is_alive()]
        if len(self._receivers) >= _MAX_STUCK:  # each holds a thread and a socket
            raise failure(self.source, NO_ANSWER)
        self._receivers.append(receiver := Receiver(self.source, self._cursor))
        try:
            with av.logging.Capture() as log:
                for found in self._timed(receiver):
                    log.clear()
                    yield found
        finally:
            receiver.stop.set()

    def join(self, until_s: float) -> None:
        """Give the connections time to close."""
        for receiver in self._receivers:
            receiver.thread.join(max(0.0, until_s - now_s()))

    def _arrivals(self, receiver: Receiver) -> Iterator[Arrival | Loss]:
        heard_s, started = now_s(), False
        while not self.stop.is_set():
            taken = receiver.take(_POLL_S)
            if isinstance(taken, Arrival):
                heard_s, started = taken.time_s, True
            if isinstance(taken, Arrival | Loss):
                yield taken
                continue
            if taken == "":
                return
            limit_s = inf if receiver.is_playlist else STALL_S if started else OPEN_S
            silent_s = now_s() - heard_s
            # FFmpeg may report its own timeout as the stream's end.
            if silent_s > limit_s or (taken and receiver.is_open and silent_s > limit_s - 0.5):
                stalled = f"it stalled: no frame came for {limit_s} s"
                raise failure(self.source, stalled if receiver.is_open else NO_ANSWER)
            if taken:
                raise failure(self.source, taken)

    def _decoded(
        self, receiver: Receiver
    ) -> Iterator[tuple[av.VideoFrame | str, Track, float] | Loss]:
        """Each frame, or why a packet gave none, with the time at which it arrived."""
        needs_key, behind, sound_s, decoder = True, False, inf, None
        for arrival in self._arrivals(receiver):
            if isinstance(arrival, Loss):
                yield arrival
                continue
            packet, track, arrival_s, after_gap = arrival
            if track.decoder is not decoder:
                needs_key, sound_s, decoder = True, inf, track.decoder
            # Catching up goes further than it has to, or the next frame would be late again.
            late = now_s() - arrival_s > _MAX_LAG_S / (2 if behind else 1)
            if late or after_gap:
                needs_key = behind = True
                sound_s = arrival_s
            sound_s = min(sound_s, arrival_s)
            if arrival_s - sound_s > _UNDECODABLE_S:
                cause = f"no frame can be decoded: it is damaged, or over {MAX_SIDE_PX} px a side"
                raise failure(self.source, cause)
            key = packet.is_keyframe or decoder.codec.intra_only
            if late or (needs_key and not key and arrival_s - sound_s < _KEY_WAIT_S):
                if behind:
                    yield BEHIND, track, arrival_s
                continue
            if behind and decoder.is_open:
                decoder.flush_buffers()
            needs_key = behind = False
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                frames = None
            if frames is None or any(frame.is_corrupt for frame in frames):
                yield DAMAGED, track, arrival_s
            for frame in frames or ():
                sound_s = arrival_s
                yield frame, track, arrival_s

    def _timed(self, receiver: Receiver) -> Iterator[LiveFrame | Loss]:
        name, clock, convert = without_secrets(self.source), Clock(), None
        for decoded in self._decoded(receiver):
            if isinstance(decoded, Loss):
                start_s, end_s = decoded.start_s or 0.0, decoded.end_s or 0.0
                yield Loss(start_s - self.zero_s, end_s - self.zero_s, decoded.cause)
                continue
            frame, track, arrival_s = decoded
            arrival_s -= self.zero_s
            if isinstance(frame, str):
                if convert:
                    yield Loss(self.latest_s, max(self.latest_s, arrival_s), frame)
                continue
            refuse_if_too_large(name, frame.width, frame.height)
            stamp_s = frame.pts * track.tick_s if track.tick_s and frame.pts is not None else None
            if receiver.is_playlist and stamp_s is not None:
                time_s = stamp_s - self.zero_s
            elif arrival_s + self.zero_s < track.opened_s + _SETTLE_S:
                clock.settle(stamp_s, arrival_s)
                continue
            else:
                time_s = clock.time_s(stamp_s, arrival_s)
            if time_s <= self.latest_s:
                continue
            if clock.rushed:
                yield Loss(self.latest_s, time_s, RUSHED)
            convert = convert or converter(name, frame, (self.side_px, self.side_px))
            self.latest_s = time_s
            # The decoder knows the pixels' shape too, and the stream may be closed by now.
            size = display_size(cast(VideoStream, track.decoder), frame)
            yield LiveFrame(time_s, convert(frame), size, bool(frame.key_frame))
