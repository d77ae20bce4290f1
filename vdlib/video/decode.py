"""An open video to timed frames: carry on past damage, then say what was lost."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise

import av
import av.logging
import numpy as np
from av.format import Flags
from av.video.frame import PictureType
from numpy.typing import NDArray

from vdlib.video.limits import Loss, refusal, refuse_if_too_large, warn
from vdlib.video.open import MAX_FPS, Log, Source, complaints, refused_sizes
from vdlib.video.structure import avi_is_short, is_broken

_MAX_FAILED_READS = 100
_HELD_FRAMES = 4  # damage is noticed about this many frames before a decoder hands it out
_IVF_FRAME_HEADER_BYTES = 12
_CLOCK_RESET_S = 1.0
_CLOCK_JUMP_S = 10.0  # as in the ffmpeg command
# In these a packet may rightly show nothing: a hidden reference frame, or "no change".
_CODECS_WITH_BLANK_PACKETS = {"vp8", "vp9", "av1", "mpeg4", "theora", "vc1", "wmv2", "wmv3"}
# Errors that FFmpeg logs for sound files, about data other than the picture.
_HARMLESS = re.compile(r"APP fields|SEI|mmco|number of reference frames|[Kk]eyframes object")


def is_fault(level: int, message: str) -> bool:
    return level <= av.logging.ERROR and not _HARMLESS.search(message)


def starts_predicted(first: av.VideoFrame) -> bool:
    """Whether a video's first frame was made from one before it, which is lost."""
    return first.pict_type in (PictureType.P, PictureType.S) and not first.key_frame


@dataclass
class _Tally:
    """What has been seen so far."""

    packets: int = 0
    hidden: int = 0  # packets that an edit list keeps from being shown
    frames: int = 0
    reached: dict[int, int] = field(default_factory=dict)  # the last tick of each stream
    reached_bytes: int = 0
    skipped: bool = False  # a gap in the decoding times
    counter_broke: bool = False
    interlaced: bool = False
    damaged: bool = False
    lost_start: bool = False
    oversized: set[tuple[int, int]] = field(default_factory=set)
    leap_s: float = 0.0  # by which the clock has just leapt forward, and the times have not

    def read(self, log: Log, sender: str) -> None:
        """Take note of what one demuxer or decoder has logged."""
        for level, name, message in log:
            if name == sender:
                self.damaged |= is_fault(level, message)
                self.counter_broke |= message.startswith("Packet corrupt")

    def take_damage(self) -> bool:
        """Whether there has been any since this was last asked."""
        found = self.damaged or self.lost_start or (self.counter_broke and self.skipped)
        if found:
            self.damaged = self.lost_start = self.counter_broke = self.skipped = False
        return found


