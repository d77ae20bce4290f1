"""The trial that picks the decoder of `tuned`: prints each one's seconds for a job's frames."""

import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import torchvision  # noqa: F401  # `tuned` loads it whichever decoder it has

from benchmarks.bench.readers import READERS

_TRIAL_FILES, _TRIAL_FRAMES = 12, 250
# Roughly the step between the frames that each job wants.
_STEPS = {"score": 14, "features": 1, "probe": 1, "finetune": 3, "robustness": 5, "scan": 2}


def _seconds(job: str, decoder: str) -> float:
    task = json.loads(Path("task.json").read_text())
    files, cores = task["files"], task["cores"]
    some = files[:: max(1, len(files) // max(_TRIAL_FILES, 2 * cores))]

    def deliver(path: str) -> None:
        video, step = READERS[decoder](path, task["side_px"]), _STEPS[job]
        list(video.frames(range(step // 2, min(video.length, _TRIAL_FRAMES), step)))

    start = time.perf_counter()
    READERS[decoder](files[0], task["side_px"])
    loaded = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(deliver, some))
    # Loading is paid once, and the rest for every frame of the job.
    scale = task["frames"] / _TRIAL_FRAMES / cores if job == "scan" else len(files) / len(some)
    return loaded - start + (time.perf_counter() - loaded) * scale


def main(job: str) -> None:
    seconds, unusable = {}, {}
    for decoder in ("torchcodec", "decord2"):
        # Forked, so that torch is imported once and yet each has its own FFmpeg, and its own crash.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            try:
                seconds[decoder] = round(process.submit(_seconds, job, decoder).result(), 2)
            except Exception as error:
                unusable[decoder] = repr(error)[:200]
    print(json.dumps({"seconds": seconds, "unusable": unusable}))


if __name__ == "__main__":
    main(*sys.argv[1:])
