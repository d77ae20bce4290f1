"""What both baselines share: their task, the way to a score, and the training loop."""

import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from benchmarks.bench.networks import Encoder, card_of
from benchmarks.bench.readers import READERS, batched
from vdlib.clips.augment import training_view
from vdlib.clips.conditions import condition_views
from vdlib.clips.sampling import evaluation_frames, pair_frames, sample_frames
from vdlib.clips.views import View
from vdlib.models.head import Head
from vdlib.models.registry import HEADS
from vdlib.params import Schedule, load_params
from vdlib.stats.metrics import composite, measure
from vdlib.stats.threshold import best_threshold

PARAMS, TASK = load_params(Path("params.yaml")), json.loads(Path("task.json").read_text())
FILES, LABELS = TASK["files"], torch.tensor(TASK["labels"])
DEVICE = PARAMS.runtime.device

Look = tuple[int, View]  # a clip's place in FILES, and the view of it
Epoch = tuple[list[Look], list[Look]]  # to train on, and to validate on


def open_video(path: str):
    return READERS[sys.argv[2]](path, PARAMS.decode.size_px)


def resized(frames: Sequence[Tensor], side_px: int = PARAMS.backbone.size_px) -> Tensor:
    pixels = torch.stack(list(frames)).contiguous(memory_format=torch.channels_last)
    return interpolate(pixels, (side_px, side_px), mode="bilinear", antialias=True)


def treated(pixels: Tensor, view: View | None = None) -> Tensor:
    pixels = pixels / 255
    return view.treatment(pixels, view.frames).clamp(0, 1) if view and view.treatment else pixels


def scores_of(head: nn.Module, clips: Tensor) -> np.ndarray:
    return head(clips).double().softmax(dim=1)[:, 1].cpu().numpy()


def conditions(path: str, length: int) -> dict[str, View]:
    sha256 = hashlib.sha256(Path(path).read_bytes()).hexdigest()  # it seeds the noise
    return condition_views(length, PARAMS.frames, sha256, PARAMS.predict)


def distinct_pictures(views: Iterable[View]) -> tuple[list[View], Tensor]:
    """The views without the pictures that they share, and each one's rows among those left."""
    rows, distinct, places = {}, [], []
    for view in views:
        if new := [i for i in dict.fromkeys(view.frames) if (view.treatment, i) not in rows]:
            rows |= {(view.treatment, i): len(rows) + place for place, i in enumerate(new)}
            distinct.append(View(tuple(new), view.treatment))
        places.append([rows[view.treatment, i] for i in view.frames])
    return distinct, torch.tensor(places)


