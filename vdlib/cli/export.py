"""`vd export`: what it does with its detector, and prints."""

from pathlib import Path

from vdlib.detector.api import Detector
from vdlib.detector.regions import in_pixels
from vdlib.progress import say


def export(detector: Detector, output: Path) -> None:
    say(f"Exporting {detector.card.model} and checking the result, which takes a while.")
    detector.export(output)
    say(f"Wrote {output}")
    size_px = detector.card.preparation.decode_size_px
    say(f"It takes frames that FFmpeg has scaled to {size_px}x{size_px}; see docs/export.md.")
    if any(map(in_pixels, detector.ignore)):
        say("A region is in pixels, so it also takes the input source_size; see docs/export.md.")
