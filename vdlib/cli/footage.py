"""The commands that apply a model, and their options. As in `main`, work is imported late."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vdlib.cli.parsing import StrictTyper
from vdlib.cli.streams import guard_standard_streams
from vdlib.detector.writing import CHECKPOINT, ONNX_EXPORT, REVIEW_PAGE, check_writable
from vdlib.errors import InputError
from vdlib.startup import resume_garbage_collection, suspend_garbage_collection

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

app = StrictTyper()

_REPLACEABLE_TYPES = {".html": REVIEW_PAGE, ".onnx": ONNX_EXPORT, ".safetensors": CHECKPOINT}

Level = StrEnum("Level", ["low", "medium", "high"])
Device = StrEnum("Device", ["auto", "cpu", "cuda"])

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE|FOLDER|URL|CAMERA...", help="A camera is 0, /dev/video0 or camera:NAME."
    ),
]
Model = Annotated[
    Path | None,
    typer.Option(metavar="CHECKPOINT", help="One that dvc repro or vd calibrate wrote."),
]
Sensitivity = Annotated[
    Level | None,
    typer.Option(case_sensitive=False, help="Higher finds more, and raises more false alarms."),
]
Threshold = Annotated[float | None, typer.Option(help="From 0 to 1, in place of a sensitivity.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LEFT,TOP,RIGHT,BOTTOM",
        help="A region, in pixels or in shares of the picture; may be repeated.",
    ),
]
Where = Annotated[Device, typer.Option(case_sensitive=False, help="Where the network runs.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Scan on a Ray cluster; local is this machine's GPUs."),
]
Duration = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Watch live sources for this long.")
]
Resume = Annotated[
    bool, typer.Option(help="Keep the scores, and use those that an earlier scan kept.")
]


def _detector(
    model: Path | None,
    sensitivity: Level | None,
    threshold: float | None,
    ignore: list[str] | None,
    device: Device,
    cluster: str | None = None,
) -> "Detector":
    suspend_garbage_collection()
    try:
        from vdlib.detector.api import load_detector

        level = sensitivity and sensitivity.value
        return load_detector(
            model,
            sensitivity=level,
            threshold=threshold,
            ignore=ignore or [],
            device=device.value,
            cluster=cluster,
        )
    finally:
        resume_garbage_collection()


def _check_output(name: str, path: Path | None, suffix: str | None) -> None:
    """A file with that ending, or else a folder. A source must not be taken for either."""
    if path is None:
        return
    if re.match(r"[a-z][a-z0-9+]+:/", path.as_posix(), re.IGNORECASE):
        raise InputError(f"{name} is an address: should be a place to write, before the sources")
    if suffix is None:
        if path.is_file():
            raise InputError(f"{name} is {path}, a file: should be a folder to write in")
        path /= "file"
    elif path.suffix.lower() != suffix:
        raise InputError(f"{name} is {path}: should be the name of a {suffix} file to write")
    # Checked now, and not after hours of scanning.
    check_writable(path, replaces=_REPLACEABLE_TYPES.get(suffix or ""))


@app.command()
def scan(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line for each source.")] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="List the events; - prints the list.")
    ] = None,
    subtitles: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write NAME.vd.srt for each recording.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page for a reviewer.")
    ] = None,
    clips: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save the events, with a CSV to label.")
    ] = None,
    model: Model = None,
    sensitivity: Sensitivity = None,
    threshold: Threshold = None,
    ignore: Ignore = None,
    duration: Duration = None,
    resume: Resume = True,
    device: Where = Device.auto,
    cluster: Cluster = None,
) -> None:
    """Find the moments to look at in videos and on live cameras.

    The exit code is 0 if all of the footage was seen, with or without events, and otherwise 1.
    """
    if str(csv) != "-":
        _check_output("--csv", csv, ".csv")
    elif as_json:
        raise InputError("--json and --csv - would both be printed; give --csv a file")
    _check_output("--report", report, ".html")
    _check_output("--subtitles", subtitles, None)
    _check_output("--clips", clips, None)
    detector = _detector(model, sensitivity, threshold, ignore, device, cluster)
    from vdlib.cli.scan import Outputs, scan

    outputs = Outputs(as_json, csv, subtitles, clips, report)
    with guard_standard_streams() as stdout:
        if not scan(detector, sources, outputs, duration, resume, stdout):
            raise typer.Exit(1)


@app.command()
def calibrate(
    sources: Sources,
    per_hour: Annotated[float, typer.Option(help="The false alarms an hour to allow.")] = 1,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.safetensors", help="Save the model with the threshold."
        ),
    ] = None,
    model: Model = None,
    ignore: Ignore = None,
    duration: Duration = None,
    resume: Resume = True,
    device: Where = Device.auto,
) -> None:
    """Set a threshold from a camera's ordinary footage."""
    _check_output("--output", output, ".safetensors")
    detector = _detector(model, None, None, ignore, device)
    if output:
        check_writable(output, [detector.path])
    from vdlib.cli.calibrate import calibrate

    with guard_standard_streams():
        if not calibrate(detector, sources, per_hour, output, duration, resume):
            raise typer.Exit(1)


@app.command()
def explain(
    video: Annotated[str, typer.Argument(metavar="VIDEO", help="A file, or its URL.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE.mp4", help="By default NAME.explained.mp4, here."
        ),
    ] = None,
    model: Model = None,
    sensitivity: Sensitivity = None,
    threshold: Threshold = None,
    ignore: Ignore = None,
    resume: Resume = True,
    device: Where = Device.auto,
) -> None:
    """Write a video with the heat map and the score drawn on it."""
    _check_output("--output", output, ".mp4")
    detector = _detector(model, sensitivity, threshold, ignore, device)
    from vdlib.cli.scan import explain

    with guard_standard_streams():
        if not explain(detector, video, output, resume):
            raise typer.Exit(1)


@app.command()
def export(
    output: Annotated[Path, typer.Argument(metavar="[FILE.onnx]")] = Path("vdlib.onnx"),
    model: Model = None,
    sensitivity: Sensitivity = None,
    threshold: Threshold = None,
    ignore: Ignore = None,
) -> None:
    """Write the model as ONNX, with its preparation and threshold."""
    _check_output("the output", output, ".onnx")
    detector = _detector(model, sensitivity, threshold, ignore, Device.cpu)
    from vdlib.cli.export import export

    export(detector, output)
