"""Chosen frames of a file whose packets say when each is shown, read from the nearest key frames.

Stretches between key frames are decoded at once, and a frame that is neither wanted nor needed by
another is passed over. Whatever is not as the packets promised raises UnsoundError: such a file
is for `iter_frames`, which says what is wrong with it.
"""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise, takewhile
from pathlib import Path
from threading import Event

import av
import numpy as np
from numpy.typing import NDArray

from vdlib.errors import VideoError
from vdlib.parallel import in_threads, stop_if_interrupted
from vdlib.video.convert import Converter, converter
from vdlib.video.decode import is_fault, shown_packets, starts_predicted, timed_frames
from vdlib.video.open import Source, complaints, moving_streams, open_video

_FORMATS = ("mov", "matroska")  # they store display times, and can be entered at a key frame
_SKIPPING_CODECS = ("h264", "hevc")
# In frames. A stretch that is decoded beside others is held whole, so it must not be long.
_SHORTEST_STRETCH, _LONGEST_STRETCH = 64, 600
_MOST_DECODERS = 8

Pictures = Generator[tuple[float, NDArray[np.uint8]], None, None]


class UnsoundError(Exception):
    """A file does not decode as its packets say."""


@dataclass(frozen=True)
class Index:
    """The frames of a file, or of part of one, in the order in which they are shown."""

    times_s: NDArray[np.float64]  # as `iter_frames` gives them
    ticks: NDArray[np.int64]
    keys: NDArray[np.bool_]
    start_s: float  # as in `Header`

    def between(self, start_s: float, end_s: float) -> "Index":
        """From the key frame at or before `start_s` to the last frame before `end_s`."""
        first, stop = np.searchsorted(self.times_s, [start_s, end_s])
        own = slice(np.flatnonzero(self.keys[: first + 1])[-1], stop)
        return Index(self.times_s[own], self.ticks[own], self.keys[own], self.start_s)

    @cached_property
    def stretches(self) -> list[slice]:
        starts = [0]
        for place in np.flatnonzero(self.keys).tolist():
            if place - starts[-1] >= _SHORTEST_STRETCH:
                starts.append(place)
        return [slice(*edges) for edges in pairwise([*starts, len(self.ticks)])]

    @property
    def divisible(self) -> bool:
        """Whether its key frames are close enough for parts of it to be read side by side."""
        return all(own.stop - own.start <= _LONGEST_STRETCH for own in self.stretches)


def read_index(path: Path) -> Index | None:
    """Go through a file without decoding it. None if it is of another kind, or in any way odd."""
    if not path.is_file():
        return None
    with open_video(path, decodes=False) as source:
        if source.format not in _FORMATS or len(moving_streams(source.container)) != 1:
            return None
        packets, is_mp4 = shown_packets(source), source.format == "mov"
        tick_s = float(source.stream.time_base or 0)
    if packets is None or len(packets) < 2:
        return None
    (ticks, keys), start_s = packets[packets[:, 0].argsort()].T, 0.0
    if ticks[0] or not is_mp4:
        with open_video(path) as source:  # without a decoder, FFmpeg mistakes where streams start
            start_s = source.start_s
    times_s = ticks * tick_s - ticks[0] * tick_s
    # With a key frame that an edit list hides, the file's start is still a way in.
    keys[0] = 1
    return Index(times_s, ticks, keys > 0, start_s) if np.diff(times_s).min() > 1e-5 else None


class _Decoder:
    """An open file, for one stretch after another."""

    def __init__(self, source: Source, size: tuple[int, int], from_start: bool) -> None:
        self.source, self.size, self.unread = source, size, from_start
        # Only the first frame need say which way is up.
        self.convert = None if from_start else self._converter(next(timed_frames(source))[1])
        self.hidden = False  # whether an edit list has kept frames from being shown

    def _converter(self, first: av.VideoFrame) -> Converter:
        return converter(self.source.path, first, self.size)

    def _packets(self, ticks: list[int]) -> Iterator[av.Packet]:
        """From the first tick's key frame until every tick has come."""
        container, stream, left = self.source.container, self.source.stream, set(ticks)
        begun = from_start = self.unread
        self.unread = False
        if not begun:
            container.seek(ticks[0], stream=stream)
        for packet in container.demux(stream):
            if packet.size and (begun := begun or packet.pts == ticks[0]):
                # What follows a key frame and is shown before it is of the stretch before.
                if from_start or (packet.pts or 0) >= ticks[0]:
                    yield packet
                left.discard(packet.pts)
                if not left:
                    return
        raise UnsoundError

    def pictures(self, ticks: list[int], wanted: dict[int, float]) -> Pictures:
        """`wanted` gives the times of some of `ticks`."""
        decoder = self.source.stream.cctx
        skips, latest = decoder.name in _SKIPPING_CODECS, ticks[0] - 1
        due = deque(tick for tick in ticks if tick in wanted or not skips)
        packets, ended = self._packets(ticks), False
        while not ended:
            stop_if_interrupted()
            with complaints():  # the index has heard them
                ended = (packet := next(packets, None)) is None
            if packet is not None:
                self.hidden |= packet.is_discard
                decoder.skip_frame = "NONREF" if skips and packet.pts not in wanted else "DEFAULT"
            with complaints() as log:
                frames = decoder.decode(packet)
            if any(is_fault(level, message) for level, _, message in log):
                raise UnsoundError
            for frame in frames:
                if not (self.convert or self.hidden) and starts_predicted(frame):
                    raise UnsoundError
                self.convert = self.convert or self._converter(frame)
                if frame.is_corrupt or frame.interlaced_frame or frame.pts is None:
                    raise UnsoundError
                if ticks[0] <= frame.pts <= ticks[-1]:
                    if frame.pts <= latest or (due and frame.pts > due[0]):
                        raise UnsoundError
                    if due and (latest := frame.pts) == due[0] and due.popleft() in wanted:
                        yield wanted[latest], self.convert(frame)
        if due:
            raise UnsoundError


def indexed_frames(
    path: Path, index: Index, wanted_s: NDArray[np.float64], size: tuple[int, int], threads: int
) -> Pictures:
    """The frames at `wanted_s`, in order, with the times and the pixels of `iter_frames`."""
    is_wanted, idle = np.isin(index.times_s, wanted_s), deque[_Decoder]()

    def decoder_for(stretch: slice) -> _Decoder:
        if not (from_start := index.times_s[stretch.start] == 0):
            with suppress(IndexError):
                return idle.pop()
        return _Decoder(files.enter_context(open_video(path)), size, from_start)

    def read(stretch: slice) -> Pictures:
        ticks, times_s, chosen = index.ticks[stretch], index.times_s[stretch], is_wanted[stretch]
        wanted = dict(zip(ticks[chosen].tolist(), times_s[chosen].tolist(), strict=True))
        try:
            yield from (decoder := decoder_for(stretch)).pictures(ticks.tolist(), wanted)
        except (av.FFmpegError, VideoError) as error:
            raise UnsoundError from error
        idle.append(decoder)

    def whole(stretch: slice) -> list[tuple[float, NDArray[np.uint8]]]:
        return list(takewhile(lambda _: not over.is_set(), read(stretch)))

    threads, over = min(threads, len(index.stretches), _MOST_DECODERS), Event()
    with ExitStack() as files:
        if threads == 1 or not index.divisible:
            yield from read(slice(0, len(index.ticks)))
            return
        # Within `files`, since FFmpeg crashes if one is shut while a thread reads it.
        with closing(in_threads(whole, index.stretches, threads, ahead=1)) as held:
            try:
                yield from chain.from_iterable(held)
            finally:
                over.set()
