"""ROC and precision-recall curves, confusion matrices and training curves."""

import math
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.patches import Rectangle

from vdlib.report.figure import (
    COLOURS,
    INK,
    MUTED,
    Figure,
    legend_below,
    looks,
    panel,
    panels,
    to_svg,
)
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Row, Table, number, plain, show
from vdlib.stats.metrics import COUNTS, Floats, checked, counts_from_top

GRID = np.linspace(0, 1, 501)
_COLUMNS = 4


def mean_curves(by_seed: Mapping[str, pd.DataFrame]) -> dict[str, Floats]:
    """Recall over false-positive rate and precision over recall, on GRID, by the area's name.

    Each run has its own curve, because scores of different folds do not rank against each other.
    Empty where a fold holds one class, as the areas are then undefined.
    """
    roc, pr = [], []
    for run in by_seed.values():
        for _, fold in run.groupby("fold"):
            violent, score = checked(fold["label"], fold["score"])
            _, (tp,), (fp,) = counts_from_top(violent, score, np.ones((1, len(score))))
            if not (tp[-1] and fp[-1]):
                return {}
            roc.append(np.interp(GRID, np.append(0, fp / fp[-1]), np.append(0, tp / tp[-1])))
            pr.append((tp / (tp + fp))[np.searchsorted(tp / tp[-1], GRID)])
    return {"roc_auc": np.mean(roc, axis=0), "pr_auc": np.mean(pr, axis=0)}


def ranking(inputs: Inputs) -> Blocks:
    curves = {model: mean_curves(by_seed) for model, by_seed in inputs.test.items()}
    if not all(curves.values()):
        yield "There are no curves, because the test labels of a fold hold one class."
        return
    share = next(iter(inputs.test[inputs.featured].values()))["label"].mean()
    yield (
        "On the clean test split: the mean of each seed's and fold's own curve, with its area in "
        "brackets. The grey line is a guess."
    )
    for name, title, area, xlabel, ylabel, guess in [
        ("roc", "ROC curves", "roc_auc", "False-positive rate", "Recall", (0, 1)),
        (
            "precision_recall",
            "Precision-recall curves",
            "pr_auc",
            "Recall",
            "Precision",
            (share, share),
        ),
    ]:
        limits = (-0.02, 1.02)
        axes = panel(3.2, 3.0, xlabel=xlabel, ylabel=ylabel, xlim=limits, ylim=limits)
        axes.plot((0, 1), guess, color=MUTED, linewidth=0.7)
        for model, look in looks(curves).items():
            curve = curves[model][area]
            start = 0 if name == "roc" else curve[0]
            label = f"{model} ({show(inputs.models[model]['test'][area]['mean'])})"
            axes.plot([0, *GRID], [start, *curve], label=label, markersize=0, **look)
        legend_below(axes)
        yield Figure(name, title, to_svg(axes))


def _matrices(counts: Mapping[str, Mapping[str, float]]) -> Figure:
    # All on one pair of axes, which draws ten times faster than a pair for each.
    columns, rows = min(len(counts), _COLUMNS), math.ceil(len(counts) / _COLUMNS)
    axes = panel(
        1.65 * columns, 1.7 * rows, xlim=(-0.5, 3 * columns - 0.5), ylim=(3.5 * rows - 0.9, -0.9)
    )
    axes.axis("off")
    for index, (model, cells) in enumerate(counts.items()):
        left, top = 3 * (index % columns), 3.5 * (index // columns)
        axes.text(left + 1, top - 0.12, textwrap.fill(model, 18), ha="center", va="bottom")
        for y, (label, keys) in enumerate({"violent": ("tp", "fn"), "not": ("fp", "tn")}.items()):
            axes.text(
                left - 0.08,
                top + y + 0.5,
                label,
                ha="right",
                va="center",
                rotation=90,
                size=8,
                color=MUTED,
            )
            axes.text(left + y + 0.5, top + 2.08, label, ha="center", va="top", size=8, color=MUTED)
            for x, key in enumerate(keys):
                share = cells[key] / (sum(map(cells.__getitem__, keys)) or 1)
                colour = colormaps["Blues"](0.05 + 0.8 * share)
                axes.add_artist(Rectangle((left + x, top + y), 1, 1, color=colour, linewidth=0))
                ink, text = "white" if share > 0.65 else INK, f"{round(cells[key], 1):g}"
                axes.text(left + x + 0.5, top + y + 0.5, text, ha="center", va="center", color=ink)
    note = "Rows are the truth and columns the decision. The shade is the share of the row."
    return Figure("confusion", "Decisions against the truth", to_svg(axes), note)


def confusion(inputs: Inputs) -> Blocks:
    counts = {
        model: {
            count: round(float(np.mean([run[count] for run in result["test_by_seed"].values()])), 4)
            for count in COUNTS
        }
        for model, result in inputs.models.items()
    }
    yield "Clean test clips, as means over seeds. Every run decides by its own threshold."
    yield _matrices(counts)
    rows: list[Row] = [
        {"Model": model} | {count.upper(): plain(mean, ".1f") for count, mean in cells.items()}
        for model, cells in counts.items()
    ]
    yield Table("confusion", "Confusion counts", rows, "Means over seeds.", detail=True)


def _histories(inputs: Inputs, ylabel: str, colours: Mapping[str, str]) -> str:
    """A panel for each model, with a line for each run and each column of `colours`."""
    grid = panels(len(inputs.models), _COLUMNS, 1.8, 1.35)
    for index, (axes, (model, result)) in enumerate(zip(grid, inputs.models.items(), strict=True)):
        kept = {(run["seed"], run["fold"]): run["best_epoch"] for run in result["runs"]}
        for run, history in inputs.histories[model].groupby(["seed", "fold"]):
            epochs = history["epoch"].to_numpy()
            for column, colour in colours.items():
                # An undefined value is an empty field.
                values = pd.to_numeric(history[column], errors="coerce").to_numpy()
                marks = (epochs == kept[run]) & (column != "train_loss")
                axes.plot(
                    epochs,
                    values,
                    "o-",
                    color=colour,
                    linewidth=1,
                    markersize=4,
                    markevery=marks.tolist(),
                )
        axes.set_title(textwrap.fill(model, 22), y=1)
        axes.locator_params(axis="x", integer=True, nbins=4, min_n_ticks=1)
        axes.locator_params(axis="y", nbins=3)
        axes.set_ylabel(ylabel if index % _COLUMNS == 0 else "")
        axes.set_xlabel("Epoch" if index >= len(grid) - _COLUMNS else "")
    return to_svg(grid[0])


def training(inputs: Inputs) -> Blocks:
    yield "A line for each seed and fold, with a dot on the epoch that was kept."
    svg = _histories(inputs, "Loss", {"train_loss": COLOURS[4], "val_loss": COLOURS[0]})
    yield Figure("training_loss", "Loss", svg, "Training is orange and validation blue.")
    svg = _histories(inputs, "Composite", {"val": COLOURS[0]})
    yield Figure("training_composite", "Validation composite", svg)
    rows: list[Row] = [
        {
            "Model": model,
            "Seed": run["seed"],
            "Fold": run["fold"],
            "Epochs": run["epochs"],
            "Kept epoch": run["best_epoch"],
            "Threshold": number(run, "threshold"),
            "Converged": "yes" if run["converged"] else "no",
        }
        for model, result in inputs.models.items()
        for run in result["runs"]
    ]
    note = "A run whose best epoch was its last has not converged."
    yield Table("runs", "Training runs", rows, note, detail=True)
