"""The shipped model on the last window of labelled clips, with frames dropped to lower rates.

Usage: frame_rate.py MANIFEST.csv, of `path`, `label` and `kind`; every fifth `fight_dataset` row.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import vdlib
from vdlib.detector.windows import Window
from vdlib.runtime import one_thread

RATES = 30, 4, 3, 2, 1
MAX_END_S = 3


def score_at_rates(detector, path):
    size_px, window_s = detector.card.preparation.decode_size_px, detector.window_s
    video = vdlib.read_video(path, (size_px, size_px))
    start_s = max(0, min(video.times_s[-1], MAX_END_S) - window_s)
    for fps in RATES:
        times_s = start_s + np.arange(0, window_s, 1 / fps)
        indices = np.unique(np.searchsorted(video.times_s[:-1], times_s - 1e-6))
        frames = [(video.times_s[index], video.frames[index]) for index in indices]
        yield detector.score(Window((start_s, start_s + window_s), frames), np.zeros(0, bool)).score


def main():
    manifest, detector = Path(sys.argv[1]), vdlib.load_detector()
    clips = pd.read_csv(manifest).query("kind == 'fight_dataset'")[::5]
    with one_thread():
        rows = [list(score_at_rates(detector, manifest.parent / path)) for path in clips["path"]]
    is_violent = clips["label"].to_numpy() == 1
    print(f"{len(clips)} clips, {is_violent.sum()} violent\nfps recall false_positives roc_auc")
    for fps, scores in zip(RATES, np.array(rows, float).T, strict=True):
        is_flagged = scores >= detector.threshold
        rates = is_flagged[is_violent].mean(), is_flagged[~is_violent].mean()
        print(fps, *(f"{value:.2f}" for value in (*rates, roc_auc_score(is_violent, scores))))


if __name__ == "__main__":
    main()
