"""`vd calibrate`: what it does with its detector, and prints."""

import shlex
from collections.abc import Sequence
from math import ceil
from pathlib import Path

from vdlib.cli.scan import prepare_scan_options
from vdlib.detector.api import Detector
from vdlib.detector.calibrate import compute_required_hours
from vdlib.detector.regions import region_text
from vdlib.detector.results import timecode
from vdlib.progress import say
from vdlib.text import printable


def calibrate(
    detector: Detector,
    sources: Sequence[str],
    per_hour: float,
    output: Path | None,
    duration_s: float | None,
    resume: bool,
) -> bool:
    found = detector.calibrate(
        sources, per_hour, duration_s=duration_s, **prepare_scan_options(resume)
    )
    for source, problem in found.problems:
        say(printable(f"Not seen: {source}: {problem}"))
    print(f"Threshold: {found.threshold:g} (the model's is {detector.threshold:.4g})")
    print(
        f"False alarms at it: {found.alarms} in {timecode(found.hours * 3600)}, so at most "
        f"{found.most_per_hour:.1f} an hour on footage like this (95% bound)."
    )
    if per_hour and found.hours < (required_hours := compute_required_hours(per_hour)):
        print(
            f"This is the evaluated threshold: to calibrate a rate of {per_hour:g} takes "
            f"{timecode(ceil(3600 * required_hours))} or more."
        )
    if found.found is not None:
        print(f"Of the model's violent validation clips, {found.found:.0%} reach it.")
    if output:
        detector.save(output, found.threshold)
        print(f"Use it with: vd scan --model {shlex.quote(str(output))}")
    else:
        regions = "".join(f" --ignore {region_text(region)}" for region in detector.ignore)
        print(f"Use it with --threshold {found.threshold:g}{regions}, or keep it with --output.")
    return not found.problems
