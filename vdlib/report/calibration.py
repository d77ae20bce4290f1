"""Whether scores can be read as probabilities."""

import textwrap
from collections.abc import Mapping

import pandas as pd

from vdlib.report.comparison import interval_note
from vdlib.report.figure import COLOURS, MUTED, RULE, Figure, panels, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import LABELS, Row, Table, estimate, number, plain
from vdlib.stats.metrics import BINS, Reliability, reliability
from vdlib.stats.results import DECIMALS

_COLUMNS = 4


def _diagrams(pooled: Mapping[str, Reliability]) -> Figure:
    grid = panels(len(pooled), _COLUMNS, 1.8, 2.1)
    for index, (axes, (model, bins)) in enumerate(zip(grid, pooled.items(), strict=True)):
        middles, heights = bins.low + 0.5 / BINS, bins.count / bins.count.sum()
        axes.bar(middles, heights, 0.9 / BINS, color=RULE)
        for x, count in zip(middles, bins.count, strict=True):
            axes.text(x, 1.05, str(count), ha="center", rotation=90, size=7, color=MUTED)
        axes.plot((0, 1), (0, 1), color=MUTED, linewidth=0.7)
        axes.plot(bins.mean_score, bins.violent_share, "o-", color=COLOURS[0], markersize=4)
        axes.spines.left.set_bounds(-0.03, 1)
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.22), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        axes.set_title(textwrap.fill(model, 22), y=1)
        axes.set_ylabel("Share that is violent" if index % _COLUMNS == 0 else "")
        axes.set_xlabel("Mean score" if index >= len(grid) - _COLUMNS else "")
    note = (
        "Calibrated scores lie on the diagonal. A bar is its bin's share of the scores, and the "
        "number on top their count: one for each clip and seed."
    )
    return Figure("reliability", "Reliability", to_svg(grid[0]), note)


def calibration(inputs: Inputs) -> Blocks:
    bootstrap = inputs.metrics["bootstrap"]
    scores = bootstrap["intervals"]
    tested = {model: pd.concat(by_seed.values()) for model, by_seed in inputs.test.items()}
    pooled = {model: reliability(own["label"], own["score"]) for model, own in tested.items()}
    yield (
        "Whether a score can be read as a probability: the clean test split in "
        f"{BINS} bins of equal width, pooled over folds and seeds."
    )
    if "motion" in pooled:
        yield "`motion` is the only model whose scores are calibrated on validation."
    yield _diagrams(pooled)
    rows: list[Row] = [
        {
            "Model": model,
            **estimate(scores[model]["brier"], LABELS["brier"]),
            "Brier score of a constant": plain(round(bins.constant_brier, DECIMALS)),
            LABELS["log_loss"]: number(scores[model]["log_loss"], "estimate"),
            "Expected calibration error": plain(round(bins.error, DECIMALS)),
        }
        for model, bins in pooled.items()
    ]
    note = (
        "Lower is better. The constant always says the share of test clips that are violent. "
        "With few clips in a bin, chance alone gives some calibration error. "
    )
    yield Table("calibration", "Scores as probabilities", rows, note + interval_note(bootstrap))
