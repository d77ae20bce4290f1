"""What moved between two frames, less what the camera, the light and the sensor did.

Pictures are pairs x channels x size x size. A place is x and y from -1 to 1, and a transform is
pairs x 2 x 3, from a place in the result to the place that it is read from.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate, pad, unfold

_LEVELS = ((32, 3), (64, 4))  # sides at which the camera is followed, and steps at each
_GRID = 32  # the side of the grid on which a place chooses between two changes
_REACH = 4  # the search for a first guess, in pixels of the first level
_CONTRAST = 0.25  # the deviation that every frame is given
_QUIET = (
    5e-4  # a change of less energy is dropped even without noise, so clean and noisy look alike
)
_LOUD = 2e-3  # the most energy that is taken for noise without a fine grain
_LEAST_CONTRAST = 0.05  # a duller frame is amplified no further


def warp(pictures: Tensor, transform: Tensor, size_px: int | None = None) -> Tensor:
    side = size_px or pictures.shape[-1]
    grid = affine_grid(transform, [len(pictures), 1, side, side], align_corners=False)
    return grid_sample(pictures, grid, padding_mode="border", align_corners=False)


def smooth(pictures: Tensor) -> Tensor:
    """A 3 by 3 binomial blur."""
    wide = pad(pictures, (1, 1, 1, 1), mode="replicate")
    wide = wide[..., :-1] + wide[..., 1:]
    wide = wide[..., :-1] + wide[..., 1:]
    wide = wide[..., :-1, :] + wide[..., 1:, :]
    return (wide[..., :-1, :] + wide[..., 1:, :]) / 16


def resized(pictures: Tensor, size_px: int) -> Tensor:
    factor, rest = divmod(pictures.shape[-1], size_px)
    if not rest:
        return avg_pool2d(pictures, factor)
    return interpolate(pictures, size_px, mode="bilinear", antialias=factor > 0)


def places(size_px: int, like: Tensor) -> Tensor:
    """The middles of a row of pixels."""
    return (2 * torch.arange(size_px, device=like.device) + 1) / size_px - 1


def _middle(values: Tensor, share: Tensor) -> Tensor:
    """Each row's median, of the `share` that is greatest."""
    place = ((1 - share[:, None] / 2) * (values.shape[1] - 1)).long()
    return values.sort().values.gather(1, place)


def _between_bars(grey: Tensor) -> Tensor:
    """The share of the width and of the height that black bars leave: pairs x 2."""
    profiles = torch.cat([grey.mean(dim=2), grey.mean(dim=3)], dim=1)
    lit = profiles >= 0.2 * profiles.mean(dim=2, keepdim=True)
    bar_px = ((lit | lit.flip(2)).cumsum(dim=2) == 0).sum(dim=2)
    return (1 - 2 * (bar_px + 2 * (bar_px > 0)) / grey.shape[-1]).clamp(min=0.3)


def _first_guess(before: Tensor, after: Tensor) -> Tensor:
    """The shift by whole pixels under which most of the picture agrees."""
    side, width = before.shape[-1], 2 * _REACH + 1
    before, after = (p - avg_pool2d(p, 7, 1, 3, count_include_pad=False) for p in (before, after))
    shifted = unfold(pad(after, (_REACH,) * 4, mode="replicate"), side)
    cost = (shifted - before.flatten(1)[..., None]).abs().add(0.01).log().mean(dim=1)
    steps = torch.arange(width, device=before.device) - _REACH
    shifts = torch.stack([steps.repeat(width), steps.repeat_interleave(width)], dim=1)
    # Of equal costs, as in a plain picture, the shortest shift wins.
    shift = shifts[(cost + 1e-4 * shifts.abs().sum(dim=1)).argmin(dim=1)] * 2 / side
    return torch.cat(
        [torch.eye(2, device=before.device).expand(len(cost), 2, 2), shift[..., None]], 2
    )


