"""One model trained end to end, for every seed and fold."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from vdlib.clips.sampling import at_most
from vdlib.digest import digest, sources_digest
from vdlib.models.backbone import Backbone
from vdlib.models.checkpoint import Card, checkpoint_path, save_checkpoint
from vdlib.models.network import Network, build_backbone, build_head
from vdlib.models.plan import Architecture, Plan
from vdlib.models.stack import Stack
from vdlib.models.trunk import cut, frozen
from vdlib.progress import progress, say
from vdlib.runtime import Runtime, one_thread
from vdlib.stats.threshold import best_threshold
from vdlib.store.frames import Frames, clips_of
from vdlib.training.draws import Draws
from vdlib.training.embedder import Embedder, network_recipe
from vdlib.training.folds import feed_of, side
from vdlib.training.journal import Journal
from vdlib.training.looks import evaluation_views
from vdlib.training.motion import fit_motion
from vdlib.training.parts import Batches, Features
from vdlib.training.scoring import score_views
from vdlib.training.sources import Live, Pixels, Stored, store_activations
from vdlib.training.spread import Spread, Whole
from vdlib.training.trainer import Feed, Fit, Rules, fit

_WINDOW_S = (0.5, 10)  # the shortest and the longest
_KEPT_SCORES = 256
_FRAME_SHARE = 0.1  # of a GPU's free memory, in which a run keeps frames


def _spreads(backbone: Backbone | Stack, runtime: Runtime) -> bool:
    """Whether each core takes its own rows, so that their number changes no result."""
    return not (runtime.cuda or backbone.scratch)


def _feeds(
    backbone: Backbone | Stack, plan: Plan, splits: pd.DataFrame, frames: Frames, runtime: Runtime
) -> dict[int, Feed]:
    """Each fold's feed, which runs the backbone's frozen part as seldom as the profile allows."""
    preparation = plan.preparation
    clips = list(dict.fromkeys(clips_of(splits[splits["split"] != "test"])))
    conditions = evaluation_views(clips, preparation, frames, runtime)
    clean = {clip: own["clean"] for clip, own in zip(clips, conditions, strict=True)}
    draws = Draws(plan, frames, clean)

    def embedder(network: nn.Module) -> Embedder:
        return Embedder.of(network, plan, backbone.whole_clips, frames.store, runtime)

    # The looks that come up in every epoch.
    train = list(dict.fromkeys(clips_of(side(splits, "train"))))
    fixed = [(clip, [clean[clip]]) for clip in clips_of(side(splits, "val"))]
    fixed += [(clip, views) for clip in train for views in draws.kept(clip)]
    fixed += [(clip, [view]) for clip, view in draws.decoys(train)]
    pixels = Pixels(frames, preparation.size_px, backbone.whole_clips, runtime)
    trunk, top = cut(backbone, plan.stages)
    stored = pooled = Stored(frames.store, {}, runtime)
    if embed_trunk := None if trunk is None else embedder(trunk):
        stored = store_activations(fixed, pixels, embed_trunk)
    if plan.stages == 0:
        pooled = stored
    elif plan.pretrained and (plan.schedule.warmup_epochs or plan.spec.frozen):
        if trunk is None:
            pooled = store_activations(fixed, pixels, embedder(frozen(backbone)))
        else:
            pooled = stored.through(embedder(top))
    room_bytes = _FRAME_SHARE * torch.cuda.mem_get_info()[0] if runtime.cuda else 0
    live = Live(pixels, embed_trunk, room_bytes)
    backbone.to(runtime.device)
    per_run = len(side(splits, "train")) // splits["fold"].nunique() * preparation.frames
    run_top: Callable[[Tensor], Tensor] = Whole(top, runtime, per_run * plan.schedule.epochs)
    if _spreads(backbone, runtime):
        run_top = Spread(top, runtime)

    def features(batches: Batches, thawed: bool) -> Features:
        looks = {look for batch in batches for look in batch}
        if not thawed and looks <= pooled.places.keys():
            outputs = pooled(batches)
        else:
            source = stored if looks <= stored.places.keys() else live
            outputs = map(run_top, source(batches))
        for batch, rows in zip(batches, outputs, strict=True):
            yield pixels.split(rows, [len(view.frames) for _, view in batch])

    feeds = {
        fold: feed_of(rows, clean.__getitem__, draws.draw, features)
        for fold, rows in splits.groupby("fold")
    }
    return {
        fold: replace(feed, decoys=draws.decoys(feed.train), release=live.release)
        for fold, feed in feeds.items()
    }


def _journal(
    plan: Plan, seed: int, backbone: nn.Module, feed: Feed, frames: Frames, runtime: Runtime
) -> Journal:
    code = "runtime.py", "clips/*.py", "models/*.py", "stats/*.py", "training/*.py"
    recipe = {
        **network_recipe(backbone, runtime),
        "plan": digest(plan),
        "seed": seed,
        "frames": frames.key(feed.train[0]),
        "train": digest(feed.train, feed.train_labels.tolist()),
        "val": digest(feed.val, feed.val_labels.tolist()),
        "threads": 0 if runtime.cuda else torch.get_num_threads(),
        "code": sources_digest(*code),
    }
    return Journal(frames.store, recipe)


def _choose_scan_window_s(plan: Plan, fold: pd.DataFrame) -> float:
    """Return the length that a scan takes as one clip: about the median training clip's."""
    window_s = round(float(np.clip(side(fold, "train")["duration_s"].median(), *_WINDOW_S)), 1)
    if step_s := plan.preparation.window_s:
        # A scan's stride is half of this, and must hold a whole number of embedded windows.
        return round(2 * step_s * max(1, round(window_s / 2 / step_s)), 6)
    return window_s


