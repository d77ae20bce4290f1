"""Ways from a look at a clip to the input of a backbone's top: from pixels, or from the store.

A backbone takes rows: a row is one frame, or one clip if the backbone mixes frames.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from vdlib.clips.views import Treatment, View, resize, treat
from vdlib.digest import code_digest, digest
from vdlib.parallel import in_threads
from vdlib.runtime import Runtime, on_rows
from vdlib.store.frames import Clip, Frames
from vdlib.store.shards import Store
from vdlib.training.embedder import Embedder, Job
from vdlib.training.parts import Look, batched

_FRAMES_AT_ONCE = 32
_LOADERS = 4  # each holds a batch


@dataclass(frozen=True)
class Pixels:
    """Turns views into a backbone's input. A row that views share is made once."""

    frames: Frames
    size_px: int
    whole_clips: bool
    runtime: Runtime

    def _chunks(self, views: Sequence[View]) -> list[tuple[Sequence[int], list[View]]]:
        """Runs of frames, short enough for any clip to fit, and what is made of each."""
        wanted: dict[Treatment | None, set[int]] = defaultdict(set)
        for view in views:
            wanted[view.treatment].update(view.frames)
        indices = sorted(set().union(*wanted.values()))
        if self.whole_clips:
            return [(indices, list(dict.fromkeys(views)))]
        chunks = []
        for run in batched(indices, _FRAMES_AT_ONCE):
            parts = [View(tuple(sorted(own.intersection(run))), how) for how, own in wanted.items()]
            chunks.append((run, [part for part in parts if part.frames]))
        return chunks

    def rows(self, views: Sequence[View]) -> list[list[int]]:
        """Each view's places among the rows that `inputs` yields."""
        parts = [part for _, own in self._chunks(views) for part in own]
        if self.whole_clips:
            return [[parts.index(view)] for view in views]
        pictures = [(part.treatment, frame) for part in parts for frame in part.frames]
        place = {picture: row for row, picture in enumerate(pictures)}
        return [[place[view.treatment, frame] for frame in view.frames] for view in views]

    def inputs(self, clip: Clip, views: Sequence[View]) -> Iterator[Tensor]:
        chunks = self._chunks(views)
        pictures = self.frames.stream(clip, [index for run, _ in chunks for index in run])
        for run, parts in chunks:
            stored = np.stack(list(islice(pictures, len(run))))
            pixels = self.runtime.send(resize(stored, self.size_px))
            yield self.join([treat(pixels[list(map(run.index, p.frames))], p) for p in parts])

    def join(self, clips: list[Tensor]) -> Tensor:
        return torch.stack(clips) if self.whole_clips else torch.cat(clips)

    def split(self, rows: Tensor, lengths: list[int]) -> Sequence[Tensor]:
        """From the rows of clips of these lengths to each clip's steps x features."""
        return rows.unbind() if self.whole_clips else rows.split(lengths)


