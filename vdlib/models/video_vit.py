"""ViViT and the space-time ViT. Between their stages, clips are clips x time x tokens x width."""

from copy import deepcopy
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from vdlib.errors import InputError
from vdlib.models.backbone import Backbone
from vdlib.models.conv3d import Inflated
from vdlib.models.stack import PerFrame, Stack


class _Tubelets(nn.Module):
    """Embeds patches that last `length` frames, and puts the class token before each step's."""

    def __init__(self, image: Backbone, length: int) -> None:
        super().__init__()
        self.normalise = PerFrame(image.normalise)
        self.embed = Inflated(image.net.patch_embed.proj, length, stride=length, padding=0)
        self.token, self.position = image.net.cls_token, image.net.pos_embed

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.embed(self.normalise(pixels).transpose(1, 2))
        patches = maps.flatten(3).permute(0, 2, 3, 1)
        token = self.token.expand(*patches.shape[:2], -1, -1)
        return torch.cat([token, patches], dim=2) + self.position


class _TimeThenSpace(nn.Module):
    """Each token attends to its place in the other frames; then the image block runs.

    Attention over time starts as a copy of that over space, behind a layer of zeros.
    """

    def __init__(self, block: Any, frames: int, width: int) -> None:
        super().__init__()
        self.moment = nn.Parameter(torch.zeros(frames, width))
        self.time = nn.Sequential(deepcopy(block.norm1), deepcopy(block.attn))
        self.gain = nn.Linear(width, width)
        nn.init.zeros_(self.gain.weight)
        nn.init.zeros_(self.gain.bias)
        self.space = PerFrame(block)

    def forward(self, clips: Tensor) -> Tensor:
        tracks = clips.transpose(1, 2) + self.moment
        change = self.gain(self.time(tracks.flatten(0, 1))).view_as(tracks)
        return self.space(clips + change.transpose(1, 2))


class _ClassToken(nn.Module):
    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, clips: Tensor) -> Tensor:
        return self.norm(clips[:, :, 0])


def _plain_vit(image: Backbone) -> Any:
    net = image.net
    if not (
        isinstance(net, VisionTransformer)
        and (net.num_prefix_tokens, net.global_pool, net.no_embed_class) == (1, "token", False)
        and isinstance(net.norm_pre, nn.Identity)
        and hasattr(net.patch_embed, "patch_size")
        and not hasattr(net.patch_embed, "backbone")
    ):
        raise InputError("the backbone should be a plain ViT, such as vit_small_patch16_224")
    return net


def vivit(image: Backbone, frames: int, tubelet_frames: int) -> Stack:
    """The tubelet embedding and spatial encoder; the temporal encoder is the model's head."""
    net = _plain_vit(image)
    stages = [_Tubelets(image, tubelet_frames), *map(PerFrame, net.blocks)]
    return Stack(stages, _ClassToken(net.norm), frames, image.params.size_px, scratch=False)


def st_vit(image: Backbone, frames: int) -> Stack:
    net = _plain_vit(image)
    blocks = [_TimeThenSpace(block, frames, net.embed_dim) for block in net.blocks]
    stages = [_Tubelets(image, 1), *blocks]
    return Stack(stages, _ClassToken(net.norm), frames, image.params.size_px, scratch=False)
