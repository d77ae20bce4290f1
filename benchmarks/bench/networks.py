"""The baselines' networks: timm's own backbone, under the library's definitions of the heads."""

import json
from collections.abc import Callable
from itertools import pairwise

import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from vdlib.models.head import Head
from vdlib.models.registry import HEADS
from vdlib.params import Params

_BF16 = torch.cpu._is_avx512_bf16_supported()


class Encoder(nn.Module):
    """From frames in 0..1 to features, or with `maps` to the last stage's output."""

    def __init__(self, name: str, weights: dict | None = None, maps: bool = False) -> None:
        super().__init__()
        if weights is None:
            self.net = timm.create_model(name, pretrained=True, num_classes=0)
        else:
            with torch.device("meta"):  # random weights would only be thrown away
                self.net = timm.create_model(name, num_classes=0)
            # Checkpoints are saved contiguous, so `plain` gets the default layout.
            self.net.load_state_dict(weights, assign=True)
        config, self.maps = self.net.pretrained_cfg, maps
        self.fast_on: str | None = None  # the device that it is tuned for
        for name, key in {"mean": "mean", "sd": "std"}.items():
            self.register_buffer(name, torch.tensor(config[key]).view(3, 1, 1), persistent=False)
        self.eval()

    def _autocast(self) -> torch.autocast:
        if self.fast_on == "cuda":
            return torch.autocast("cuda", torch.float16)
        return torch.autocast("cpu", torch.bfloat16, self.fast_on == "cpu" and _BF16)

    def trunk(self, pixels: Tensor) -> Tensor:
        """All below the last stage, which the quick profile leaves as it was pretrained."""
        layout = torch.channels_last if self.fast_on else torch.contiguous_format
        pixels = ((pixels - self.mean) / self.sd).contiguous(memory_format=layout)
        with self._autocast():
            return self.net.blocks[:-1](self.net.bn1(self.net.conv_stem(pixels)))

    def top(self, maps: Tensor) -> Tensor:
        with self._autocast():
            maps = self.net.blocks[-1](maps)
            if self.maps:
                return maps.float()
            return self.net.forward_head(self.net.bn2(self.net.conv_head(maps))).float()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.top(self.trunk(pixels))


def for_training(encoder: Encoder, device: str = "cpu") -> Encoder:
    """Tuned for `device`, to which the caller moves it."""
    encoder.fast_on = device
    return encoder.to(memory_format=torch.channels_last)


def for_inference(encoder: Encoder, device: str = "cpu") -> Encoder:
    """Also folds each batch norm into the convolution before it."""
    for module in list(encoder.modules()):
        for (first, conv), (second, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, first, fuse_conv_bn_eval(conv, norm))
                setattr(module, second, norm.act)
    return for_training(encoder.requires_grad_(False), device)


def card_of(path: str) -> dict:
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["vdlib"])


def load(
    path: str, params: Params, tune: Callable[[Encoder, str], Encoder] = lambda encoder, _: encoder
) -> tuple[nn.Module, nn.Module]:
    """A checkpoint as a module from one clip's frames to its features, and its head."""
    card, weights = card_of(path), load_file(path)

    def under(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}

    name, options = card["backbone"]["name"], card["options"]
    device = params.runtime.device
    if card["model"] == "motion":
        from vdlib.models.motion import Streams
        from vdlib.models.motion_head import MotionHead

        network = tune(Encoder(name, maps=True), device)
        streams = Streams(network, options["whole_px"], options["close_px"])
        head = MotionHead(streams.still_whole.shape[1] + 1, options["penalty"])
        encoder = nn.Sequential(nn.Unflatten(0, (1, -1)), streams, nn.Flatten(0, 1))
    else:
        encoder = tune(Encoder(name, under("backbone.net.")), device)
        head = Head(encoder.net.num_features, HEADS[card["model"]], params.head)
    head.load_state_dict(under("head."))
    return encoder.to(device), head.eval().to(device)
