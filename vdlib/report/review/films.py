"""An event's excerpt as the page holds it: one film with the heat map, one without, and stills."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from vdlib.detector.drawing.curve import Curve
from vdlib.detector.drawing.heat import Heat, Mapper
from vdlib.detector.drawing.painter import Painter
from vdlib.detector.excerpts import rate_of
from vdlib.detector.results import Excerpt
from vdlib.detector.windows import Picture
from vdlib.video import write_timed

_POSTER_PX, _POSTER_QUALITY = 480, 75


@dataclass(frozen=True)
class Film:
    mp4: bytes = field(repr=False)
    poster: bytes = field(repr=False)  # a JPEG


@dataclass(frozen=True)
class Films:
    plain: Film
    heat: Film | None  # None if there is no map to show
    span_s: tuple[float, float]

    @property
    def bytes(self) -> int:
        return sum(len(film.mp4) + len(film.poster) for film in (self.plain, self.heat) if film)


def _film(excerpt: Excerpt, painter: Painter, heat: Heat | None, still_s: float) -> Film:
    peak, poster = np.abs(excerpt.times_s - still_s).argmin(), BytesIO()

    def frames() -> Iterator[tuple[float, Picture]]:
        for index, time_s in enumerate(excerpt.times_s.tolist()):
            frame = painter.paint(
                time_s, excerpt.pictures[index], heat.at(time_s) if heat else None
            )
            if index == peak:
                (still := Image.fromarray(frame)).thumbnail((_POSTER_PX, _POSTER_PX))
                still.save(poster, "JPEG", quality=_POSTER_QUALITY)
            yield time_s, frame

    with TemporaryDirectory(prefix="vd-") as folder:
        write_timed(path := Path(folder, "film.mp4"), frames(), rate_of(excerpt))
        return Film(path.read_bytes(), poster.getvalue())


def films_of(
    excerpt: Excerpt, curve: Curve, mapper: Mapper, stamp: Callable[[float], str]
) -> Films:
    detector, times_s = mapper.detector, excerpt.times_s.tolist()
    mask, (height, width) = detector.mask(excerpt.source_size), excerpt.pictures[0].shape[:2]
    span_s = times_s[0], times_s[-1] + 1 / rate_of(excerpt)
    painter = Painter((height, width), mask, curve, detector.threshold, span_s, stamp)
    squares = (
        np.asarray(Image.fromarray(picture).resize(mask.shape, Image.Resampling.BILINEAR))
        for picture in excerpt.pictures
    )
    with mapper.beside_encoder(), ThreadPoolExecutor(1) as beside:
        maps = list(mapper.maps(zip(times_s, squares, strict=True), curve, mask))
        # The still shows the hottest map, weighed by its score.
        hottest = max(maps, key=lambda m: m.grid.max() * (curve.at(m.time_s) or 0), default=None)
        still_s = hottest.time_s if hottest else excerpt.event.peak_s
        plain = beside.submit(_film, excerpt, replace(painter), None, still_s)
        heat = Heat(iter(maps), curve, detector.threshold, detector.window_s)
        drawn = _film(excerpt, painter, heat, still_s) if maps else None
        return Films(plain.result(), drawn, span_s)
