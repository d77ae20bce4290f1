"""A backbone and a head, built as an architecture says."""

from typing import Any

import torch
from torch import Tensor, nn

from vdlib.errors import InputError
from vdlib.models.backbone import Backbone, pretrained_backbone
from vdlib.models.cbam import add_cbam
from vdlib.models.conv3d import c3d, i3d
from vdlib.models.head import Head, LinearHead
from vdlib.models.mil import MilHead
from vdlib.models.motion import motion_backbone
from vdlib.models.motion_head import MotionHead
from vdlib.models.own import FOLDER, blaming, import_own
from vdlib.models.plan import Architecture
from vdlib.models.stack import Stack
from vdlib.models.video_vit import st_vit, vivit

# The backbones that are made from an image network, given it, the frame count and their options.
_FROM_IMAGE: dict[str | None, Any] = {"i3d": i3d, "vivit": vivit, "st_vit": st_vit}


class Network(nn.Module):
    """From clips x time x RGB x size x size, in 0..1, to clips x 2 logits."""

    def __init__(self, backbone: Backbone | Stack, head: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def features(self, pixels: Tensor) -> Tensor:
        """What the head gets: clips x steps x features."""
        if self.backbone.whole_clips:
            return self.backbone(pixels)
        return self.backbone(pixels.flatten(0, 1)).unflatten(0, pixels.shape[:2])

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))


def build_backbone(about: Architecture, weights: bool) -> Backbone | Stack:
    """With the published `weights`, or random ones for a checkpoint to replace.

    Layers added to a pretrained backbone start as the identity, whatever the seed. That is what
    lets all seeds share its cached output.
    """
    frames, size_px, options = about.preparation.frames, about.preparation.size_px, about.options
    if about.spec.network == "c3d":
        return c3d(frames, size_px)
    if about.backbone is None:
        return Stack([], nn.Identity(), frames, size_px, scratch=True)
    lighting = about.spec.keyframe_study
    if not about.pretrained:
        image = Backbone(about.backbone, lighting, scratch=True)
        # timm's convolutions start as He's, but it zeroes each residual branch.
        for layer in image.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
    else:
        image = (pretrained_backbone if weights else Backbone)(about.backbone, lighting)
    if about.spec.head == "motion":
        return motion_backbone(image, frames, options["whole_px"], options["close_px"])
    if about.spec.network in _FROM_IMAGE:
        return _FROM_IMAGE[about.spec.network](image, frames, **options)
    if about.spec.cbam:
        add_cbam(image.net, options["reduction"], options["kernel_px"])
    return image.requires_grad_(False).eval()


def _own_head(about: Architecture, features: int) -> nn.Module:
    """Built and tried once, which also gives lazy layers their sizes."""
    path, side = FOLDER / f"{about.model}.py", about.preparation.size_px
    whole = about.spec.head == "own_network"
    clip = (about.preparation.frames, *((3, side, side) if whole else (features,)))
    with blaming(path), torch.no_grad():
        code = import_own(about.model, about.options["code"])
        head = code.network() if whole else code.head(features)
        if not isinstance(head, nn.Module) or not any(w.requires_grad for w in head.parameters()):
            raise InputError(f"{path} should return a torch.nn.Module with weights to train")
        for count in (3, 1):
            if (shape := tuple(head.eval()(torch.zeros(count, *clip)).shape)) != (count, 2):
                raise InputError(
                    f"{path}: given clips shaped {(count, *clip)}, its module returns {shape}; "
                    f"it should return ({count}, 2), two logits a clip"
                )
        head.forward = blaming(path)(head.forward)
    return head


def build_head(about: Architecture, features: int) -> nn.Module:
    if about.spec.head == "linear":
        return LinearHead(features)
    if about.spec.head == "motion":
        return MotionHead(features, about.options["penalty"])
    if about.head is None:
        return _own_head(about, features)
    if about.spec.pooling == "max":
        return MilHead(features, about.spec, about.head, about.preparation.frames, **about.options)
    return Head(features, about.spec, about.head)


def build_network(about: Architecture, weights: bool) -> Network:
    backbone = build_backbone(about, weights)
    return Network(backbone, build_head(about, backbone.features))
