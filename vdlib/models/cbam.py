"""Channel attention, then spatial attention, in every residual block of a ResNet."""

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn

from vdlib.errors import InputError


class Cbam(nn.Module):
    """Each gate is twice a sigmoid of a layer that starts at zero, so it starts as the identity."""

    def __init__(self, channels: int, reduction: int, kernel_px: int) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.squeeze = nn.Linear(channels, hidden)
        self.excite = nn.Linear(hidden, channels, bias=False)
        self.spatial = nn.Conv2d(2, 1, kernel_px, padding=kernel_px // 2, bias=False)
        nn.init.kaiming_normal_(self.squeeze.weight, nonlinearity="relu")
        nn.init.zeros_(self.excite.weight)
        nn.init.zeros_(self.spatial.weight)

    @property
    def idle(self) -> bool:
        """Whether it is still the identity."""
        return not (self.excite.weight.any() or self.spatial.weight.any())

    def forward(self, maps: Tensor) -> Tensor:
        channels = self.excite(self.squeeze(maps.mean(dim=(2, 3))).relu())
        maps = maps * (2 * channels.sigmoid())[:, :, None, None]
        places = self.spatial(torch.stack([maps.mean(dim=1), maps.amax(dim=1)], dim=1))
        return maps * (2 * places.sigmoid())


def add_cbam(resnet: nn.Module, reduction: int, kernel_px: int) -> None:
    """Fill timm's slot for attention, which acts just before the shortcut is added."""
    blocks = [block for block in resnet.modules() if isinstance(block, BasicBlock | Bottleneck)]
    if not blocks or any(block.se is not None for block in blocks):
        raise InputError("the backbone should be a ResNet with no attention of its own")
    for block in blocks:
        last = block.conv2 if isinstance(block, BasicBlock) else block.conv3
        block.se = Cbam(last.out_channels, reduction, kernel_px)
