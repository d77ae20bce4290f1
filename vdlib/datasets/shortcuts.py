"""Whether a file's size, length or codec gives its label away, with no look at the pictures."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_FOLDS = 5
_RANGES = 8  # a number is cut into at most this many ranges of equal counts
_USEFUL = 0.65  # balanced accuracy
_SURE = 3.0  # standard deviations above chance


def shortcuts(clips: pd.DataFrame) -> list[dict[str, Any]]:
    """Score each feature by the best of its readings, cross-validated over `group`."""
    if clips["label"].nunique() < 2:
        return []
    clips = clips.sort_values("clip")
    suffix = clips["clip"].map(lambda clip: PurePosixPath(clip).suffix.lower() or "folders")
    width, height = (clips[side].astype(int) for side in ("width", "height"))
    readings = {
        "size": [
            "are " + width.astype(str) + "x" + height.astype(str),
            *_ranges(width * height, "have {} pixels".format),
            *_ranges(width / height, "have a width of {} times their height".format),
        ],
        "length": [
            *_ranges(clips["length"], "have {} frames".format),
            *_ranges(clips["duration_s"], "last {} s".format),
            *_ranges(clips["fps"], "run at {} frames a second".format),
        ],
        "codec": ["are " + clips["codec"] + " in " + suffix],
    }
    labels, groups = clips["label"].to_numpy(int), pd.factorize(clips["group"], sort=True)[0]
    found = []
    for feature, columns in readings.items():
        scores = [_score(pd.factorize(column)[0], labels, groups) for column in columns]
        best = max(range(len(columns)), key=scores.__getitem__)
        predicts, accuracy = scores[best]
        rule = _rule(columns[best], labels)
        found.append(
            {"feature": feature, "balanced_accuracy": accuracy, "predicts": predicts, "rule": rule}
        )
    return found


def _ranges(numbers: pd.Series, phrase: Callable[[str], str]) -> list[pd.Series]:
    """Each number as words: for its value, and for its range among few and among many."""
    numbers = numbers.astype(float).round(2)
    readings = []
    for count in (2, _RANGES, len(numbers)):
        part = (numbers.rank() * count / (len(numbers) + 1)).astype(int)
        words = {
            name: phrase(f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}")
            for name, low, high in numbers.groupby(part).agg(["min", "max"]).itertuples()
        }
        readings.append(part.map(words))
    return readings


def _score(
    values: NDArray[np.int64], labels: NDArray[np.int64], groups: NDArray[np.int64]
) -> tuple[bool, float]:
    """Give each held-out value the class that has the larger share of it in the other folds."""
    folds = groups % _FOLDS
    counts = np.zeros((_FOLDS, values.max() + 1, 2), np.int64)
    np.add.at(counts, (folds, values, labels), 1)
    seen = counts.sum(axis=0) - counts
    sizes = seen.sum(axis=1, keepdims=True)
    # 1 for violent, -1 for calm, and 0 for a value that was not seen, which earns half a point.
    vote = np.sign(seen[..., 1] * sizes[..., 0] - seen[..., 0] * sizes[..., 1])[folds, values]
    gain = vote * (2 * labels - 1) / np.bincount(labels)[labels] / 4
    # Clips of a group are right or wrong together, so chance is reckoned over groups.
    chance_sd = np.sqrt(np.square(np.bincount(groups, gain)).sum())
    accuracy = round(0.5 + float(gain.sum()), 4)
    return accuracy >= max(_USEFUL, round(0.5 + _SURE * float(chance_sd), 4)), accuracy


def _rule(words: pd.Series, labels: NDArray[np.int64]) -> str:
    """The value on which the classes differ most."""
    shares = pd.crosstab(words.to_numpy(), labels, normalize="columns")
    gap = (shares[1] - shares[0]).abs().round(6)
    if len(shares) == 1:
        return f"All clips {shares.index[0]}."
    calm, violent = shares.loc[gap.idxmax()]
    return f"{violent:.0%} of violent clips and {calm:.0%} of the others {gap.idxmax()}."
