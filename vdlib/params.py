"""The settings of params.yaml, validated. Only those that a saved file may lack have a default."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from vdlib.errors import InputError

MAX_FRAMES = 64
MAX_CLIP_FRAMES = 20_000  # a longer video has to be read as untrimmed


def _allowed(text: str) -> WrapValidator:
    """Replace whatever pydantic finds wrong with a value by what is allowed."""

    def check(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"should be {text}") from None

    return WrapValidator(check)


def _distinct[T](values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("should name each entry once")
    return values


_Positive = Annotated[int, Field(ge=1)]
Count = Annotated[_Positive, _allowed("a whole number from 1")]
CountOrZero = Annotated[int, Field(ge=0), _allowed("a whole number from 0")]
Frames = Annotated[
    _Positive, Field(le=MAX_FRAMES), _allowed(f"a whole number from 1 to {MAX_FRAMES}")
]
Side = Annotated[int, Field(ge=32, le=1024), _allowed("a whole number from 32 to 1024")]
Seed = Annotated[int, Field(ge=0, lt=2**32), _allowed("a whole number from 0 to 2**32 - 1")]
Amount = Annotated[float, Field(gt=0), _allowed("a number above 0")]
AmountOrZero = Annotated[float, Field(ge=0), _allowed("a number from 0")]
Probability = Annotated[float, Field(ge=0, le=1), _allowed("a number from 0 to 1")]
Fraction = Annotated[float, Field(ge=0, lt=1), _allowed("a number from 0 to below 1")]
Share = Annotated[float, Field(gt=0, lt=1), _allowed("a number above 0 and below 1")]
Text = Annotated[str, Field(min_length=1)]
T = TypeVar("T")
Distinct = Annotated[list[T], AfterValidator(_distinct)]
Some = Annotated[Distinct[T], Field(min_length=1)]
Kernel = Literal[3, 5, 7, 9, 11, 13, 15, 17, 19, 21]
Dataset = Literal[
    "demo", "custom", "scfd", "hockey", "rlvs", "airtlab", "violent_flows", "movies_fight",
    "rwf2000", "ucf_crime", "shanghaitech",
]  # fmt: skip
Anomaly = Literal[
    "Abuse", "Arrest", "Arson", "Assault", "Burglary", "Explosion", "Fighting", "RoadAccidents",
    "Robbery", "Shooting", "Shoplifting", "Stealing", "Vandalism",
]  # fmt: skip
Metric = Literal[
    "accuracy", "precision", "recall", "specificity", "f1", "mcc", "g_mean", "pr_auc", "roc_auc",
    "log_loss", "brier",
]  # fmt: skip


class Block(BaseModel):
    """A block of settings: read-only, with no unknown names and no conversions."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)


class Folder(Block):
    path: Text

    def under(self, project: Path) -> Path:
        """Where the folder lies, a relative path starting from `project`."""
        return project / os.path.expanduser(self.path)  # noqa: PTH111 (pathlib's can raise)


class GitDatasetParams(Folder):
    url: Text
    commit: Annotated[
        str, Field(pattern="^[0-9a-f]{40}$"), _allowed("a commit's 40 hexadecimal digits")
    ]


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"should be a regular expression, such as cam[0-9]+ ({error})") from None
    return text


ClassNames = Annotated[list[str | int | bool], _allowed("a list of names, such as [brawl, riot]")]


class CustomParams(Folder):
    violent: ClassNames
    non_violent: ClassNames
    ignore: ClassNames
    group: Annotated[str, AfterValidator(_pattern)] | None
    untrimmed: bool


class UcfCrimeParams(Folder):
    classes: Annotated[
        Some[Anomaly] | Literal["all"],
        _allowed(f"'all' or a list of {', '.join(get_args(Anomaly))}"),
    ]


class ShanghaiTechParams(Folder):
    group: Literal["video", "scene"]


class DatasetsParams(Block):
    demo: Folder
    custom: CustomParams
    scfd: GitDatasetParams
    hockey: Folder
    rlvs: Folder
    airtlab: Folder
    violent_flows: Folder
    movies_fight: Folder
    rwf2000: Folder
    ucf_crime: UcfCrimeParams
    shanghaitech: ShanghaiTechParams


class UntrimmedParams(Block):
    window_s: Annotated[float, Field(ge=0.1, le=60), _allowed("a number from 0.1 to 60")]


class DecodeParams(Block):
    size_px: Side
    max_bad_share: Probability


class AuditParams(Block):
    guess_cameras: bool


class BackboneParams(Block):
    name: Text
    size_px: Side


