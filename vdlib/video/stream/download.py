"""Download a finite file from a web server, with retries."""

import shutil
import threading
from contextlib import closing
from pathlib import Path

from vdlib.errors import VideoError
from vdlib.video.stream.clock import now_s
from vdlib.video.stream.connect import failure, is_http, resolve_url
from vdlib.video.stream.http_client import HttpClient, TransientHttpError, UnreachableError
from vdlib.video.stream.probe import BodyKind, probe_body

READ_TIMEOUT_S = 30.0
RETRY_DELAYS_S = (0.5, 1.0, 2.0, 4.0)
# While the kind of source is unknown, retries delay the watching of what may be a camera.
_MAX_UNREACHABLE_S = 1.0
_MAX_UNCLASSIFIED_S = 10.0


class _Download:
    def __init__(self, url: str, path: Path | None, stop: threading.Event) -> None:
        """Without `path`, it only classifies the source."""
        self._url, self._path, self._stop = url, path, stop
        self._client = HttpClient(READ_TIMEOUT_S)
        self._is_file = False  # some attempt has shown that the source is finite

    def run_with_retries(self) -> bool:
        first_failure_s = None
        for delay_s in (*RETRY_DELAYS_S, None):
            try:
                return self._run_once()
            except TransientHttpError as error:
                cause, is_unreachable = error.cause, isinstance(error, UnreachableError)
            first_failure_s = first_failure_s or now_s()
            limit_s = _MAX_UNREACHABLE_S if is_unreachable else _MAX_UNCLASSIFIED_S
            has_timed_out = not self._is_file and now_s() - first_failure_s > limit_s
            if delay_s is None or has_timed_out or self._stop.wait(delay_s):
                break
        if self._is_file:
            raise VideoError(cause)
        return False

    def _run_once(self) -> bool:
        with closing(self._client.open_url(self._url)) as response:
            try:
                kind, chunk = probe_body(response)
            except TransientHttpError:
                self._is_file |= bool(response.length_bytes)
                raise
            if kind is not BodyKind.FILE or self._path is None:
                return kind is BodyKind.FILE
            directory = self._path.parent
            self._is_file, length_bytes = True, response.length_bytes or 0
            try:
                with self._path.open("wb") as file:
                    if length_bytes > shutil.disk_usage(directory).free:
                        size = f"{length_bytes / 1e9:.1f} GB"
                        raise VideoError(f"its {size} do not fit in {directory}")
                    while chunk:
                        if self._stop.is_set():
                            raise VideoError("the download was cancelled")
                        file.write(chunk)
                        chunk = response.read_chunk()
            except OSError as error:
                reason = str(error.strerror).lower()
                raise VideoError(f"it cannot be saved in {directory}: {reason}") from None
        return True


def fetch(address: str, path: Path, stop: threading.Event | None = None) -> bool:
    """Download a finite file to `path`. False if the address is live, and is to be watched.

    A server that sends no successful response despite retries counts as live: it may be a camera
    that is starting up. Calls share no state. Setting `stop` cancels the download.
    """
    try:
        url = resolve_url(address)
        return is_http(url) and _Download(url, path, stop or threading.Event()).run_with_retries()
    except VideoError as error:
        cause = error.cause
    path.unlink(missing_ok=True)
    raise failure(address, cause)


def is_live_address(address: str, stop: threading.Event) -> bool:
    """As `not fetch(...)`, with nothing saved. False for an address that `fetch` would refuse."""
    try:
        url = resolve_url(address)
        return not (is_http(url) and _Download(url, None, stop).run_with_retries())
    except VideoError:
        return False
