"""Recordings and live sources in one run."""

from collections.abc import Callable, Generator, Iterable, Iterator
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from vdlib.addresses import is_address, is_camera, name_sources
from vdlib.detector.results import Notice, Scan
from vdlib.detector.scan import scan_recordings
from vdlib.detector.sources import Source, list_recordings

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

_MAX_PROBES = 32  # URLs that are asked at once whether they are live
_POLL_S = 0.05


def _wait_for_probe(probe: "AsyncResult[bool] | None", stop: Event) -> bool:
    """Returns whether its source is to be skipped: it is live, or `stop` was set meanwhile."""
    if probe is None:
        return False
    while not (probe.ready() or stop.is_set()):
        probe.wait(_POLL_S)
    return stop.is_set() or probe.get()


def follow_sources(
    detector: "Detector",
    given_sources: Iterable[Source | int],
    duration_s: float | None,
    cache_directory: Path | None,
    keep_footage: bool,
    show_progress: bool,
    skipped_directories: list[Path],
) -> Generator[Notice | Scan, None, None]:
    sources = list(dict.fromkeys(str(s) if isinstance(s, int) else s for s in given_sources))
    remote_sources = [str(s) for s in sources if is_camera(s) or is_address(s)]

    def scan(
        selected: Iterable[Source], start_watching: Callable[[str], None], stop: Event
    ) -> Iterator[Notice | Scan]:
        recordings = list_recordings(
            selected, name_sources(remote_sources), start_watching, skipped_directories, stop
        )
        return scan_recordings(detector, recordings, cache_directory, show_progress, stop)

    def scan_unless_live(
        start_watching: Callable[[str], None], stop: Event
    ) -> Generator[Notice | Scan, None, None]:
        """Every live source starts at once, wherever it stands among the recordings."""
        from vdlib.video.stream import is_live_address

        def probe(source: str) -> bool:
            if is_live := is_camera(source) or is_live_address(source, stop):
                start_watching(source)
            return is_live

        # Its threads are daemons, so a server that never answers cannot delay the exit.
        with ThreadPool(min(_MAX_PROBES, len(remote_sources))) as pool:
            slowest_last = sorted(remote_sources, key=lambda s: s.lower().startswith("http"))
            probes = {source: pool.apply_async(probe, [source]) for source in slowest_last}
            selected = (s for s in sources if not _wait_for_probe(probes.get(str(s)), stop))
            yield from scan(selected, start_watching, stop)

    if remote_sources and len(sources) > 1:
        from vdlib.detector.live.watch import watch

        yield from watch(detector, remote_sources, duration_s, keep_footage, scan_unless_live)
        return
    live_sources: list[str] = []
    yield from scan(sources, live_sources.append, Event())
    if live_sources:
        from vdlib.detector.live.watch import watch

        yield from watch(detector, live_sources, duration_s, keep_footage)
