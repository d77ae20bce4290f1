"""Where a model's runs train: in turn, together on one GPU, or over a cluster."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import torch

from vdlib.models.plan import Plan
from vdlib.parallel import in_processes
from vdlib.params import RuntimeParams
from vdlib.progress import progress, say
from vdlib.runtime import Runtime, quiet_runtime, start_runtime
from vdlib.store.frames import Frames, clips_of
from vdlib.training.finetune import finetune, store_frozen_work
from vdlib.training.nodes import on_nodes
from vdlib.training.parts import NoRoomError

# One run of a small network leaves a GPU waiting for Python most of the time.
_MOST_TOGETHER, _BYTES_A_RUN, _CORES_A_RUN = 4, 7e9, 2
_CLIPS_A_JOB, _MOST_JOBS = 8, 256

Tables = tuple[pd.DataFrame, pd.DataFrame]


def together(runtime: Runtime) -> int:
    """How many runs share this machine's device at once."""
    if not runtime.cuda:
        return 1  # a single one fills the cores
    room = int(torch.cuda.mem_get_info()[0] // _BYTES_A_RUN)
    return max(1, min(_MOST_TOGETHER, room, runtime.workers // _CORES_A_RUN))


def _prepare(plan: Plan, rows: pd.DataFrame, frames: Frames, params: RuntimeParams) -> None:
    store_frozen_work(plan, rows, frames, quiet_runtime(params, scoring=False))


def _run(
    plan: Plan, seed: int, fold: pd.DataFrame, frames: Frames, folder: Path, params: RuntimeParams
) -> Tables:
    return finetune(plan, [seed], fold, frames, quiet_runtime(params, scoring=False), folder)


def _joined(runs: Iterable[Tables]) -> Tables:
    summaries, epochs = zip(*runs, strict=True)
    return pd.concat(summaries, ignore_index=True), pd.concat(epochs, ignore_index=True)


def train_runs(
    plan: Plan,
    seeds: Sequence[int],
    splits: pd.DataFrame,
    frames: Frames,
    params: RuntimeParams,
    folder: Path,
) -> Tables:
    """As `finetune`, with the same result wherever the runs train."""
    used, folds = splits[splits["split"] != "test"], [own for _, own in splits.groupby("fold")]
    jobs = [(plan, seed, fold, frames.on_node(), folder) for seed in seeds for fold in folds]
    frames.ensure(clips_of(used))
    if params.cluster:
        # What all runs share is spread by itself, since there may be fewer runs than nodes.
        share = pd.factorize(used["clip"])[0] // _CLIPS_A_JOB % _MOST_JOBS
        shares = [(plan, rows, frames.on_node()) for _, rows in used.groupby(share)]
        on_nodes(_prepare, shares, params, "frozen layers")
        return _joined(on_nodes(_run, jobs, params, plan.model))
    if (count := min(together(runtime := start_runtime(params)), len(jobs))) > 1:
        say(f"Training {count} runs at once")
        own = params.model_copy(update={"workers": runtime.workers // count})
        try:
            done = in_processes(_run, [(*job, own) for job in jobs], count)
            return _joined(progress(done, plan.model, "run", len(jobs)))
        except (NoRoomError, torch.OutOfMemoryError):
            say("The GPU has no memory for that, so they go on one at a time.")
    return finetune(plan, seeds, splits, frames, runtime, folder)
