"""Training views: random frames, and one augmentation for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from numpy.random import Generator
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from vdlib.clips.sampling import sample_frames
from vdlib.clips.views import View
from vdlib.params import AugmentParams


@dataclass(frozen=True)
class Augmentation:
    flip: bool
    brightness: float
    contrast: float
    blur_sigma_px: float
    rotation_deg: float

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        if self.flip:
            pixels = transforms.horizontal_flip(pixels)
        if self.rotation_deg:
            bilinear = InterpolationMode.BILINEAR
            pixels = transforms.rotate(pixels, self.rotation_deg, bilinear)
        pixels = transforms.adjust_brightness(pixels, self.brightness)
        pixels = transforms.adjust_contrast(pixels, self.contrast)
        if self.blur_sigma_px:
            side = 2 * min(ceil(2 * self.blur_sigma_px), pixels.shape[-1] - 1) + 1
            pixels = transforms.gaussian_blur(pixels, [side, side], [self.blur_sigma_px] * 2)
        return pixels


def draw_augmentation(params: AugmentParams, rng: Generator) -> Augmentation:
    return Augmentation(
        flip=rng.random() < params.flip,
        brightness=1 + rng.uniform(-params.brightness, params.brightness),
        contrast=1 + rng.uniform(-params.contrast, params.contrast),
        blur_sigma_px=rng.uniform(0.1, 1) * params.blur_sigma_px * (rng.random() < params.blur),
        rotation_deg=params.rotation_deg and rng.uniform(-1, 1) * params.rotation_deg,
    )


def training_view(length: int, budget: int, params: AugmentParams, rng: Generator) -> View:
    """Draw a view of a clip of `length` frames."""
    augmentation = draw_augmentation(params, rng)
    return View(sample_frames(length, budget, rng.random(budget)), augmentation)
