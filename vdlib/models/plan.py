"""From a model's name and the parameters to all that decides how it is built and trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vdlib.errors import InputError
from vdlib.models.own import FOLDER, own_digest, own_files, own_spec
from vdlib.models.registry import MODELS, ModelSpec, Selection
from vdlib.params import (
    AugmentParams,
    BackboneParams,
    FinetuneSchedule,
    HeadParams,
    KeyframesParams,
    MotionAugmentParams,
    MotionSchedule,
    Params,
    TrainingParams,
)

_FROM_SCRATCH = {"warmup_epochs": 0, "stages": "all", "epochs_per_stage": 0}


@dataclass(frozen=True)
class Preparation:
    """Frames are decoded to one square, chosen, and resized to another. Networks normalise."""

    decode_size_px: int
    frames: int  # this many segments; of keyframes, or of all frames, at most this many
    size_px: int
    selection: Selection = "segments"
    fps: float | None = None  # keyframes, or all frames, are taken at no more than this rate
    keyframes: KeyframesParams | None = None
    window_s: float | None = None  # with windows, one frame is taken for each this long
    gap_s: float | None = None  # with pairs, the time between a pair's two frames


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """All that is needed to build a network and feed it."""

    model: str
    spec: ModelSpec
    backbone: BackboneParams | None
    head: HeadParams | None
    preparation: Preparation
    stages: int | str  # the backbone below this many stages stays as it was pretrained
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def pretrained(self) -> bool:
        return self.backbone is not None and self.options.get("init") != "he"


@dataclass(frozen=True, kw_only=True)
class Plan(Architecture):
    """A stage depends on its model's plan, and so on no setting that the model ignores."""

    training: TrainingParams
    augment: AugmentParams | MotionAugmentParams
    schedule: FinetuneSchedule
    weighted_loss: bool = False


_PLAN = TypeAdapter(Plan)


def _spec(model: str) -> tuple[ModelSpec, dict[str, Any]]:
    path = own_files().get(model)
    if path and model in MODELS:
        raise InputError(f"{path} has the name of a model of vdlib; rename it")
    if path:
        return own_spec(path), {"code": own_digest(path)}
    if model not in MODELS:
        raise InputError(
            f"models holds {model!r}: should be one of {', '.join([*MODELS, *own_files()])}, or "
            f"the NAME of a file {FOLDER}/NAME.py, in letters, digits and underscores "
            "(a temporary or queued run sees that only after `git add`)"
        )
    return MODELS[model], {}


def _preparation(spec: ModelSpec, options: dict[str, Any], params: Params) -> Preparation:
    """Takes what it uses out of `options`."""
    stored_px, keyframes = params.decode.size_px, params.keyframes_in_use
    if spec.network is None:
        return Preparation(stored_px, spec.frames or params.frames, params.backbone.size_px)
    if spec.selection == "pairs":
        sizes = stored_px, 2 * options.pop("pairs"), options.pop("size_px")
        return Preparation(*sizes, "pairs", gap_s=options.pop("gap_s"))
    if spec.selection == "segments":
        sizes = stored_px, options.pop("frames"), options.pop("size_px")
        window_s = params.window_s(params.dataset) if spec.pooling == "max" else None
        return Preparation(*sizes, "windows" if window_s else "segments", window_s=window_s)
    most = options.pop("max_frames")
    if spec.selection == "all":
        return Preparation(stored_px, most, keyframes.size_px, "all", keyframes.fps)
    return Preparation(
        stored_px, keyframes.max_keyframes, keyframes.size_px, "keyframes", keyframes.fps, keyframes
    )


def _head_alone(schedule: MotionSchedule) -> FinetuneSchedule:
    unused = {"backbone_lr": schedule.head_lr}
    return FinetuneSchedule.model_validate(schedule.model_dump() | _FROM_SCRATCH | unused)


def plan_of(model: str, params: Params) -> Plan:
    spec, options = _spec(model)
    recipe: Any = params
    schedule = params.schedules.finetune
    name = None if spec.head == "own_network" else params.backbone.name
    if spec.network:
        recipe, schedule = params.keyframe_study, params.schedules.keyframe_study
        options = getattr(params.networks, spec.network).model_dump()
        name = options.pop("backbone", None)
    if spec.head == "motion":
        recipe, schedule = params.networks.motion, _head_alone(params.schedules.motion)
        del options["training"], options["augment"]
    if spec.pooling == "max" and recipe.training.batch_size < 2:
        raise InputError(
            f"keyframe_study.training.batch_size = 1: should be at least 2 for {model}, whose loss "
            "compares the clips of a batch"
        )
    preparation = _preparation(spec, options, params)
    if name is None or options.get("init") == "he":
        schedule = schedule.model_copy(update=_FROM_SCRATCH)
    if preparation.window_s:
        # An untrimmed video is embedded once, as it is.
        cached = {"views": 1, "warmup_epochs": 0}
        schedule = schedule.model_copy(update=params.schedules.untrimmed.model_dump() | cached)
    return Plan(
        model=model,
        spec=spec,
        backbone=BackboneParams(name=name, size_px=preparation.size_px) if name else None,
        head=params.head if spec.head == "temporal" else None,
        preparation=preparation,
        # `frozen` is cut where its siblings are, to share their activations.
        stages=0 if spec.frozen and spec.network else schedule.stages,
        options=options,
        training=recipe.training,
        augment=recipe.augment,
        schedule=schedule,
        weighted_loss=spec.keyframe_study and params.keyframe_study.weighted_loss,
    )


def list_deployable_models(params: Params) -> list[str]:
    """Return the models that a scan can use: on an untrimmed dataset, those that score windows."""
    if not params.window_s(params.dataset):
        return params.models
    return [model for model in params.models if plan_of(model, params).preparation.window_s]


def write_plan(plan: Plan, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_PLAN.dump_json(plan, indent=2) + b"\n")


def read_plan(path: Path) -> Plan:
    return _PLAN.validate_json(path.read_bytes())
