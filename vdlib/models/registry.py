"""Every model that `models` can name. Imports no torch, so that names are checked quickly."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from vdlib.errors import InputError

Selection = Literal["segments", "keyframes", "all", "windows", "pairs"]


@dataclass(frozen=True)
class ModelSpec:
    """How a model differs from `transformer`."""

    encoder: Literal["transformer", "gru", "lstm", "none"] = "transformer"
    position: bool = True
    pooling: Literal["attention", "gate", "mean", "last", "max"] = "attention"
    frozen: bool = False
    frames: int | None = None  # None follows the parameters
    head: Literal["temporal", "linear", "motion", "own", "own_network"] = "temporal"
    # Its block under `networks`. With one, all but `motion` follow the keyframe study.
    network: str | None = None
    selection: Selection = "segments"
    cbam: bool = False

    @property
    def own(self) -> bool:
        """A user's module may keep state on itself, so it never runs in two threads at once."""
        return self.head.startswith("own")

    @property
    def keyframe_study(self) -> bool:
        return self.network not in (None, "motion")


def _averaged(network: str, selection: Selection = "segments", cbam: bool = False) -> ModelSpec:
    return ModelSpec(
        "none", False, "mean", head="linear", network=network, selection=selection, cbam=cbam
    )


HEADS = {
    "transformer": ModelSpec(),
    "mean": ModelSpec("none", position=False, pooling="mean"),
    "gru": ModelSpec("gru", position=False, pooling="last"),
    "no_transformer": ModelSpec("none"),
    "no_position": ModelSpec(position=False),
    "mean_pooling": ModelSpec(pooling="mean"),
}
MODELS = {
    **HEADS,
    "frozen": ModelSpec(frozen=True),
    **{f"transformer_{budget}": ModelSpec(frames=budget) for budget in (4, 8, 16)},
    "keyframe_cbam": _averaged("keyframe_cbam", "keyframes", cbam=True),
    "all_frames_cbam": _averaged("keyframe_cbam", "all", cbam=True),
    "keyframe_plain": _averaged("keyframe_cbam", "keyframes"),
    "c3d": _averaged("c3d"),
    "i3d": _averaged("i3d"),
    "resnet_lstm": ModelSpec("lstm", position=False, pooling="last", network="resnet_lstm"),
    "vivit": ModelSpec(pooling="mean", network="vivit"),
    "st_vit": _averaged("st_vit"),
    "gated_cnn": ModelSpec("none", position=False, pooling="gate", network="gated_cnn"),
    "mil_transformer": ModelSpec(pooling="max", frozen=True, network="mil_transformer"),
    "motion": ModelSpec(
        "none", False, "mean", frozen=True, head="motion", network="motion", selection="pairs"
    ),
}


def check_names(setting: str, names: Iterable[str], allowed: Collection[str]) -> None:
    """Refuse a list of models that holds an unknown one."""
    for name in names:
        if name not in allowed:
            raise InputError(f"{setting} holds {name!r}: should be one of {', '.join(allowed)}")
