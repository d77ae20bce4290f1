"""Each clip's frames, decoded once and kept without loss."""

import json
import warnings
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from vdlib import video
from vdlib.cluster import in_cluster
from vdlib.datasets.faults import TOO_LONG
from vdlib.datasets.names import clip_path
from vdlib.datasets.thumbnail import UNTRIMMED_STEP, thumbnail
from vdlib.digest import code_digest, digest, sources_digest
from vdlib.errors import InputError, VideoError, VideoWarning
from vdlib.parallel import in_processes, worker_count
from vdlib.params import MAX_CLIP_FRAMES, Params
from vdlib.progress import progress
from vdlib.store.shards import Store, shard_key
from vdlib.video.versions import get_decoder_versions
from vdlib.video_files import content_digest

if TYPE_CHECKING:  # every worker that decodes would wait for it
    import pandas as pd

_BLOCK = 32  # frames in a shard of pixels


@dataclass(frozen=True)
class VideoFile:
    """A video, by its path within the dataset and the hash that it had when indexed."""

    name: str
    sha256: str


@dataclass(frozen=True)
class Clip(VideoFile):
    """A video whose frames have been counted."""

    length: int


def clips_of(table: "pd.DataFrame") -> list[Clip]:
    """The clips of a table with the columns `clip, sha256, length`."""
    return [Clip(*row) for row in table[["clip", "sha256", "length"]].itertuples(index=False)]


@cache
def _decoder() -> str:
    code = sources_digest("video/**/*.py", "video_files.py"), code_digest(Clip, thumbnail)
    return digest(code, get_decoder_versions())


