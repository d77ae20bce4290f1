"""Time what `make bench` leaves out, from the real entry points, and print a Markdown table.

python -m benchmarks.around data/raw/scfd [--parts start index stages codecs]
"""

import argparse
import shutil
import statistics
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench.footage import FPS, decoding_s, join_clips
from benchmarks.bench.study import RAW, ROOT, VD, BenchError, Study, stage
from vdlib.datasets.listing import videos_in

_STAGES = ("evaluate", "bootstrap", "anova", "explain", "report")
# The height, the encoder and the container.
_INPUTS = {
    "H.264, 360p": (360, "libx264", "mp4"),
    "H.264, 720p": (720, "libx264", "mp4"),
    "H.264, 2160p": (2160, "libx264", "mp4"),
    "H.264 in MPEG-TS, 720p": (720, "libx264", "ts"),
    "HEVC, 720p": (720, "libx265", "mp4"),
    "VP9, 720p": (720, "libvpx-vp9", "webm"),
    "MPEG-4 in AVI, 720p": (720, "mpeg4", "avi"),
    "MJPEG, 720p": (720, "mjpeg", "avi"),
}

Rows = Iterator[tuple[str, str, float, float | None]]  # what, of what, seconds, decoding alone


def _clips(folder: Path) -> list[Path]:
    if not folder.is_dir() or not (clips := videos_in(folder)):
        raise BenchError(f"{folder} should be a folder with videos in it")
    return clips[:: max(1, len(clips) // 20)]  # from all over it


def _scan_s(study: Study, path: Path) -> float:
    return study.run([VD, "scan", str(path), "--json", "--no-resume"])[0]


def start(options: argparse.Namespace, scratch: Path) -> Rows:
    study, clip = Study(scratch, "auto"), _clips(options.folder)[0].absolute()
    help_s = statistics.median(study.run([VD, "--help"])[0] for _ in range(5))
    yield "`vd --help`", "the median of 5", help_s, None
    scan_s = statistics.median(_scan_s(study, clip) for _ in range(3))
    yield "`vd scan`", "one clip, the median of 3", scan_s, decoding_s([clip])


def index(options: argparse.Namespace, scratch: Path) -> Rows:
    study, small = Study.create(scratch, {}), scratch / "small.mp4"
    join_clips(_clips(options.folder), small, FPS, height_px=144)
    video = small.read_bytes()
    for number in range(options.files):
        path = scratch / RAW / ("calm", "fight")[number % 2] / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Readers skip a box of the type `free`, and its content makes the file a distinct one.
        path.write_bytes(video + struct.pack(">I4sQ", 16, b"free", number))
    about = f"{options.files:,} files of {len(video) / 1000:.0f} kB"
    for run in ("first", "second"):
        yield "`index`", f"{about}, {run} run", study.run(stage("index"))[0], None


def stages(options: argparse.Namespace, scratch: Path) -> Rows:
    """As in `dvc exp run --temp`: in a copy, which finds raw data and the store in the original."""
    original, study = options.study.resolve(), Study(scratch, "auto")
    if not (original / "data/report/index.html").exists():
        raise BenchError(f"--study {options.study} has no report; finish it with `dvc repro`")
    shutil.copy(original / "params.yaml", scratch)
    for name in ("data", "metrics", "models"):
        if (original / name).exists():
            shutil.copytree(original / name, scratch / name, ignore=shutil.ignore_patterns("raw"))
    params = study.params
    about = f"{params.dataset}: {', '.join(params.models)}; {len(params.seeds)} seeds"
    for name in _STAGES:
        yield f"`{name}`", about, study.run(stage(name), DVC_ROOT=str(original))[0], None


def codecs(options: argparse.Namespace, scratch: Path) -> Rows:
    study, clips = Study(scratch, "auto"), _clips(options.folder)
    for name, (height_px, codec, container) in _INPUTS.items():
        path = scratch / f"{codec}_{height_px}.{container}"
        join_clips(clips, path, options.scan_s * FPS, height_px, codec)
        yield "`vd scan`", f"{options.scan_s} s of {name}", _scan_s(study, path), decoding_s([path])


def main() -> None:
    parts = {part.__name__: part for part in (start, index, stages, codecs)}
    parser = argparse.ArgumentParser("python -m benchmarks.around", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="real clips, from which the inputs are made")
    add("--parts", nargs="+", choices=list(parts), default=list(parts))
    add("--files", type=int, default=10_000, metavar="N", help="for `index`")
    add("--study", type=Path, default=ROOT, help="a finished one, for `stages`")
    add("--scan-s", type=int, default=20, metavar="N", help="the length of each of `codecs`")
    options = parser.parse_args()
    if options.files < 2 or options.scan_s < 1:
        parser.error("--files should be at least 2, and --scan-s at least 1")
    print("| what | of | seconds | decoding alone, s |\n|---|---|---|---|")
    for name in dict.fromkeys(options.parts):
        with TemporaryDirectory(prefix="vdlib-around-") as scratch:
            for what, about, seconds, alone_s in parts[name](options, Path(scratch)):
                alone = "" if alone_s is None else f"{alone_s:.2f}"
                print(f"| {what} | {about} | {seconds:.2f} | {alone} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"Error: {error}")
