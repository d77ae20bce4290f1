"""The backbone of `motion`: pictures of movement, seen whole and close up by a frozen network."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from vdlib.errors import InputError, describe_out_of_memory
from vdlib.models.backbone import Backbone
from vdlib.models.movement import Movement, places, resized, warp
from vdlib.models.stack import Stack
from vdlib.models.trunk import frozen

_FAINT = 0.04  # movement is amplified to one strength, but hardly if it is weaker than this
_CUT_SIZES = (0.3, 0.55)  # no smaller change is a cut, and every clearly larger one is
_CUT_MARGIN = 0.2  # between those, a cut passes the clip's usual change by this much
_CUT_FADE = 0.1
_REPEAT = 0.1  # a pair with less than this share of the mean energy is of one picture, repeated
_GRID = 32  # the side of the grid on which the close-up is aimed


def cut_weights(sizes: Tensor) -> Tensor:
    """1 for a pair of one scene, and 0 for a pair across a cut."""
    usual = sizes.sort().values[(len(sizes) - 1) // 2]  # `median` is not deterministic on CUDA
    return (1 - (sizes - (usual + _CUT_MARGIN).clamp(*_CUT_SIZES)) / _CUT_FADE).clamp(0, 1)


def _over_time(values: Tensor, weights: Tensor) -> Tensor:
    # One pair that is left of many does not get to stand for them all.
    shares = weights / weights.sum().clamp(min=len(weights) / 4)
    return (values * shares[:, None, None, None]).sum(dim=0, keepdim=True)


def levelled(change: Tensor, weights: Tensor) -> Tensor:
    """In units of the strongest movement that any part of a quarter's side has over the clip."""
    energy = resized(_over_time(change.square(), weights).mean(dim=1, keepdim=True), 16)
    return change / (avg_pool2d(energy, 4, 1).max().sqrt() + _FAINT)


def aim(change: Tensor, weights: Tensor) -> Tensor:
    """The transform to the square that moves most, as large as what moves there."""
    amount = resized(_over_time(change.abs(), weights).mean(dim=1, keepdim=True), _GRID)[0, 0]
    line = places(_GRID, change)

    def bell(centres: Tensor, width: float) -> Tensor:
        return ((line - centres[:, None]) / width).square().div(-2).exp()

    def margins(grid: Tensor) -> Tensor:
        return torch.stack([grid.sum(dim=0), grid.sum(dim=1)]) / grid.sum()

    blurred = bell(line, 0.2) @ amount @ bell(line, 0.2) + 1e-9
    # A soft maximum, so that a slight change in the clip cannot make the close-up jump.
    centre = margins((blurred / blurred.max()) ** 16) @ line
    across, down = bell(centre, 0.4)
    near = margins(amount * across * down[:, None] + 1e-9)
    spread = (near * (line - centre[:, None]).square()).sum(dim=1).mean().sqrt()
    zoom = torch.eye(2, device=change.device) * (2.2 * spread).clamp(0.2, 0.9)
    return torch.cat([zoom, centre[:, None]], dim=1)


class Streams(nn.Module):
    """From clips x frames x RGB x size x size, pair after pair, to clips x cells x features.

    A cell is a place in the whole picture or in the close-up, averaged over time. Its features are
    0 where nothing moves. The last one is no feature: it is 1 for the cells of the close-up.
    """

    still_whole: Tensor
    still_close: Tensor

    def __init__(self, network: nn.Module, whole_px: int, close_px: int) -> None:
        super().__init__()
        self.network, self.whole_px, self.close_px = network, whole_px, close_px
        self.movement = Movement()
        self.sparing = False  # a picture in which nothing moves is not taken through the network
        self.whole = nn.Identity()  # marks the maps that are explained
        with torch.no_grad():
            for name, side in {"still_whole": whole_px, "still_close": close_px}.items():
                blank = self.drawn(torch.zeros(1, 3, side, side), close=name == "still_close")
                self.register_buffer(name, network(blank))

    def extra_repr(self) -> str:
        return f"{self.whole_px}, {self.close_px}"  # the store's keys are made from it

    @staticmethod
    def drawn(change: Tensor, close: bool) -> Tensor:
        """In 0..1: lighter and darker on grey or, close up, any change as ink on white."""
        return 1 - 0.8 * (change.abs() / 2).tanh() if close else 0.5 + 0.4 * change.tanh()

    def pictures(self, frames: Tensor) -> list[tuple[Tensor, Tensor]]:
        """A clip drawn whole and drawn close up, each with the weights of its pairs."""
        change, sizes = self.movement(frames)
        weights = cut_weights(sizes)
        energies = change.square().mean(dim=(1, 2, 3)) * weights
        weights = weights * (energies / (_REPEAT * energies.mean() + 1e-9)).clamp(max=1)
        change = levelled(change, weights)
        # The border of zeros is what the close-up shows past the picture's edge.
        transform = aim(change, weights).expand(len(change), 2, 3)
        close = warp(pad(change[..., 1:-1, 1:-1], (1, 1, 1, 1)), transform, self.close_px)
        # One pair of two is seen whole, and so can be larger: the later, unless it is left out.
        later = weights[1::2] >= weights[::2] / 2
        half = torch.arange(0, len(weights), 2, device=frames.device) + later
        whole = resized(change[half], self.whole_px)
        return [(self.drawn(whole, False), weights[half]), (self.drawn(close, True), weights)]

    def _maps(self, pictures: Tensor, close: bool) -> Tensor:
        still = self.still_close if close else self.still_whole
        if not self.sparing:
            return self.network(pictures) - still
        blank, maps = (
            self.drawn(torch.zeros(()), close),
            still.new_zeros(len(pictures), *still.shape[1:]),
        )
        if (moving := (pictures != blank).flatten(1).any(dim=1)).any():
            maps[moving] = self.network(pictures[moving]) - still
        return maps

    def _cells(self, frames: Tensor) -> Tensor:
        # Following a camera to a fraction of a pixel needs more than 16 bits.
        with torch.autocast("cuda" if frames.is_cuda else "cpu", enabled=False):
            (whole, half), (close, weights) = self.pictures(frames)
        maps = [
            _over_time(self.whole(self._maps(whole, False)), half),
            _over_time(self._maps(close, True), weights),
        ]
        cells = (own[0].flatten(1).T for own in maps)
        return torch.cat([pad(own, (0, 1), value=mark) for mark, own in enumerate(cells)])

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.stack(list(map(self._cells, pixels)))


def motion_backbone(image: Backbone, frames: int, whole_px: int, close_px: int) -> Stack:
    """The image network is cut off after its last stage, before any widening or pooling."""
    try:
        image.net.prune_intermediate_layers(indices=1, prune_norm=True, prune_head=True)
        streams = Streams(frozen(image), whole_px, close_px)
        _, features, height, width = streams.still_whole.shape
        if height != width or features != streams.still_close.shape[1]:
            raise ValueError("its maps are laid out another way")
    except (AttributeError, AssertionError, RuntimeError, ValueError) as error:
        if describe_out_of_memory(error):
            raise
        raise InputError(
            f"{image.params.name} gives no maps at {whole_px} and {close_px} pixels ({error}); "
            "should be a convolutional network, such as efficientnet_b0.ra_in1k"
        ) from error
    return Stack([], streams, frames, image.params.size_px, scratch=False, features=features + 1)
