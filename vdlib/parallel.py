"""Independent jobs spread over this machine's cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import Any

import joblib

from vdlib.params import RuntimeParams

_INTERRUPTED = Event()


def worker_count(params: RuntimeParams) -> int:
    """The number of cores to use, within a container's limits."""
    return joblib.cpu_count() if params.workers == "auto" else params.workers


def in_processes[T](
    function: Callable[..., T], jobs: Iterable[tuple[Any, ...]], workers: int
) -> Iterator[T]:
    """Yield `function(*job)` in order. Workers are spawned, never forked, and draw jobs lazily."""
    run = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    return run(joblib.delayed(function)(*job) for job in jobs)


def in_threads[T, R](
    function: Callable[[T], R],
    jobs: Iterable[T],
    workers: int,
    ahead: int = 2,
    initializer: Callable[[], None] | None = None,
) -> Generator[R, None, None]:
    """Yield `function(job)` in order, with each worker at most `ahead` jobs before the reader."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    try:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > ahead * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KeyboardInterrupt:
        _INTERRUPTED.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        _INTERRUPTED.clear()


def stop_if_interrupted() -> None:
    """For a job of `in_threads` to call, since Ctrl-C reaches only the main thread."""
    if _INTERRUPTED.is_set():
        raise KeyboardInterrupt