def timed_frames(
    source: Source, losses: list[Loss] | None = None
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield (seconds since the first, frame) in display order.

    Damage is added to `losses`, or without them is warned of after the last frame.
    """
    tally = _Tally()
    tally.read(source.log, source.container.format.name)
    frames = _timed(source, _decode(source, tally), tally)
    if losses is not None:
        yield from _located(source, frames, tally, losses)
        return
    yield from frames
    if cause := _loss(source, tally):
        warn(source.path, f"{cause}; read {tally.frames} frames")


def _located(
    source: Source, frames: Iterable[tuple[float, av.VideoFrame]], tally: _Tally, losses: list[Loss]
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Pass frames on. Damage lasts from the frame before it to the next sound key frame."""
    since_s, last_s, clear_from, found = None, 0.0, 0, False
    for index, (time_s, frame) in enumerate(frames):
        if tally.leap_s:
            leap = f"{tally.leap_s:.1f} s are missing by its clock, and later times leave them out"
            losses.append(Loss(last_s, time_s, leap))
            tally.leap_s = 0.0
        if tally.take_damage():
            since_s = last_s if since_s is None else since_s
            clear_from = tally.frames + _HELD_FRAMES
        elif since_s is not None and index >= clear_from and frame.key_frame:
            losses.append(Loss(since_s, time_s, "the file is damaged"))
            since_s, found = None, True
        yield time_s, frame
        last_s = time_s
    if since_s is not None or tally.take_damage():
        start_s = last_s if since_s is None else since_s
        losses.append(Loss(start_s, None, "the file is cut short or damaged"))
    elif not found and (cause := _loss(source, tally)):
        losses.append(Loss(last_s if _ends_early(source, tally) else None, None, cause))
    elif found and _ends_early(source, tally):
        losses.append(Loss(last_s, None, "the file may be cut short"))


def count_frames(source: Source) -> int:
    """How many frames are stored. Only MP4's index is trusted; other files are read through."""
    if source.format == "mov":
        return len(source.stream.index_entries)
    return sum(1 for _ in _packets(source, _Tally()))


def shown_packets(source: Source) -> NDArray[np.int64] | None:
    """A row for each frame: its tick, and 1 for a key frame. None if the file seems damaged."""
    tally, rows, hidden = _Tally(), array("q"), []
    tally.read(source.log, source.container.format.name)
    for packet in _packets(source, tally):
        if packet.pts is None or (tally.packets == 1 and not packet.is_keyframe):
            return None
        if packet.is_discard:
            hidden.append(packet.pts)
        else:
            rows.extend((packet.pts, packet.is_keyframe))
    tally.frames = len(shown := np.array(rows).reshape(-1, 2))
    if not tally.frames or _loss(source, tally):
        return None
    first, last = shown[:, 0].min(), shown[:, 0].max()
    return None if any(first <= tick <= last for tick in hidden) else shown


def _packets(source: Source, tally: _Tally) -> Iterator[av.Packet]:
    """The video's packets, reading on after an error for as long as that gets anywhere."""
    name, stream = source.container.format.name, source.stream
    tick_s, step_s = float(stream.time_base or 0), 1 / source.fps

    def video_packets() -> Iterator[av.Packet]:
        # Sound is followed too, as the header's duration covers the longest stream.
        for packet in source.container.demux():
            index = packet.stream_index
            shown = 0 if name == "avi" else packet.pts or 0  # AVI's is a guess
            end = max(shown, packet.dts or 0) + (packet.duration or 0)
            tally.reached[index] = max(tally.reached.get(index, 0), end)
            if packet.size and index == stream.index:
                yield packet

    packets, failures, last_dts = video_packets(), 0, None
    while failures < _MAX_FAILED_READS:
        try:
            with complaints() as log:
                packet = next(packets)
        except (StopIteration, IndexError):  # PyAV, at the end, trips on a stream begun mid-file
            return
        except (av.FFmpegError, OSError):
            packets, failures, tally.damaged = video_packets(), failures + 1, True
            continue
        finally:
            tally.read(log, name)
        tally.packets += 1
        tally.hidden += packet.is_discard
        tally.reached_bytes = (packet.pos or 0) + packet.size
        # TS marks any break in its packet counter, also where two recordings were joined.
        tally.damaged |= packet.is_corrupt and name != "mpegts"
        if packet.dts is not None and last_dts is not None:
            tally.skipped |= 1.5 * step_s < (packet.dts - last_dts) * tick_s < _CLOCK_JUMP_S
        failures, last_dts = 0, packet.dts
        yield packet


def _decode(source: Source, tally: _Tally) -> Iterator[av.VideoFrame]:
    path, decoder = source.path, source.stream.cctx
    for packet in chain(_packets(source, tally), [None]):
        with complaints() as log:
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                frames, tally.damaged = [], True
        tally.read(log, decoder.name)
        for size in refused_sizes(log) if log else ():
            # Damage can make one frame claim any size; a real size is claimed again.
            if size in tally.oversized:
                refuse_if_too_large(path, *size)
            tally.oversized.add(size)
        for frame in frames:
            tally.damaged |= frame.is_corrupt
            refuse_if_too_large(path, frame.width, frame.height)
            if tally.frames == 0 and not tally.hidden:
                tally.lost_start = starts_predicted(frame)
            tally.frames += 1
            tally.interlaced |= frame.interlaced_frame
            yield frame
    if tally.frames == 0:
        for size in tally.oversized:
            refuse_if_too_large(path, *size)
        raise refusal(path, "no frame can be decoded: the file is cut short or damaged")
    if tally.frames == 1 and source.format.endswith("_pipe"):
        raise refusal(path, "it is a still picture, not a video")


def _loss(source: Source, tally: _Tally) -> str | None:
    if tally.lost_start:
        return "the file is damaged: its first key frame is missing"
    dropped = tally.counter_broke and tally.skipped
    if tally.damaged or dropped or is_broken(source.path, source.format):
        return "the file is cut short or damaged"
    if _ends_early(source, tally):
        return "it has fewer frames than its header says, so it may be cut short"
    # Interlaced video may take a packet for each half of a frame.
    shown = tally.frames * (2 if tally.interlaced else 1)
    codec = source.stream.cctx.codec.canonical_name
    if shown < tally.packets - tally.hidden and codec not in _CODECS_WITH_BLANK_PACKETS:
        return "the file is damaged: some frames cannot be decoded, as when a key frame is missing"
    return None


def _ends_early(source: Source, tally: _Tally) -> bool:
    # A count alone misleads: AVI counts dropped frames, and MP4 those that an edit list hides.
    stream, kind = source.stream, source.format
    if kind in ("yuv4mpegpipe", "ivf"):  # nothing follows their last frame
        return tally.reached_bytes + _IVF_FRAME_HEADER_BYTES < source.path.stat().st_size
    if kind in ("mov", "avi") and tally.packets < sum(e.size > 0 for e in stream.index_entries):
        return True
    streams = [stream] if kind == "avi" else source.container.streams
    reached_s = max(tally.reached.get(s.index, 0) * float(s.time_base or 0) for s in streams)
    slack_frames = 2.5
    if kind == "avi":
        promised_s = stream.frames * float(stream.time_base or 0)
        slack_frames = 0.75 if avi_is_short(source.path) else slack_frames
    elif kind in ("matroska", "flv", "mxf") or tally.packets < stream.frames:
        promised_s = (source.container.duration or 0) / av.time_base
    else:
        return False
    return reached_s < promised_s - slack_frames / source.fps


def _timed(
    source: Source, frames: Iterable[av.VideoFrame], tally: _Tally
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Give frames rising times; one whose stamp is missing or wrong follows the one before."""
    tick_s, usual_step_s = float(source.stream.time_base or 0), 1 / source.fps
    # These store only decoding times; their display times are FFmpeg's guess, wrong with B-frames.
    use_dts = source.format in ("avi", "asf")
    unstamped = Flags.no_timestamps in Flags(source.container.format.flags)  # a raw stream
    # A broadcast clock may be set anew at any point; elsewhere a long gap is a real one.
    broadcast = source.format in ("mpegts", "mpeg")
    longest_gap_s = max(_CLOCK_JUMP_S, 10 * usual_step_s) if broadcast else float("inf")

    def stamp_s(frame: av.VideoFrame | None) -> float | None:
        if frame is None or unstamped:
            return None
        stamp = frame.dts if use_dts else frame.pts
        return None if stamp is None else stamp * tick_s

    origin_s, last_s, time_s = None, -usual_step_s, 0.0
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        now_s, next_s = stamp_s(frame), stamp_s(following)
        if now_s is not None:
            if origin_s is None:
                origin_s = now_s - time_s
            before_s = origin_s + last_s
            if next_s is not None and before_s < next_s and not before_s < now_s <= next_s:
                # One stray stamp must not move the frames after it.
                time_s = min(time_s, (last_s + next_s - origin_s) / 2) if last_s >= 0 else time_s
            elif not -_CLOCK_RESET_S <= now_s - before_s <= longest_gap_s:
                origin_s, tally.leap_s = now_s - time_s, max(0, now_s - before_s)
            elif now_s > before_s + 1e-6:
                time_s = now_s - origin_s
        yield time_s, frame
        last_s = time_s
        duration_s = min(max(frame.duration * tick_s, 0), longest_gap_s)
        # In a raw stream that states no rate, FFmpeg gives later frames a duration of one tick.
        time_s += usual_step_s if duration_s <= (1 / MAX_FPS if unstamped else 0) else duration_s
