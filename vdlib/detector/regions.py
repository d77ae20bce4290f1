"""Parts of the picture that are to be ignored, such as a television."""

import re
from collections.abc import Sequence
from itertools import islice
from math import ceil, floor, isfinite

import numpy as np
from numpy.typing import NDArray

from vdlib.arguments import create_argument_error
from vdlib.errors import InputError

# Left, top, right and bottom: in pixels if any is above 1, and otherwise as shares of the picture.
Region = tuple[float, float, float, float]

_FORM = (
    "LEFT,TOP,RIGHT,BOTTOM, counted from the top left corner in pixels (900,0,1280,240) "
    "or in shares of the picture (0.7,0,1,0.33 or 70%,0%,100%,33%)"
)


def region_of(given: str | Sequence[float]) -> Region:
    parts = re.split(r"[,;\s]+", given.strip("()[] ")) if isinstance(given, str) else given
    error = create_argument_error("a region to ignore", _FORM, given)
    if isinstance(given, bytes):  # which would iterate as integers
        raise error
    try:
        words = list(map(str, islice(parts, 5)))
        scale = 100 if (percent := any(word.endswith("%") for word in words)) else 1
        left, top, right, bottom = region = tuple(float(w.removesuffix("%")) / scale for w in words)
    except (TypeError, ValueError):
        raise error from None
    # Pixels are whole, so 0.5,0,1.5,1 is a slip, and so is 120%.
    odd = max(region) > 1 and (percent or any(edge % 1 for edge in region))
    if odd or not (all(map(isfinite, region)) and 0 <= left < right and 0 <= top < bottom):
        raise error
    return left, top, right, bottom


def region_text(region: Region) -> str:
    return ",".join(f"{edge:g}" for edge in region)


def in_pixels(region: Region) -> bool:
    return max(region) > 1


def mask_of(regions: Sequence[Region], size: tuple[int, int], side_px: int) -> NDArray[np.bool_]:
    """What to ignore of a picture of `size` (height, width), once it is stretched to a square."""
    mask = np.zeros((side_px, side_px), bool)
    for region in regions:
        height, width = size if in_pixels(region) else (1, 1)
        left, top, right, bottom = np.divide(region, (width, height, width, height)) * side_px
        if max(left, top) >= side_px:
            text = region_text(region)
            raise InputError(f"the region {text} lies outside its {width}x{height} pixels")
        # A pixel wider, since resizing smears the region that far.
        rows = slice(max(0, floor(top) - 1), ceil(bottom) + 1)
        mask[rows, max(0, floor(left) - 1) : ceil(right) + 1] = True
    if mask.all():
        raise InputError("the ignored regions cover the whole picture")
    return mask


def masked(pictures: NDArray[np.uint8], mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Fill the mask with each picture's mean colour outside it. Black would move with the light."""
    if not mask.any():
        return pictures
    means = pictures[:, ~mask].mean(axis=1).round().astype(np.uint8)
    return np.where(mask[..., None], means[:, None, None], pictures)
