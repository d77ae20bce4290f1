"""The layer of a network that its maps are made from, and how to read it as a grid."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from vdlib.models.backbone import Backbone
from vdlib.models.motion import Streams
from vdlib.models.network import Network


class NoMapError(Exception):
    """A network has no layer that can be drawn over its frames. The message says why."""


@dataclass(frozen=True)
class Layer:
    """`module` runs within `features`, or within the head that they go to."""

    module: nn.Module
    grid: Callable[[Tensor], Tensor]  # from its output to steps x channels x height x width
    features: Callable[[Tensor], Tensor]  # as Network.features


def _from_convolution(maps: Tensor) -> Tensor:
    return maps.transpose(1, 2).flatten(0, 1) if maps.ndim == 5 else maps


def _from_tokens(tokens: Tensor, prefix: int) -> Tensor:
    """Class and register tokens have no place in the picture. Some networks add them late."""
    count, width = tokens.shape[-2:]
    for patches in (count - prefix, count):
        if (side := isqrt(patches)) ** 2 == patches:
            return tokens[..., -patches:, :].reshape(-1, side, side, width).movedim(3, 1)
    raise NoMapError(f"its {count} tokens do not form a square")


def _image_layer(network: Network, backbone: Backbone, frame: Tensor) -> Layer:
    net, middle = backbone.net, nn.Identity()

    def features(pixels: Tensor) -> Tensor:
        maps = middle(net.forward_features(backbone.normalise(pixels.flatten(0, 1))))
        return net.forward_head(maps).unflatten(0, pixels.shape[:2])

    last = net.forward_features(backbone.normalise(frame))
    if not isinstance(last, Tensor) or last.ndim not in (3, 4):
        raise NoMapError(f"{backbone.params.name} ends in neither a map nor tokens")
    if last.ndim == 4:
        # Not every timm network says which way it lays out its maps.
        channels = 1 if last.shape[2] == last.shape[3] else 3
        return Layer(middle, lambda maps: maps.movedim(channels, 1), features)
    grid = partial(_from_tokens, prefix=getattr(net, "num_prefix_tokens", 0))
    if len(blocks := getattr(net, "blocks", [])) < 2:
        return Layer(middle, grid, features)
    # The patches that leave the last block have no effect on the class token.
    return Layer(blocks[-2], grid, network.features)


def _last_convolution(network: nn.Module, clip: Tensor) -> nn.Module:
    """The last one to run whose output still has a height and a width."""
    ran = []

    def note(module: nn.Module, inputs: Any, output: Tensor) -> None:
        if min(output.shape[-2:]) > 1:
            ran.append(module)

    with ExitStack() as hooks:
        for module in network.modules():
            # Scripted modules take no hooks, and are not of these types.
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                hooks.enter_context(module.register_forward_hook(note))
        network(clip)
    if not ran:
        raise NoMapError("it runs no Conv2d or Conv3d whose output has a height and a width")
    return ran[-1]


@torch.no_grad()
def explained_layer(network: Network, frames: int, size_px: int) -> Layer:
    """The last convolution stage, or the tokens that enter the last block."""
    backbone = network.backbone
    blank = torch.zeros(3, size_px, size_px, device=next(network.parameters()).device)
    if isinstance(backbone, Backbone):
        return _image_layer(network, backbone, blank[None])
    if isinstance(backbone.top, Streams):
        return Layer(backbone.top.whole, lambda maps: maps, network.features)
    if not (stages := list(backbone.stages)):  # a user's whole network, which is all head
        module = _last_convolution(network, blank.repeat(1, frames, 1, 1, 1))
        return Layer(module, _from_convolution, network.features)
    if any(isinstance(module, nn.Conv3d) for module in stages[-1].modules()):
        return Layer(stages[-1], _from_convolution, network.features)
    return Layer(stages[-2], partial(_from_tokens, prefix=1), network.features)
