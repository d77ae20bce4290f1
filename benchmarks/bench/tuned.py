"""The best that a skilled user would assemble from a fast decoder, timm and eager PyTorch.

Each core has a decoder and a single-threaded pass of its own, which beats splitting operations
over the cores, and overlaps one clip's decoding with another's pass.
"""

import gc
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from benchmarks.bench import peer
from benchmarks.bench.networks import Encoder, for_inference, for_training, load
from benchmarks.bench.peer import FILES, PARAMS, TASK, Look, open_video, resized, scores_of, treated
from benchmarks.bench.readers import batched
from vdlib.clips.sampling import evaluation_frames

CORES = TASK["cores"]
_BATCH = 4  # frames whose activations stay in a core's cache
_POOL = ThreadPoolExecutor(CORES)
_FORKED: dict[str, Callable] = {}  # what forked workers inherit, in place of a pickled cache


def _on_cores(function: Callable, *items: Iterable) -> list:
    return list(_POOL.map(function, *items))


def _frames(video, indices: Iterable[int]) -> dict[int, Tensor]:
    wanted = sorted(set(indices))
    return dict(zip(wanted, resized(video.frames(wanted)), strict=True))


@torch.inference_mode()
def _embedded(encoder: Encoder, video, indices: Sequence[int]) -> Tensor:
    batches = batched(list(video.frames(indices)), _BATCH)
    return torch.cat([encoder(treated(resized(batch))) for batch in batches])


def _lengths() -> list[int]:
    return _on_cores(lambda path: open_video(path).length, FILES)


def score() -> dict:
    encoder, head = load(TASK["checkpoint"], PARAMS, for_inference)

    def one(path: str) -> Tensor:
        video = open_video(path)
        return _embedded(encoder, video, evaluation_frames(video.length, PARAMS.frames))

    with torch.inference_mode():
        return {"scores": scores_of(head, torch.stack(_on_cores(one, FILES)))}


def features() -> dict:
    encoder = for_inference(Encoder(PARAMS.backbone.name))

    def one(path: str) -> np.ndarray:
        video = open_video(path)
        return _embedded(encoder, video, range(video.length)).numpy()

    return dict(zip(FILES, _on_cores(one, FILES), strict=True))


def _forked(place: int) -> tuple:
    return _FORKED["run"](place)


def probe() -> dict:
    encoder, schedule = for_inference(Encoder(PARAMS.backbone.name)), PARAMS.schedules.probe
    lengths, runs = _lengths(), TASK["runs"]
    draws = [peer.draw_epochs(lengths, *run[1:], schedule) for run in runs]

    def cached(path: str, wanted: list[int], length: int) -> np.ndarray:
        rows = np.empty((length, encoder.net.num_features), np.float32)
        rows[wanted] = _embedded(encoder, open_video(path), wanted).numpy()
        return rows

    wanted = peer.drawn_frames(epoch for own in draws for epoch in own)
    cache = _on_cores(cached, FILES, wanted, lengths)
    _POOL.shutdown()

    def embed(batch: Sequence[Look]) -> Tensor:
        return torch.from_numpy(np.stack([cache[clip][list(view.frames)] for clip, view in batch]))

    _FORKED["run"] = lambda i: peer.probe_answer(runs[i], draws[i], schedule, embed, encoder, True)
    # Heads are too small for threads, which would also share one stream of dropout masks.
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        return dict(pool.imap(_forked, range(len(runs))))


def finetune() -> dict:
    encoder, schedule = for_training(Encoder(PARAMS.backbone.name)), PARAMS.schedules.finetune
    epochs = peer.draw_epochs(_lengths(), PARAMS.frames, PARAMS.seeds[0], schedule, augment=True)
    wanted = peer.drawn_frames(epochs)
    cache = _on_cores(lambda path, own: _frames(open_video(path), own), FILES, wanted)
    outputs: list[Tensor] = []

    def forward(training: bool, look: Look) -> Tensor:
        clip, view = look
        with torch.set_grad_enabled(training):
            return encoder(treated(torch.stack([cache[clip][i] for i in view.frames]), view))

    def embed(batch: Sequence[Look]) -> Tensor:
        outputs[:] = _on_cores(partial(forward, torch.is_grad_enabled()), batch)
        return torch.stack(outputs).detach().requires_grad_()

    def backward(loss: Tensor, features: Tensor) -> None:
        # The head's pass stops at the features, and each core takes a clip from there.
        loss.backward()
        _on_cores(Tensor.backward, outputs, features.grad)

    return peer.finetune_answers(epochs, embed, encoder, fused=True, backward=backward)


def robustness() -> dict:
    networks = {run: load(path, PARAMS, for_inference) for run, path in TASK["checkpoints"].items()}
    trunk = next(iter(networks.values()))[0].trunk  # frozen, so the same in every checkpoint

    @torch.inference_mode()
    def one(path: str) -> dict[str, float]:
        video = open_video(path)
        views = peer.conditions(path, video.length)
        frames = _frames(video, (index for view in views.values() for index in view.frames))
        (distinct, places), scores = peer.distinct_pictures(views.values()), {}
        maps = [trunk(treated(torch.stack([frames[i] for i in v.frames]), v)) for v in distinct]
        batches = torch.cat(maps).split(4 * _BATCH)
        for run, (encoder, head) in networks.items():
            own = scores_of(head, torch.cat(list(map(encoder.top, batches)))[places])
            scores |= {f"{run} {name}": value for name, value in zip(views, own, strict=True)}
        return scores

    clips = _on_cores(one, FILES)
    return {key: [clip[key] for clip in clips] for key in clips[0]}


def scan() -> dict:
    checkpoint = TASK["checkpoint"]
    spans = peer.windows(open_video(FILES[0]), checkpoint)
    network = load(checkpoint, PARAMS, for_inference)

    def stretch(own: Sequence[list[int]]) -> list:
        return peer.scan_windows(open_video(FILES[0]), own, network, checkpoint)

    return {"scores": np.concatenate(_on_cores(stretch, batched(spans, -(-len(spans) // CORES))))}


def main(jobs: dict[str, Callable[[], dict]] | None = None) -> None:
    gc.freeze()
    gc.enable()
    torch.set_num_threads(1)
    peer.main(jobs or globals())
    os._exit(0)  # the answers are written, and torch takes most of a second to unload
