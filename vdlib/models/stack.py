"""A backbone that mixes a clip's frames, and so runs on whole clips."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from vdlib.models.backbone import last_stages


class PerFrame(nn.Module):
    """Applies a layer to each frame of clips x time x ..."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, clips: Tensor) -> Tensor:
        return self.layer(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])


class Stack(nn.Module):
    """From clips x time x RGB x size x size, in 0..1, to clips x steps x `features`.

    `top` follows the last stage, and trains with it. The stack starts frozen.
    """

    whole_clips = True

    def __init__(
        self,
        stages: Sequence[nn.Module],
        top: nn.Module,
        frames: int,
        size_px: int,
        scratch: bool,
        features: int | None = None,
    ) -> None:
        super().__init__()
        self.stages, self.top, self.scratch = nn.Sequential(*stages), top, scratch
        self.requires_grad_(False).eval()
        self.features = features or self._features(frames, size_px)

    def _features(self, frames: int, size_px: int) -> int:
        """Shapes alone are worked out, which is quicker than a pass."""
        empty = {name: value.to("meta") for name, value in self.state_dict().items()}
        clip = torch.empty(1, frames, 3, size_px, size_px, device="meta")
        return torch.func.functional_call(self, empty, clip).shape[-1]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.top(self.stages(pixels))

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and self.scratch)

    def top_stages(self, count: int | str) -> list[list[nn.Parameter]]:
        """The parameters of the last `count` stages, or of "all", from the top down."""
        stages = [list(stage.parameters()) for stage in reversed(list(self.stages))]
        if stages:
            stages[0] += self.top.parameters()
        return last_stages(stages, count)
