"""Each stage's peak memory as the dataset grows, or as its videos get longer. Run it in a clone.

    python benchmarks/scale.py clips 3000 FOLDER
    python benchmarks/scale.py minutes 60 FOLDER

The videos, of drifting blocks, and an empty store are made in FOLDER. Networks see small frames and
train briefly, so that thousands of clips take minutes.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vdlib.video import write_video

FPS = 25
BOTH = [
    "dataset=custom", "seeds=[1]", "backbone.size_px=64", "keyframes.backbone.size_px=64",
    "probe={budgets:[4],heads:[mean],ablations:[]}", "profiles.quick.probe.epochs=2",
]  # fmt: skip
SETTINGS = {
    "clips": [
        "models=[transformer]", "decode.size_px=128", "keyframes.size_px=64",
        "profiles.quick.finetune={epochs:2,warmup_epochs:1}",
    ],
    "minutes": [
        "models=[mil_transformer]", "datasets.custom.untrimmed=true", "split.by=official",
        "networks.mil_transformer.size_px=96",
    ],
}  # fmt: skip


def blocks(frames: int, rng: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    for index in range(frames):
        if index % (2 * FPS) == 0:
            scene = rng.integers(0, 256, (12, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        yield np.roll(scene, index, axis=1)


def make(folder: Path, kind: str, size: int) -> None:
    """Clips of 16 frames; or 18 videos of 20 seconds, and a long one on each side of the split."""
    rng = np.random.default_rng(0)
    lengths = {f"{('calm', 'violent')[n % 2]}/{n}.mp4": 16 for n in range(size)}
    if kind == "minutes":
        lengths = {}
        for side in ("train", "val", "test"):
            lengths[f"{side}/violent/0.mp4"] = size * 60 * FPS
            lengths |= {f"{side}/{('violent', 'calm')[n % 2]}/{n}.mp4": 500 for n in range(1, 7)}
    for name, frames in lengths.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(folder / name, blocks(frames, rng), FPS)


def main(kind: str, size: str, folder: str) -> None:
    videos, store = Path(folder).absolute() / "videos", Path(folder).absolute() / "store"
    if not videos.exists():
        make(videos, kind, int(size))
    settings = [*BOTH, *SETTINGS[kind], f"datasets.custom.path={videos}", f"store.path={store}"]
    measure = [sys.executable, str(Path(__file__).with_name("pipeline.py"))]
    options = [f"-S{setting}" for setting in settings]
    sys.exit(subprocess.call([*measure, "exp", "run", "--temp", "--force", *options]))


if __name__ == "__main__":
    main(*sys.argv[1:])
