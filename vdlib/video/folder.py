"""A folder of numbered pictures, read as a video."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from vdlib.errors import VideoError
from vdlib.video.limits import TOO_LARGE, Loss, refusal, refuse_if_too_large, warn

FPS = 24  # a folder carries no rate; this is that of ShanghaiTech's cameras
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")


def describe(folder: Path, pictures: Sequence[Path]) -> tuple[int, int, str]:
    """Upright width, height and format of the first readable picture."""
    first = _first_readable(folder, pictures)
    return *first.size, str(first.format).lower()


def iter_frames(
    folder: Path,
    pictures: Sequence[Path],
    size: tuple[int, int] | None,
    wanted: Callable[[int, float], bool],
    losses: list[Loss] | None,
) -> Iterator[tuple[float, NDArray[np.uint8] | None]]:
    """As `video.iter_frames`. An unreadable picture repeats the one before, so numbers hold."""
    first = _first_readable(folder, pictures)
    height, width = size or first.size[::-1]
    latest, unreadable = None, []
    for index, path in enumerate(pictures):
        shown = wanted(index, index / FPS)
        # Unwanted pictures are decoded too, so that a sparse read finds the same damage.
        picture = _load(folder, path, coarse=not shown)
        if picture is None:
            unreadable.append(path.name)
            if losses is not None:
                losses.append(Loss(index / FPS, (index + 1) / FPS, "pictures are damaged"))
            picture = _load(folder, latest) if shown and latest else None
        else:
            latest = path
        yield index / FPS, _to_rgb(picture or first, width, height) if shown else None
    if unreadable and losses is None:
        warn(
            folder,
            f"{len(unreadable)} of its {len(pictures)} pictures are cut short or damaged "
            f"(the first is {unreadable[0]}); a neighbour stands in for each",
        )


def _first_readable(folder: Path, pictures: Sequence[Path]) -> Image.Image:
    for path in pictures:
        if picture := _load(folder, path):
            return picture
    raise refusal(folder, f"none of its {len(pictures)} pictures can be read")


def _load(folder: Path, path: Path, coarse: bool = False) -> Image.Image | None:
    """The upright picture, or None if unreadable. `coarse` lets a JPEG skip most of the work."""
    try:
        if not path.is_file():  # a pipe would never end
            return None
        # Pillow warns of odd metadata, and of large pictures, for which there is a limit here.
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(io.BytesIO(path.read_bytes()), formats=_FORMATS)
            refuse_if_too_large(folder, *picture.size)
            if coarse:
                picture.draft(None, (1, 1))
            picture.load()
            with suppress(Exception):  # a garbled EXIF block does not spoil the picture
                ImageOps.exif_transpose(picture, in_place=True)
    except Image.DecompressionBombError as error:
        raise refusal(folder, TOO_LARGE) from error
    except (VideoError, MemoryError):
        raise
    except Exception:  # Pillow's decoders raise many types for a damaged file
        return None
    return picture


def _to_rgb(picture: Image.Image, width: int, height: int) -> NDArray[np.uint8]:
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
        picture = Image.fromarray((np.asarray(picture) >> 8).clip(0, 255).astype(np.uint8))
    elif picture.mode == "P":  # Pillow warns if a palette's transparency goes straight to RGB
        picture = picture.convert("RGBA")
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    return np.array(picture.resize((width, height), Image.Resampling.BILINEAR))
