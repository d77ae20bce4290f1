"""Play an HLS playlist in real time, on one timeline that includes its missing segments."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import NamedTuple

import av
import av.logging
from av.video.codeccontext import VideoCodecContext

from vdlib.errors import VideoError
from vdlib.video.limits import Loss
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.segments import (
    EXPIRED,
    MISSING_SEGMENT,
    DemuxedSegment,
    MissingSegments,
    SegmentLoader,
)

TICK_S = 1e-6  # the unit of the rewritten timestamps
TRUNCATED_SEGMENT = "a playlist segment is shorter than its declared duration"
PAUSED = "the playlist published no segments"

_PREFETCH_SEGMENT_COUNT = 3
_POLL_S = 0.1
_CATCH_UP_SPEED = 1.25  # after a delay; a burst would overload the decoder and be dropped
_DURATION_TOLERANCE_S = 0.5  # a playlist may round durations to whole seconds


class ScheduledPacket(NamedTuple):
    packet: av.Packet  # its PTS is a time on `now_s`, in TICK_S; empty to flush the decoder
    decoder: VideoCodecContext


def _prefetch_segments(
    loader: SegmentLoader, stop: threading.Event
) -> Iterator[DemuxedSegment | MissingSegments]:
    """Run `loader` in a thread, so that playback does not pause for downloads."""
    items = queue.Queue[DemuxedSegment | MissingSegments | Exception | None](
        _PREFETCH_SEGMENT_COUNT
    )

    def put_item(item: DemuxedSegment | MissingSegments | Exception | None) -> None:
        while not stop.is_set():
            with suppress(queue.Full):
                return items.put(item, timeout=_POLL_S)

    def load_segments() -> None:
        try:
            with av.logging.Capture() as log:
                for item in loader.iterate_segments():
                    log.clear()
                    # Waiting out this gap would keep playback at the playlist's expiring end.
                    if isinstance(item, MissingSegments) and item.cause == EXPIRED and items.full():
                        raise VideoError(f"{MISSING_SEGMENT}: {EXPIRED}")
                    put_item(item)
            put_item(None)
        except Exception as error:
            put_item(error)

    threading.Thread(target=load_segments, name="vd-segments", daemon=True).start()
    while not stop.is_set():
        try:
            item = items.get(timeout=_POLL_S)
        except queue.Empty:
            continue
        if item is None:
            return
        if isinstance(item, Exception):
            raise item
        yield item


@dataclass
class Player:
    """All times are on the clock of `now_s`."""

    stop: threading.Event
    _position_s: float | None = None  # the end of the previous segment
    _offset_s: float = 0.0  # from the previous segment's timestamps to the timeline
    _previous: DemuxedSegment | None = None  # the previous segment, unless it was incomplete
    _decoder: VideoCodecContext | None = None
    _delay_s: float = 0.0  # by which playback is behind the timeline
    _frame_time_s: float = inf

    def play(self, loader: SegmentLoader) -> Iterator[ScheduledPacket | Loss]:
        """Each packet when it is due, and each gap as soon as playback reaches it."""
        try:
            for item in _prefetch_segments(loader, self.stop):
                if isinstance(item, MissingSegments):
                    yield from self._skip(item.duration_s, f"{MISSING_SEGMENT}: {item.cause}")
                else:
                    yield from self._play_segment(item)
        except VideoError:
            yield from self._flush_decoder()
            raise
        yield from self._flush_decoder()

    def _get_position_s(self) -> float:
        return now_s() if self._position_s is None else self._position_s

    def _flush_decoder(self) -> Iterator[ScheduledPacket]:
        if self._decoder:
            yield ScheduledPacket(av.Packet(), self._decoder)
        self._decoder = self._previous = None

    def _skip(self, duration_s: float, cause: str) -> Iterator[ScheduledPacket | Loss]:
        yield from self._flush_decoder()
        start_s = self._get_position_s()
        self._position_s = start_s + duration_s
        self._delay_s = max(0.0, self._delay_s - duration_s)
        yield Loss(start_s, self._position_s, cause)

    def _is_continuation(self, demuxed: DemuxedSegment) -> bool:
        """Whether the timestamps and the decoder of the previous segment remain valid."""
        previous, segment = self._previous, demuxed.segment
        if not previous or segment.is_discontinuity:
            return False
        start_s = min(demuxed.timestamps_s) + self._offset_s
        return (
            segment.init_section == previous.segment.init_section
            and min(demuxed.timestamps_s) > min(previous.timestamps_s)
            and start_s < self._get_position_s() + _DURATION_TOLERANCE_S
        )

    def _play_segment(self, demuxed: DemuxedSegment) -> Iterator[ScheduledPacket | Loss]:
        if self._get_position_s() < demuxed.overdue_after_s:
            yield from self._skip(now_s() - self._get_position_s(), PAUSED)
        timestamps_s = sorted(demuxed.timestamps_s)
        if not self._is_continuation(demuxed):
            yield from self._flush_decoder()
            self._offset_s = self._get_position_s() - timestamps_s[0]
        self._decoder = decoder = self._decoder or demuxed.decoder
        # Packets are in decoding order, so the nth one is due at the nth presentation time.
        for index, packet in enumerate(demuxed.packets):
            if self._wait_until_due(timestamps_s[index] + self._offset_s):
                return
            packet.pts = round((demuxed.timestamps_s[index] + self._offset_s) / TICK_S)
            packet.dts = None
            yield ScheduledPacket(packet, decoder)
        intervals_s = [later - earlier for earlier, later in pairwise(timestamps_s)]
        intervals_s = intervals_s or [min(1.0, demuxed.segment.duration_s)]
        start_s, end_s = timestamps_s[0] + self._offset_s, timestamps_s[-1] + self._offset_s
        declared_end_s = start_s + demuxed.segment.duration_s
        if declared_end_s - end_s > _DURATION_TOLERANCE_S + 2 * max(intervals_s):
            self._position_s = end_s + intervals_s[-1]
            yield from self._skip(declared_end_s - self._position_s, TRUNCATED_SEGMENT)
        else:
            self._position_s = max(declared_end_s, end_s + intervals_s[-1])
            self._previous = demuxed

    def _wait_until_due(self, time_s: float) -> bool:
        """Returns whether playback was stopped."""
        step_s, self._frame_time_s = max(0.0, time_s - self._frame_time_s), time_s
        delay_s = max(0.0, self._delay_s - step_s * (1 - 1 / _CATCH_UP_SPEED))
        self._delay_s = max(delay_s, now_s() - time_s)
        return self.stop.wait(max(0.0, time_s + self._delay_s - now_s()))
