"""The state of one training run after its last finished epoch, kept in the store."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import torch

from vdlib.store.shards import Store, shard_key

_KIND = "training"


@dataclass(frozen=True)
class Journal:
    """`recipe` holds all that decides the run's result, so no other run goes on from it."""

    store: Store
    recipe: Mapping[str, object]

    def load(self) -> dict[str, Any] | None:
        if not self.store.has(key := shard_key(_KIND, self.recipe)):
            return None
        return torch.load(BytesIO(self.store.read(key).tobytes()), "cpu", weights_only=True)

    def save(self, state: Mapping[str, Any]) -> None:
        torch.save(state, file := BytesIO())
        self.store.write(_KIND, self.recipe, values=np.frombuffer(file.getbuffer(), np.uint8))

    def discard(self) -> None:
        self.store.path(shard_key(_KIND, self.recipe)).unlink(missing_ok=True)


def random_state(rng: np.random.Generator, cuda: bool) -> list[Any]:
    """Of all that draws views and dropout masks."""
    return [rng.bit_generator.state, torch.get_rng_state(), cuda and torch.cuda.get_rng_state()]


def restore_random_state(state: list[Any], rng: np.random.Generator, cuda: bool) -> None:
    rng.bit_generator.state = state[0]
    torch.set_rng_state(state[1])
    if cuda:
        torch.cuda.set_rng_state(state[2])
