"""The training loop: a head, and backbone stages that thaw one after another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from vdlib.clips.views import View
from vdlib.errors import InputError
from vdlib.models.cbam import Cbam
from vdlib.models.head import apply_head, violence_score
from vdlib.models.mil import MilHead, mean_hinge
from vdlib.models.motion_head import MotionHead
from vdlib.params import FinetuneSchedule, Schedule, TrainingParams
from vdlib.runtime import Runtime
from vdlib.stats.metrics import composite, measure
from vdlib.stats.threshold import best_threshold
from vdlib.store.frames import Clip
from vdlib.training.journal import Journal, random_state, restore_random_state
from vdlib.training.parts import Batches, Features, Look, Parts, batched


@dataclass(frozen=True)
class Feed:
    """The clips to learn from and validate on, and the way from a look to its features."""

    train: Sequence[Clip]
    train_labels: NDArray[np.int64]
    val: Sequence[Look]
    val_labels: NDArray[np.int64]
    draw: Callable[[Clip, Generator], View]
    # It is told whether any backbone stage has thawed: until then features may be cached.
    features: Callable[[Batches, bool], Features]
    decoys: Sequence[Look] = ()  # further non-violent examples, each seen once an epoch
    release: Callable[[], bool] = bool  # see `Parts`


@dataclass(frozen=True)
class Rules:
    """A study's way of training."""

    params: TrainingParams
    balance: bool = False  # resample each epoch to equal class sizes
    by_loss: bool = False  # keep the epoch of lowest validation loss, not of highest composite
    frames_at_once: int | None = None  # a larger batch is taken in parts, for the same gradient
    weighted_loss: bool = False  # weight each clip by its class's inverse frequency


@dataclass(frozen=True)
class Fit:
    """The epoch that was kept, counted from 1, and each epoch's losses and validation score."""

    best_epoch: int
    threshold: float
    val_scores: NDArray[np.float64]
    history: list[dict[str, float]]
    resumed: int = 0  # the epochs that an earlier run had finished

    @property
    def converged(self) -> bool:
        """False if the last epoch was the best, so that more might have done better."""
        return self.best_epoch < len(self.history)


