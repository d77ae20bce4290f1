"""What the models cost, alone and against their accuracy."""

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from vdlib.report.figure import MUTED, RULE, Figure, legend_below, looks, panel, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import LABELS, Row, Table, number, plain, spreads

_RADAR = ("accuracy", "recall", "f1")
_FORWARD = {
    "Parameters": ("parameters", ",d"),
    "FP32 size (MB)": ("size_mb", ",.1f"),
    "Frames per clip": ("frames_per_clip", ".1f"),
    "GFLOPs": ("gflops", ",.2f"),
    "Forward (ms)": ("forward_ms", ",.1f"),
    "Clips per second": ("clips_per_s", ",.1f"),
    "Frames per second": ("frames_per_s", ",.1f"),
    "ms per frame": ("ms_per_frame", ",.2f"),
    "Peak memory (MB)": ("peak_memory_mb", ",.0f"),
}
_END_TO_END = {
    "File to score (ms)": ("file_to_score_ms", ",.1f"),
    "Decoding (ms)": ("decode_ms", ",.1f"),
    "Keyframe selection (ms)": ("selection_ms", ",.1f"),
    "Selection's share": ("selection_share", ".1%"),
    "Grad-CAM++ on top (ms)": ("explain_ms", ",.1f"),
}


def _times_ms(inputs: Inputs) -> dict[str, float]:
    return {
        model: inputs.efficiency["models"][model]["file_to_score_ms"] for model in inputs.models
    }


def radar(inputs: Inputs) -> Blocks:
    times_ms = _times_ms(inputs)
    speeds = {model: min(times_ms.values()) / time_ms for model, time_ms in times_ms.items()}
    # Clockwise from the top, and back to it.
    x, y = np.array([0, 1, 0, -1, 0]), np.array([1, 0, -1, 0, 1])
    side_in = 3.0 if len(speeds) < 8 else 4.4
    axes = panel(side_in, side_in, xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
    axes.axis("off")
    axes.plot([-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1], color=RULE, linewidth=0.8)
    for ring in (0.25, 0.5, 0.75, 1):
        axes.plot(ring * x, ring * y, color=RULE, linewidth=0.8)
        axes.text(ring / 2, -ring / 2, f"{ring:g}", size=7, color=MUTED, va="top", zorder=3)
    places = [("center", "bottom"), ("left", "center"), ("center", "top"), ("right", "center")]
    for i, label in enumerate([*map(LABELS.__getitem__, _RADAR), "Speed"]):
        axes.text(1.06 * x[i], 1.06 * y[i], label, ha=places[i][0], va=places[i][1])
    for model, look in looks(inputs.models).items():
        means = [inputs.models[model]["test"][metric]["mean"] for metric in _RADAR]
        reach = np.array([*means, speeds[model], means[0]], dtype=float)
        axes.plot(reach * x, reach * y, label=model, markersize=3, linewidth=1.2, **look)
    legend_below(axes, gap_in=0.1)
    note = "Test means over seeds. Speed is from file to score, as a share of the fastest model's."
    yield Figure("radar", "Accuracy, recall, F1 and speed", to_svg(axes), note)
    rows: list[Row] = [
        {"Model": model, **spreads(result["test"], _RADAR), "Speed": plain(round(speeds[model], 4))}
        for model, result in inputs.models.items()
    ]
    yield Table("radar", "The radar chart's values", rows, note, detail=True)


def _accuracy_against_speed(inputs: Inputs) -> Figure:
    rates = {model: 1000 / time_ms for model, time_ms in _times_ms(inputs).items()}
    low, high = min(rates.values()) / 1.6, max(rates.values()) * 1.6
    axes = panel(
        xlabel="Clips per second, file to score",
        ylabel="Test accuracy",
        xscale="log",
        xlim=(low, high),
    )
    for model, look in looks(inputs.models).items():
        accuracy = inputs.metrics["bootstrap"]["intervals"][model]["accuracy"]
        if bounds := accuracy["by_group"]:
            axes.vlines(rates[model], bounds["low"], bounds["high"], look["color"], linewidth=0.8)
        axes.plot(rates[model], accuracy["estimate"], label=model, linewidth=0, **look)
    # Plain numbers, as the default labels of a log axis are mathtext.
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    legend_below(axes)
    note = "Lines are the intervals by group."
    return Figure("accuracy_speed", "Accuracy against speed", to_svg(axes), note)


def speed(inputs: Inputs) -> Blocks:
    costs = inputs.efficiency
    machine = (
        f"Timed on {costs['processor']} ({costs['device']}, {costs['precision']}, "
        f"threads: {costs['threads']})."
    )
    yield f"{machine} Timings move between runs, and with whatever else the machine is doing."
    yield _accuracy_against_speed(inputs)
    for name, title, columns in [
        ("efficiency", "Size and forward pass", _FORWARD),
        ("file_to_score", "From file to score", _END_TO_END),
    ]:
        rows: list[Row] = [
            {"Model": model}
            | {label: number(costs["models"][model], *field) for label, field in columns.items()}
            for model in inputs.models
        ]
        yield Table(name, title, rows, machine)
