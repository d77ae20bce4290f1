"""The scores of finished networks on stored clips, equal to those of `vd scan`."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import cycle

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from vdlib.clips.sampling import Times, frame_step_s
from vdlib.clips.views import View
from vdlib.models.checkpoint import Card
from vdlib.models.compiled import compiled
from vdlib.models.head import apply_head, violence_score
from vdlib.models.network import Network
from vdlib.models.trunk import cut
from vdlib.parallel import in_threads
from vdlib.progress import progress
from vdlib.runtime import Runtime, on_rows, one_thread
from vdlib.store.frames import Clip, Frames
from vdlib.training.embedder import Embedder
from vdlib.training.sources import Pixels, restored, store_activations

Request = tuple[Clip, Sequence[View]]


def _score_untrimmed(head: nn.Module, features: Tensor, times_s: Times, card: Card) -> Tensor:
    """Return a scan's highest score for one video, from its windows x features.

    A scan scores spans of `card.window_s` that overlap by half, and averages where they overlap.
    """
    assert card.preparation.window_s
    stride_s = card.window_s / 2
    stride = max(1, round(stride_s / card.preparation.window_s))
    # A scan merges a last stride that is less than 95% full into the one before it.
    stride_count = int((times_s[-1] + frame_step_s(times_s)) / stride_s + 0.05)
    edges = [*range(0, len(features), stride)[: max(1, stride_count)], len(features)]
    spans = [features[start:end] for start, end in zip(edges, edges[2:], strict=False)]
    scores = violence_score(apply_head(head, spans or [features]))
    return torch.cat([scores[:1], (scores[:-1] + scores[1:]) / 2, scores[-1:]]).max()


def score_views(
    networks: Sequence[Network],
    card: Card,
    requests: Sequence[Request],
    frames: Frames,
    runtime: Runtime,
) -> NDArray[np.float64]:
    """Networks x views. Each clip is scored alone, and a row that its views share is run once."""
    whole_clips = networks[0].backbone.whole_clips
    pixels = Pixels(frames, card.preparation.size_px, whole_clips, runtime)
    # The seeds of a frozen model have one backbone between them.
    distinct = networks[:1] if card.spec.frozen else networks
    (trunk, *_), tops = zip(*(cut(n.backbone, card.stages) for n in distinct), strict=True)
    stored = None
    if trunk is not None:
        embed = Embedder.of(trunk, card, whole_clips, frames.store, runtime)
        stored = store_activations(requests, pixels, embed)
    for part in (*tops, *(network.head for network in networks)):
        part.to(runtime.device)
    if not (serial := runtime.cuda or card.spec.own):
        tops = tuple(compiled(top, runtime) for top in tops)
    step = max(1, runtime.frames_at_once // (card.preparation.frames if whole_clips else 1) // 4)

    def score_features(head: nn.Module, clip: Clip, views: Sequence[Tensor]) -> Tensor:
        if not card.preparation.window_s:
            return violence_score(apply_head(head, views))
        times_s = frames.times_s(clip)
        return torch.stack([_score_untrimmed(head, view, times_s, card) for view in views])

    @torch.no_grad()
    def score_request(request: Request) -> Tensor:
        clip, views = request
        chunks: Iterable[Tensor] = pixels.inputs(clip, views)
        if stored:
            chunks = [restored(frames.store.read(stored.places[clip, views[0]][0]), runtime)]
        batches = (batch for chunk in chunks for batch in chunk.split(step))
        outputs = zip(*([on_rows(top, b, runtime) for top in tops] for b in batches), strict=True)
        rows = pixels.rows(views)
        order, lengths = [row for own in rows for row in own], list(map(len, rows))
        features = cycle([pixels.split(torch.cat(output)[order], lengths) for output in outputs])
        return torch.stack([score_features(n.head, clip, next(features)) for n in networks])

    with nullcontext() if serial else one_thread():
        scores = (
            map(score_request, requests)
            if serial
            else in_threads(score_request, requests, runtime.workers)
        )
        return torch.cat(list(progress(scores, card.model, "clip", len(requests))), 1).cpu().numpy()
