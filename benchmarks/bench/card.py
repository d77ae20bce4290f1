"""`tuned` on a GPU: a decoder on each core feeds large batches, in fp16, with caches on the card.

One thread makes every pass, since cuDNN's choice of kernels is remembered by thread. Nothing here
needs the device to be a card, so that a CPU can test it.
"""

import mmap
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from benchmarks.bench import peer, tuned
from benchmarks.bench.networks import Encoder, card_of, for_inference, for_training, load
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

CORES = TASK["cores"]
_BATCH = 128 if DEVICE == "cuda" else 16  # frames
_FORKED: dict[str, Callable] = {}  # what forked workers inherit, in place of a pickled cache


def _on_cores(function: Callable, *items: Iterable) -> Iterator:
    """In order, and only a little ahead of the reader, so that frames do not fill the card."""
    with ThreadPoolExecutor(CORES) as pool:
        pending = deque()
        for arguments in zip(*items, strict=True):
            pending.append(pool.submit(function, *arguments))
            if len(pending) > 4 * CORES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _sent(pixels: Tensor) -> Tensor:
    return (pixels.pin_memory() if DEVICE == "cuda" else pixels).to(DEVICE, non_blocking=True)


def _frames(video, indices: Sequence[int]) -> Tensor:
    """On the device, and still uint8."""
    return _sent(resized(video.frames(indices)))


def _by_index(video, indices: Sequence[int]) -> dict[int, Tensor]:
    return dict(zip(indices, _frames(video, indices), strict=True))


def _lengths() -> list[int]:
    return list(_on_cores(lambda path: open_video(path).length, FILES))


def _filled(network: Callable, rows: Tensor, count: int) -> Tensor:
    """With the last row repeated up to `count`, since cuDNN tunes itself anew for every shape."""
    spare = rows[-1:].expand(count - len(rows), *rows.shape[1:])
    return network(torch.cat([rows, spare]) if len(spare) else rows)[: len(rows)]


@torch.inference_mode()
def _through(network: Callable, clips: Iterable[Tensor]) -> Sequence[Tensor]:
    """Each clip's outputs, from batches that take no notice of where a clip ends."""
    lengths, held, outputs = [], [], []
    for clip in clips:
        lengths.append(len(clip))
        held.append(clip)
        if sum(map(len, held)) > _BATCH:
            *full, rest = torch.cat(held).split(_BATCH)
            outputs += map(network, full)
            held = [rest]
    rest = torch.cat(held)
    outputs.append(_filled(network, rest, _BATCH if outputs else len(rest)))
    return torch.cat(outputs).split(lengths)


def _embedded(encoder: nn.Module, pick: Callable, *items: Iterable) -> Sequence[Tensor]:
    """The features of the frames that `pick` chooses, given a clip's length and its items."""

    def one(path: str, *own) -> Tensor:
        video = open_video(path)
        return _frames(video, pick(video.length, *own))

    return _through(lambda pixels: encoder(treated(pixels)), _on_cores(one, FILES, *items))


@torch.inference_mode()
def score() -> dict:
    encoder, head = load(TASK["checkpoint"], PARAMS, for_inference)
    clips = _embedded(encoder, lambda length: evaluation_frames(length, PARAMS.frames))
    return {"scores": scores_of(head, torch.stack(clips))}


def features() -> dict:
    clips = _embedded(for_inference(Encoder(PARAMS.backbone.name), DEVICE).to(DEVICE), range)
    return {path: rows.cpu().numpy() for path, rows in zip(FILES, clips, strict=True)}


def _forked(place: int) -> tuple:
    return _FORKED["run"](place)


def _without_card() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def probe() -> dict:
    """The card embeds. The heads are too small for it, and each core trains its own."""
    encoder, schedule = for_inference(Encoder(PARAMS.backbone.name), DEVICE), PARAMS.schedules.probe
    lengths, runs = _lengths(), TASK["runs"]
    draws = [peer.draw_epochs(lengths, *run[1:], schedule) for run in runs]
    wanted = peer.drawn_frames(epoch for own in draws for epoch in own)
    # CUDA does not survive a fork, so the workers come first and share the cache that it fills.
    memory = mmap.mmap(-1, 4 * sum(lengths) * encoder.net.num_features)
    table = np.frombuffer(memory, np.float32).reshape(sum(lengths), -1)
    cache = np.split(table, np.cumsum(lengths)[:-1])

    def embed(batch: Sequence[Look]) -> Tensor:
        return torch.from_numpy(np.stack([cache[clip][list(view.frames)] for clip, view in batch]))

    _FORKED["run"] = lambda i: peer.probe_answer(runs[i], draws[i], schedule, embed, encoder, True)
    with multiprocessing.get_context("fork").Pool(CORES, _without_card) as pool:
        clips = _embedded(encoder.to(DEVICE), lambda _, own: own, wanted)
        for rows, own, found in zip(cache, wanted, clips, strict=True):
            rows[own] = found.cpu().numpy()
        return dict(pool.imap(_forked, range(len(runs))))


