"""The keyframe study's table of a dataset."""

import pandas as pd

from vdlib.stats.results import Result

_SIZES = {"frames": "length", "candidates": "candidates", "keyframes": "keyframes"}
_DECIDERS = {"elbow": "none", "still": "still", "limit": "limit"}


def keyframe_results(table: pd.DataFrame) -> Result:
    """From each clip's `label, length, candidates, keyframes, bound`."""
    return {
        "clips": len(table),
        "violent_share": table["label"].mean(),
        **{
            f"{name}_per_clip": {"mean": table[column].mean(), "sd": table[column].std()}
            for name, column in _SIZES.items()
        },
        "share_kept": table["keyframes"].sum() / table["candidates"].sum(),
        "decided_by": {name: (table["bound"] == bound).sum() for name, bound in _DECIDERS.items()},
    }
