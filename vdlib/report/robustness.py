"""How the models hold up on perturbed clips and on other datasets."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from vdlib.datasets.findings import cautions
from vdlib.report.answer import listed
from vdlib.report.comparison import forest
from vdlib.report.figure import INK, Figure, panel_of_rows, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import LABELS, Number, Row, Table, estimate, number, show, spread
from vdlib.stats.metrics import METRICS
from vdlib.stats.results import Result
from vdlib.stats.seeds import BLANK_CONDITIONS, CLEAN, STUDY_CONDITIONS


def _effects(result: Result, cell: Callable[[Result, str, str], Number]) -> Row:
    row: Row = {}
    for metric in ("mcc", "g_mean", "recall"):
        label = LABELS[metric]
        row[label] = cell(result, metric, ".3f")
        row[f"{label} change"] = cell(result, f"{metric}_change", "+.3f")
        row[f"{label} change (%)"] = cell(result, f"{metric}_change_percent", "+.1f")
    return row | {
        "Extra false negatives": cell(result, "fn_rise", "+.1f"),
        "False alarms": cell(result, "false_alarms", ".3f"),
        "Verdicts changed": cell(result, "verdicts_changed", ".3f"),
    }


def _heat_map(results: Result, conditions: Sequence[str], key: str, signed: bool) -> str:
    """The mean of `key` for each model and condition: a change if `signed`, or else a share."""
    means = [[own[name][key]["mean"] for name in conditions] for own in results.values()]
    axes = panel_of_rows(list(results), 0.52 * len(conditions))
    values = np.array(means, dtype=float)
    # The scale has a floor, so that small changes look small.
    reach = float(np.nanmax(np.abs(values), initial=0.3)) if signed else 1
    colours, low, spec = ("RdBu", -reach, "+.2f") if signed else ("Reds", 0, ".2f")
    edges = np.arange(len(conditions) + 1) - 0.5, np.arange(len(results) + 1) - 0.5
    axes.pcolormesh(*edges, values, cmap=colours, vmin=low, vmax=reach, edgecolors="white")
    for y, row in enumerate(means):
        for x, mean in enumerate(row):
            ink = "white" if abs(mean or 0) > 0.65 * reach else INK
            axes.text(x, y, show(mean, spec), ha="center", va="center", size=8, color=ink)
    axes.set_xticks(range(len(conditions)), conditions, size=8)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_frame_on(False)
    axes.grid(False)
    return to_svg(axes)


def _worst(own: Result, families: Mapping[str, Sequence[str]]) -> Row:
    row: Row = {}
    for family, conditions in families.items():
        if not conditions:
            continue
        changes = {name: own[name]["mcc_change"] for name in conditions}
        # An undefined change could have been the worst, so it is not passed over.
        undefined = [name for name in conditions if changes[name]["mean"] is None]
        worst = undefined[0] if undefined else min(changes, key=lambda name: changes[name]["mean"])
        row[f"Worst {family} change"] = spread(changes[worst], "+.3f")
        row[f"Worst {family} condition"] = worst
    return row


def _overview(results: Result) -> Blocks:
    conditions = list(next(iter(results.values())))
    if blank := [name for name in conditions if name in BLANK_CONDITIONS]:
        yield (
            f"Under {listed(blank)} nothing violent is shown, so there is no MCC, and every clip "
            "that is called violent is a false alarm."
        )
    perturbed = [name for name in conditions if name not in (CLEAN, *BLANK_CONDITIONS)]
    if defined := [
        name
        for name in perturbed
        if any(own[name]["mcc_change"]["mean"] is not None for own in results.values())
    ]:
        svg = _heat_map(results, defined, "mcc_change", signed=True)
        yield Figure("robustness", "Change in MCC against clean", svg, "Means over seeds.")
        families = {
            "study": [name for name in perturbed if name in STUDY_CONDITIONS],
            "further": [name for name in perturbed if name not in STUDY_CONDITIONS],
        }
        rows: list[Row] = [{"Model": name} | _worst(own, families) for name, own in results.items()]
        note = "The lowest mean over seeds. " + " ".join(
            f"The {family} conditions: {', '.join(names)}."
            for family, names in families.items()
            if names
        )
        yield Table("robustness_worst", "Worst change in MCC against clean", rows, note)
    svg = _heat_map(results, conditions, "false_alarms", signed=False)
    note = "The share of non-violent clips that are called violent. Means over seeds."
    yield Figure("false_alarms", "False alarms", svg, note)


def robustness(inputs: Inputs) -> Blocks:
    results = inputs.metrics["robustness"]
    yield (
        "Test clips perturbed at inference only, with weights and thresholds unchanged. Each "
        "change is against the same seed's clean figure."
    )
    yield from _overview(results)
    cases = [(model, name, own[name]) for model, own in results.items() for name in own]
    rows: list[Row] = [
        {"Model": model, "Condition": condition}
        | _effects(result, lambda own, key, spec: spread(own[key], spec))
        for model, condition, result in cases
    ]
    note = (
        "Mean ± standard deviation over seeds. False alarms are a share of the non-violent clips, "
        "and changed verdicts of all clips."
    )
    yield Table("robustness", "All figures by condition", rows, note, len(results) > 1)
    rows = [
        {"Model": model, "Condition": condition, "Seed": int(seed), **_effects(run, number)}
        for model, condition, result in cases
        for seed, run in result["by_seed"].items()
    ]
    yield Table("robustness_by_seed", "All figures by condition and seed", rows, detail=True)


def transfer(inputs: Inputs) -> Blocks:
    source, targets = (inputs.metrics["transfer"][key] for key in ("trained_on", "datasets"))
    if not targets:
        yield "No other dataset was tested. To test on one, name it in the parameter `transfer`."
        return
    yield f"Trained on `{source}` and tested elsewhere, with weights and thresholds unchanged."
    for name, target in targets.items():
        flag = ", too few for reliable intervals" if target["unreliable"] else ""
        yield f"`{name}` has {target['clips']:,} clips in {target['groups']:,} groups{flag}."
        yield from (text for _, text in cautions(name, inputs.audit[name]))
    cases: list[tuple[Row, Result]] = [
        ({"Model": model, "Trained on": source, "Tested on": name}, result)
        for name, target in targets.items()
        for model, result in target["models"].items()
    ]
    rows: list[Row] = [
        names
        | estimate(result["mcc"], "MCC")
        | {"MCC change": number(result, "mcc_change", "+.3f")}
        | {LABELS[key]: number(result[key], "estimate") for key in ("accuracy", "f1", "roc_auc")}
        for names, result in cases
    ]
    yield Table("transfer", "Transfer", rows, f"The change is against the test MCC on {source}.")
    for name, target in targets.items():
        mccs = {model: result["mcc"] for model, result in target["models"].items()}
        yield forest(f"transfer_{name}", f"MCC on {name}", mccs)
    rows = [
        names | {"Metric": LABELS[metric]} | estimate(result[metric], "Estimate")
        for names, result in cases
        for metric in METRICS
        if metric in result
    ]
    yield Table("transfer_intervals", "Intervals of all transfer metrics", rows, detail=True)
