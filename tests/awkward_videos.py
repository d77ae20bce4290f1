"""Tiny awkward videos, and what a video reader must make of each.

Every frame shows its own index and an orientation marker. `read_frame` gets both
back, so a test can check which frames a reader returned, in what order and which
way up.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal, cast

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream
from numpy.typing import NDArray

FPS = 25
FRAMES = 50
SIZE = (128, 96)
SAMPLE_RATE = 16_000
COVER_INDEX = 4000
UNREADABLE = -1

# The picture is a 6x6 grid. Its border holds an L with unequal arms, which no turn
# or mirror maps onto itself. Its middle holds 12 index bits and 4 check bits. Light
# cells are more red than blue, so swapped colour channels show too.
LIGHT = (255, 215, 150)
DARK = (0, 15, 60)
_GRID = 6
_MARKER = np.zeros((_GRID, _GRID), dtype=bool)
_MARKER[0, :4] = _MARKER[:2, 0] = True
_BORDER = np.ones((_GRID, _GRID), dtype=bool)
_BORDER[1:-1, 1:-1] = False


def _cells(index: int) -> NDArray[np.bool_]:
    check = (index ^ index >> 4 ^ index >> 8 ^ 0b0110) & 0b1111
    cells = _MARKER.copy()
    cells[~_BORDER] = [bit == "1" for bit in f"{index:012b}{check:04b}"]
    return cells


def draw_frame(index: int, size: tuple[int, int] = SIZE) -> NDArray[np.uint8]:
    """Return the upright RGB picture of a frame; `size` is (width, height)."""
    if not 0 <= index < 2**12:
        raise ValueError(f"index {index} does not fit in 12 bits")
    columns, rows = (np.arange(side) * _GRID // side for side in size)
    lit = _cells(index)[np.ix_(rows, columns)]
    return np.where(lit[..., None], LIGHT, DARK).astype(np.uint8)


def read_frame(rgb_array: NDArray[Any]) -> tuple[int, bool]:
    """Return (index, upright) for a picture shaped (height, width, 3).

    The picture may be scaled or stretched to any size from 12x12 and have any value
    range, but must not be cropped or padded. A turned or mirrored picture gives its
    index and False. Anything else gives (UNREADABLE, False).
    """
    picture = np.asarray(rgb_array, dtype=np.float64)
    if picture.ndim != 3 or picture.shape[2] != 3:
        raise ValueError(f"expected shape (height, width, 3), got {picture.shape}")
    rows, columns = (
        ((np.arange(_GRID)[:, None] + (0.35, 0.5, 0.65)) * side / _GRID).astype(int)
        for side in picture.shape[:2]
    )
    samples = picture[np.ix_(rows.ravel(), columns.ravel())]
    levels = samples.reshape(_GRID, 3, _GRID, 3, 3).mean(axis=(1, 3, 4))
    lit = levels > (levels.min() + levels.max()) / 2
    for mirrored in (False, True):
        for turns in range(4):
            cells = np.rot90(lit[:, ::-1] if mirrored else lit, turns)
            index = int(cells[~_BORDER][:12] @ 2 ** np.arange(11, -1, -1))
            if np.array_equal(cells, _cells(index)):
                return index, not mirrored and turns == 0
    return UNREADABLE, False


@dataclass(frozen=True)
class Clip:
    """How to encode a video. `ticks` are frame times in units of 1 / `fps`."""

    container: str = "mp4"
    codec: str = "libx264"
    pix_fmt: str = "yuv420p"
    size: tuple[int, int] = SIZE
    fps: int = FPS
    ticks: Sequence[int] = range(FRAMES)
    rotation: int = 0
    mirrored: bool = False
    sample_aspect: Fraction = Fraction(1)
    audio_s: float = 0
    cover: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    container_options: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """One file and its right reading; None where a value is not well defined.

    Allow half a frame in `times_s`. `aspect` is width over height as a player shows it.
    `cause` is a pattern that the warning or refusal must match.
    """

    name: str
    data: bytes
    awkward: str
    outcome: Literal["read", "read with a warning", "refuse"]
    indices: Sequence[int] = ()
    times_s: Sequence[float] | None = None
    aspect: float | None = None
    cause: str | None = None


_CODEC_OPTIONS = {
    "libx264": {"preset": "veryfast", "g": "10", "bf": "0", "sc_threshold": "0"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


@contextmanager
def writing(buffer: io.BytesIO, clip: Clip) -> Iterator[OutputContainer]:
    """Open the clip's container on `buffer`, with repeatable output."""
    options = {"fflags": "+bitexact", **clip.container_options}
    with av.open(buffer, "w", clip.container, container_options=options) as output:
        output.metadata.update(clip.metadata)
        yield output