def finetune() -> dict:
    encoder = for_training(Encoder(PARAMS.backbone.name), DEVICE).to(DEVICE)
    schedule = PARAMS.schedules.finetune
    epochs = peer.draw_epochs(_lengths(), PARAMS.frames, PARAMS.seeds[0], schedule, augment=True)
    wanted = peer.drawn_frames(epochs)
    cache = list(_on_cores(lambda path, own: _by_index(open_video(path), own), FILES, wanted))

    def embed(batch: Sequence[Look]) -> Tensor:
        clips = [treated(torch.stack([cache[clip][i] for i in v.frames]), v) for clip, v in batch]
        return encoder(torch.cat(clips)).unflatten(0, (len(batch), -1))

    return peer.finetune_answers(epochs, embed, encoder, fused=True, scaled=True)


@torch.inference_mode()
def robustness() -> dict:
    networks = {run: load(path, PARAMS, for_inference) for run, path in TASK["checkpoints"].items()}
    encoders, names, places = [encoder for encoder, _ in networks.values()], {}, {}

    def pictures(path: str) -> Tensor:
        video = open_video(path)
        views = peer.conditions(path, video.length)
        distinct, places[path] = peer.distinct_pictures(views.values())
        names[path] = list(views)
        frames = _by_index(video, sorted({index for view in distinct for index in view.frames}))
        return torch.cat([treated(torch.stack([frames[i] for i in v.frames]), v) for v in distinct])

    def embed(pixels: Tensor) -> Tensor:
        maps = encoders[0].trunk(pixels)  # frozen, so the same in every checkpoint
        return torch.stack([encoder.top(maps) for encoder in encoders], dim=1)

    clips = zip(FILES, _through(embed, _on_cores(pictures, FILES)), strict=True)
    # Each clip's conditions in turn x time x checkpoints x features.
    looks, answers = torch.cat([rows[places[path].to(DEVICE)] for path, rows in clips]), {}
    for (run, (_, head)), own in zip(networks.items(), looks.unbind(2), strict=True):
        scores = scores_of(head, own).reshape(len(FILES), -1).T
        answers |= {f"{run} {name}": s for name, s in zip(names[FILES[0]], scores, strict=True)}
    return answers


def _motion_cells(streams: nn.Module, windows: Tensor, count: int) -> Tensor:
    """What `Streams` gives, from one pass of its network for all the windows' pictures."""
    cells, stills = [], (streams.still_whole, streams.still_close)
    for mark, stream in enumerate(zip(*map(streams.pictures, windows), strict=True)):
        pictures, weights = map(torch.stack, zip(*stream, strict=True))
        maps = _filled(streams.network, pictures.flatten(0, 1), count * weights.shape[1])
        shares = weights / weights.sum(dim=1, keepdim=True).clamp(min=weights.shape[1] / 4)
        change = (maps - stills[mark]).flatten(2).unflatten(0, weights.shape)
        cells.append(pad((change * shares[..., None, None]).sum(dim=1).mT, (0, 1), value=mark))
    return torch.cat(cells, dim=1)


def scan() -> dict:
    checkpoint = TASK["checkpoint"]
    spans = peer.windows(open_video(FILES[0]), checkpoint)
    encoder, head = load(checkpoint, PARAMS, for_inference)
    motion, passes = card_of(checkpoint)["model"] == "motion", ThreadPoolExecutor(1)
    stretches = batched(spans, -(-len(spans) // CORES))
    count = min(max(1, _BATCH // len(spans[0])), len(stretches[0]))

    @torch.inference_mode()
    def scores(windows: Tensor) -> np.ndarray:
        if motion:
            return scores_of(head, _motion_cells(encoder[1], treated(windows), count))
        rows = _filled(encoder, treated(windows).flatten(0, 1), count * windows.shape[1])
        return scores_of(head, rows.unflatten(0, windows.shape[:2]))

    def stretch(own: Sequence[list[int]]) -> np.ndarray:
        pixels, futures = peer.window_pixels(open_video(FILES[0]), own, checkpoint), []
        while some := [_sent(window) for window in islice(pixels, count)]:
            if futures:
                futures[-1].result()  # so that a decoder is at most one batch ahead
            futures.append(passes.submit(scores, torch.stack(some)))
        return np.concatenate([future.result() for future in futures])

    return {"scores": np.concatenate(list(_on_cores(stretch, stretches)))}


def main() -> None:
    torch.backends.cudnn.benchmark = True
    tuned.main(globals())
