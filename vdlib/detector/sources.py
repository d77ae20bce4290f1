"""From what a user names to recordings that can be read, and live sources."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from vdlib.addresses import is_address, is_camera, without_secrets
from vdlib.detector.directories import Recording, find_recordings
from vdlib.errors import VideoError

Source = str | Path


def _download(address: str, name: str, stop: Event) -> Recording | None:
    """None if the address is of a live source."""
    from vdlib.video.stream import fetch

    directory = TemporaryDirectory(prefix="vd-")
    try:
        is_file = fetch(address, path := Path(directory.name, "video"), stop)
    except VideoError as error:
        return Recording(name, fault=error.cause)
    return Recording(name, path, owner=directory) if is_file else None


def list_recordings(
    sources: Iterable[Source],
    names: Mapping[str, str],
    on_live_source: Callable[[str], None],
    skipped_directories: Collection[Path],
    stop: Event,
) -> Iterator[Recording]:
    """Each source's recordings in turn. `names` are those of the URLs; `stop` cancels downloads."""
    for source in sources:
        if is_camera(source):
            on_live_source(str(source))
        elif is_address(source):
            if recording := _download(str(source), names[str(source)], stop):
                yield recording
            else:
                on_live_source(str(source))
        elif os.path.isdir(source):  # noqa: PTH112 (pathlib's can raise)
            yield from find_recordings(Path(source), skipped_directories)
        else:
            yield Recording(without_secrets(str(source)), Path(source))
