"""The footage of a live source's strongest events, kept on disk until the page is written."""

import shutil
import weakref
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from vdlib.detector.excerpts import write_excerpt
from vdlib.detector.results import Event, Excerpt
from vdlib.video import iter_frames

_WAITING = 4  # excerpts in memory; one more has to wait for the encoder

_Key = tuple[str, float]  # a source, and the start of its event


@dataclass
class Shelf:
    """Holds at most `most` excerpts. They are encoded on a thread, so that `put` is quick."""

    most: int
    _kept: dict[_Key, tuple[Excerpt, Future[Path]]] = field(default_factory=dict)
    _waiting: deque[Future[Path]] = field(default_factory=deque)
    _encoder: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    _numbers: "count[int]" = field(default_factory=count)

    @cached_property
    def _folder(self) -> Path:
        folder = mkdtemp(prefix="vd-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _encode(self, excerpt: Excerpt) -> Path:
        path = self._folder / f"{next(self._numbers)}.mp4"
        write_excerpt(path, excerpt)
        return path

    def put(self, source: str, excerpt: Excerpt) -> None:
        if len(self._kept) >= self.most:
            # Of equals, the latest goes.
            keys = reversed(self._kept)
            weakest = min(keys, key=lambda key: self._kept[key][0].event.score, default=None)
            if weakest is None or self._kept[weakest][0].event.score >= excerpt.event.score:
                return
            self._kept.pop(weakest)[1].add_done_callback(_discard)
        if len(self._waiting) >= _WAITING:
            wait([self._waiting.popleft()])
        self._waiting.append(file := self._encoder.submit(self._encode, excerpt))
        self._kept[source, excerpt.event.start_s] = replace(excerpt, pictures=()), file

    def get(self, source: str, event: Event) -> Excerpt | None:
        """Raises what went wrong as it was written."""
        if (kept := self._kept.get((source, event.start_s))) is None:
            return None
        excerpt, file = kept
        times_s, pictures = zip(*iter_frames(file.result(), losses=[]), strict=True)
        return Excerpt(event, excerpt.times_s[0] + np.array(times_s), pictures, excerpt.source_size)


def _discard(file: Future[Path]) -> None:
    if not file.exception():
        file.result().unlink(missing_ok=True)
