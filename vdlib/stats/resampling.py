"""The metrics of every model and seed on the same resamples of the test clips."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from vdlib.progress import progress
from vdlib.stats.metrics import METRICS, Floats, measure_weighted

# Draws times clips held at once: 2 MB a matrix, whatever the size of the test split.
CHUNK_CELLS = 2**18

Runs = Mapping[str, Mapping[str, pd.DataFrame]]  # model, then seed


@dataclass(frozen=True)
class Draws:
    """One model's metrics, each (resamples,), NaN in a draw that leaves them undefined."""

    mean: dict[str, Floats]  # by metric, the mean over seeds
    mcc: dict[str, Floats]  # by seed


def shared_clips(runs: Runs) -> pd.DataFrame:
    """The `group` and `label` of the clips that every run scored, indexed by sorted `clip`."""
    tables = {
        f"{model} (seed {seed})": run[["clip", "group", "label"]]
        .drop_duplicates()
        .set_index("clip")
        for model, by_seed in runs.items()
        for seed, run in by_seed.items()
    }
    first, clips = next(iter(tables.items()))
    for name, table in tables.items():
        if not table.equals(clips):
            raise ValueError(f"{name} and {first} should have the same clips, groups and labels")
    return clips


def group_weights(clips: pd.DataFrame, seed: int) -> Iterator[Floats]:
    """Endless draws of whole groups with replacement, each as how often every clip was drawn."""
    rng = np.random.default_rng(seed)
    group, names = pd.factorize(clips["group"], sort=True)
    while True:
        drawn = rng.integers(len(names), size=len(names))
        yield np.bincount(drawn, minlength=len(names))[group].astype(np.float64)


def clip_weights(clips: pd.DataFrame, seed: int) -> Iterator[Floats]:
    """Endless draws of single clips with replacement, keeping the size of each class."""
    rng = np.random.default_rng(seed)
    classes = [np.flatnonzero(clips["label"] == label) for label in (0, 1)]
    while True:
        drawn = np.concatenate([rng.choice(members, len(members)) for members in classes])
        yield np.bincount(drawn, minlength=len(clips)).astype(np.float64)


def resample(
    runs: Runs, clips: pd.DataFrame, weights: Iterator[Floats], resamples: int, label: str
) -> dict[str, Draws]:
    """Measure every run under the first `resamples` of `weights`, which are over `clips`."""
    draws = {
        model: Draws(
            mean={name: np.zeros(resamples) for name in METRICS},
            mcc={seed: np.empty(resamples) for seed in by_seed},
        )
        for model, by_seed in runs.items()
    }
    columns = [
        (model, seed, run, clips.index.get_indexer(run["clip"]))
        for model, by_seed in runs.items()
        for seed, run in by_seed.items()
    ]
    step = max(1, CHUNK_CELLS // len(clips))
    with progress(None, label, "draw", resamples) as bar:
        for start in range(0, resamples, step):
            chunk = np.stack(list(islice(weights, min(step, resamples - start))))
            span = slice(start, start + len(chunk))
            for model, seed, run, position in columns:
                values = measure_weighted(
                    run["label"], run["score"], run["threshold"], chunk[:, position], run["fold"]
                )
                draws[model].mcc[seed][span] = values["mcc"]
                for name, mean in draws[model].mean.items():
                    mean[span] += values[name] / len(runs[model])
            bar.update(len(chunk))
    return draws