def _set_operating_points(
    card: Card, network: Network, feed: Feed, result: Fit, frames: Frames, runtime: Runtime
) -> Card:
    """Return `card` with the threshold and validation scores that apply in a scan."""
    scores, threshold = result.val_scores, result.threshold
    # In these two cases the trainer's validation scores differ from a scan's.
    if runtime.precision != "fp32" or card.preparation.window_s:
        requests = [(clip, [view]) for clip, view in feed.val]
        (scores,) = score_views([network], card, requests, frames, runtime.to_fp32())
        threshold = best_threshold(feed.val_labels, scores)
    non_violent, violent = (
        at_most(sorted(scores[feed.val_labels == label].tolist()), _KEPT_SCORES) for label in (0, 1)
    )
    return replace(card, threshold=threshold, val_calm=non_violent, val_violent=violent)


def _resolve_runtime(plan: Plan, runtime: Runtime) -> Runtime:
    """Use fp32 for a wholly frozen backbone, so that its head is fitted to a scan's features."""
    return runtime.to_fp32() if plan.stages == 0 else runtime


def build_rules(plan: Plan, runtime: Runtime) -> Rules:
    """Return the trainer's options for `plan`."""
    is_motion = plan.spec.head == "motion"
    return Rules(
        plan.training,
        balance=plan.spec.keyframe_study,
        by_loss=plan.spec.keyframe_study or is_motion,
        frames_at_once=None if is_motion else runtime.frames_at_once,
        weighted_loss=plan.weighted_loss,
    )


def store_frozen_work(
    plan: Plan, splits: pd.DataFrame, frames: Frames, runtime: Runtime
) -> tuple[Backbone | Stack, dict[int, Feed]]:
    """Run all that no seed changes on these rows. Returns the backbone and each fold's feed."""
    torch.manual_seed(0)  # layers that start as the identity still have weights in the store's keys
    backbone = build_backbone(plan, weights=True)
    return backbone, _feeds(backbone, plan, splits, frames, _resolve_runtime(plan, runtime))


def finetune(
    plan: Plan,
    seeds: Sequence[int],
    splits: pd.DataFrame,
    frames: Frames,
    runtime: Runtime,
    folder: Path,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write a checkpoint per seed and fold to `folder`. Returns a row per run and per epoch."""
    model, schedule, runtime = plan.model, plan.schedule, _resolve_runtime(plan, runtime)
    backbone, feeds = store_frozen_work(plan, splits, frames, runtime)
    stages = [] if plan.spec.frozen else backbone.top_stages(plan.stages)
    rules = build_rules(plan, runtime)
    train = fit_motion if plan.spec.head == "motion" else fit
    architecture = {field.name: getattr(plan, field.name) for field in fields(Architecture)}
    settings = {
        **{name: getattr(plan, name).model_dump() for name in ("training", "augment", "schedule")},
        "dataset": splits["dataset"].iloc[0],
        "device": runtime.device.type,
        "precision": runtime.precision,
        "weighted_loss": plan.weighted_loss,
    }
    todo = list(product(seeds, feeds.items()))
    runs: list[dict[str, float | str]] = []
    epochs: list[dict[str, float]] = []
    journals = []
    bar = progress(None, model, "epoch", len(todo) * schedule.epochs)
    for seed, (fold, feed) in todo:
        # Loaded into the one backbone, whose weights the feeds' top shares.
        torch.manual_seed(seed)
        backbone.load_state_dict(build_backbone(plan, weights=True).state_dict())
        torch.manual_seed(seed)
        network = Network(backbone, build_head(plan, backbone.features)).to(runtime.device)
        with one_thread() if _spreads(backbone, runtime) else nullcontext():
            journals.append(kept := _journal(plan, seed, backbone, feed, frames, runtime))
            result = train(network, stages, feed, schedule, rules, seed, runtime, bar.update, kept)
        bar.total = bar.n + (len(todo) - len(runs) - 1) * schedule.epochs
        run = {
            "seed": seed,
            "fold": fold,
            "best_epoch": result.best_epoch,
            "epochs": len(result.history),
            "converged": result.converged,
        }
        story = {**run, "history": result.history}
        window_s = _choose_scan_window_s(plan, splits[splits["fold"] == fold])
        card = Card(
            **architecture,
            threshold=result.threshold,
            window_s=window_s,
            settings=settings,
            run=story,
        )
        card = _set_operating_points(card, network, feed, result, frames, runtime)
        save_checkpoint(path := checkpoint_path(folder, seed, fold), network, card)
        runs.append(
            {**run, "threshold": card.threshold, "window_s": card.window_s, "checkpoint": path.name}
        )
        epochs += [
            {"seed": seed, "fold": fold, "epoch": epoch, **losses}
            for epoch, losses in enumerate(result.history, 1)
        ]
        remark = "" if result.converged else " (unconverged: the best epoch was the last)"
        if result.resumed:
            remark += f"; {result.resumed} epochs were done by an earlier run"
        best = f"kept epoch {result.best_epoch} of {len(result.history)}"
        say(f"{model}, seed {seed}, fold {fold}: {best}{remark}")
    bar.close()
    if plan.spec.own:
        # Its file may import code that no key covers, so a forced run has to train anew.
        for journal in journals:
            journal.discard()
    return pd.DataFrame(runs), pd.DataFrame(epochs)