def _configure(encoder: VideoCodecContext, clip: Clip) -> None:
    sideways = clip.rotation % 180 != 0
    encoder.width, encoder.height = clip.size[::-1] if sideways else clip.size
    encoder.pix_fmt = clip.pix_fmt
    encoder.time_base = Fraction(1, clip.fps)
    encoder.framerate = Fraction(clip.fps)
    encoder.sample_aspect_ratio = clip.sample_aspect
    encoder.bit_rate = 400_000
    encoder.thread_count = 1
    encoder.options = {**_CODEC_OPTIONS.get(clip.codec, {}), **clip.options}


def _packets(
    encoder: VideoCodecContext, clip: Clip, first_index: int = 0
) -> Iterator[av.Packet[Any]]:
    for index, tick in enumerate(clip.ticks, first_index):
        # Stored turned the other way, so the display matrix sets it upright.
        picture = draw_frame(index, clip.size)
        stored = np.rot90(picture[:, ::-1] if clip.mirrored else picture, -clip.rotation // 90)
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(stored), "rgb24")
        frame = frame.reformat(format=clip.pix_fmt, threads=1)
        frame.pts, frame.time_base = tick, Fraction(1, clip.fps)
        yield from encoder.encode(frame)
    yield from encoder.encode(None)


def encode_packets(clip: Clip, first_index: int = 0) -> list[av.Packet[Any]]:
    """Encode the clip's frames without a container."""
    encoder = cast(VideoCodecContext, av.CodecContext.create(clip.codec, "w"))
    _configure(encoder, clip)
    return list(_packets(encoder, clip, first_index))


def _add_video(output: OutputContainer, clip: Clip) -> VideoStream:
    stream = cast(VideoStream, output.add_stream(clip.codec, rate=clip.fps))
    _configure(stream.cctx, clip)
    if clip.rotation or clip.mirrored:
        stream.set_display_rotation(clip.rotation, hflip=clip.mirrored)
    return stream


def _mux_video(
    output: OutputContainer, stream: VideoStream, packets: Iterator[av.Packet[Any]]
) -> None:
    for packet in packets:
        packet.stream = stream
        packet.duration = 1
        output.mux(packet)


