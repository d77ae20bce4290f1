"""One clip from its file to the score that evaluation would give it."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from threading import BoundedSemaphore
from typing import Self

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from vdlib.clips.keyframes import choose_keyframes
from vdlib.clips.sampling import Times
from vdlib.clips.views import resize
from vdlib.detector.decoded import Decoded, decode
from vdlib.explain.feed import feed
from vdlib.models.checkpoint import Card, load_checkpoint
from vdlib.models.choice import candidate_frames, within_budget
from vdlib.models.compiled import compiled
from vdlib.models.head import violence_score
from vdlib.models.network import Network
from vdlib.models.trunk import cut
from vdlib.runtime import Runtime, on_rows

# A clip whose frames take more than this is decoded again instead of being held.
_KEPT_BYTES = 200_000_000
# Made once, since finding the libraries takes longer than clustering a clip.
_threads = cache(ThreadpoolController)


@dataclass(frozen=True)
class Scorer:
    """A checkpoint, ready to score. `score_file` is its four steps in order."""

    network: Network
    card: Card
    parts: list[nn.Module]  # the backbone, cut as in evaluation so that it rounds alike
    fast: list[nn.Module]  # those that score: the same, or compiled
    selector: nn.Module | None  # embeds frames for the choice of keyframes
    runtime: Runtime
    until_s: float  # the rest of a video is not read

    @classmethod
    def load(cls, path: Path, runtime: Runtime, until_s: float = np.inf) -> Self:
        network, card = load_checkpoint(path)
        network.requires_grad_(False)
        parts = [part for part in cut(network.backbone, card.stages) if part is not None]
        embed = None
        if keyframes := card.preparation.keyframes:
            from vdlib.training.keyframes import selector

            embed = selector(keyframes).to(runtime.device)
        for module in (*parts, network.head):
            module.to(runtime.device)
        return cls(network, card, parts, parts, embed, runtime, until_s)

    def for_many(self) -> Self:
        """Compiled for one clip a core. Where clips go one by one, torch's threads are faster."""
        if self._one_by_one:
            return self
        return replace(self, fast=[compiled(part, self.runtime) for part in self.parts])

    @property
    def _one_by_one(self) -> bool:
        return self.runtime.cuda or self.selector is not None or self.card.spec.own

    @property
    def threads(self) -> int:
        """How many clips may be scored at once."""
        return 1 if self._one_by_one else self.runtime.workers

    @cached_property
    def concurrency_limit(self) -> BoundedSemaphore:
        """Held while a clip is scored, since recordings and live sources have their own threads."""
        return BoundedSemaphore(self.threads)

    def decode(self, path: Path) -> Decoded:
        """A model that samples segments needs so few frames that only those are converted."""
        size_px, samples = self.card.preparation.decode_size_px, self.card.preparation.fps is None
        return decode(
            path, size_px, 0 if samples else _KEPT_BYTES // (3 * size_px**2), self.until_s
        )

    def wanted(self, times_s: Times) -> tuple[int, ...]:
        """The frames that the network is to see, or from which keyframes are chosen."""
        candidates = candidate_frames(times_s, self.card.preparation)
        return candidates if self.selector else within_budget(candidates, self.card.preparation)

    @torch.no_grad()
    def choose(self, clip: Decoded) -> tuple[int, ...]:
        """The indices of the frames that the network is to see."""
        preparation, candidates = self.card.preparation, self.wanted(clip.times_s)
        if self.selector is None or preparation.keyframes is None:
            return candidates
        pictures, embeddings = clip.stream(candidates), []
        while some := list(islice(pictures, self.runtime.frames_at_once)):
            runs = feed(resize(np.stack(some), preparation.size_px), False, self.runtime)
            embeddings += [on_rows(self.selector, run, self.runtime).cpu() for run in runs]
        with _threads().limit(limits=1, user_api="blas"):  # as in evaluation, for the same rounding
            chosen = choose_keyframes(torch.cat(embeddings).numpy(), preparation.keyframes)
        return tuple(candidates[row] for row in chosen.rows)

    def pixels(self, clip: Decoded, indices: tuple[int, ...]) -> Tensor:
        """Time x RGB x size x size, uint8."""
        return resize(clip.read(indices), self.card.preparation.size_px)

    @torch.no_grad()
    def features(self, pixels: Tensor) -> Tensor:
        """What the head gets: 1 x steps x features."""
        whole_clips, outputs = self.network.backbone.whole_clips, []
        for run in feed(pixels, whole_clips, self.runtime):
            rows = run[None] if whole_clips else run
            for part in self.fast:
                rows = on_rows(part, rows, self.runtime)
            outputs.append(rows if whole_clips else rows[None])
        return torch.cat(outputs, dim=1)

    @torch.no_grad()
    def score(self, pixels: Tensor) -> float:
        return violence_score(self.network.head(self.features(pixels))).item()

    def score_file(self, path: Path) -> float:
        """The probability that the file, taken as one clip, is violent."""
        clip = self.decode(path)
        return self.score(self.pixels(clip, self.choose(clip)))
