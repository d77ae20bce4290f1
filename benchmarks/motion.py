"""Ablations of `motion`: train it again without each part, and test it. Nothing is chosen by this.

After a run of `motion`, in its project:  python benchmarks/motion.py [VARIANT ...]
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch

from vdlib.models.motion_head import MotionHead
from vdlib.models.plan import plan_of
from vdlib.params import Params, load_params
from vdlib.runtime import Runtime, start_runtime
from vdlib.stats.metrics import measure
from vdlib.stats.threshold import best_threshold
from vdlib.store.frames import Frames
from vdlib.tables import read_table
from vdlib.training.finetune import finetune
from vdlib.training.predict import all_conditions, predict_fold

STREAMS = MotionHead.streams
HEAD = "vdlib.models.motion_head."
PLAIN = {
    "vdlib.training.draws.Draws.kept": lambda draws, clip: [[draws.clean[clip]]],
    "vdlib.training.draws.Draws.decoys": lambda draws, clips: [],
}


def one_stream(place: int) -> dict[str, Any]:
    return {f"{HEAD}MotionHead.streams": lambda head, cells: STREAMS(head, cells)[:, [place] * 2]}


def mean_pooled(head: MotionHead, cells: torch.Tensor) -> torch.Tensor:
    close = cells[0, :, -1] > 0
    means = [cells[:, own].mean(dim=1, keepdim=True) for own in (~close, close)]
    return STREAMS(head, torch.cat(means, dim=1))


# What each variant replaces.
HEADS: dict[str, dict[str, Any]] = {
    "full": {},
    "no_close_up": one_stream(0),
    "no_whole": one_stream(1),
    "mean_pooling": {f"{HEAD}MotionHead.streams": mean_pooled},
    "no_square_root": {f"{HEAD}_features": lambda cells: cells[..., :-1]},
    "no_calibration": {"vdlib.training.motion.platt": lambda *_: (1.0, 0.0)},
    "no_decoys": {"vdlib.training.draws.Draws.decoys": lambda draws, clips: []},
    "plain": PLAIN,
}
# These need new features, so they meet only the condition named, and all but the last train as
# `plain` does.
PICTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "no_camera": (
        "shake",
        {"vdlib.models.movement.camera": lambda a, b: torch.eye(2, 3).to(a).repeat(len(a), 1, 1)},
    ),
    "no_lighting": ("flicker", {"vdlib.models.movement.lighting": lambda grey: (0, 1)}),
    "no_noise_filter": ("noise", {"vdlib.models.movement.without_noise": lambda change, _: change}),
    "no_cut_weights": ("cut", {"vdlib.models.motion.cut_weights": torch.ones_like}),
}
PICTURES["no_noise_filter_full"] = PICTURES["no_noise_filter"]


def replacements(name: str) -> dict[str, Any]:
    if name in HEADS:
        return HEADS[name]
    condition, changes = PICTURES[name]

    def one_condition(*settings: Any) -> Any:
        views = all_conditions(*settings)
        return lambda *clip: {condition: views(*clip)[condition]}

    return (
        ({} if name.endswith("_full") else PLAIN)
        | changes
        | {
            "vdlib.models.motion.Streams.extra_repr": lambda _: name,  # keeps its shards apart
            "vdlib.training.predict.all_conditions": one_condition,
        }
    )


def predictions(name: str, params: Params, runtime: Runtime) -> pd.DataFrame:
    data, seeds, found = Path("data"), params.seeds[:1], []
    splits = read_table(data / "splits.csv").merge(read_table(data / "frames.csv"), on="clip")
    others = read_table(data / "transfer_groups.csv").merge(
        read_table(data / "transfer_frames.csv")
    )
    # A journal would hand one variant's training to the next.
    changes = replacements(name) | {"vdlib.training.finetune._journal": lambda *_: None}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        for target, value in changes.items():
            stack.enter_context(patch(target, value))
        plan = plan_of("motion", params)
        finetune(plan, seeds, splits, Frames.of(params, Path()), runtime, folder)
        for number, fold in splits.groupby("fold"):
            tables = [fold, others.assign(fold=number, split="transfer")]
            if name in PICTURES:
                # Scored as transfer clips are, their clean view is the one stored for training.
                tables[1] = fold.query("split == 'test'").assign(split="transfer")
            for rows in (table for table in tables if len(table)):
                frames = Frames.of(params, Path(), rows["dataset"].iloc[0])
                found.append(predict_fold(folder, seeds, rows, frames, params.predict, runtime))
    table = pd.concat(found, ignore_index=True)
    table.loc[(table["split"] == "transfer") & (table["dataset"] == params.dataset), "split"] = (
        "test"
    )
    return table


def figures(table: pd.DataFrame) -> dict[str, float]:
    def of(rows: pd.DataFrame) -> dict[str, float]:
        return measure(rows["label"], rows["score"], rows["threshold"], rows["fold"])

    tested = dict(list(table.query("split == 'test'").groupby("condition")))
    clean = of(tested["clean"])
    row = {name: clean[name] for name in ("accuracy", "roc_auc", "brier")}
    for condition in ("noise", "shake", "flicker", "cut"):
        if condition in tested:
            row[condition] = of(tested[condition])["mcc"] - clean["mcc"]
    if "freeze" in tested:
        row["freeze_score"] = tested["freeze"]["score"].mean()
    if len(transfer := table.query("split == 'transfer'")):
        row["transfer_mcc"] = of(transfer)["mcc"]
    return row


def main() -> None:
    params, rows = load_params(Path("params.yaml")), {}
    runtime = start_runtime(params.runtime)
    for name in sys.argv[1:] or [*HEADS, *PICTURES]:
        rows[name] = figures(table := predictions(name, params, runtime))
        if name == "full":
            val = table.query("split == 'val'").groupby("fold")
            best = {fold: best_threshold(own["label"], own["score"]) for fold, own in val}
            rows["mcc_threshold"] = figures(table.assign(threshold=table["fold"].map(best)))
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
