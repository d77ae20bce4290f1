"""Frames a second through the backbone: plain eager PyTorch beside the pipeline's own path.

python benchmarks/backbone.py [auto|cpu|cuda] [PRECISION ...]

Every figure comes from a process of its own, since the tuned path changes the allocator.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import timm
import torch

from vdlib.models.backbone import pretrained_backbone
from vdlib.models.trunk import cut, frozen
from vdlib.parallel import in_threads
from vdlib.params import RuntimeParams, load_params
from vdlib.runtime import on_rows, one_thread, start_runtime
from vdlib.store.shards import Store
from vdlib.training.embedder import Embedder

PARAMS = load_params(Path(__file__).parent.parent / "params.yaml")
JOBS = ("embed", "train last stage", "train whole")
BATCHES, REPEATS = 4, 3


def plain(job: str, pixels: torch.Tensor) -> Callable[[], object]:
    net = timm.create_model(PARAMS.backbone.name, pretrained=True, num_classes=0)
    net.to(pixels.device).eval().requires_grad_(job == "train whole")
    if job == "train last stage":
        for module in (net.blocks[-1], net.conv_head, net.bn2):
            module.requires_grad_(True)
    if job == "embed":
        return lambda: [net(batch).cpu() for batch in pixels]
    return lambda: [net(batch).mean().backward() for batch in pixels]


def tuned(job: str, pixels: torch.Tensor, precision: str) -> Callable[[], object]:
    runtime = start_runtime(
        RuntimeParams(device=pixels.device.type, precision=precision, workers="auto")
    )
    backbone = pretrained_backbone(PARAMS.backbone)
    pixels = torch.stack([batch.permute(0, 2, 3, 1) for batch in pixels]).permute(0, 1, 4, 2, 3)
    if job == "embed":
        embed = Embedder(frozen(backbone), "", Store(Path(tempfile.gettempdir())), runtime)
        pieces = pixels.flatten(0, 1).split(embed.batch)

        def embed_all() -> object:
            with one_thread():
                return list(in_threads(embed, pieces, 1 if runtime.cuda else runtime.workers))

        return embed_all
    stages = "all" if job == "train whole" else 1
    trunk, top = cut(backbone, stages)
    top.to(runtime.device)
    for stage in backbone.top_stages(stages):
        for weight in stage:
            weight.requires_grad_(True)
    batches = list(pixels)
    if trunk is not None:  # as in training, the trunk's output is cached
        batches = [on_rows(trunk.to(runtime.device), batch, runtime) for batch in batches]
    return lambda: [on_rows(top, batch, runtime).mean().backward() for batch in batches]


def rate(job: str, device: str, precision: str | None) -> float:
    side, frames = PARAMS.backbone.size_px, PARAMS.training.batch_size * PARAMS.frames
    pixels = torch.rand(BATCHES, frames, 3, side, side, device=device)
    work = tuned(job, pixels, precision) if precision else plain(job, pixels)
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return BATCHES * frames / statistics.median(seconds[1:])


def main(device: str = "auto", *precisions: str) -> None:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for job in JOBS:
            rates = {
                precision or "plain": pool.apply(rate, (job, device, precision))
                for precision in (None, *(precisions or ["auto"]))
            }
            print(f"{job:18}", *(f"{name} {value:7.1f}" for name, value in rates.items()), sep="  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
