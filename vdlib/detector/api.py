"""A checkpoint with its threshold and mask, and all that can be done with it."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from vdlib.arguments import (
    ADDRESS,
    BOOLEAN,
    PATH,
    SOURCE,
    ArgumentType,
    PathArgument,
    SourceArgument,
    Validator,
    require_choice,
    require_items,
    require_number,
    validate_arguments,
)
from vdlib.cluster import wants_gpus
from vdlib.detector.analysis import prepare_window, score_window
from vdlib.detector.events import Scored
from vdlib.detector.follow import follow_sources
from vdlib.detector.points import SENSITIVITIES, get_evaluated_threshold, threshold_at
from vdlib.detector.regions import Region, mask_of, region_of
from vdlib.detector.results import Notice, Scan
from vdlib.detector.scorer import Scorer
from vdlib.detector.sources import Source
from vdlib.detector.windows import Window
from vdlib.detector.writing import CHECKPOINT, writing
from vdlib.digest import digest, file_digest, get_library_versions, sources_digest
from vdlib.errors import InputError, VideoError
from vdlib.models.checkpoint import Card, save_checkpoint
from vdlib.params import RuntimeParams
from vdlib.runtime import quiet_runtime
from vdlib.video.versions import get_decoder_versions

if TYPE_CHECKING:
    from vdlib.detector.calibrate import Calibration

WEIGHTS = Path(__file__).parent.parent / "weights" / "motion.safetensors"
DAY_S = 86_400  # the longest that a live source is watched where all its scores are needed

# scikit-learn and scipy cluster the keyframes.
_SCORING_LIBRARIES = (
    "numpy",
    "onnx",
    "onnxruntime",
    "scikit-learn",
    "scipy",
    "timm",
    "torch",
    "torchvision",
)
_SOURCES = require_items(SOURCE)
_THRESHOLD = require_number("a number from 0 to 1", lambda value: 0 <= value <= 1)
_RATE = require_number(
    "0, or a number of false alarms from 0.000001", lambda value: value == 0 or 1e-6 <= value < inf
)
_REGIONS = ArgumentType(
    "a str or an iterable of regions, each a str or four numbers",
    lambda value: isinstance(value, Iterable) and not isinstance(value, bytes),
)
_SCAN_OPTIONS: dict[str, Validator] = {
    "duration_s": require_number("a number of seconds above 0", lambda value: 0 < value < inf),
    "saved": PATH,
    "progress": BOOLEAN,
    "skip": require_items(PATH),
}


@dataclass(frozen=True)
class Detector:
    path: Path
    threshold: float
    ignore: tuple[Region, ...]
    scorer: Scorer = field(repr=False)
    checksum: str = field(repr=False)
    cluster: str | None = None  # the address of the one that scans recordings
    cluster_gpus: bool = False

    @property
    def card(self) -> Card:
        return self.scorer.card

    @property
    def window_s(self) -> float:
        return self.card.window_s

    @cached_property
    def fingerprint(self) -> str:
        """Of all but the video that a window's score depends on."""
        packages = "clips", "detector", "explain", "models", "training", "video"
        code = sources_digest(
            "runtime.py", "video_files.py", *(f"{name}/**/*.py" for name in packages)
        )
        versions = get_library_versions(*_SCORING_LIBRARIES), get_decoder_versions()
        on_gpu = self.cluster_gpus if self.cluster else self.scorer.runtime.cuda
        return digest(self.checksum, self.ignore, on_gpu, code, versions)

    def mask(self, size: tuple[int, int]) -> NDArray[np.bool_]:
        """What to ignore in the frames of a source that shows `size` (height, width)."""
        return mask_of(self.ignore, size, self.card.preparation.decode_size_px)

    def prepare(self, window: Window, mask: NDArray[np.bool_]) -> tuple[list[float], Tensor]:
        """The times of the frames that the network is to see, and their pixels."""
        return prepare_window(self, window, mask)

    def score(self, window: Window, mask: NDArray[np.bool_]) -> Scored:
        """Of a window whose frames are `decode_size_px` square."""
        return score_window(self, window, mask)

    @validate_arguments(sources=_SOURCES, footage=BOOLEAN, **_SCAN_OPTIONS)
    def follow(
        self,
        sources: SourceArgument | Iterable[SourceArgument],
        *,
        duration_s: float | None = None,
        saved: PathArgument | None = None,
        progress: bool = False,
        skip: PathArgument | Iterable[PathArgument] = (),
        footage: bool = False,
    ) -> Generator[Notice | Scan, None, None]:
        """Scan files, folders, addresses and cameras, and yield what is found as it is found.

        Recordings are scanned in turn, and their scores are kept in the folder `saved`. Live
        sources are watched meanwhile, for `duration_s` or until Ctrl-C; with `footage`, their
        events end with an excerpt. A source that cannot be read gives a `Scan` with problems.
        Folders in `skip` are left out of the folders that hold them.
        """
        return follow_sources(
            self,
            list(cast(Iterable[Source], sources)),
            duration_s,
            Path(saved) if saved else None,
            footage,
            progress,
            list(map(Path, cast(Iterable[Source], skip))),
        )

    @validate_arguments(sources=_SOURCES, **_SCAN_OPTIONS)
    def scan_all(
        self,
        sources: SourceArgument | Iterable[SourceArgument],
        *,
        duration_s: float | None = None,
        saved: PathArgument | None = None,
        progress: bool = False,
        skip: PathArgument | Iterable[PathArgument] = (),
    ) -> list[Scan]:
        """As `follow`, but only the finished scans."""
        results = self.follow(
            sources, duration_s=duration_s, saved=saved, progress=progress, skip=skip
        )
        return [result for result in results if isinstance(result, Scan)]

    @validate_arguments(source=SOURCE, **_SCAN_OPTIONS)
    def scan(
        self,
        source: SourceArgument,
        *,
        duration_s: float | None = None,
        saved: PathArgument | None = None,
        progress: bool = False,
        skip: PathArgument | Iterable[PathArgument] = (),
    ) -> Scan:
        """One video or camera. Raises VideoError if none of it could be looked at."""
        scans = self.scan_all(
            source, duration_s=duration_s, saved=saved, progress=progress, skip=skip
        )
        if len(scans) != 1:
            raise InputError(f"{source} holds {len(scans)} videos; `scan_all` takes a folder")
        if scans[0].score is None:
            cause = "; ".join(map(str, scans[0].problems))
            raise VideoError(f"Cannot read {scans[0].source}: {cause}.", cause)
        return scans[0]

    @validate_arguments(sources=_SOURCES, per_hour=_RATE, **_SCAN_OPTIONS)
    def calibrate(
        self,
        sources: SourceArgument | Iterable[SourceArgument],
        per_hour: float,
        *,
        duration_s: float | None = None,
        saved: PathArgument | None = None,
        progress: bool = False,
        skip: PathArgument | Iterable[PathArgument] = (),
    ) -> "Calibration":
        """The threshold at which this ordinary footage gives at most `per_hour` false alarms.

        Raises InputError if that takes a higher threshold than the evaluated one, and either the
        footage is too short to measure the rate or most validation fights would be missed.
        """
        from vdlib.detector.calibrate import calibration

        duration_s = duration_s or DAY_S
        scans = self.scan_all(
            sources, duration_s=duration_s, saved=saved, progress=progress, skip=skip
        )
        return calibration(scans, per_hour, self.card)

    @validate_arguments(video=SOURCE, output=PATH, **_SCAN_OPTIONS)
    def explain(
        self,
        video: PathArgument,
        output: PathArgument,
        *,
        duration_s: float | None = None,
        saved: PathArgument | None = None,
        progress: bool = False,
        skip: PathArgument | Iterable[PathArgument] = (),
    ) -> Scan:
        """Write a video with the heat map and the score drawn on it."""
        from vdlib.detector.drawing.video import explain_video

        return explain_video(
            self,
            cast(Source, video),
            Path(output),
            duration_s=duration_s,
            saved=saved,
            progress=progress,
            skip=skip,
        )

    @validate_arguments(output=PATH)
    def export(self, output: PathArgument) -> None:
        """Write an ONNX file that goes from a window's frames to its score and verdict."""
        from vdlib.detector.export.write import export_onnx

        export_onnx(self, Path(output))

    @validate_arguments(output=PATH, threshold=_THRESHOLD)
    def save(self, output: PathArgument, threshold: float | None = None) -> None:
        """Write a checkpoint that has this mask, and this threshold or the one given."""
        threshold = self.threshold if threshold is None else threshold
        card = replace(
            self.card,
            threshold=threshold,
            evaluated_threshold=get_evaluated_threshold(self.card),
            ignore=self.ignore,
        )
        with writing(Path(output), [self.path], CHECKPOINT) as draft:
            save_checkpoint(draft, self.scorer.network, card)