def _mux_tone(output: OutputContainer, stream: AudioStream, seconds: float) -> None:
    time = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tone = (0.2 * np.sin(2 * np.pi * 440 * time)).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(tone[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


def encode(clip: Clip, packets: Sequence[av.Packet[Any]] | None = None) -> bytes:
    """Return the clip as a file; `packets`, if given, stand in for its frames."""
    buffer = io.BytesIO()
    art = Clip(codec="png", pix_fmt="rgb24", ticks=[0])
    with writing(buffer, clip) as output:
        audio = video = cover = None
        if clip.audio_s:
            audio = output.add_stream("aac", rate=SAMPLE_RATE, layout="mono")
        if clip.ticks:
            video = _add_video(output, clip)
        if clip.cover:
            cover = _add_video(output, art)
            cover.disposition = Disposition.attached_pic
        output.start_encoding()
        if cover is not None:
            _mux_video(output, cover, _packets(cover.cctx, art, COVER_INDEX))
        if video is not None:
            source = iter(packets) if packets else _packets(video.cctx, clip)
            _mux_video(output, video, source)
        if audio is not None:
            _mux_tone(output, audio, clip.audio_s)
    return buffer.getvalue()


def readable(name: str, awkward: str, clip: Clip, data: bytes | None = None) -> Case:
    """Describe a file that shows all of `clip`, encoded here if `data` is None."""
    start = clip.ticks[0]
    return Case(
        name,
        encode(clip) if data is None else data,
        awkward,
        "read",
        indices=range(len(clip.ticks)),
        times_s=[(tick - start) / clip.fps for tick in clip.ticks],
        aspect=round(clip.size[0] / clip.size[1], 4),
    )


def refused(name: str, awkward: str, data: bytes, cause: str) -> Case:
    """Describe a file with no video to read."""
    return Case(name, data, awkward, "refuse", cause=cause)


def packet_spans(data: bytes) -> list[tuple[int, int]]:
    """Return (offset, size) of each video packet of an MP4 file."""
    with av.open(io.BytesIO(data), "r") as source:
        return [(p.pos or 0, p.size) for p in source.demux(video=0) if p.size]


def _boxes(data: bytes) -> list[bytes]:
    """Split MP4 data into its outermost boxes."""
    boxes = []
    while data:
        size = int.from_bytes(data[:4], "big")
        boxes.append(data[:size])
        data = data[size:]
    return boxes


def _cover_first() -> Case:
    clip = Clip(cover=True)
    *start, moov = _boxes(encode(clip))
    # Streams are numbered in box order, and the cover is kept in "udta".
    children = sorted(_boxes(moov[8:]), key=lambda box: box[4:8] == b"trak")
    data = b"".join([*start, moov[:8], *children])
    return readable("cover_art_first.mp4", "Cover art is video stream 0.", clip, data)


def _wrong_count() -> Case:
    clip = Clip("avi", "mpeg4")
    data = bytearray(encode(clip))
    struct.pack_into("<I", data, data.index(b"avih") + 24, 3 * FRAMES)
    struct.pack_into("<I", data, data.index(b"strh") + 40, 3 * FRAMES)
    awkward = f"The header says {3 * FRAMES} frames; there are {FRAMES}."
    return replace(
        readable("wrong_frame_count.avi", awkward, clip, bytes(data)),
        outcome="read with a warning",
        cause="fewer frames than .* header says",
    )


def _packed_b_frames() -> Case:
    """Pack as Xvid does: each B-frame shares a chunk with the P-frame after it."""
    options = {"bf": "1", "g": "300", "sc_threshold": "1000000000"}
    clip = Clip("avi", "mpeg4", ticks=range(FRAMES + 1), options=options)
    key, *rest = (bytes(packet) for packet in encode_packets(clip))
    picture_start, packed_flag = b"\0\0\1\xb6", b"\0\0\1\xb2DivX503b1393p"
    chunks = [key.replace(picture_start, packed_flag + picture_start, 1)]
    for i in range(0, len(rest), 2):
        # A P-frame marked "not coded" holds the place that the B-frame left.
        bits = f"0101{(i + 2) % FPS:05b}1001111"
        placeholder = picture_start + int(bits, 2).to_bytes(2, "big")
        chunks += [rest[i] + rest[i + 1], placeholder]
    packets = []
    for tick, chunk in enumerate(chunks):
        packet: av.Packet[Any] = av.Packet(chunk)
        packet.pts = packet.dts = tick
        packet.time_base = Fraction(1, FPS)
        packet.is_keyframe = tick == 0
        packets.append(packet)
    data = encode(clip, packets).replace(b"FMP4", b"XVID", 2)
    awkward = "Packed B-frames: pictures decode in order, their timestamps do not."
    return readable("xvid_packed_b_frames.avi", awkward, clip, data)


def _resolution_change() -> Case:
    clip, half = Clip("mpegts"), FRAMES // 2
    small = encode_packets(replace(clip, ticks=range(half)))
    large = replace(clip, ticks=range(half, FRAMES), size=(192, 144))
    data = encode(clip, small + encode_packets(large, first_index=half))
    awkward = "The size goes from 128x96 to 192x144 halfway through."
    return readable("resolution_change.ts", awkward, clip, data)


def _truncated() -> Case:
    whole, kept = encode(Clip()), 30
    offset, size = packet_spans(whole)[kept]
    # Move the index to the front, as in a file made for download, then cut.
    *start, moov = _boxes(whole)
    index = bytearray(moov)
    table = index.index(b"stco") + 8
    for entry in range(1, struct.unpack_from(">I", index, table)[0] + 1):
        (old,) = struct.unpack_from(">I", index, table + 4 * entry)
        struct.pack_into(">I", index, table + 4 * entry, old + len(moov))
    data = b"".join([start[0], index, *start[1:]])[: len(moov) + offset + size // 2]
    awkward = f"Cut off inside frame {kept}; the header still lists {FRAMES}."
    return replace(
        readable("truncated.mp4", awkward, Clip(ticks=range(kept)), data),
        outcome="read with a warning",
        cause="the file is cut short or damaged",
    )


def _latin1_title() -> Case:
    clip = Clip("avi", "mpeg4", metadata={"title": "Cam#ra 3"})
    data = encode(clip).replace(b"Cam#ra", "Caméra".encode("latin-1"), 1)
    return readable("non_utf8_tag.avi", "The title tag is not UTF-8.", clip, data)


def cases() -> Iterator[Case]:
    """Yield every awkward file."""
    yield readable("reference.mp4", "Nothing: plain H.264 in MP4.", Clip())

    # Order, count and time
    b_frames = {"bf": "3", "b_strategy": "0"}
    yield readable(
        "b_frames_long_gop.mp4",
        "B-frames, and one key frame for all 150 frames.",
        Clip(ticks=range(150), options={**b_frames, "g": "300"}),
    )
    yield readable(
        "variable_frame_rate.mp4",
        "25 frames a second, then 5, a two-second freeze, then 25 again.",
        Clip(ticks=[*range(25), *range(25, 75, 5), *range(120, 135)]),
    )
    yield readable(
        "no_frame_count.webm",
        "A live recording: the header has no frame count and no duration.",
        Clip("webm", "libvpx-vp9", container_options={"live": "1"}),
    )
    yield _wrong_count()
    yield readable("one_frame.mp4", "A single frame.", Clip(ticks=[0]))
    yield readable("three_frames.mp4", "Only three frames.", Clip(ticks=range(3)))

    # Pictures
    for degrees in (90, 180, 270):
        yield readable(
            f"rotated_{degrees}.mp4",
            f"Upright only after the display matrix's {degrees}° anticlockwise turn.",
            Clip(rotation=degrees),
        )
    yield readable(
        "odd_dimensions.mkv",
        "131x97 with subsampled colour, and no frame count in the header.",
        Clip("matroska", "libvpx-vp9", size=(131, 97)),
    )
    yield readable(
        "grayscale.mkv",
        "One grey plane and no colour planes.",
        Clip("matroska", "ffv1", "gray"),
    )
    yield readable("ten_bit.mp4", "10 bits a sample.", Clip(pix_fmt="yuv420p10le"))
    yield _resolution_change()

    # Containers and streams
    yield readable(
        "program_stream.mpg",
        "MPEG-1 in MPEG-PS: no index, a late start and a guessed duration.",
        Clip("mpeg", "mpeg1video", options={"bf": "2"}),
    )
    yield readable(
        "late_start.ts",
        "MPEG-TS whose first timestamp is one hour.",
        Clip("mpegts", ticks=range(3600 * FPS, 3600 * FPS + FRAMES), options=b_frames),
    )
    raw = readable(
        "elementary_stream.h264",
        "Raw H.264 with B-frames: no container and no timestamps.",
        Clip("h264", options=b_frames),
    )
    yield replace(raw, times_s=None)
    yield _packed_b_frames()
    yield readable(
        "mjpeg.avi",
        "Motion JPEG with full-range 4:2:2 colour.",
        Clip("avi", "mjpeg", "yuvj422p"),
    )
    yield readable(
        "animated.gif",
        "An animated GIF, which decodes with an alpha channel.",
        Clip("gif", "gif", "rgb8", fps=10, ticks=range(20)),
    )
    yield readable(
        "audio_first.mp4",
        "Stream 0 is audio, and it runs a second longer than the video.",
        Clip(audio_s=FRAMES / FPS + 1),
    )
    yield _cover_first()

    # Names and tags
    yield readable(
        "cam1:café scène 打架.MP4",
        "The name has a colon, spaces, accents, CJK and an upper-case extension.",
        Clip(),
    )
    yield _latin1_title()

    # Broken files
    yield _truncated()
    yield refused(
        "no_moov_atom.mp4",
        "The recording stopped before the MP4 index was written.",
        b"".join(box for box in _boxes(encode(Clip())) if box[4:8] != b"moov"),
        "incomplete.*moov atom",
    )
    yield refused("zero_bytes.mp4", "Zero bytes long.", b"", "the file is empty")
    yield refused(
        "audio_only.mp4",
        "A valid MP4 with sound and no picture.",
        encode(Clip(ticks=[], audio_s=1)),
        "there is no video stream",
    )
    yield refused(
        "web_page.mp4",
        "An error page saved under a video's name.",
        b"<!DOCTYPE html>\n<html><body><h1>Sign in to download</h1></body></html>\n",
        "text.*web page",
    )
