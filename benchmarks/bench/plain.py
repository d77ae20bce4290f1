"""As the studies describe their code: OpenCV seeks, eager fp32, no cache, one run at a time."""

import time
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from benchmarks.bench import peer
from benchmarks.bench.networks import Encoder, load
from benchmarks.bench.peer import (
    DEVICE,
    FILES,
    PARAMS,
    TASK,
    Look,
    open_video,
    resized,
    scores_of,
    treated,
)
from benchmarks.bench.readers import batched
from vdlib.clips.sampling import evaluation_frames
from vdlib.clips.views import View


def _pixels(video, view: View) -> Tensor:
    return treated(resized([video.seek(index) for index in view.frames]), view)


def _embed(encoder: Encoder, batch: Sequence[Look]) -> Tensor:
    pixels = torch.cat([_pixels(open_video(FILES[clip]), view) for clip, view in batch])
    return encoder(pixels.to(DEVICE)).unflatten(0, (len(batch), -1))


def _lengths() -> list[int]:
    return [open_video(path).length for path in FILES]


@torch.no_grad()
def _warm_up(encoder: Encoder) -> None:
    """Before a time that will be projected, so that what is paid once is not multiplied."""
    _embed(encoder, [(0, View((0,) * PARAMS.frames))]).cpu()


def _projected(start: float, done: int, whole: int) -> dict:
    return {"projected_s": (time.perf_counter() - start) * (whole / done - 1)}


@torch.no_grad()
def score() -> dict:
    (encoder, head), scores = load(TASK["checkpoint"], PARAMS), []
    for video in map(open_video, FILES):
        view = View(evaluation_frames(video.length, PARAMS.frames))
        scores += list(scores_of(head, encoder(_pixels(video, view).to(DEVICE))[None]))
    return {"scores": scores}


@torch.no_grad()
def features() -> dict:
    encoder, cache = Encoder(PARAMS.backbone.name).to(DEVICE), {}
    for path in FILES:
        video = open_video(path)
        frames = list(video.frames(range(video.length)))
        batches = batched(frames, PARAMS.training.batch_size * PARAMS.frames)
        rows = [encoder(treated(resized(batch)).to(DEVICE)) for batch in batches]
        cache[path] = torch.cat(rows).cpu().numpy()
    return cache


def probe() -> dict:
    encoder = Encoder(PARAMS.backbone.name).requires_grad_(False).to(DEVICE)
    lengths, runs, answers = _lengths(), TASK["runs"][: TASK["plain_runs"]], {}
    schedule, count = PARAMS.schedules.probe, TASK["plain_epochs"]

    def embed(batch: Sequence[Look]) -> Tensor:
        return _embed(encoder, batch).cpu()

    _warm_up(encoder)
    start = time.perf_counter()
    for run in runs:
        epochs = peer.draw_epochs(lengths, *run[1:], schedule)[:count]
        answers.update([peer.probe_answer(run, epochs, schedule, embed, encoder)])
    # A run costs what its frames do, each of which is a seek and a pass through the backbone.
    done, whole = (sum(budget for _, budget, _ in own) for own in (runs, TASK["runs"]))
    return answers | _projected(start, done * count, whole * schedule.epochs)


def finetune() -> dict:
    encoder, schedule = Encoder(PARAMS.backbone.name).to(DEVICE), PARAMS.schedules.finetune
    epochs = peer.draw_epochs(_lengths(), PARAMS.frames, PARAMS.seeds[0], schedule, augment=True)
    return peer.finetune_answers(epochs, partial(_embed, encoder), encoder)


@torch.no_grad()
def robustness() -> dict:
    views, answers = list(map(peer.conditions, FILES, _lengths())), {}
    runs, start = list(TASK["checkpoints"].items())[: TASK["plain_runs"]], None
    for run, checkpoint in runs:
        encoder, head = load(checkpoint, PARAMS)
        if start is None:
            _warm_up(encoder)
            start = time.perf_counter()
        for condition in views[0]:
            answers[f"{run} {condition}"] = [
                scores_of(head, _embed(encoder, [(clip, own[condition])]))[0]
                for clip, own in enumerate(views)
            ]
    return answers | _projected(start, len(runs), len(TASK["checkpoints"]))


def scan() -> dict:
    video, checkpoint = open_video(FILES[0]), TASK["checkpoint"]
    spans, network = peer.windows(video, checkpoint), load(checkpoint, PARAMS)
    return {"scores": peer.scan_windows(video, spans, network, checkpoint)}


if __name__ == "__main__":
    peer.main(globals())
