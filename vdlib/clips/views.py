"""The one road from stored frames to a model's input: resize, treat, and hand over."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

# Changes pixels (time x RGB x height x width, 0..1), given the frames' places in their clip.
# It is a frozen dataclass, whose repr and source file go into the keys of cached results.
Treatment = Callable[[Tensor, Sequence[int]], Tensor]


@dataclass(frozen=True)
class View:
    """One look at a clip: which frames, and what is done to them."""

    frames: tuple[int, ...]
    treatment: Treatment | None = None

    def only(self, places: Iterable[int]) -> "View":
        """The same look at some of its frames, given by their places in it."""
        return View(tuple(self.frames[place] for place in places), self.treatment)


def resize(frames: NDArray[np.uint8], size_px: int) -> Tensor:
    """From time x height x width x RGB to time x RGB x size x size, still uint8.

    This is always done on the CPU, so that every device gets the same pixels.
    """
    pixels = torch.from_numpy(frames).permute(0, 3, 1, 2)
    return interpolate(pixels, (size_px, size_px), mode="bilinear", antialias=True)


def treat(pixels: Tensor, view: View) -> Tensor:
    """From a view's resized frames to its pixels in 0..1, on the device where they lie."""
    pixels = pixels.float().div_(255)
    return view.treatment(pixels, view.frames).clamp(0, 1) if view.treatment else pixels
