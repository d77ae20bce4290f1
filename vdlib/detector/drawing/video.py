"""A whole video, written again with its heat map and score drawn on it."""

import glob
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count, islice, repeat, takewhile
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from vdlib.addresses import without_secrets
from vdlib.detector.drawing.curve import Curve
from vdlib.detector.drawing.heat import Heat, Mapper
from vdlib.detector.drawing.painter import Painter
from vdlib.detector.excerpts import fitted
from vdlib.detector.generated import (
    EXPLAINED_SUFFIX,
    format_explained_comment,
    read_explained_source_ids,
)
from vdlib.detector.rescan import compute_source_ids, is_same_source
from vdlib.detector.results import Scan, timecode
from vdlib.detector.sources import Recording, Source, list_recordings
from vdlib.detector.windows import Frame, Picture
from vdlib.detector.writing import OutputType, writing
from vdlib.errors import InputError, VideoError
from vdlib.parallel import in_threads
from vdlib.progress import progress, say
from vdlib.text import short_name
from vdlib.video import iter_frames, read_header, write_timed

if TYPE_CHECKING:
    from vdlib.detector.api import Detector


_EXPLAINED_VIDEO = OutputType(
    "an explained video, so it may be footage",
    lambda path: read_explained_source_ids(path) is not None,
)
MAX_SIDE_PX = 1280
_MIN_SIDE_PX = 320


def _ahead[T](items: Iterator[T]) -> Generator[T, None, None]:
    """The same items, made a few ahead on a thread of their own."""
    made = in_threads(lambda _: next(items, None), repeat(None), 1)
    with closing(made):
        for item in made:
            if item is None:
                return
            yield item


def _shown_size(height: int, width: int) -> tuple[int, int]:
    times = -(-_MIN_SIDE_PX // max(height, width))
    return fitted((height * times, width * times), MAX_SIDE_PX)


def _frames(
    path: Path, scan: Scan, size: tuple[int, int], when: Callable[[float], bool] | None = None
) -> Iterator[Frame]:
    """As far as the scan got. It has named any damage."""
    time_s = -1.0
    try:
        for time_s, picture in iter_frames(path, size, when=when, losses=[]):
            yield time_s, picture
    except VideoError:
        if not scan.problems or time_s < scan.moments[-1].start_s:
            raise


def _draw(
    detector: "Detector", scan: Scan, path: Path, output: Path, comment: str, show: bool
) -> None:
    header, curve, mapper = read_header(path), Curve.of(scan), Mapper(detector)
    size, mask = (
        _shown_size(header.height, header.width),
        detector.mask((header.height, header.width)),
    )
    painter = Painter(
        size, mask, curve, scan.threshold, (0, scan.duration_s), lambda s: timecode(int(s))[:-2]
    )
    reach_s, total_s, done = 2 * detector.window_s, round(scan.duration_s), Event()

    def near_heat(time_s: float) -> bool:
        return mapper.shows(curve, time_s - reach_s, time_s + reach_s)

    # A reader of its own gives the network the scan's pixels, and holds no large frames back.
    until_s = max(
        (m.end_s + reach_s for m in scan.moments if mapper.shows(curve, m.start_s, m.end_s)),
        default=0,
    )
    small = _frames(path, scan, (len(mask), len(mask)), near_heat)
    small = takewhile(lambda frame: frame[0] < until_s and not done.is_set(), small)
    with ExitStack() as stack:
        stack.enter_context(mapper.beside_encoder())
        bar = stack.enter_context(progress(None, "drawing", "s", total_s, show))
        maps = stack.enter_context(closing(_ahead(mapper.maps(small, curve, mask))))
        heat = Heat(maps, curve, scan.threshold, detector.window_s)

        def painted() -> Iterator[tuple[float, Picture]]:
            for time_s, picture in _frames(path, scan, size):
                assert picture is not None
                bar.update(min(round(time_s), total_s) - bar.n)
                yield time_s, painter.paint(time_s, picture, heat.at(time_s))

        frames = stack.enter_context(closing(_ahead(painted())))
        stack.callback(done.set)  # or Ctrl-C would wait for the next heat, perhaps hours on
        write_timed(output, frames, header.fps, comment)
        bar.update(total_s - bar.n)
    if mapper.fault:
        say(f"The video has the score but no heat map, as this model gives none: {mapper.fault}.")


def _recording(video: Source) -> Recording:
    name, live = without_secrets(str(video)), list[str]()
    found = list(islice(list_recordings([video], {str(video): name}, live.append, (), Event()), 2))
    if live:
        raise InputError(
            f"{name} is a live source, and only a recording can be explained; "
            "`vd scan --report` shows a live source's events with their heat maps"
        )
    if len(found) > 1:
        raise InputError(f"{name} holds more than one video; name the one to explain")
    return found[0]


def _choose_output(directory: Path, stem: str, source_ids: list[str]) -> Path:
    """The earlier output of the same source, or else the first unused name."""
    for path in sorted(directory.glob(f"{glob.escape(stem)}*{EXPLAINED_SUFFIX}")):
        number = path.name.removeprefix(stem).removesuffix(EXPLAINED_SUFFIX)
        is_default_name = re.fullmatch(r"(\.\d+)?", number)
        if is_default_name and is_same_source(read_explained_source_ids(path) or [], source_ids):
            return path
    stems = (stem if number == 1 else f"{stem}.{number}" for number in count(1))
    paths = (directory / f"{candidate}{EXPLAINED_SUFFIX}" for candidate in stems)
    return next(path for path in paths if not path.exists())


def write_explained_video(
    detector: "Detector", video: Source, output: Path | None, **options: Any
) -> tuple[Scan, Path]:
    """As `explain_video`. Without `output`, the name is chosen in the working directory."""
    if output and output.suffix.lower() != ".mp4":
        raise InputError(f"the output is {output}: should be a name that ends in .mp4")
    recording = _recording(video)
    if (path := recording.path) is None:
        raise VideoError(f"Cannot read {recording.name}: {recording.fault}.", recording.fault)
    directory, stem = output.parent if output else Path(), short_name(str(video))
    source_ids = compute_source_ids(path, bool(recording.owner), directory)
    output = output or _choose_output(directory, stem, source_ids)
    with writing(output, [path], _EXPLAINED_VIDEO) as draft:
        # A name that is derived from the video's collides when two cameras use one file name.
        owner_ids = read_explained_source_ids(output) if output.name.startswith(f"{stem}.") else []
        if owner_ids and not is_same_source(owner_ids, source_ids):
            raise InputError(
                f"{output} explains another video than {recording.name}; delete it or choose "
                "another name"
            )
        try:
            scan = detector.scan(path, **options)
        except VideoError as error:  # a download goes by its address
            raise VideoError(f"Cannot read {recording.name}: {error.cause}.", error.cause) from None
        comment = format_explained_comment(source_ids)
        _draw(detector, scan, path, draft, comment, bool(options.get("progress")))
    return replace(scan, source=recording.name, owner=recording.owner), output


def explain_video(detector: "Detector", video: Source, output: Path, **options: Any) -> Scan:
    """Scan a recording, and write it as an H.264 MP4. `options` are those of `Detector.follow`."""
    return write_explained_video(detector, video, output, **options)[0]
