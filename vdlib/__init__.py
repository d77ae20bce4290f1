"""Violence detection in video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# A literal list, since type checkers do not evaluate expressions.
__all__ = [
    "Calibration",
    "Detector",
    "Event",
    "Excerpt",
    "InputError",
    "Moment",
    "Notice",
    "Problem",
    "Review",
    "Scan",
    "Video",
    "VideoError",
    "VideoWarning",
    "init_study",
    "iter_frames",
    "load_checkpoint",
    "load_detector",
    "read_video",
    "save_clips",
    "to_srt",
    "write_report",
]

_NAMES_BY_MODULE = {
    "cli.init": ["init_study"],
    "detector.api": ["Detector", "load_detector"],
    "detector.calibrate": ["Calibration"],
    "detector.labelling": ["save_clips"],
    "detector.results": ["Event", "Excerpt", "Moment", "Notice", "Problem", "Scan"],
    "detector.subtitles": ["to_srt"],
    "errors": ["InputError", "VideoError", "VideoWarning"],
    "models.checkpoint": ["load_checkpoint"],
    "report.review.page": ["Review", "write_report"],
    "video": ["Video", "iter_frames", "read_video"],
}

if TYPE_CHECKING:
    from vdlib.cli.init import init_study
    from vdlib.detector.api import Detector, load_detector
    from vdlib.detector.calibrate import Calibration
    from vdlib.detector.labelling import save_clips
    from vdlib.detector.results import Event, Excerpt, Moment, Notice, Problem, Scan
    from vdlib.detector.subtitles import to_srt
    from vdlib.errors import InputError, VideoError, VideoWarning
    from vdlib.models.checkpoint import load_checkpoint
    from vdlib.report.review.page import Review, write_report
    from vdlib.video import Video, iter_frames, read_video
else:
    # Hidden from type checkers, which would otherwise accept any misspelt attribute.
    def __getattr__(name: str) -> Any:
        # Imported on first use, so that code which reads no video does not load FFmpeg.
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"vdlib.{module}"), name)
        raise AttributeError(f"module 'vdlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