class SplitParams(Block):
    by: Literal["group", "clip", "official"]
    folds: Literal[1, 5]
    val: Share
    test: Share
    seed: Seed

    @model_validator(mode="after")
    def _leave_clips_to_train_on(self) -> Self:
        test = self.test if self.folds == 1 else 1 / self.folds
        if self.val + test >= 1:
            raise ValueError(f"val ({self.val}) and test ({test}) should add up to less than 1")
        return self


class HeadParams(Block):
    width: Count
    layers: Count
    attention_heads: Count
    feedforward: Count
    dropout: Fraction

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.attention_heads:
            raise ValueError(
                f"width ({self.width}) should be a multiple of "
                f"attention_heads ({self.attention_heads})"
            )
        return self


class TrainingParams(Block):
    batch_size: Count
    weight_decay: AmountOrZero
    label_smoothing: Fraction
    max_grad_norm: Amount


class AugmentParams(Block):
    flip: Probability
    rotation_deg: Annotated[float, Field(ge=0, le=180), _allowed("a number from 0 to 180")]
    brightness: Fraction
    contrast: Fraction
    blur: Probability
    blur_sigma_px: Amount


def thinned_fps(fps: float, window_s: float | None) -> float:
    """Of an untrimmed video, no more than one frame a window is looked at."""
    return min(fps, 1 / window_s) if window_s else fps


class KeyframesParams(Block):
    fps: Annotated[float, Field(gt=0, le=1000), _allowed("a number above 0, up to 1000")]
    size_px: Side
    backbone: BackboneParams
    grid_ratio: Annotated[float, Field(ge=1.01, le=4), _allowed("a number from 1.01 to 4")]
    max_keyframes: Annotated[_Positive, Field(le=512), _allowed("a whole number from 1 to 512")]
    still: Fraction

    def thinned(self, window_s: float | None) -> Self:
        return self.model_copy(update={"fps": thinned_fps(self.fps, window_s)})


class KeyframeStudyParams(Block):
    training: TrainingParams
    augment: AugmentParams
    weighted_loss: bool = False


class CbamParams(Block):
    backbone: Text
    init: Literal["imagenet", "he"]
    reduction: Count
    kernel_px: Kernel
    max_frames: Count


class InputParams(Block):
    frames: Frames
    size_px: Side


class BaselineParams(InputParams):
    backbone: Text


class VivitParams(BaselineParams):
    tubelet_frames: Frames

    @model_validator(mode="after")
    def _tubelets_divide_frames(self) -> Self:
        if self.frames % self.tubelet_frames:
            raise ValueError(
                f"frames ({self.frames}) should be a multiple of "
                f"tubelet_frames ({self.tubelet_frames})"
            )
        return self


class MilParams(BaselineParams):
    smoothness: AmountOrZero
    sparsity: AmountOrZero


class MotionAugmentParams(Block):
    degrade: Probability
    camera: Probability
    decoys: Probability


