"""Finding the files of a store that a project no longer needs."""

import re
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from vdlib.files import DRAFT_PREFIX
from vdlib.store.shards import Store

# A shard is made from one of an earlier kind, which its recipe names.
KINDS = ("frames", "pixels", "features", "activations", "pooled", "training")
_SHARD = re.compile(r"[0-9a-f]{32}\.h5")
_DRAFT_S = 600  # a younger one may still be written to


def _parent(store: Store, key: str) -> str:
    recipe = store.recipe(key) if store.has(key) else {}
    return recipe.get("activations") or recipe.get("frames", "")


def _past_budget(store: Store, parents: Mapping[str, str], budget_bytes: float) -> Iterator[Path]:
    """Shards of pixels, clip after clip, so that those which stay belong to whole clips."""
    for key in sorted(parents, key=parents.__getitem__):
        budget_bytes -= store.path(key).stat().st_size
        if budget_bytes < 0:
            yield store.path(key)


def unneeded(
    store: Store, videos: Collection[str], kinds: Collection[str], budget_bytes: float
) -> Iterator[tuple[str, Path]]:
    """By kind: shards of `kinds`, those not made from the keys `videos`, and abandoned drafts.

    Only names that the store gives are yielded, whatever else its folder holds.
    """
    needed = set(videos)
    for kind in KINDS:
        parents = {}
        for path in sorted((store.root / kind).glob("*")):
            key = f"{kind}/{path.stem}"
            if path.name.startswith(DRAFT_PREFIX) and path.is_dir():
                if time.time() - path.stat().st_mtime > _DRAFT_S:
                    yield "drafts", path
            elif _SHARD.fullmatch(path.name):
                parent = _parent(store, key) if videos and kind != "frames" else ""
                if parent in needed:
                    needed.add(key)
                if kind in kinds or key not in needed:
                    yield kind, path
                else:
                    parents[key] = parent
        if kind == "pixels":
            yield from ((kind, path) for path in _past_budget(store, parents, budget_bytes))
