"""One HDF5 file per result, named by the fingerprint of what made it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import h5py
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike, NDArray

from vdlib.digest import digest
from vdlib.files import atomic

FORMAT_VERSION = 1
_MEMORY_BYTES = 128 * 2**20
_SEAL_BYTES = 512  # the room that HDF5 leaves at the start of a file


def shard_key(kind: str, recipe: Mapping[str, object]) -> str:
    """The key of the shard that `recipe` describes: its content, settings and code."""
    return f"{kind}/{digest(FORMAT_VERSION, sorted(recipe.items()))}"


def _seal(key: str, file: BinaryIO) -> bytes:
    """The key and a checksum of the rest. HDF5 itself reads damaged bytes as data, or crashes."""
    file.seek(_SEAL_BYTES)
    checksum = 0
    while block := file.read(2**18):
        checksum = zlib.crc32(block, checksum)
    return f"{key} {checksum:08x}".encode().ljust(_SEAL_BYTES)


@lru_cache(2**15)
def _is_whole(path: str, key: str, *stamp: int) -> bool:
    with Path(path).open("rb") as file:
        return file.read(_SEAL_BYTES) == _seal(key, file)


@dataclass(frozen=True)
class Store:
    """A folder of shards. Files are opened per call, so any thread or process may use it."""

    root: Path

    def path(self, key: str) -> Path:
        return self.root / f"{key}.h5"

    def has(self, key: str) -> bool:
        """Whether the shard is there, is this one, and has the bytes that were written."""
        try:
            stat = (path := self.path(key)).stat()
            return _is_whole(str(path), key, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        except OSError:
            return False

    def open(self, key: str) -> h5py.File:
        # A shard never changes once it has its name, and network drives often cannot lock.
        return h5py.File(self.path(key), "r", locking=False)

    def write(self, kind: str, recipe: Mapping[str, object], **arrays: ArrayLike) -> int:
        """Write a shard, which gets its name once it is complete. Returns its size in bytes."""
        key, image = shard_key(kind, recipe), BytesIO()
        # Built in memory, since HDF5 meets a full disk by crashing or by ignoring the error.
        with h5py.File(image, "w", userblock_size=_SEAL_BYTES) as shard:
            shard.attrs.update(key=key, format_version=FORMAT_VERSION, recipe=json.dumps(recipe))
            shard.update(arrays)
        seal = _seal(key, image)
        image.seek(0)
        image.write(seal)
        with atomic(self.path(key)) as draft:
            return draft.write_bytes(image.getbuffer())

    def read(self, key: str, name: str = "values") -> NDArray[Any]:
        """One of the arrays that `write` stored."""
        with self.open(key) as shard:
            return shard[name][()]

    @cached(LRUCache(_MEMORY_BYTES, getsizeof=lambda values: values.nbytes))
    def recall(self, key: str) -> NDArray[Any]:
        """`read` for what every epoch needs again. Not for threads; do not change the result."""
        return self.read(key)

    def recipe(self, key: str) -> dict[str, Any]:
        with self.open(key) as shard:
            return json.loads(shard.attrs["recipe"])

    def size_bytes(self, kind: str) -> int:
        return sum(path.stat().st_size for path in (self.root / kind).glob("*.h5"))