def windows(video, checkpoint: str) -> list[list[int]]:
    """The frames of each window of a video that is a whole number of half windows long."""
    card = card_of(checkpoint)
    size, about = round(card["window_s"] * video.fps), card["preparation"]
    if about["gap_s"]:
        own = pair_frames(np.arange(size) / video.fps, about["frames"] // 2, about["gap_s"])
    else:
        own = evaluation_frames(size, about["frames"])
    return [[start + i for i in own] for start in range(0, video.length - size + 1, size // 2)]


def window_pixels(video, spans: Sequence[list[int]], checkpoint: str) -> Iterator[Tensor]:
    """Reads forward once, and holds a frame until no later window can want it."""
    side_px = card_of(checkpoint)["preparation"]["size_px"]
    wanted = sorted({index for span in spans for index in span})
    stream, held = zip(wanted, video.frames(wanted), strict=True), {}
    for span in spans:
        while max(span) not in held:
            held.update([next(stream)])
        held = {index: frame for index, frame in held.items() if index >= min(span)}
        yield resized([held[index] for index in span], side_px)


@torch.inference_mode()
def scan_windows(video, spans: Sequence[list[int]], network: tuple, checkpoint: str) -> list:
    (encoder, head), pixels = network, window_pixels(video, spans, checkpoint)
    return [scores_of(head, encoder(treated(own).to(DEVICE))[None])[0] for own in pixels]


def draw_epochs(
    lengths: Sequence[int], budget: int, seed: int, schedule: Schedule, augment: bool = False
) -> list[Epoch]:
    """The draws that the library makes from this seed, so that all three learn alike."""
    rng = np.random.default_rng(seed)
    train, val = (np.flatnonzero(np.array(TASK["splits"]) == side) for side in ("train", "val"))

    def draw(length: int) -> View:
        if augment:
            return training_view(length, budget, PARAMS.augment, rng)
        return View(sample_frames(length, budget, rng.random(budget)))

    clean = [(clip, View(evaluation_frames(lengths[clip], budget))) for clip in val]
    return [
        ([(clip, draw(lengths[clip])) for clip in train[rng.permutation(len(train))]], clean)
        for _ in range(schedule.epochs)
    ]


def drawn_frames(epochs: Iterable[Epoch]) -> list[list[int]]:
    """The frames of each clip that any epoch looks at."""
    wanted = defaultdict(set)
    for train, val in epochs:
        for clip, view in train + val:
            wanted[clip].update(view.frames)
    return [sorted(wanted[clip]) for clip in range(len(FILES))]


def fit(
    run: tuple[str, int, int],
    epochs: Sequence[Epoch],
    schedule: Schedule,
    embed: Callable[[Sequence[Look]], Tensor],
    encoder: Encoder,
    fused: bool = False,
    backward: Callable[[Tensor, Tensor], None] = lambda loss, features: loss.backward(),
    device: str = "cpu",
    scaled: bool = False,
) -> Iterator[tuple[nn.Module, dict]]:
    """Train a head, and what is not frozen of `encoder`. Yields the head and each epoch's facts.

    The head lies on `device`, as must what `embed` gives. `scaled` is for gradients in fp16.
    """
    (name, _, seed), rules = run, PARAMS.training
    torch.manual_seed(seed)
    head = Head(encoder.net.num_features, HEADS[name], PARAMS.head).to(device)
    groups = [{"params": list(head.parameters()), "lr": schedule.head_lr}]
    if thawed := [weight for weight in encoder.parameters() if weight.requires_grad]:
        groups.append({"params": thawed, "lr": schedule.backbone_lr})
    optimiser = torch.optim.AdamW(groups, weight_decay=rules.weight_decay, fused=fused)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, schedule.epochs)
    criterion = nn.CrossEntropyLoss(label_smoothing=rules.label_smoothing)
    # The library's first scale: from torch's own, the first steps could overflow and be skipped.
    scaler = torch.amp.GradScaler(device, 2.0**10, enabled=scaled)
    weights = [*head.parameters(), *thawed]
    for train, val in epochs:
        head.train()
        total = torch.zeros((), device=device)  # read once an epoch, since that waits for a card
        for batch in batched(train, rules.batch_size):
            features = embed(batch)
            truth = LABELS[[clip for clip, _ in batch]].to(device, non_blocking=True)
            loss = criterion(head(features), truth)
            backward(scaler.scale(loss), features)
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(weights, rules.max_grad_norm, foreach=fused)
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            total += loss.detach() * len(batch)
        cosine.step()
        head.eval()
        with torch.no_grad():
            parts = [scores_of(head, embed(batch)) for batch in batched(val, rules.batch_size)]
        scores, labels = np.concatenate(parts), LABELS[[clip for clip, _ in val]].numpy()
        metrics = measure(labels, scores, best_threshold(labels, scores))
        losses = {"train_loss": total.item() / len(train), "val_loss": metrics["log_loss"]}
        yield head, {**losses, "scores": scores, "val": composite(metrics)}


def probe_answer(run: tuple[str, int, int], *arguments) -> tuple[str, np.ndarray]:
    """The run's name, and epochs x validation scores.

    Its head trains on the CPU on any machine, as the library's does, and so gets the same dropout.
    """
    scores = [facts["scores"] for _, facts in fit(run, *arguments)]
    return "{}_{} {}".format(*run), np.array(scores)


def finetune_answers(epochs: Sequence[Epoch], embed: Callable, encoder: Encoder, **options) -> dict:
    """Train the whole network, and save it at each best epoch."""
    run, schedule = (PARAMS.models[0], PARAMS.frames, PARAMS.seeds[0]), PARAMS.schedules.finetune
    stem, history = encoder.net.conv_stem.weight, []
    before = stem.detach().clone()
    for head, facts in fit(run, epochs, schedule, embed, encoder, device=DEVICE, **options):
        if all(facts["val"] > earlier["val"] for earlier in history):
            torch.save([encoder.state_dict(), head.state_dict()], "out/model.pt")
        history.append({**facts, "moved": [(stem - before).norm().log10().item()]})
    return {key: [facts[key] for facts in history] for key in ("train_loss", "val_loss", "moved")}


def main(jobs: dict[str, Callable[[], dict]]) -> None:
    """Run the job that the command names. For `features`, the answers are the cache."""
    Path("out").mkdir(exist_ok=True)
    np.savez("out/answers.npz", **jobs[sys.argv[1]]())
