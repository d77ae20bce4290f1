"""Videos joined from the clips, and the time that it takes just to decode a video."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import av
import joblib
from av.video.frame import PictureType

FPS = 25
_ENCODED_S = 30  # a longer video repeats these
_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "20", "forced-idr": "1"},
    "libx265": {"preset": "ultrafast", "crf": "24", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "32", "b": "0"},
    "mpeg4": {"qmin": "4", "qmax": "4"},
    "mjpeg": {"qmin": "4", "qmax": "4"},
}


def _frames(paths: Sequence[Path]) -> Iterator[av.VideoFrame]:
    for path in cycle(paths):
        with av.open(str(path)) as clip:
            yield from clip.decode(video=0)


def join_clips(
    paths: Sequence[Path],
    output: Path,
    frames: int,
    height_px: int = 1080,
    codec: str = "libx264",
    key_frame: int = 0,
) -> None:
    """In the container that `output` names. `vdlib.video.write_video` would keep to one thread."""
    size, layout = (height_px * 16 // 9, height_px), "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(str(output), "w") as file:
        stream = file.add_stream(codec, rate=FPS, options=_OPTIONS[codec])
        (stream.cctx.width, stream.cctx.height), stream.cctx.pix_fmt, stream.cctx.thread_type = (
            size,
            layout,
            "AUTO",
        )
        for number, frame in enumerate(islice(_frames(paths), frames)):
            # A new frame, since a decoded one would bring its clip's clock and key frames.
            picture = av.VideoFrame.from_ndarray(frame.reformat(*size, layout).to_ndarray(), layout)
            picture.pts = number
            if number == key_frame:
                picture.pict_type = PictureType.I
            file.mux(stream.encode(picture))
        file.mux(stream.encode(None))


def long_video(paths: Sequence[Path], output: Path, length_s: int, height_px: int = 1080) -> None:
    """One H.264 MP4, of which only the start is encoded. The rest is copies of its packets."""
    period, once = min(length_s, _ENCODED_S) * FPS, output.with_name(f"once_{output.name}")
    # x264's groups of pictures are closed, so the last copy can end just before a key frame.
    join_clips(paths, once, period, height_px, key_frame=length_s * FPS % period)
    with av.open(str(output), "w") as file:
        with av.open(str(once)) as source:
            stream = file.add_stream_from_template(source.streams.video[0])
        for first in range(0, length_s * FPS, period):
            with av.open(str(once)) as source:
                for packet in islice(source.demux(video=0), min(period, length_s * FPS - first)):
                    shift = round(first / (FPS * packet.time_base))
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    file.mux(packet)
    once.unlink()


def decoding_s(files: Sequence[Path]) -> float:
    """The seconds in which PyAV decodes every frame on all cores, and converts none."""
    cores = joblib.cpu_count()

    def decode(path: Path) -> None:
        with av.open(str(path)) as container:
            stream = container.streams.video[0]
            stream.cctx.thread_type, stream.thread_count = "AUTO", max(1, cores // len(files))
            for _ in container.decode(stream):
                pass

    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(decode, files))
    return time.perf_counter() - start
