"""Delay and memory of `vd scan` on RTSP cameras, from one to more than the machine can score.

    python benchmarks/live.py CLIPS [--sources 1 12] [--seconds 90]

CLIPS is a violent clip, or a folder that has some. They are played with still pauses between
them through mediamtx, which has to be on PATH.
"""

import argparse
import json
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import psutil

import vdlib
from vdlib.datasets.listing import VIDEO_SUFFIXES

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.cameras import RtspServer

FPS, SIZE, CLIPS, PAUSE_S, PARTS = 25, (360, 640), 4, 4.3, 3


def pictures(clips: list[Path]) -> Iterator[np.ndarray]:
    """Each clip, then its last picture held, so that nothing moves."""
    for clip in clips:
        video = vdlib.read_video(clip, SIZE)
        wanted_s = np.arange(0, video.times_s[-1] + PAUSE_S, 1 / FPS)
        yield from (video.frames[i] for i in np.searchsorted(video.times_s, wanted_s, "right") - 1)


def write_reel(path: Path, clips: list[Path]) -> None:
    """Encoded beforehand as a camera would, so that publishing takes no time from the scan."""
    with av.open(str(path), "w") as output:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(FPS)}
        stream = output.add_stream("libx264", rate=FPS, options=options)
        stream.cctx.height, stream.cctx.width = SIZE
        for picture in pictures(clips):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(stream.encode(None))


def publish(server: RtspServer, reel: Path, stop: threading.Event) -> None:
    with av.open(str(reel)) as source, server.output() as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        coded = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        zero_s = time.monotonic()
        for number in count():
            if stop.wait(max(0, zero_s + number / FPS - time.monotonic())):
                return
            data, key = coded[number % len(coded)]
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, FPS), key
            packet.pts = packet.dts = number
            output.mux(packet)


def run(addresses: list[str], seconds: float) -> tuple[list[dict[str, Any]], np.ndarray]:
    """The lines, each with when it was `read`, and rows of (clock time, resident MB)."""
    command = ["vd", "scan", "--json", "--duration", str(seconds), *addresses]
    memory: list[tuple[float, float]] = []

    def sample() -> None:
        with suppress(psutil.Error):
            while process.poll() is None:
                memory.append((time.time(), psutil.Process(process.pid).memory_info().rss / 1e6))
                time.sleep(0.5)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        threading.Thread(target=sample, daemon=True).start()
        lines = [json.loads(line) | {"read": time.time()} for line in process.stdout or ()]
    return lines, np.array(memory)


def rows(
    lines: list[dict[str, Any]], memory: np.ndarray, seconds: float, window_s: float
) -> Iterator[str]:
    scans = [line for line in lines if "began" in line]
    if not scans:
        sys.exit("vd scan gave no result")
    zero_s = datetime.fromisoformat(scans[0]["began"]).timestamp()
    # An event starts with the window that shows it, so that window ends `window_s` later.
    starts = [
        (line["start_s"], line["read"] - zero_s - line["start_s"] - window_s)
        for line in lines
        if line.get("kind") == "start"
    ]
    gaps = [
        (problem["start_s"] or 0, problem["end_s"] or seconds)
        for scan in scans
        for problem in scan["problems"]
    ]
    for part in range(PARTS):
        from_s, to_s = part * seconds / PARTS, (part + 1) * seconds / PARTS
        delays_s = [delay_s for start_s, delay_s in starts if from_s <= start_s < to_s]
        delays = f"{np.median(delays_s):.2f} | {max(delays_s):.2f}" if delays_s else "- | -"
        unseen_s = sum(max(0, min(end, to_s) - max(start, from_s)) for start, end in gaps)
        resident = memory[(zero_s + from_s <= memory[:, 0]) & (memory[:, 0] < zero_s + to_s), 1]
        yield (
            f"| {len(scans)} | {from_s:.0f} to {to_s:.0f} | {len(delays_s)} | {delays} "
            f"| {unseen_s / len(scans) / (to_s - from_s):.0%} | {resident.max(initial=0):.0f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--sources", type=int, nargs="+", default=[1, 12])
    parser.add_argument("--seconds", type=float, default=90)
    given = parser.parse_args()
    files = sorted(given.clips.rglob("*")) if given.clips.is_dir() else [given.clips]
    clips = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES][:CLIPS]
    if not clips or not shutil.which("mediamtx") or not shutil.which("vd"):
        parser.error("it needs a clip, and mediamtx and vd on PATH")
    window_s, stop = vdlib.load_detector().window_s, threading.Event()
    with TemporaryDirectory() as folder:
        write_reel(reel := Path(folder, "reel.mp4"), clips)
        server = RtspServer(Path(folder))
        server.start()
        publisher = threading.Thread(target=publish, args=(server, reel, stop))
        publisher.start()
        try:
            table = []
            for sources in given.sources:
                addresses = [f"{server.address()}?n={number}" for number in range(sources)]
                table += rows(*run(addresses, given.seconds), given.seconds, window_s)
        finally:
            stop.set()
            publisher.join()
            server.stop()
    print("| sources | seconds | starts | median delay, s | longest | not seen | resident MB |")
    print("|---" * 7 + "|", *table, sep="\n")


if __name__ == "__main__":
    main()