def _refined(transform: Tensor, before: Tensor, after: Tensor, steps: int) -> Tensor:
    """Gauss-Newton steps, in which what disagrees with the rest, such as a person, loses weight."""
    side = before.shape[-1]
    wide = pad(before, (1, 1, 1, 1), mode="replicate")
    across, down = (
        wide[..., 1:-1, 2:] - wide[..., 1:-1, :-2],
        wide[..., 2:, 1:-1] - wide[..., :-2, 1:-1],
    )
    slopes = torch.cat([across, down], dim=1).flatten(2) / 2
    steepness, line = slopes.square().sum(dim=1), places(side, before)
    terms = torch.stack([line.repeat(side), line.repeat_interleave(side), line.new_ones(side**2)])
    jacobian = (slopes[:, :, None] * terms * side / 2).flatten(1, 2)
    for _ in range(steps):
        error = before - warp(after, transform)
        misfit = smooth(error.square()).flatten(1) / (1e-4 + steepness / 4)
        weighted = jacobian / ((steepness + 1e-3) * (1 + misfit).square())[:, None]
        normal = weighted @ jacobian.mT
        damping = 1e-3 * (1 + normal.diagonal(dim1=1, dim2=2).mean(dim=1))
        normal = normal + damping[:, None, None] * torch.eye(6, device=before.device)
        step = torch.linalg.solve(normal, weighted @ error.flatten(1)[..., None])
        transform = transform + step.view(-1, 2, 3)
    return transform


def camera(before: Tensor, after: Tensor) -> Tensor:
    """The transform that lays most of the grey picture `after` on `before`."""
    levels = [[smooth(resized(p, side)) for p in (before, after)] for side, _ in _LEVELS]
    transform = _first_guess(*levels[0])
    for (first, second), (_, steps) in zip(levels, _LEVELS, strict=True):
        transform = _refined(transform, first, second, steps)
    return transform


def _energy(change: Tensor, size_px: int) -> Tensor:
    return resized(change.square().mean(dim=1, keepdim=True), size_px)


def _inside(transform: Tensor, extent: Tensor, size_px: int) -> Tensor:
    """Where a transform reads from between the bars."""
    line = places(size_px, transform)
    across, down, shift = (transform / extent[..., None])[..., None, None].unbind(2)
    return (across * line + (down * line[:, None] + shift)).abs().amax(dim=1, keepdim=True) <= 1


def without_noise(change: Tensor, share: Tensor) -> Tensor:
    """A Wiener filter. A picture, here `share` of the frame, shows its noise where it is calm."""
    side, soft = change.shape[-1], smooth(change)
    energy = smooth(_energy(soft, side // 2))
    grain = (change[..., ::4, ::4] - soft[..., ::4, ::4]).square().mean(dim=1)
    usual, grainy = (_middle(own.flatten(1), share) for own in (energy[..., ::4, ::4], grain))
    # Where most of the picture moves, its usual change is no noise, unless it is as fine-grained.
    noise = usual.minimum((0.3 * grainy).clamp(min=_LOUD))[..., None, None]
    return change * resized((1 - (3 * noise).clamp(min=_QUIET) / (energy + 1e-9)).relu(), side)


def lighting(grey: Tensor) -> tuple[Tensor, Tensor]:
    """What to subtract from each frame, and what to multiply it by, to light all alike."""
    spread = grey.std(dim=(2, 3), keepdim=True).clamp(min=_LEAST_CONTRAST)
    return grey.mean(dim=(2, 3), keepdim=True), _CONTRAST / spread


def movement(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """From RGB frames in 0..1, each pair's change, and its mean size: about 0.7 for two scenes."""
    side = before.shape[-1]
    greys = [resized(frames.mean(dim=1, keepdim=True), side // 2) for frames in (before, after)]
    extent = _between_bars(torch.maximum(*greys))
    # The edges of bars never move, and would hold the camera still.
    greys = [warp(smooth(g), pad(extent.diag_embed(), (0, 1)), _LEVELS[-1][0]) for g in greys]
    lights = list(map(lighting, greys))

    def evened(*pictures: Tensor) -> list[Tensor]:
        return [(p - mean) * gain for p, (mean, gain) in zip(pictures, lights, strict=True)]

    transform = camera(*evened(*greys)) * extent[..., None] / pad(extent, (0, 1), value=1)[:, None]
    before, after = evened(before, after)
    fixed = after - before
    followed = (warp(after, transform) - before) * _inside(transform, extent, side)
    # A caption stays put while the scene moves, so each place takes the smaller change.
    costs = [(smooth(_energy(change, _GRID)) + 1e-7).square() for change in (fixed, followed)]
    change = fixed.lerp(followed, resized(costs[0] / (costs[0] + costs[1]), side))
    change *= _inside(torch.eye(2, 3, device=change.device), extent, side)
    share = extent.prod(dim=1)
    change = without_noise(change, share)
    return change, change.abs().mean(dim=(1, 2, 3)) / share / _CONTRAST


class Movement(nn.Module):
    """`movement` on frames that come pair after pair. As a layer, it is in the store's keys."""

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return movement(frames[::2].contiguous(), frames[1::2].contiguous())
