"""The pieces of a scan that can be done side by side, on this machine's cores or on a cluster."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vdlib.cluster import cores_each, in_cluster
from vdlib.detector.events import Scored
from vdlib.detector.reading import ByIndex, InOrder
from vdlib.detector.regions import Region
from vdlib.detector.results import Problem
from vdlib.detector.saved import Ending, Unsound
from vdlib.detector.threads import limit_current_thread
from vdlib.detector.windows import Window
from vdlib.errors import InputError, VideoError
from vdlib.parallel import in_threads, stop_if_interrupted
from vdlib.runtime import one_thread
from vdlib.video_files import files_of

if TYPE_CHECKING:
    from vdlib.detector.api import Detector


_NOT_SHARED = "a node of the cluster does not have the file {} that this machine has; share it"

Entry = Scored | Ending | Problem | Unsound
Work = (
    list[Entry] | Entry | Window | InOrder | ByIndex
)  # done already, to be scored, or to be read as well


class Task(NamedTuple):
    work: Work
    mask: NDArray[np.bool_]


def guarded[T](items: Iterator[T]) -> Iterator[T | Problem]:
    """A recording that cannot be read ends in a problem."""
    try:
        yield from items
    except VideoError as error:
        yield Problem(None, None, error.cause)
    except InputError as error:
        yield Problem(None, None, str(error))
    except OSError as error:
        yield Problem(None, None, str(error.strerror).lower())


def _perform(detector: "Detector", task: Task, threads: int = 1) -> list[Entry]:
    if isinstance(work := task.work, list):
        return work
    entries = []
    for item in (
        guarded(work.read(detector, threads)) if isinstance(work, InOrder | ByIndex) else [work]
    ):
        stop_if_interrupted()
        entries.append(detector.score(item, task.mask) if isinstance(item, Window) else item)
    return entries


def here[T](
    detector: "Detector", tasks: Iterable[tuple[T, Task]]
) -> Iterator[tuple[T, list[Entry]]]:
    """Each task's entries, in order, beside what came with it."""
    workers = detector.scorer.threads
    yield from in_threads(
        lambda job: (job[0], _perform(detector, job[1])),
        tasks,
        workers,
        initializer=limit_current_thread if workers > 1 else None,
    )


@lru_cache(1)  # a worker gets many tasks
def _detector(path: Path, checksum: str, ignore: tuple[Region, ...], device: str) -> "Detector":
    from vdlib.detector.api import load_detector

    detector = load_detector(path, ignore=ignore, device=device)
    if detector.checksum != checksum:
        raise InputError(_NOT_SHARED.format(path))
    return detector


def _size(work: Work) -> tuple[Path, int | None] | None:
    """The recording that a task reads, and its bytes."""
    if not isinstance(work, InOrder | ByIndex):
        return None
    try:
        return work.path, sum(file.stat().st_size for file in files_of(work.path))
    except OSError:
        return work.path, None


def _on_node(
    model: tuple[Path, str, tuple[Region, ...], str],
    task: Task,
    size: tuple[Path, int | None] | None,
    cores: int,
) -> list[Entry]:
    if size and size != _size(task.work):
        raise InputError(_NOT_SHARED.format(size[0]))
    detector = _detector(*model)
    with one_thread():
        return _perform(detector, task, cores)


def on_cluster[T](
    detector: "Detector", address: str, tasks: Iterable[tuple[T, Task]]
) -> Iterator[tuple[T, list[Entry]]]:
    """As `here`. A node reads the model and the recordings at the paths that they have here."""
    gpu, owners = detector.cluster_gpus, deque[T]()
    model = detector.path, detector.checksum, detector.ignore, "cuda" if gpu else "cpu"
    cores = cores_each(address, 1, gpu) if gpu else 1

    def jobs() -> Iterator[tuple[object, ...]]:
        for owner, task in tasks:
            owners.append(owner)
            yield model, task, _size(task.work), cores

    for entries in in_cluster(address, _on_node, jobs(), gpu):
        yield owners.popleft(), entries