@validate_arguments(
    path=PATH,
    sensitivity=require_choice(*SENSITIVITIES),
    threshold=_THRESHOLD,
    ignore=_REGIONS,
    device=require_choice("auto", "cpu", "cuda"),
    cluster=ADDRESS,
)
def load_detector(
    path: PathArgument | None = None,
    *,
    sensitivity: str | None = None,
    threshold: float | None = None,
    ignore: Iterable[str | Sequence[float]] = (),
    device: str = "auto",
    cluster: str | None = None,
) -> Detector:
    """The model that comes with vdlib, or any checkpoint that the pipeline wrote.

    `ignore` adds regions (left, top, right, bottom) to those that the checkpoint has. With
    `cluster`, the address of a Ray cluster, recordings are scanned on its nodes.
    """
    if threshold is not None and sensitivity is not None:
        raise InputError("give a threshold or a sensitivity, not both")
    ignore = [ignore] if isinstance(ignore, str) else ignore
    regions, path = list(map(region_of, ignore)), WEIGHTS if path is None else Path(path)
    if gpus := bool(cluster and wants_gpus(cluster, device)):
        device = "auto"  # this machine need not have one
    settings = RuntimeParams.model_validate(
        {"device": device, "precision": "auto", "workers": "auto"}
    )
    scorer = Scorer.load(path, quiet_runtime(settings, scoring=True)).for_many()
    if threshold is None:
        threshold = threshold_at(scorer.card, sensitivity or "medium")
    regions = list(dict.fromkeys([*scorer.card.ignore, *regions]))
    return Detector(
        path, threshold, tuple(regions), scorer, file_digest(path), cluster or None, gpus
    )
