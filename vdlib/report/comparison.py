"""The models against each other, with the bootstrap's intervals."""

from collections.abc import Mapping

from vdlib.report.answer import verdict
from vdlib.report.figure import COLOURS, INK, Figure, legend_below, panel_of_rows, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import (
    LABELS,
    Row,
    Table,
    estimate,
    interval,
    number,
    p_value,
    plain,
    spread,
    spreads,
)
from vdlib.stats.metrics import COUNTS, METRICS
from vdlib.stats.results import Result
from vdlib.stats.seeds import VALIDATION_METRICS

_OVER_SEEDS = "Mean ± standard deviation over seeds."


def forest(name: str, title: str, mccs: Mapping[str, Result]) -> Figure:
    """A row for each MCC, with its intervals by group and by clip."""
    axes = panel_of_rows(list(mccs), xlabel="MCC")
    for key, shift, colour in [("by_group", -0.1, COLOURS[0]), ("by_clip", 0.1, COLOURS[4])]:
        known = [(row, mcc[key]) for row, mcc in enumerate(mccs.values()) if mcc[key]]
        axes.hlines(
            [row + shift for row, _ in known],
            [bounds["low"] for _, bounds in known],
            [bounds["high"] for _, bounds in known],
            colors=colour,
            linewidth=3,
            label=key.replace("_", " "),
        )
    estimates = [mcc["estimate"] for mcc in mccs.values()]
    axes.plot(estimates, range(len(mccs)), "|", color=INK, markersize=14, markeredgewidth=2)
    legend_below(axes)
    return Figure(name, title, to_svg(axes), "The tick is the mean over seeds.")


def interval_note(bootstrap: Result) -> str:
    return (
        f"{bootstrap['confidence'] * 100:g}% intervals from {bootstrap['resamples']:,} resamples. "
        "The one by group is the main one; the one by clip takes clips of one source as "
        f"independent.{' With so few groups they are unreliable.' * bootstrap['unreliable']}"
    )


def _against_chosen(inputs: Inputs) -> Table:
    bootstrap = inputs.metrics["bootstrap"]
    rows: list[Row] = [
        {
            "Model": model,
            "MCC difference": number(rival, "mcc_difference", "+.3f"),
            "p": p_value(rival, "p"),
            "p, Holm": p_value(rival, "p_holm"),
            "Verdict": verdict(rival),
        }
        for model, rival in (bootstrap["against_chosen"] or {}).items()
    ]
    note = (
        f"A model's test MCC less that of {inputs.featured}, tested by the paired jackknife over "
        "groups, with the seed variance. Models that are not told apart may still differ."
    )
    return Table("against_chosen", f"Against {inputs.featured}", rows, note)


def _details(inputs: Inputs) -> Blocks:
    bootstrap = inputs.metrics["bootstrap"]
    rows: list[Row] = [
        {"Model": model, **spreads(result["val"], VALIDATION_METRICS)}
        for model, result in inputs.models.items()
    ]
    yield Table("validation_metrics", "All metrics on validation", rows, _OVER_SEEDS, detail=True)
    rows = [
        {
            "Model": model,
            "Seed": int(seed),
            **{LABELS[metric]: number(run, metric) for metric in METRICS},
            **{count.upper(): run[count] for count in COUNTS},
        }
        for model, result in inputs.models.items()
        for seed, run in result["test_by_seed"].items()
    ]
    yield Table("test_by_seed", "All metrics on test, by seed", rows, detail=True)
    rows = [
        {"Model": model, "Metric": LABELS[metric], **estimate(result, "Estimate")}
        | {"Undefined group draws": plain((result["by_group"] or {}).get("undefined_draws"), "d")}
        for model, by_metric in bootstrap["intervals"].items()
        for metric, result in by_metric.items()
    ]
    note = interval_note(bootstrap)
    yield Table("intervals", "Intervals of all test metrics", rows, note, detail=True)
    rows = [
        {"A": pair["a"], "B": pair["b"], "Seed": seed}
        | estimate(result, "MCC of A less B", "+.3f")
        | {"Jackknife": interval({"jackknife": None} | result, "jackknife")}
        for pair in bootstrap["mcc_differences"] or []
        for seed, result in ({"mean": pair["mean"]} | pair["by_seed"]).items()
    ]
    note += (
        " Only the mean's jackknife interval includes the seed variance and tests a difference."
        " They are not corrected for the number of pairs."
    )
    yield Table("mcc_differences", "Paired MCC differences, by seed", rows, note, detail=True)


def comparison(inputs: Inputs) -> Blocks:
    bootstrap = inputs.metrics["bootstrap"]
    mccs = {model: by_metric["mcc"] for model, by_metric in bootstrap["intervals"].items()}
    rows: list[Row] = [
        {
            "Model": model,
            **estimate(mccs[model], "Test MCC"),
            "Validation composite": spread(result["val"]["composite"]),
            "Chosen": "yes" if model == bootstrap["chosen"] else "",
        }
        for model, result in inputs.models.items()
    ]
    yield Table("comparison", "Test MCC of each model", rows, interval_note(bootstrap))
    yield forest("comparison", "Test MCC with its intervals", mccs)
    yield _against_chosen(inputs)
    rows = [
        {"Model": model, **spreads(result["test"], METRICS)}
        for model, result in inputs.models.items()
    ]
    yield Table("test_metrics", "All metrics on test", rows, _OVER_SEEDS)
    yield from _details(inputs)