class Live:
    """Reads pixels ahead of the network, treats them on the device, and runs the trunk if any.

    Resized frames stay on the device for the next epoch, as far as `room_bytes` go.
    """

    def __init__(self, pixels: Pixels, trunk: Embedder | None, room_bytes: float) -> None:
        self.pixels, self.trunk, self.room_bytes = pixels, trunk, room_bytes
        self.held: dict[tuple[Clip, int], Tensor] = {}
        # A stream of their own lets copies overlap the step before.
        self.copies = torch.cuda.Stream() if pixels.runtime.cuda else None

    def release(self) -> bool:
        """Give the device's memory back for good. Says whether any was held."""
        held, self.held, self.room_bytes = self.held, {}, 0
        return bool(held)

    def _frames(self, clip: Clip, indices: Sequence[int]) -> list[Tensor]:
        """Each is height x width x RGB."""
        found = {index: self.held.get((clip, index)) for index in indices}
        if missing := [index for index, picture in found.items() if picture is None]:
            resized = resize(self.pixels.frames.read(clip, missing), self.pixels.size_px)
            pictures = self.pixels.runtime.send(resized.permute(0, 2, 3, 1))
            found.update(zip(missing, pictures, strict=True))
            if pictures.nbytes <= self.room_bytes:
                self.room_bytes -= pictures.nbytes
                self.held.update(zip(product([clip], missing), pictures, strict=True))
        return [cast(Tensor, found[index]) for index in indices]

    def _treated(self, batch: Sequence[Look], pixels: Tensor) -> Tensor:
        views = [view for _, view in batch]
        clips = pixels.split([len(view.frames) for view in views])
        return self.pixels.join(list(map(treat, clips, views)))

    def _load(self, batch: Sequence[Look]) -> Tensor:
        with torch.cuda.stream(self.copies) if self.copies else nullcontext():
            pictures = [own for clip, view in batch for own in self._frames(clip, view.frames)]
            pixels = torch.stack(pictures).permute(0, 3, 1, 2)
        if self.copies:
            return pixels
        rows = self._treated(batch, pixels)
        return self.trunk(rows).clone() if self.trunk else rows

    def __call__(self, batches: Sequence[Sequence[Look]]) -> Iterator[Tensor]:
        loaded = in_threads(
            self._load, batches, min(self.pixels.runtime.loaders, _LOADERS), ahead=1
        )
        for batch, rows in zip(batches, loaded, strict=True):
            if self.copies:
                torch.cuda.current_stream().wait_stream(self.copies)
                rows.record_stream(torch.cuda.current_stream())
                rows = self._treated(batch, rows)
                if self.trunk:
                    chunks = rows.split(self.pixels.runtime.frames_at_once)
                    run = partial(on_rows, self.trunk.network, runtime=self.pixels.runtime)
                    rows = torch.cat(list(map(run, chunks)))
            yield laid_out(rows)


def laid_out(rows: Tensor) -> Tensor:
    """Maps as the convolutions want them."""
    return rows.contiguous(memory_format=torch.channels_last) if rows.ndim == 4 else rows


def restored(rows: np.ndarray, runtime: Runtime) -> Tensor:
    """Stored rows on the device."""
    return laid_out(runtime.send(torch.from_numpy(rows)))


@dataclass(frozen=True)
class Stored:
    """Reads what a frozen network made of each look. `places` gives its shard and rows."""

    store: Store
    places: Mapping[Look, tuple[str, list[int]]]
    runtime: Runtime

    def __call__(self, batches: Sequence[Sequence[Look]]) -> Iterator[Tensor]:
        for batch in batches:
            places = map(self.places.__getitem__, batch)
            values = np.concatenate([self.store.recall(key)[rows] for key, rows in places])
            yield restored(values, self.runtime)

    def through(self, embed: Embedder) -> "Stored":
        """The same looks after one more frozen network."""

        def compute(key: str) -> Tensor:
            return embed(restored(self.store.read(key), self.runtime))

        keys = list(dict.fromkeys(key for key, _ in self.places.values()))
        jobs = [Job({"activations": key}, partial(compute, key)) for key in keys]
        embed.fill("pooled", jobs)
        new = dict(zip(keys, embed.keys("pooled", jobs), strict=True))
        places = {look: (new[key], rows) for look, (key, rows) in self.places.items()}
        return Stored(self.store, places, self.runtime)


def store_activations(
    shards: Iterable[tuple[Clip, Sequence[View]]], pixels: Pixels, embed: Embedder
) -> Stored:
    """Run the trunk on each clip's views unless a model, seed or run before this one has."""

    def compute(clip: Clip, views: Sequence[View]) -> Tensor:
        return torch.cat(list(map(embed, pixels.inputs(clip, views))))

    shards, jobs = list(shards), []
    embed.frames = sum(len(view.frames) for _, views in shards for view in views)
    for clip, views in shards:
        treatments: list[Any] = [type(view.treatment) for view in views if view.treatment]
        recipe = {
            "frames": pixels.frames.key(clip),
            "views": digest(*views),
            "size_px": pixels.size_px,
            "code": code_digest(Stored, View, *treatments),
        }
        jobs.append(Job(recipe, partial(compute, clip, views)))
    embed.fill("activations", jobs)
    places = {
        (clip, view): (key, rows)
        for (clip, views), key in zip(shards, embed.keys("activations", jobs), strict=True)
        for view, rows in zip(views, pixels.rows(views), strict=True)
    }
    return Stored(pixels.frames.store, places, embed.runtime)