def thawed_stages(epoch: int, schedule: Schedule, stages: int) -> int:
    """How many of `stages` backbone stages train in an epoch, counted from 1."""
    if not isinstance(schedule, FinetuneSchedule) or epoch <= schedule.warmup_epochs:
        return 0
    if not schedule.epochs_per_stage:
        return stages
    return min(stages, 1 + (epoch - schedule.warmup_epochs - 1) // schedule.epochs_per_stage)


def balanced_order(labels: NDArray[np.int64], rng: Generator) -> NDArray[np.intp]:
    """An epoch with half of its clips from each class, repeating as few as it can."""
    classes = [rng.permutation(np.flatnonzero(labels == label)) for label in (0, 1)]
    return rng.permutation(np.concatenate([np.resize(own, len(labels) // 2) for own in classes]))


@torch.no_grad()
def _validate(
    head: nn.Module, feed: Feed, thawed: bool, batch_size: int, parts: Parts
) -> NDArray[np.float64]:
    def work(_: int, sizes: list[int], features: Features) -> Tensor:
        return torch.cat([apply_head(head, next(features)) for _ in sizes])

    batches = batched(feed.val, batch_size)
    logits = list(parts.through(batches, lambda own: feed.features(own, thawed), work))
    scores = violence_score(torch.cat(logits)).cpu().numpy()
    if not np.isfinite(scores).all():
        raise InputError(
            "training diverged; lower the learning rates, or set runtime.precision to fp32"
        )
    return scores


@torch.no_grad()
def _assign(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)


def fit(
    network: nn.Module,
    stages: Sequence[Sequence[nn.Parameter]],
    feed: Feed,
    schedule: Schedule,
    rules: Rules,
    seed: int,
    runtime: Runtime,
    on_epoch: Callable[[], object] = lambda: None,
    journal: Journal | None = None,
) -> Fit:
    """Train `network.head` and `stages` (top first), and leave them as at the best epoch.

    A warm-up epoch is never the one kept, and no run stops early before its last stage thaws:
    either would pass off a more frozen model as the fine-tuned one. With a `journal`, the run goes
    on from its last finished epoch, to the result that it would have had unbroken.
    """
    rng, head, params = np.random.default_rng(seed), network.get_submodule("head"), rules.params
    weights = [*head.parameters(), *(weight for stage in stages for weight in stage)]
    # Attention gates are as new as the head, and learn at its rate.
    gates = [layer for layer in network.modules() if isinstance(layer, Cbam)]
    new = {weight for layer in (head, *gates) for weight in layer.parameters()}
    groups = [{"params": [w for w in weights if w in new], "lr": schedule.head_lr}]
    warmup_epochs = 0
    if isinstance(schedule, FinetuneSchedule):
        groups += [{"params": [w for w in weights if w not in new], "lr": schedule.backbone_lr}]
        warmup_epochs = schedule.warmup_epochs
    optimiser = torch.optim.AdamW(groups, weight_decay=params.weight_decay, fused=True)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, schedule.epochs)
    scaler = torch.amp.GradScaler(runtime.device.type, 2.0**10, enabled=runtime.precision == "fp16")
    counts = np.bincount(feed.train_labels, minlength=2)
    class_weights = counts.mean() / counts if rules.weighted_loss else np.ones(2)
    criterion = nn.CrossEntropyLoss(label_smoothing=params.label_smoothing, reduction="none")
    # The ranking loss compares the clips of a batch, which must then stay whole.
    ranking = head.loss if isinstance(head, MilHead) else None
    # So must one whose statistics a batch norm learns, and that cannot be of a single clip.
    batch_norm = any(isinstance(m, _BatchNorm) and m.training for m in network.train().modules())
    parts = Parts(rules.frames_at_once, feed.release, whole=bool(ranking) or batch_norm)
    val_parts = Parts(rules.frames_at_once, feed.release)

    def part_loss(clips: Sequence[Tensor], labels: Tensor, shares: Tensor) -> Tensor:
        if ranking:
            return ranking(clips, labels)
        if isinstance(head, MotionHead):
            return (head.losses(torch.stack(list(clips)), labels, criterion) * shares).sum()
        return (criterion(apply_head(head, clips), labels) * shares).sum()

    def look(index: int) -> Look:
        if index >= len(feed.train):
            return feed.decoys[index - len(feed.train)]
        return feed.train[index], feed.draw(feed.train[index], rng)

    def train_epoch(thawed: bool) -> float:
        network.train()
        classes = np.append(feed.train_labels, np.zeros(len(feed.decoys), np.int64))
        order = balanced_order(classes, rng) if rules.balance else rng.permutation(len(classes))
        if batch_norm and len(order) % params.batch_size == 1:
            order = order[:-1]
        batches = batched(list(map(look, order)), params.batch_size)
        labels, weighs = (
            runtime.send(torch.from_numpy(values)).split(params.batch_size)
            for values in (classes[order], class_weights[classes[order]].astype(np.float32))
        )

        def gradient(step: int, sizes: list[int], features: Features) -> Tensor:
            optimiser.zero_grad()
            shares, losses = weighs[step] / weighs[step].sum(), []
            for own in zip(labels[step].split(sizes), shares.split(sizes), strict=True):
                loss = part_loss(next(features), *own)
                scaler.scale(loss).backward()
                losses.append(loss.detach())
            return torch.stack(losses).sum() * len(shares)

        # Summed on the device, so that no step waits for the one before.
        total = torch.zeros((), device=runtime.device)
        for loss in parts.through(batches, lambda own: feed.features(own, thawed), gradient):
            total += loss
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(weights, params.max_grad_norm, foreach=True)
            scaler.step(optimiser)
            scaler.update()
        optimiser.zero_grad()
        cosine.step()
        network.eval()
        return total.item() / len(order)

    tensors = [*weights, *network.buffers()]
    steppers: list[Any] = [optimiser, cosine, scaler]
    state = (journal and journal.load()) or {"history": [], "best": None, "going": None}
    history, best, going = state["history"], state["best"], state["going"]
    resumed = len(history)
    if going:
        _assign(tensors, going["tensors"])
        for stepper, saved in zip(steppers, going["steppers"], strict=True):
            stepper.load_state_dict(saved)
        restore_random_state(going["random"], rng, runtime.cuda)
    while going or not history:
        epoch = len(history) + 1
        thawed = thawed_stages(epoch, schedule, len(stages))
        for place, stage in enumerate(stages):
            for weight in stage:
                weight.requires_grad_(place < thawed)
        train_loss = train_epoch(thawed > 0)
        scores = _validate(head, feed, thawed > 0, params.batch_size, val_parts)
        threshold = best_threshold(feed.val_labels, scores)
        metrics = measure(feed.val_labels, scores, threshold)
        value = composite(metrics)
        # Scores that were trained only to rank are no probabilities, so their log loss misleads.
        val_loss = mean_hinge(feed.val_labels, scores) if ranking else metrics["log_loss"]
        history.append({"train_loss": train_loss, "val_loss": val_loss, "val": value})
        if rules.by_loss:
            value = -val_loss
        if epoch > warmup_epochs and (not best or value > best["value"]):
            best = {"epoch": epoch, "value": value, "threshold": threshold}
            best |= {"scores": scores.tolist(), "tensors": [t.detach().clone() for t in tensors]}
        stale = best and epoch - best["epoch"] >= schedule.patience and thawed == len(stages)
        going = None
        if epoch < schedule.epochs and not stale:
            going = {
                "tensors": tensors,
                "steppers": [stepper.state_dict() for stepper in steppers],
                "random": random_state(rng, runtime.cuda),
            }
        if journal:
            journal.save({"history": history, "best": best, "going": going})
        on_epoch()
    _assign(tensors, best["tensors"])
    return Fit(best["epoch"], best["threshold"], np.array(best["scores"]), history, resumed)
