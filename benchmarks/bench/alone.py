"""Prints the passes through the backbone that a job cannot do without, and vdlib's rate at each.

A rate is of random pixels that are already on the device, on all cores, after warming up.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import av
import torch
from torch import Tensor, nn

from benchmarks.bench import peer
from benchmarks.bench.footage import FPS
from benchmarks.bench.peer import FILES, PARAMS, TASK
from vdlib.models.backbone import pretrained_backbone
from vdlib.models.checkpoint import load_checkpoint
from vdlib.models.compiled import compiled
from vdlib.models.trunk import cut, frozen
from vdlib.runtime import Runtime, one_thread, quiet_runtime
from vdlib.training.spread import Spread, Whole

_ROUNDS, _ROUND_S = 2, 0.4

Passes = Iterator[tuple[str, int, float]]  # what, of how many frames, and how many a second


def _rate(work: Callable[[], object], frames: int, runtime: Runtime, threads: int = 1) -> float:
    """The best round's, since a limit should not hold what else the machine was doing."""

    def busy(least_s: float) -> float:
        start, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - start < least_s:
            work()
            calls += 1
        if runtime.cuda:
            torch.cuda.synchronize()
        return calls * frames / (time.perf_counter() - start)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(busy, [0] * threads))
        return max(sum(pool.map(busy, [_ROUND_S] * threads)) for _ in range(_ROUNDS))


def _pixels(frames: int, runtime: Runtime, side_px: int = PARAMS.backbone.size_px) -> Tensor:
    return torch.rand(frames, side_px, side_px, 3, device=runtime.device).permute(0, 3, 1, 2)


def _inference(
    name: str, part: nn.Module, count: int, runtime: Runtime, rows: Callable[[int], Tensor]
) -> Passes:
    network = compiled(part.to(runtime.device), runtime, count)
    batch = rows(runtime.frames_at_once if runtime.cuda else 4)

    def work() -> None:
        with torch.no_grad(), runtime.autocast():
            network(batch)

    yield name, count, _rate(work, len(batch), runtime, 1 if runtime.cuda else runtime.workers)


def _forward(count: int, runtime: Runtime) -> Passes:
    whole = frozen(pretrained_backbone(PARAMS.backbone))
    return _inference("forward", whole, count, runtime, partial(_pixels, runtime=runtime))


def _lengths() -> list[int]:
    def length(path: str) -> int:
        with av.open(path) as container:
            return sum(packet.size > 0 for packet in container.demux(video=0))

    return list(map(length, FILES))


def score(runtime: Runtime) -> Passes:
    return _forward(len(FILES) * PARAMS.frames, runtime)


def features(runtime: Runtime) -> Passes:
    return _forward(sum(_lengths()), runtime)


def probe(runtime: Runtime) -> Passes:
    lengths, schedule = _lengths(), PARAMS.schedules.probe
    epochs = (e for run in TASK["runs"] for e in peer.draw_epochs(lengths, *run[1:], schedule))
    return _forward(sum(map(len, peer.drawn_frames(epochs))), runtime)


def finetune(runtime: Runtime) -> Passes:
    backbone = pretrained_backbone(PARAMS.backbone).requires_grad_(True).to(runtime.device)
    batch = _pixels(PARAMS.training.batch_size * PARAMS.frames, runtime)
    each = PARAMS.schedules.finetune.epochs * PARAMS.frames
    train, val = (each * TASK["splits"].count(side) for side in ("train", "val"))
    network = Whole(backbone, runtime, train) if runtime.cuda else Spread(backbone, runtime)

    def step() -> None:
        network(batch).mean().backward()
        backbone.zero_grad()

    yield "forward and backward", train, _rate(step, len(batch), runtime)
    yield from _forward(val, runtime)


def robustness(runtime: Runtime) -> Passes:
    """A picture goes through the frozen layers once, and through each checkpoint's last stage."""
    clips = map(peer.conditions, FILES, _lengths())
    count = sum(len(v.frames) for own in clips for v in peer.distinct_pictures(own.values())[0])
    network, card = load_checkpoint(Path(next(iter(TASK["checkpoints"].values()))))
    trunk, top = cut(network.backbone.requires_grad_(False), card.stages)
    with torch.no_grad():
        maps = trunk.to(runtime.device)(_pixels(1, runtime))

    def repeated(frames: int) -> Tensor:
        return torch.cat([maps] * frames)

    yield from _inference("trunk", trunk, count, runtime, partial(_pixels, runtime=runtime))
    yield from _inference("top", top, count * len(TASK["checkpoints"]), runtime, repeated)


def scan(runtime: Runtime) -> Passes:
    spans = peer.windows(SimpleNamespace(length=TASK["frames"], fps=FPS), TASK["checkpoint"])
    network, card = load_checkpoint(Path(TASK["checkpoint"]))
    if card.model != "motion":  # windows overlap, and a frame that two share counts once
        yield from _forward(len({index for span in spans for index in span}), runtime)
        return
    streams, pairs = network.backbone.top, len(spans) * len(spans[0]) // 2
    sides = {"whole": (streams.whole_px, pairs // 2), "close": (streams.close_px, pairs)}
    for name, (side_px, count) in sides.items():
        rows = partial(_pixels, runtime=runtime, side_px=side_px)
        yield from _inference(name, streams.network, count, runtime, rows)


def main(job: str) -> None:
    runtime = quiet_runtime(PARAMS.runtime, scoring=job in ("score", "robustness", "scan"))
    with one_thread():
        passes = list(globals()[job](runtime))
    print(json.dumps({name: {"count": n, "per_s": round(rate, 1)} for name, n, rate in passes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
