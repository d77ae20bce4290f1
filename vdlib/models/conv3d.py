"""C3D and I3D. Between their stages, maps are clips x channels x time x height x width."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.resnet import ResNet
from torch import Tensor, nn

from vdlib.errors import InputError
from vdlib.models.backbone import Backbone, Normalise
from vdlib.models.stack import PerFrame, Stack

_C3D_WIDTHS = [(3, 64), (64, 128), (128, 256, 256), (256, 512, 512), (512, 512, 512)]
_C3D_HIDDEN = 4096


class _TimeInwards(nn.Module):
    def forward(self, clips: Tensor) -> Tensor:
        return clips.transpose(1, 2)


class _Pool(nn.Module):
    """A 2D pooling, and the greater of each two frames. MaxPool3d is not repeatable on CUDA."""

    def __init__(self, space: nn.Module, time: bool) -> None:
        super().__init__()
        self.space, self.time = PerFrame(space), time

    def forward(self, maps: Tensor) -> Tensor:
        frames = self.space(maps.transpose(1, 2))
        if self.time and frames.shape[1] > 1:
            frames = torch.maximum(frames[:, :-1:2], frames[:, 1::2])
        return frames.transpose(1, 2)


class _SpaceMean(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(3, 4)).transpose(1, 2)


def c3d(frames: int, size_px: int) -> Stack:
    """Eight convolutions, five poolings and two wide layers, with He's initialisation."""
    normalise = PerFrame(Normalise(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, lighting=True))
    stages: list[nn.Module] = []
    before: list[nn.Module] = [normalise, _TimeInwards()]
    steps, side = frames, size_px
    for number, widths in enumerate(_C3D_WIDTHS):
        layers = before
        for inputs, outputs in pairwise(widths):
            layers += [nn.Conv3d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
        stages.append(nn.Sequential(*layers))
        # A pooling opens the next stage, so that the last stage ends in the maps to explain.
        before = [_Pool(nn.MaxPool2d(2, ceil_mode=True), time=number > 0)]
        steps, side = max(1, steps // 2) if number else steps, -(-side // 2)
    top = nn.Sequential(*before, nn.Flatten())
    for inputs in (_C3D_WIDTHS[-1][-1] * steps * side**2, _C3D_HIDDEN):
        top.extend([nn.Linear(inputs, _C3D_HIDDEN), nn.ReLU(), nn.Dropout(0.5)])
    top.append(nn.Unflatten(1, (1, _C3D_HIDDEN)))
    stack = Stack(stages, top, frames, size_px, scratch=True)
    for layer in stack.modules():
        if isinstance(layer, nn.Conv3d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
    return stack


class Inflated(nn.Module):
    """A 2D kernel repeated over time and divided by its length.

    The first and last frames are repeated as padding, so a still clip gives what the 2D kernel did.
    """

    def __init__(self, flat: nn.Conv2d, length: int, stride: int, padding: int) -> None:
        super().__init__()
        self.padding = padding
        build: Callable[..., nn.Conv3d] = partial(nn.Conv3d, flat.in_channels, flat.out_channels)
        self.conv = build(
            (length, *flat.kernel_size),
            (stride, *flat.stride),
            (0, *flat.padding),
            (1, *flat.dilation),
            flat.groups,
            bias=False,
        )
        self.conv.weight.data = flat.weight.data[:, :, None].repeat(1, 1, length, 1, 1) / length
        self.conv.bias = flat.bias

    def forward(self, maps: Tensor) -> Tensor:
        if self.padding:
            first, last = [maps[:, :, :1]] * self.padding, [maps[:, :, -1:]] * self.padding
            maps = torch.cat([*first, maps, *last], dim=2)
        return self.conv(maps)


def _inflate(layer: nn.Module) -> nn.Module:
    """Kernels become cubes, and what strides over space strides over time too."""
    if isinstance(layer, nn.Conv2d):
        return Inflated(layer, layer.kernel_size[0], layer.stride[0], layer.kernel_size[0] // 2)
    if isinstance(layer, nn.BatchNorm2d):
        norm = nn.BatchNorm3d(layer.num_features, layer.eps)
        norm.load_state_dict(layer.state_dict())
        return norm
    if isinstance(layer, nn.MaxPool2d):
        return _Pool(layer, time=False)
    for name, child in layer.named_children():
        layer.set_submodule(name, _inflate(child))
    return layer


def i3d(image: Backbone, frames: int) -> Stack:
    """An image ResNet, inflated."""
    net = image.net
    if not isinstance(net, ResNet) or any(isinstance(m, nn.AvgPool2d) for m in net.modules()):
        raise InputError("the backbone should be a plain ResNet, such as resnet18.tv_in1k")
    stem = _inflate(nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool))
    stages = [nn.Sequential(PerFrame(image.normalise), _TimeInwards(), stem)]
    layers = [_inflate(net.get_submodule(f"layer{number}")) for number in range(1, 5)]
    return Stack([*stages, *layers], _SpaceMean(), frames, image.params.size_px, scratch=False)
