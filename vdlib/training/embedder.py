"""A frozen network whose results go to the store, so that it never sees the same input twice."""

import hashlib
import random
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Self

import torch
from torch import Tensor, nn

from vdlib.digest import code_digest, digest
from vdlib.errors import InputError
from vdlib.models.backbone import Backbone
from vdlib.models.compiled import compiled
from vdlib.models.onnx_graph import onnx_model
from vdlib.models.plan import Architecture
from vdlib.models.trunk import cut
from vdlib.parallel import in_threads, stop_if_interrupted
from vdlib.progress import progress
from vdlib.runtime import Runtime, one_thread
from vdlib.store.shards import Store, shard_key
from vdlib.training.parts import NoRoomError

# Batches this small stay in a core's cache; a GPU needs more to be busy.
_BATCH = {"cpu": 4, "cuda": 32}
# cuDNN takes seconds to plan a network, and does so again in every thread that runs it.
_GPU_THREAD = ThreadPoolExecutor(1)
_LIBRARIES = ("torch", "torchvision", "timm", "numpy", "pillow", "onnxruntime")


@dataclass(frozen=True)
class Job:
    """One shard: what its input is, and how to compute it."""

    recipe: Mapping[str, object]
    compute: Callable[[], Tensor]


def _our_layers(network: nn.Module) -> list[type]:
    kinds = dict.fromkeys(map(type, network.modules()))
    return [kind for kind in kinds if kind.__module__.startswith("vdlib.")]


def network_recipe(network: nn.Module, runtime: Runtime) -> dict[str, str]:
    """What decides a network's output, besides its input and our code."""
    weights = hashlib.sha256()
    for value in network.state_dict().values():
        weights.update(value.cpu().numpy().tobytes())
    return {
        "weights": weights.hexdigest(),
        "layers": digest(str(network)),
        "device": runtime.device.type,
        "precision": runtime.precision,
        "libraries": " ".join(f"{name} {version(name)}" for name in _LIBRARIES),
    }


class Embedder:
    def __init__(
        self, network: nn.Module, name: str, store: Store, runtime: Runtime, frames: int = 0
    ) -> None:
        """`frames` is the size of the whole job, which says whether compiling repays itself."""
        code = Embedder, Runtime, Backbone, cut, compiled, onnx_model, *_our_layers(network)
        self.recipe = {
            "backbone": name,
            **network_recipe(network, runtime),
            "embedder": code_digest(*code),
        }
        self.network = network.to(runtime.device)
        self.store, self.runtime, self.frames = store, runtime, frames
        self.batch = _BATCH[runtime.device.type]

    @classmethod
    def of(
        cls, part: nn.Module, about: Architecture, whole_clips: bool, store: Store, runtime: Runtime
    ) -> Self:
        """For part of a model's backbone. A whole clip is a batch by itself."""
        embed = cls(part, about.backbone.name if about.backbone else about.model, store, runtime)
        if whole_clips:
            embed.batch = 1
        return embed

    @cached_property
    def _fast(self) -> nn.Module:
        return compiled(self.network, self.runtime, self.frames)

    def __call__(self, inputs: Tensor) -> Tensor:
        """Run the network over the first axis. The result is float32, on the CPU."""
        if self.runtime.cuda:
            return _GPU_THREAD.submit(self._within_memory, inputs).result()
        return self._within_memory(inputs)

    def _within_memory(self, inputs: Tensor) -> Tensor:
        while True:
            try:
                return self._run(inputs)
            except torch.OutOfMemoryError:
                if self.batch == 1:
                    raise NoRoomError from None
                self.batch //= 2

    def _run(self, inputs: Tensor) -> Tensor:
        outputs = []
        for batch in inputs.split(self.batch):
            stop_if_interrupted()
            size = len(batch)
            if self.runtime.cuda and size < self.batch:
                # cuDNN plans every new shape anew, which takes longer than the padding.
                batch = batch[torch.arange(self.batch, device=batch.device) % size]
            with torch.inference_mode(), self.runtime.autocast():
                outputs.append(self._fast(batch)[:size])
        return torch.cat(outputs).float().cpu()

    def keys(self, kind: str, jobs: Sequence[Job]) -> list[str]:
        return [shard_key(kind, {**self.recipe, **job.recipe}) for job in jobs]

    def fill(self, kind: str, jobs: Sequence[Job]) -> int:
        """Run the jobs whose shard is missing, one a core. Returns how many those were."""
        by_key = dict(zip(self.keys(kind, jobs), jobs, strict=True))
        todo = [key for key in by_key if not self.store.has(key)]
        # Runs that train at once want the same shards, and so each makes others first.
        random.Random().shuffle(todo)

        def run(key: str) -> None:
            if self.store.has(key):
                return
            values = (job := by_key[key]).compute()
            if not values.isfinite().all():
                raise InputError(
                    f"{self.recipe['backbone']} overflows in {self.runtime.precision}; "
                    "set runtime.precision to bf16 or fp32"
                )
            self.store.write(kind, {**self.recipe, **job.recipe}, values=values.numpy())

        with one_thread():
            for _ in progress(in_threads(run, todo, self.runtime.loaders), kind, "clip", len(todo)):
                pass
        return len(todo)
