"""How far the faster paths move a score from that of eager PyTorch on every frame decoded.

python benchmarks/drift.py data/raw/scfd [CHECKPOINT]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from vdlib import load_detector
from vdlib.datasets.listing import videos_in
from vdlib.detector.scorer import Scorer
from vdlib.parallel import in_threads
from vdlib.runtime import one_thread

_WHOLE_CLIP_S = 3600  # a window that no clip fills


def main(folder: Path, checkpoint: Path | None = None) -> None:
    clips, detector = videos_in(folder), load_detector(checkpoint, device="cpu")
    scorer, card = detector.scorer, replace(detector.card, window_s=_WHOLE_CLIP_S)
    start = time.perf_counter()
    fast = [
        own.score for own in replace(detector, scorer=replace(scorer, card=card)).scan_all(clips)
    ]
    print(f"`scan_all` took {time.perf_counter() - start:.1f} s")
    with one_thread():
        score = Scorer.load(detector.path, scorer.runtime).score_file
        eager = np.array(list(in_threads(score, clips, scorer.threads)))
    moved = np.abs(fast - eager)
    changed = (np.array(fast) >= detector.threshold) != (eager >= detector.threshold)
    print(f"{len(clips)} clips: at most {moved.max():.6f}, on average {moved.mean():.6f}")
    print(f"verdicts changed: {changed.sum()}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
