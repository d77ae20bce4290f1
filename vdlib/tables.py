"""The CSV files that stages hand to each other."""

from pathlib import Path

import pandas as pd

PREDICTION_COLUMNS = [
    "model", "seed", "fold", "dataset", "condition", "split", "clip", "group", "label", "score",
    "threshold",
]  # fmt: skip
WINDOW_COLUMNS = [
    "model", "seed", "fold", "split", "clip", "group", "label", "start_s", "end_s", "frames",
    "uncounted", "violent_frames", "score",
]  # fmt: skip
# A clip or group may be called "007" or "NA".
_TEXT = dict.fromkeys(
    ["clip", "source", "group", "sha256", "key", "model", "dataset", "official", "events"], str
)


def read_table(path: Path) -> pd.DataFrame:
    """Read a table back with exactly the values that were written."""
    # Python's own parser is exact, so a score stays on its side of the threshold.
    exact = dict.fromkeys(["score", "threshold"], float)
    return pd.read_csv(path, dtype=_TEXT, converters=exact, keep_default_na=False)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table with the same bytes on every system."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, lineterminator="\n")


def read_both(folder: Path, name: str) -> pd.DataFrame:
    """The training dataset's rows of a table, then those of the transfer datasets."""
    own, others = (read_table(folder / f"{prefix}{name}.csv") for prefix in ("", "transfer_"))
    return pd.concat([own, others], ignore_index=True) if len(others) else own


def write_both(table: pd.DataFrame, dataset: str, folder: Path, name: str) -> None:
    """In two files, so that a change of `transfer` retrains nothing."""
    own = table["dataset"] == dataset
    write_table(table[own], folder / f"{name}.csv")
    write_table(table[~own], folder / f"transfer_{name}.csv")
