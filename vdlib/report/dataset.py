"""The clips, their split and their keyframes."""

import pandas as pd

from vdlib.report.figure import COLOURS, Figure, panel, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Row, Table, number, plain, spread

_SIDES = {"train": "training", "val": "validation", "test": "test"}


def _counts(clips: pd.DataFrame) -> Row:
    violent = float(clips["label"].mean())
    return {
        "Clips": len(clips),
        "Groups": clips["group"].nunique(),
        "Violent": plain(round(violent, 4), ".1%"),
        "Not violent": plain(round(1 - violent, 4), ".1%"),
    }


def _keyframe_shares(keyframes: pd.DataFrame) -> Figure:
    axes = panel(3.4, 1.9, xlabel="Candidate frames kept (%)", ylabel="Clips", xlim=(0, 100))
    shares = 100 * keyframes["keyframes"] / keyframes["candidates"]
    axes.hist(shares, bins=20, range=(0, 100), color=COLOURS[0], edgecolor="white")
    axes.locator_params(axis="y", integer=True)
    return Figure("keyframes", "Share of each clip kept as keyframes", to_svg(axes))


def dataset(inputs: Inputs) -> Blocks:
    summary, splits = inputs.metrics["keyframes"], inputs.splits
    whole: Row = {
        "Dataset": inputs.params.dataset,
        **_counts(splits.drop_duplicates("clip")),
        "Frames per clip": spread(summary["frames_per_clip"], ".1f"),
        "Kept as keyframes": number(summary, "share_kept", ".1%"),
    }
    note = (
        "A group is the clips of one source, and ± the standard deviation over clips. The share "
        "kept is of the candidate frames."
    )
    yield Table("dataset", "The dataset", [whole], note)

    sides: list[Row] = [
        {"Fold": int(fold), "Split": label, **_counts(clips[clips["split"] == side])}
        for fold, clips in splits.groupby("fold")
        for side, label in _SIDES.items()
    ]
    by = inputs.params.split.by
    title = "The official split" if by == "official" else f"The split, by {by}"
    yield Table("splits", title, sides, detail=len(sides) > 3)

    decided = summary["decided_by"]
    selection: Row = {
        "Candidates per clip": spread(summary["candidates_per_clip"], ".1f"),
        "Keyframes per clip": spread(summary["keyframes_per_clip"], ".1f"),
        "K by the elbow": decided["elbow"],
        "Still clips": decided["still"],
        "K at its limit": decided["limit"],
    }
    note = (
        f"Candidates are the frames at up to {inputs.params.keyframes_in_use.fps:g} a second. The "
        "last three columns count clips by what decided K, their number of keyframes."
    )
    yield Table("keyframes", "Keyframes", [selection], note)
    yield _keyframe_shares(inputs.keyframes)
