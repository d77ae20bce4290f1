"""A clip's weightiest frames as small pictures, bare and under each map."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

_SIDE_PX = 160
_QUALITY = 85
# Purple through red to yellow: it grows lighter throughout, so it also reads in grey.
RAMP = np.array([(60, 10, 130), (220, 40, 50), (255, 150, 0), (255, 245, 100)])
_OPACITY = 0.7


def overlay(picture: Image.Image, heat: NDArray[np.float32]) -> Image.Image:
    """Colour a picture by a coarse map in 0..1. Where the map is 0 the picture stays as it is."""
    fine = np.asarray(Image.fromarray(heat).resize(picture.size, Image.Resampling.BILINEAR))
    stops = np.linspace(0, 1, len(RAMP))
    colours = np.dstack([np.interp(fine, stops, channel) for channel in RAMP.T])
    mask = Image.fromarray((255 * _OPACITY * np.sqrt(fine)).astype(np.uint8))
    return Image.composite(Image.fromarray(colours.astype(np.uint8)), picture, mask)


def write_pictures(
    frame: NDArray[np.uint8], maps: Mapping[str, Tensor], folder: Path, stem: str
) -> dict[str, str]:
    """Write a frame and its overlays. Returns their paths within `folder`."""
    picture = Image.fromarray(frame).resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BILINEAR)
    images = {"picture": picture} | {k: overlay(picture, heat.numpy()) for k, heat in maps.items()}
    paths = {name: f"{stem}_{name}.jpg" for name in images}
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        image.save(folder / paths[name], quality=_QUALITY)
    return paths