@dataclass(frozen=True)
class Frames:
    """The frames of a dataset's clips, as squares of `size_px`.

    A clip's shard of the kind `frames` holds their times and thumbnails. Their pixels lie in shards
    of their own, or are decoded on demand: past `budget_bytes`, and if the dataset is untrimmed.
    """

    store: Store
    dataset_root: Path
    size_px: int
    window_s: float | None  # if the dataset is untrimmed
    budget_bytes: float
    workers: int
    cluster: str | None = None

    @classmethod
    def of(cls, params: Params, project: Path, dataset: str | None = None) -> Self:
        """The frames of `dataset`, or of the chosen one; relative paths start from `project`."""
        dataset = dataset or params.dataset
        return cls(
            Store(params.store.under(project)),
            params.root(dataset, project),
            params.decode.size_px,
            params.window_s(dataset),
            params.store.frames_gb * 1e9,
            worker_count(params.runtime),
            params.runtime.cluster,
        )

    def on_node(self) -> Self:
        """For one job, which starts no others."""
        return replace(self, workers=1, cluster=None)

    @property
    def untrimmed(self) -> bool:
        return self.window_s is not None

    def key(self, clip: VideoFile) -> str:
        return shard_key("frames", self._recipe(clip))

    def times_s(self, clip: VideoFile) -> NDArray[np.float64]:
        """When each frame of a clip that `ensure` has seen is shown."""
        return self.store.read(self.key(clip), "times_s")

    def facts(self, clip: VideoFile) -> dict[str, Any]:
        """Its `length, duration_s, fps, width, height, codec`, and the `damage` found in it."""
        return json.loads(bytes(self.store.read(self.key(clip), "facts")))

    def stream(self, clip: VideoFile, indices: Collection[int]) -> Iterator[NDArray[np.uint8]]:
        """Frames (height x width x RGB) of a clip that `ensure` has seen, once each, in order."""
        wanted = set(indices)
        blocks = {
            shard_key("pixels", self._block(clip, number)): list(own)
            for number, own in groupby(sorted(wanted), lambda index: index // _BLOCK)
        }
        if all(self.store.path(key).exists() for key in blocks):
            if not all(map(self.store.has, blocks)):
                self._pass_through(clip, room_bytes=np.inf)
            for key, own in blocks.items():
                with self.store.open(key) as shard:
                    pixels = shard["values"]
                    yield from (pixels[index % _BLOCK] for index in own)
        else:
            for _, picture in islice(self._decode(clip, wanted), max(wanted) + 1):
                if picture is not None:
                    yield picture

    def read(self, clip: VideoFile, indices: Sequence[int]) -> NDArray[np.uint8]:
        """Frames in any order, with repeats: time x height x width x RGB."""
        found = dict(zip(sorted(set(indices)), self.stream(clip, indices), strict=True))
        return np.stack([found[index] for index in indices])

    def unkept_bytes(self, clip: VideoFile, verify: bool = False) -> int:
        """How much of a clip's pixels the store lacks or, if verified, has with damage."""
        if self.untrimmed:
            return 0
        length, lacking = len(self.times_s(clip)), 0
        for start in range(0, length, _BLOCK):
            key = shard_key("pixels", self._block(clip, start // _BLOCK))
            if not (self.store.has(key) if verify else self.store.path(key).exists()):
                lacking += min(_BLOCK, length - start)
        return lacking * self.size_px**2 * 3

    def decode(self, clips: Iterable[VideoFile], verify: bool) -> tuple[int, dict[str, str]]:
        """Decode, on all cores or on the cluster, the clips that the store lacks.

        Returns how many were decoded, and by its hash why each of the others cannot be.
        """
        room_bytes = spare_bytes = self.budget_bytes - self.store.size_bytes("pixels")
        todo = []
        for clip in {clip.sha256: clip for clip in clips}.values():
            if not self.store.has(self.key(clip)):
                todo.append(clip)
            elif 0 < (lacking := self.unkept_bytes(clip, verify)) <= spare_bytes:
                todo.append(clip)
                spare_bytes -= lacking
        if not todo:
            return 0, {}
        # Jobs are drawn lazily, so each is told the room that is left when it starts.
        jobs = ((clip, room_bytes) for clip in todo)
        if self.cluster:
            results = in_cluster(self.cluster, self._write, jobs)
        else:
            results = in_processes(self._write, jobs, min(self.workers, len(todo)))
        faults = {}
        for result, clip in zip(progress(results, "decode", "clip", len(todo)), todo, strict=True):
            if isinstance(result, str):
                faults[clip.sha256] = result
            else:
                room_bytes -= result
        return len(todo) - len(faults), faults

    def ensure(self, clips: Collection[VideoFile]) -> int:
        """`decode` for clips that were read before. Their pixels are verified as they are used."""
        count, faults = self.decode(clips, verify=False)
        if lost := [f"\n  {c.name}: {faults[c.sha256]}" for c in clips if c.sha256 in faults]:
            raise InputError(f"these can no longer be read; run `dvc repro -f`:{''.join(lost)}")
        return count

    def _recipe(self, clip: VideoFile) -> dict[str, object]:
        settings = {"size_px": self.size_px, "untrimmed": self.untrimmed}
        return {"sha256": clip.sha256, **settings, "decoder": _decoder()}

    def _block(self, clip: VideoFile, number: int) -> dict[str, object]:
        return {"frames": self.key(clip), "block": number}

    def _decode(
        self, clip: VideoFile, wanted: Container[int] | None
    ) -> Iterator[tuple[float, NDArray[np.uint8] | None]]:
        path = clip_path(clip.name, self.dataset_root)
        if not path.exists() or content_digest(path) != clip.sha256:
            raise InputError(f"{path} has changed or gone since it was indexed; run `dvc repro`")
        return video.iter_frames(path, (self.size_px, self.size_px), wanted)

    def _write(self, clip: VideoFile, room_bytes: float) -> int | str:
        """Stream one clip into its shards. Returns its pixels' bytes, or why it cannot be read."""
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                header, arrays, used_bytes = self._pass_through(clip, room_bytes)
        except VideoError as error:
            return error.cause
        length, last_s = len(arrays["times_s"]), arrays["times_s"][-1]
        fps = (length - 1) / last_s if last_s else header.fps
        causes = [w.message.cause for w in caught if isinstance(w.message, VideoWarning)]
        facts = {
            "length": length,
            "duration_s": round(length / fps, 3),
            "fps": round(fps, 3),
            **{name: getattr(header, name) for name in ("width", "height", "codec")},
            "damage": "; ".join(dict.fromkeys(causes)),
        }
        # Written last, so that it stands for a clip that is finished.
        arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
        self.store.write("frames", self._recipe(clip), **arrays)
        return used_bytes

    def _pass_through(
        self, clip: VideoFile, room_bytes: float
    ) -> tuple[video.Header, dict[str, Any], int]:
        step = UNTRIMMED_STEP if self.untrimmed else 1
        frames = self._decode(clip, range(0, 2**62, step))
        header = video.read_header(clip_path(clip.name, self.dataset_root))
        # A header can be wrong, so the frames are still counted, but none is written meanwhile.
        keep = not self.untrimmed and header.frames <= MAX_CLIP_FRAMES
        times_s: list[float] = []
        block: list[NDArray[np.uint8]] = []
        thumbnails, used_bytes = [], 0

        def flush() -> None:
            nonlocal used_bytes
            if block and used_bytes + len(block) * block[0].nbytes <= room_bytes:
                recipe = self._block(clip, (len(times_s) - 1) // _BLOCK)
                used_bytes += self.store.write("pixels", recipe, values=np.stack(block))
            block.clear()

        for index, (time_s, picture) in enumerate(frames):
            if index == MAX_CLIP_FRAMES and not self.untrimmed:
                raise VideoError(TOO_LONG)
            times_s.append(time_s)
            if picture is not None and index % step == 0:
                thumbnails.append(thumbnail(picture))
            if len(thumbnails) > MAX_CLIP_FRAMES:  # so that memory does not grow with the video
                thumbnails, step = thumbnails[::2], 2 * step
            if keep and picture is not None:
                block.append(picture)
            if len(block) == _BLOCK:
                flush()
        flush()
        arrays = {"times_s": times_s, "thumbnail_times_s": times_s[::step]}
        return header, {**arrays, "thumbnails": thumbnails}, used_bytes
