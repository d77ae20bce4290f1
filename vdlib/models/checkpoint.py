"""A trained network in one safetensors file, with all that is needed to use it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from vdlib.arguments import PATH, PathArgument, validate_arguments
from vdlib.errors import InputError, describe_out_of_memory
from vdlib.files import atomic
from vdlib.models.migration import recover_evaluated_threshold
from vdlib.models.network import Network, build_network
from vdlib.models.plan import Architecture

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Card(Architecture):
    """What a checkpoint says of itself."""

    threshold: float
    settings: Mapping[str, Any]
    run: Mapping[str, Any]
    window_s: float = 2.0  # how much of a long video it takes as one clip
    # Sorted scores of the validation clips, which place the other operating points.
    val_calm: tuple[float, ...] = ()
    val_violent: tuple[float, ...] = ()
    ignore: tuple[tuple[float, float, float, float], ...] = ()  # regions, once it is calibrated
    evaluated_threshold: float | None = None  # set once calibration has replaced `threshold`


_CARD = TypeAdapter(Card)


def checkpoint_path(folder: Path, seed: int, fold: int) -> Path:
    return folder / f"seed{seed}_fold{fold}.safetensors"


def _compute_file_checksum(metadata: Mapping[str, Any], content: bytes) -> int:
    """The CRC-32 of `metadata`, then of the safetensors file `content` without its own metadata.

    The header is serialised here, compact and padded to 8 bytes, so that the result depends on the
    file and not on the installed safetensors.
    """
    data_offset = 8 + int.from_bytes(content[:8], "little")
    tensors = json.loads(content[8:data_offset])
    tensors.pop("__metadata__", None)
    header = json.dumps(tensors, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)
    prefix = json.dumps(metadata).encode() + len(header).to_bytes(8, "little") + header
    return zlib.crc32(memoryview(content)[data_offset:], zlib.crc32(prefix))


def _checksum(about: Mapping[str, Any], weights: dict[str, Tensor]) -> int:
    """Damaged weights load without complaint, and give scores that look like any others."""
    return _compute_file_checksum(about, save(weights))


def save_checkpoint(path: Path, network: Network, card: Card) -> None:
    # Copied, since safetensors refuses weights that layers share.
    weights = {
        name: value.cpu().contiguous().clone() for name, value in network.state_dict().items()
    }
    about = {"format_version": FORMAT_VERSION, **_CARD.dump_python(card, mode="json")}
    about["checksum"] = _checksum(about, weights)
    with atomic(path) as draft:
        # One key only: safetensors writes several in a random order.
        draft.write_bytes(save(weights, {"vdlib": json.dumps(about)}))


@validate_arguments(path=PATH)
def load_checkpoint(path: PathArgument) -> tuple[Network, Card]:
    """Rebuild a network on the CPU, ready to score. Nothing is downloaded."""
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["vdlib"])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # Read first, since a later format may sum its bytes another way.
        if (found := about["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{path} has checkpoint format {found}, and this vdlib reads format "
                f"{FORMAT_VERSION}; upgrade vdlib"
            )
        if about.pop("checksum") != _compute_file_checksum(about, Path(path).read_bytes()):
            raise ValueError("its bytes are not those that were saved")
        if "evaluated_threshold" not in about:
            about["evaluated_threshold"] = recover_evaluated_threshold(about, weights)
        card = _CARD.validate_python(about)
        for threshold in (card.threshold, card.evaluated_threshold):
            # No score reaches NaN or a value above 1, so every scan would be reported as clear.
            if threshold is not None and not 0 <= threshold <= 1:
                raise ValueError(f"its threshold is {threshold}: should be a number from 0 to 1")
        network = build_network(card, weights=False)
        network.load_state_dict(weights)
    except FileNotFoundError:
        raise InputError(f"the checkpoint {path} is missing; `dvc repro` makes it") from None
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        if describe_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged or is not a vdlib checkpoint: {error}") from error
    return network.eval(), card
