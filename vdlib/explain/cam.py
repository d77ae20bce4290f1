"""Grad-CAM and Grad-CAM++ for one clip, and what each of its frames weighs.

A step is what the explained layer makes of one frame, or of several if the backbone mixes them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from vdlib.explain.feed import feed
from vdlib.explain.layer import Layer, NoMapError, explained_layer
from vdlib.models.head import Head
from vdlib.models.network import Network
from vdlib.models.plan import Preparation
from vdlib.runtime import Runtime


def _scaled_sum(activations: Tensor, channel_weights: Tensor) -> Tensor:
    """Scaled over the whole clip, so that quiet frames look quiet."""
    maps = torch.einsum("schw,sc->shw", activations, channel_weights).relu()
    return maps / maps.max().clamp(min=torch.finfo(maps.dtype).tiny)


def grad_cam(activations: Tensor, gradients: Tensor) -> Tensor:
    """From steps x channels x height x width, twice, to steps x height x width in 0..1."""
    return _scaled_sum(activations, gradients.mean(dim=(2, 3)))


def grad_cam_pp(activations: Tensor, gradients: Tensor) -> Tensor:
    """As `grad_cam`, but a position weighs g / (2 + S g) where its gradient g is positive."""
    rising = gradients.relu()
    weights = rising / (2 + activations.sum(dim=(2, 3), keepdim=True) * rising)
    # S can be negative, so the divisor can be 0.
    return _scaled_sum(activations, weights.nan_to_num_(posinf=0).sum(dim=(2, 3)))


METHODS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "grad_cam": grad_cam,
    "grad_cam_pp": grad_cam_pp,
}


def steps_of_frames(frames: int, steps: int) -> Tensor:
    """The step that stands for each frame: steps share a clip's frames evenly, in order."""
    return torch.arange(frames) * steps // frames


@dataclass(frozen=True)
class Trace:
    """One clip's pass through a network, which can be followed back as far as the layer."""

    layer: Layer
    outputs: list[Tensor]  # the layer's, one for each time that it ran
    logits: Tensor
    frames: int
    pooling: Tensor | None  # each step's learned weight

    def back(self, label: int) -> tuple[Tensor, Tensor]:
        """The layer's activations, and the gradient of the logit of `label` at each."""
        logit = self.logits[label]
        if not logit.requires_grad:
            raise NoMapError("no gradient leads from its logits back to its last convolution")
        gradients = torch.autograd.grad(
            logit, self.outputs, retain_graph=True, materialize_grads=True
        )
        grids = [
            [self.layer.grid(run.detach()) for run in own] for own in (self.outputs, gradients)
        ]
        steps = sum(map(len, grids[0]))
        if steps > self.frames or len({run.shape[1:] for run in grids[0]}) > 1:
            raise NoMapError(f"its layer's {steps} maps cannot be matched to {self.frames} frames")
        return torch.cat(grids[0]), torch.cat(grids[1])

    def maps(self, label: int) -> dict[str, Tensor]:
        """Each method's steps x height x width for the class `label`, on the CPU."""
        activations, gradients = self.back(label)
        return {name: method(activations, gradients).cpu() for name, method in METHODS.items()}

    def frame_weights(self, maps: Tensor) -> Tensor:
        """Shares that add up to 1: of the pooling if it was learned, and otherwise of `maps`."""
        weights = maps.sum(dim=(1, 2)) if self.pooling is None else self.pooling
        if not weights.any():
            weights = torch.ones_like(weights)
        steps = steps_of_frames(self.frames, len(weights))
        return (weights / weights.sum() / steps.bincount())[steps]


@dataclass(frozen=True)
class Explainer:
    """Works in fp32 whatever the run's precision, since gradients this small vanish in fp16."""

    network: Network
    layer: Layer
    runtime: Runtime

    @classmethod
    def of(cls, network: Network, preparation: Preparation, runtime: Runtime) -> Self:
        # With every weight frozen, autograd keeps nothing from below the layer.
        network.to(runtime.device).eval().requires_grad_(False)
        layer = explained_layer(network, preparation.frames, preparation.size_px)
        return cls(network, layer, runtime)

    @torch.enable_grad()
    def trace(self, pixels: Tensor) -> Trace:
        """Run the network on one clip's resized frames: time x RGB x size x size, uint8."""
        head, outputs = self.network.head, []

        def keep(module: nn.Module, inputs: Any, output: Any) -> Tensor:
            if not isinstance(output, Tensor):
                raise NoMapError(f"its {type(module).__name__} does not return a tensor")
            outputs.append(output if output.requires_grad else output.detach().requires_grad_())
            return outputs[-1].clone()  # the next layer may work in place

        runs = feed(pixels, self.network.backbone.whole_clips, self.runtime)
        with self.layer.module.register_forward_hook(keep):
            features = torch.cat([self.layer.features(run[None]) for run in runs], dim=1)
            # cuDNN differentiates a recurrent layer only while it trains.
            with torch.backends.cudnn.flags(enabled=False):
                logits = head(features)[0]
        # A plain mean weighs all frames alike, which says nothing.
        learned = isinstance(head, Head) and head.spec.pooling != "mean"
        pooling = head.frame_weights(features.detach()) if learned else None  # type: ignore[operator]
        pooling = None if pooling is None else pooling[0].cpu()
        return Trace(self.layer, outputs, logits, len(pixels), pooling)
