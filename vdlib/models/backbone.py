"""A timm network that turns each frame into features."""

from collections.abc import Sequence
from difflib import get_close_matches
from math import log
from typing import Any, Self

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.constants import HF_HUB_CACHE
from safetensors import SafetensorError, safe_open
from timm.models._manipulate import group_with_matcher
from torch import Tensor, nn

from vdlib.errors import InputError, describe_out_of_memory
from vdlib.params import BackboneParams

_MID_GREY = 0.45
_WEIGHTS_FILE = "model.safetensors"


def to_channels_last(network: nn.Module) -> None:
    """Lay out convolutions' weights as their input is; the network's other tensors may not be."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)


def even_lighting(pixels: Tensor) -> Tensor:
    """Make each frame grey on average, and bring it towards mid grey with a gamma curve.

    Both corrections are bounded, so that a black or one-coloured frame does not become noise.
    """
    channels = pixels.mean(dim=(2, 3), keepdim=True).clamp(0.01, 0.99)
    grey = channels.mean(dim=1, keepdim=True)
    gamma = (log(_MID_GREY) / grey.log()).clamp(0.5, 2)
    return (pixels * (grey / channels).clamp(0.5, 2)).clamp(1e-4, 1).log().mul(gamma).exp()


class Normalise(nn.Module):
    mean: Tensor
    sd: Tensor

    def __init__(self, mean: Sequence[float], sd: Sequence[float], lighting: bool) -> None:
        super().__init__()
        self.lighting = lighting
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("sd", torch.tensor(sd).view(3, 1, 1))

    def extra_repr(self) -> str:
        return f"lighting={self.lighting}"  # the store's keys are made from it

    def forward(self, pixels: Tensor) -> Tensor:
        if self.lighting:
            pixels = even_lighting(pixels)
        return ((pixels - self.mean) / self.sd).contiguous(memory_format=torch.channels_last)


class Backbone(nn.Module):
    """From frames x RGB x size x size, in 0..1, to frames x `features`. It starts frozen."""

    whole_clips = False

    def __init__(
        self, params: BackboneParams, lighting: bool = False, scratch: bool = False, **options: Any
    ) -> None:
        """Build the architecture, with random weights unless `options` tell timm otherwise."""
        super().__init__()
        config = _config(params.name)
        if config.fixed_input_size:
            options["img_size"] = params.size_px
        self.params, self.scratch = params, scratch
        self.normalise = Normalise(config.mean, config.std, lighting)
        self.net: Any = timm.create_model(params.name, num_classes=0, **options)
        to_channels_last(self.net)
        self.requires_grad_(False).eval()
        with torch.no_grad():
            self.features: int = self(torch.zeros(1, 3, params.size_px, params.size_px)).shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.net(self.normalise(pixels))

    def train(self, mode: bool = True) -> Self:
        # A batch of a few clips says little, so batch norm keeps its pretrained statistics.
        return super().train(mode and self.scratch)

    def top_stages(self, count: int | str) -> list[list[nn.Parameter]]:
        """The parameters of the last `count` stages, or of "all", from the top down."""
        named = dict(self.net.named_parameters())
        matcher = self.net.group_matcher(coarse=True)
        # A name that matches nothing marks timm's last group: the layers after the last stage.
        *groups, rest = group_with_matcher(iter([*named.items(), ("?", None)]), matcher).values()
        groups[-1] += rest
        stages = [[named[name] for name in group if name in named] for group in reversed(groups)]
        return last_stages(stages, count)


def last_stages(stages: list[list[nn.Parameter]], count: int | str) -> list[list[nn.Parameter]]:
    if isinstance(count, str):
        return stages
    if count > len(stages):
        raise InputError(
            f"the profile's stages = {count}: should be 'all' or a whole number from 1 to "
            f"{len(stages)}, the stages of this backbone"
        )
    return stages[:count]


def _config(name: str) -> Any:
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None or not config.has_weights:
        alike = get_close_matches(name, timm.list_pretrained(), n=4)
        raise InputError(
            f"{name!r} should be a model of timm.list_pretrained(), such as "
            f"{', '.join(alike or ['efficientnet_b0.ra_in1k'])}"
        )
    return config


def _find_cached_weights(repo_id: str | None) -> str | None:
    """Return the path of the cached weights, if any. A truncated file is downloaded again."""
    path = repo_id and try_to_load_from_cache(repo_id, _WEIGHTS_FILE)
    if not repo_id or not isinstance(path, str):
        return None
    try:
        with safe_open(path, "pt"):
            return path
    except SafetensorError:
        return hf_hub_download(repo_id, _WEIGHTS_FILE, force_download=True)


def _check_input_size(params: BackboneParams) -> None:
    try:
        Backbone(params)
    except (RuntimeError, AssertionError) as error:
        if describe_out_of_memory(error):
            raise
        raise InputError(
            f"{params.name} does not run at {params.size_px} pixels "
            f"({error}); it was trained at {_config(params.name).input_size[-1]}"
        ) from error


def pretrained_backbone(params: BackboneParams, lighting: bool = False) -> Backbone:
    """The backbone with its published weights, which are downloaded once."""
    repo_id = _config(params.name).hf_hub_id
    try:
        # Given the file, timm does not ask the hub for a newer one, which could arrive mid-study.
        path = _find_cached_weights(repo_id)
        overlay = {"file": path, "custom_load": False} if path else None
        return Backbone(params, lighting, pretrained=True, pretrained_cfg_overlay=overlay)
    except Exception as error:  # the hub's HTTP and Xet clients share no exception class
        if describe_out_of_memory(error):
            raise
        _check_input_size(params)
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(
            f"cannot load the weights of {params.name} ({cause}). They come from "
            f"huggingface.co/{repo_id}. Check the connection and run the command again, or on "
            f"another machine run `hf download {repo_id} {_WEIGHTS_FILE}` and copy "
            f"{HF_HUB_CACHE} over."
        ) from error
