"""What can go wrong with a picture, as changes to pixels. `views.Treatment` gives their form."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.transforms.v2.functional import gaussian_blur

from vdlib.clips.views import Treatment

_PAN_SHOWS = 0.85  # of the picture's side; the rest is the room to pan in
_CUT_SHOWS = 0.75


def _draws(clip_sha256: str, frames: Sequence[int]) -> list[Generator]:
    """Seeded by clip and frame, so every model and device sees the same pixels."""
    return [np.random.default_rng([int(clip_sha256, 16), frame]) for frame in frames]


def _filmed(pixels: Tensor, transforms: ArrayLike) -> Tensor:
    """Each frame read through its own 2 x 3 transform of places from -1 to 1."""
    matrices = torch.from_numpy(np.asarray(transforms)).to(pixels)
    grid = affine_grid(matrices, list(pixels.shape), align_corners=False)
    return grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)


@dataclass(frozen=True)
class Gain:
    factor: float

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        return pixels * self.factor


@dataclass(frozen=True)
class Noise:
    sd: float
    clip_sha256: str

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        draws = _draws(self.clip_sha256, frames)
        noise = np.stack([rng.standard_normal(pixels.shape[1:], np.float32) for rng in draws])
        return pixels + self.sd * torch.from_numpy(noise).to(pixels.device)


@dataclass(frozen=True)
class Blur:
    kernel_px: int
    sigma_px: float

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        return gaussian_blur(pixels, [self.kernel_px] * 2, [self.sigma_px] * 2)


@dataclass(frozen=True)
class Jpeg:
    quality: int

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        pictures = []
        for picture in (pixels * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy():
            file = BytesIO()
            Image.fromarray(picture).save(file, "JPEG", quality=self.quality)
            pictures.append(np.asarray(Image.open(file)))
        return torch.from_numpy(np.stack(pictures)).to(pixels.device).permute(0, 3, 1, 2) / 255


@dataclass(frozen=True)
class Flicker:
    depth: float
    clip_sha256: str

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        gains = [1 + self.depth * rng.uniform(-1, 1) for rng in _draws(self.clip_sha256, frames)]
        return pixels * pixels.new_tensor(gains)[:, None, None, None]


@dataclass(frozen=True)
class Shake:
    """Each frame jumps by up to `reach` widths either way, and rolls by up to as many radians."""

    reach: float
    clip_sha256: str

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        draws = (self.reach * rng.uniform(-1, 1, 3) for rng in _draws(self.clip_sha256, frames))
        shows = 1 - 3 * self.reach
        return _filmed(pixels, [[[shows, -r, 2 * x], [r, shows, 2 * y]] for x, y, r in draws])


@dataclass(frozen=True)
class Pan:
    """The camera sweeps to and fro at an even speed."""

    widths_per_frame: float

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        room = 1 - _PAN_SHOWS
        travel = 2 * _PAN_SHOWS * self.widths_per_frame * np.array(frames)
        shifts = np.abs(travel % (4 * room) - 2 * room) - room
        return _filmed(pixels, [[[_PAN_SHOWS, 0, x], [0, _PAN_SHOWS, 0]] for x in shifts])


@dataclass(frozen=True)
class Cuts:
    """Every second shot is from another camera: mirrored, and nearer."""

    shot_frames: float

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        cameras = [[1, 0, 0], [0, 1, 0]], [[-_CUT_SHOWS, 0, 0], [0, _CUT_SHOWS, 0]]
        return _filmed(pixels, [cameras[int(frame / self.shot_frames) % 2] for frame in frames])


@dataclass(frozen=True)
class Mirror:
    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        return pixels.flip(-1)


@dataclass(frozen=True)
class Chain:
    steps: tuple[Treatment, ...]
    renumber: bool = False  # so that repeats of one frame are treated as frames that follow it

    def __call__(self, pixels: Tensor, frames: Sequence[int]) -> Tensor:
        for step in self.steps:
            pixels = step(pixels, range(len(frames)) if self.renumber else frames).clamp(0, 1)
        return pixels
