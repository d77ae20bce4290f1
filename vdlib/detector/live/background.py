"""Recordings scanned in a thread, so that no live notice waits for one."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress

from vdlib.detector.results import Notice, Scan

_POLL_S = 0.05
_CANCEL_TIMEOUT_S = 5.0  # nothing interrupts a thread that waits for a server


class BackgroundScan:
    """Runs `results` just ahead of its reader. `results` has to end once `stop` is set."""

    def __init__(
        self, results: Generator[Notice | Scan, None, None], stop: threading.Event
    ) -> None:
        self._queue = queue.Queue[Notice | Scan | BaseException](1)
        self._stop = stop
        self._thread = threading.Thread(
            target=self._run, args=[results], name="vd-scan", daemon=True
        )
        self._thread.start()

    def _run(self, results: Generator[Notice | Scan, None, None]) -> None:
        try:
            with closing(results):
                for result in results:
                    self._put(result)
        except BaseException as error:
            self._put(error)

    def _put(self, item: Notice | Scan | BaseException) -> None:
        while not self._stop.is_set():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_POLL_S)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive() or not self._queue.empty()

    def take_result(self) -> Notice | Scan | None:
        """None if there is none yet. Raises what the scan raised."""
        if self._queue.empty():
            return None
        if isinstance(item := self._queue.get(), BaseException):
            raise item
        return item

    def cancel(self) -> None:
        self._stop.set()
        self._thread.join(_CANCEL_TIMEOUT_S)
