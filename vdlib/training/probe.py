"""Heads trained on the frozen backbone's cached features, and scored on validation alone."""

import pandas as pd
import torch
from numpy.random import Generator
from torch import nn

from vdlib.clips.sampling import evaluation_frames, sample_frames
from vdlib.clips.views import View
from vdlib.models.head import Head
from vdlib.models.registry import HEADS
from vdlib.parallel import in_processes, worker_count
from vdlib.params import Params
from vdlib.progress import progress, say
from vdlib.runtime import Runtime, one_thread
from vdlib.store.frames import Clip
from vdlib.store.shards import Store
from vdlib.training.folds import feed_of, prediction_rows, side
from vdlib.training.parts import Batches, Features
from vdlib.training.trainer import Rules, fit


def variants(params: Params) -> list[tuple[str, int]]:
    """Each head at each budget; then the ablations, and the model they ablate, at `frames`."""
    grid = [(head, budget) for head in params.probe.heads for budget in params.probe.budgets]
    ablated = ["transformer", *params.probe.ablations] if params.probe.ablations else []
    return list(dict.fromkeys(grid + [(head, params.frames) for head in ablated]))


def _run(
    name: str, budget: int, seed: int, fold: pd.DataFrame, store: Store, params: Params
) -> tuple[pd.DataFrame, bool]:
    keys = dict(zip(fold["clip"], fold["key"], strict=True))

    def clean(clip: Clip) -> View:
        return View(evaluation_frames(clip.length, budget))

    def draw(clip: Clip, rng: Generator) -> View:
        return View(sample_frames(clip.length, budget, rng.random(budget)))

    def features(batches: Batches, thawed: bool) -> Features:
        for batch in batches:
            clips = [store.recall(keys[clip.name])[list(view.frames)] for clip, view in batch]
            yield list(map(torch.from_numpy, clips))

    torch.manual_seed(seed)
    head = Head(store.recall(fold["key"].iloc[0]).shape[1], HEADS[name], params.head)
    feed, runtime = feed_of(fold, clean, draw, features), Runtime(torch.device("cpu"), "fp32", 1)
    with one_thread():
        result = fit(
            nn.ModuleDict({"head": head}),
            [],
            feed,
            params.schedules.probe,
            Rules(params.training),
            seed,
            runtime,
        )
    val = side(fold, "val").assign(condition="clean")
    rows = prediction_rows(val, f"{name}_{budget}", seed, result.val_scores, result.threshold)
    return rows, result.converged


def probe(splits: pd.DataFrame, store: Store, params: Params) -> pd.DataFrame:
    """Validation predictions, with `converged`, for splits that hold each clip's feature `key`.

    A head is too small to fill a GPU or several cores, so every core trains its own.
    """
    jobs = [
        (name, budget, seed, fold, store, params)
        for name, budget in variants(params)
        for seed in params.seeds
        for _, fold in splits[splits["split"] != "test"].groupby("fold")
    ]
    workers = min(worker_count(params.runtime), len(jobs))
    say(str(Runtime(torch.device("cpu"), "fp32", workers)))
    results = progress(in_processes(_run, jobs, workers), "probe", "run", len(jobs))
    return pd.concat(rows.assign(converged=converged) for rows, converged in results)
