"""What clustering costs beside the embedding that feeds it, on one core.

python benchmarks/keyframes.py VIDEO...

The last row is of all the videos' frames joined into one long clip.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from vdlib import read_video
from vdlib.clips.keyframes import choose_keyframes
from vdlib.clips.sampling import at_rate
from vdlib.clips.views import View, resize, treat
from vdlib.params import load_params
from vdlib.runtime import one_thread, start_runtime
from vdlib.training.keyframes import selector

PARAMS = load_params(Path(__file__).parent.parent / "params.yaml")


def row(name: str, clips: list[np.ndarray], embed_s: float) -> None:
    start = time.perf_counter()
    kept = sum(len(choose_keyframes(clip, PARAMS.keyframes).rows) for clip in clips)
    cluster_s = time.perf_counter() - start
    frames = sum(map(len, clips))
    print(f"{name:8}{frames:8}{kept:8}{embed_s:10.2f}{cluster_s:12.3f}{cluster_s / embed_s:8.1%}")


def main(files: list[str]) -> None:
    start_runtime(PARAMS.runtime.model_copy(update={"device": "cpu", "precision": "fp32"}))
    network, clips, embed_s = selector(PARAMS.keyframes), [], 0.0
    with one_thread(), threadpool_limits(1, "blas"), torch.inference_mode():
        for file in files:
            video = read_video(file, (PARAMS.decode.size_px,) * 2)
            frames = video.frames[list(at_rate(video.times_s, PARAMS.keyframes.fps))]
            batches = resize(frames, PARAMS.keyframes.size_px).split(16)
            start = time.perf_counter()
            clips.append(torch.cat([network(treat(batch, View(()))) for batch in batches]).numpy())
            embed_s += time.perf_counter() - start
        print(f"{'':8}{'frames':>8}{'kept':>8}{'embed, s':>10}{'cluster, s':>12}{'share':>8}")
        row("apart", clips, embed_s)
        row("joined", [np.concatenate(clips)], embed_s)


if __name__ == "__main__":
    main(sys.argv[1:])
