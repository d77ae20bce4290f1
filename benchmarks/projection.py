"""Time the stages on videos like UCF-Crime's, and project the hours for all of it.

python -m benchmarks.projection data/raw/scfd [--cluster ADDRESS --scratch SHARED_FOLDER]
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.bench.footage import FPS, long_video
from benchmarks.bench.study import RAW, VD, BenchError, Study, stage
from vdlib.datasets.listing import videos_in

# UCF-Crime: 1,900 videos, 128 hours at 30 frames a second, 240 pixels high.
_VIDEOS, _HOURS, _FPS, _HEIGHT_PX = 1900, 128, 30, 240
_LENGTH_S = round(_HOURS * 3600 / _VIDEOS * _FPS / FPS)  # as many frames as its mean video
_MODEL = "mil_transformer"


def _add_videos(study: Study, clips: list[Path], count: int) -> None:
    rows = []
    for number in range(count):
        name = f"{('calm', 'fight')[number % 2]}/{number}.mp4"
        (path := study.folder / RAW / name).parent.mkdir(parents=True, exist_ok=True)
        long_video(clips[number::count], path, _LENGTH_S, _HEIGHT_PX)
        rows.append((name, name, number % 2, 0, "val" if number < 2 else "train"))
    splits = pd.DataFrame(rows, columns=["clip", "group", "label", "fold", "split"])
    splits.to_csv(study.folder / "data/splits.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.projection", description=__doc__)
    parser.add_argument("folder", type=Path, help="real clips, from which the videos are made")
    parser.add_argument("--videos", type=int, default=6, metavar="N")
    parser.add_argument("--cluster", metavar="ADDRESS")
    parser.add_argument("--scratch", type=Path, metavar="FOLDER", help="one that the nodes share")
    options = parser.parse_args()
    if not 4 <= options.videos <= len(clips := videos_in(options.folder)):
        parser.error("--videos should be from 4 to the number of clips in the folder")
    settings = {"models": [_MODEL], "seeds": [1], "datasets.custom.untrimmed": True}
    scan = [VD, "scan", f"{RAW}/calm/0.mp4", "--json", "--no-resume"]
    steps = {
        "`decode`": (stage("decode"), options.videos),
        "`features`": (stage("features"), options.videos),
        f"`finetune@{_MODEL}`, first run": (stage("finetune", _MODEL), options.videos),
        "`vd scan`": (scan + ["--cluster", options.cluster] * bool(options.cluster), 1),
    }
    with TemporaryDirectory(prefix="vdlib-projection-", dir=options.scratch) as scratch:
        study = Study.create(Path(scratch), settings | {"runtime.cluster": options.cluster}, "auto")
        _add_videos(study, clips, options.videos)
        study.run(stage("index"))
        print(f"| step | videos | seconds | hours for {_VIDEOS:,} |\n|---|---|---|---|")
        for name, (command, videos) in steps.items():
            seconds = study.run(command)[0]
            hours = seconds / videos * _VIDEOS / 3600
            print(f"| {name} | {videos} | {seconds:.1f} | {hours:.1f} |", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"Error: {error}")