class MotionParams(Block):
    backbone: Text
    pairs: Annotated[
        _Positive,
        Field(le=MAX_FRAMES // 2, multiple_of=2),
        _allowed(f"an even number from 2 to {MAX_FRAMES // 2}"),
    ]
    gap_s: Annotated[float, Field(gt=0, le=2), _allowed("a number above 0, up to 2")]
    size_px: Side
    whole_px: Side
    close_px: Side
    penalty: AmountOrZero
    training: TrainingParams
    augment: MotionAugmentParams


class NetworksParams(Block):
    keyframe_cbam: CbamParams
    c3d: InputParams
    i3d: BaselineParams
    resnet_lstm: BaselineParams
    vivit: VivitParams
    st_vit: BaselineParams
    gated_cnn: BaselineParams
    mil_transformer: MilParams
    motion: MotionParams


class ProbeParams(Block):
    budgets: Some[Frames]
    heads: Some[str]
    ablations: Distinct[str]


class Schedule(Block):
    epochs: Count
    patience: Count
    head_lr: Amount


class FinetuneSchedule(Schedule):
    backbone_lr: Amount
    warmup_epochs: CountOrZero
    stages: Annotated[_Positive | Literal["all"], _allowed("'all' or a whole number from 1")]
    epochs_per_stage: CountOrZero
    views: Annotated[_Positive | Literal["fresh"], _allowed("'fresh' or a whole number from 1")]

    @model_validator(mode="after")
    def _backbone_gets_an_epoch(self) -> Self:
        if self.epochs <= self.warmup_epochs:
            raise ValueError(
                f"epochs ({self.epochs}) should be more than warmup_epochs ({self.warmup_epochs})"
            )
        return self


class MotionSchedule(Schedule):
    views: Count


class Profile(Block):
    probe: Schedule
    finetune: FinetuneSchedule
    keyframe_study: FinetuneSchedule
    untrimmed: Schedule
    motion: MotionSchedule


class ProfilesParams(Block):
    quick: Profile
    paper: Profile


class PredictParams(Block):
    dark: Share
    bright: Annotated[float, Field(gt=1), _allowed("a number above 1")]
    noise_sd: Amount
    blur_kernel_px: Kernel
    blur_sigma_px: Amount
    jpeg_quality: Annotated[_Positive, Field(le=100), _allowed("a whole number from 1 to 100")]
    drop_every: Annotated[int, Field(ge=2), _allowed("a whole number from 2")]
    early: Annotated[float, Field(ge=0, lt=0.5), _allowed("a number from 0 to below 0.5")]
    late: Annotated[float, Field(gt=0.5, lt=1), _allowed("a number above 0.5 and below 1")]
    flicker: Share
    shake: Annotated[float, Field(gt=0, le=0.2), _allowed("a number above 0, up to 0.2")]
    pan_per_s: Amount
    further: bool = True


class BootstrapParams(Block):
    resamples: Annotated[
        int, Field(ge=100, le=100_000), _allowed("a whole number from 100 to 100000")
    ]
    seed: Seed
    confidence: Share
    min_groups: Count


class AnovaParams(Block):
    metrics: Some[Metric]
    alpha: Share


class ExplainParams(Block):
    max_frames: Frames


class EfficiencyParams(Block):
    clips: Count
    repeats: Count


class ReportParams(Block):
    mistakes: Annotated[int, Field(ge=0, le=100), _allowed("a whole number from 0 to 100")]


class StoreParams(Folder):
    frames_gb: AmountOrZero


class RuntimeParams(Block):
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    workers: Annotated[_Positive | Literal["auto"], _allowed("'auto' or a whole number from 1")]
    cluster: Annotated[Text | None, _allowed("null, HOST:PORT, 'auto' or 'local'")] = None


class Params(Block):
    dataset: Dataset
    profile: Literal["quick", "paper"]
    frames: Frames
    seeds: Some[Seed]
    models: Some[str]
    transfer: Distinct[Dataset]
    datasets: DatasetsParams
    untrimmed: UntrimmedParams
    decode: DecodeParams
    audit: AuditParams
    backbone: BackboneParams
    split: SplitParams
    head: HeadParams
    training: TrainingParams
    augment: AugmentParams
    keyframes: KeyframesParams
    keyframe_study: KeyframeStudyParams
    networks: NetworksParams
    probe: ProbeParams
    profiles: ProfilesParams
    predict: PredictParams
    bootstrap: BootstrapParams
    anova: AnovaParams
    explain: ExplainParams
    efficiency: EfficiencyParams
    report: ReportParams
    store: StoreParams
    runtime: RuntimeParams

    @property
    def schedules(self) -> Profile:
        """The profile that `profile` names."""
        return getattr(self.profiles, self.profile)

    def folder(self, dataset: str) -> Folder:
        return getattr(self.datasets, dataset)

    def root(self, dataset: str, project: Path) -> Path:
        """The folder from which a dataset's clips are named: its own, or that of its CSV."""
        path = self.folder(dataset).under(project)
        return path.parent if path.is_file() else path

    def window_s(self, dataset: str) -> float | None:
        """The length of a window if the dataset is untrimmed."""
        custom = dataset == "custom" and self.datasets.custom.untrimmed
        untrimmed = custom or dataset in ("ucf_crime", "shanghaitech")
        return self.untrimmed.window_s if untrimmed else None

    @property
    def keyframes_in_use(self) -> KeyframesParams:
        return self.keyframes.thinned(self.window_s(self.dataset))


def _describe(error: Any) -> str:
    name = ".".join(map(str, error["loc"])) or "the file"
    if error["type"] == "missing":
        return f"{name} is missing"
    if error["type"] == "extra_forbidden":
        block: Any = Params
        for part in error["loc"][:-1]:
            block = block.model_fields[part].annotation
        problem = f"no such setting; allowed here: {', '.join(block.model_fields)}"
    elif error["type"] == "model_type":
        problem = "should be a block of settings"
    else:
        problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name} = {error['input']!r}: {problem}"


def load_params(path: Path) -> Params:
    """Read and check a parameter file. Every wrong value is named in one error."""
    try:
        # The parser that DVC uses, so that both read 1e-4 as a number.
        return Params.model_validate(YAML(typ="safe").load(path))
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        lines = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise InputError(f"wrong settings in {path}:{lines}") from None
