"""`vd compare`: refuse runs that cannot be paired, and say which of the rest differ."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from vdlib.cli.output import print_table, say, with_interval
from vdlib.cli.project import PREDICTIONS, Run, open_project, read_run
from vdlib.datasets.findings import describe_grouping, explain_guessed_groups
from vdlib.errors import InputError
from vdlib.params import load_params
from vdlib.report.table import LABELS, Row, Table, number, p_value
from vdlib.stats.compare import compare
from vdlib.stats.metrics import LOWER_IS_BETTER
from vdlib.stats.results import Result, json_text

_ASPECTS = {
    "sha256": "have other content",
    "label": "have another label",
    "place": "are on another side or fold of the split",
    "group": "are in another group",
}


def _clips(run: Run, predictions: pd.DataFrame) -> pd.DataFrame:
    """The `dataset` and `_ASPECTS` of each clip that the run was trained or evaluated on."""
    dataset = predictions["dataset"][predictions["split"] != "transfer"].iloc[0]
    manifest, splits = run.table("data/manifest.csv"), run.table("data/splits.csv")
    splits["place"] = splits["split"] + " of fold " + splits["fold"].astype(str)
    clips = splits.groupby("clip").agg({"place": ", ".join, "group": "first"})
    return clips.join(manifest[manifest["dataset"] == dataset].set_index("clip"))


def _mismatch(a: pd.DataFrame, b: pd.DataFrame) -> str | None:
    if (ours := a["dataset"].iloc[0]) != (theirs := b["dataset"].iloc[0]):
        return f"their datasets are {ours} and {theirs}"
    if len(alone := a.index.symmetric_difference(b.index)):
        return f"they hold {len(a)} and {len(b)} clips, and only one has {alone[0]}"
    for column, problem in _ASPECTS.items():
        if len(changed := a.index[a[column] != b[column]]):
            clip = changed[0]
            values = f" ({a[column][clip]}, against {b[column][clip]})" * (column != "sha256")
            return f"{len(changed)} of {len(a)} clips {problem}, such as {clip}{values}"
    return None


def _label(side: Result) -> str:
    return f"{side['run']} ({side['model']})"


def _verdict(comparison: Result, metric: str) -> str:
    a, b = _label(comparison["a"]), _label(comparison["b"])
    if comparison["p"] is None:
        return f"{a} cannot be tested against {b}: {comparison['different_reason']}."
    if comparison["different"] is False:
        return f"{a} cannot be told from {b}."
    higher = comparison["interval"]["low"] + comparison["interval"]["high"] > 0
    direction = "better" if higher != (metric in LOWER_IS_BETTER) else "worse"
    if comparison["different"] is None:
        reason = comparison["different_reason"]
        return f"No verdict: {a} scored {direction} than {b}, but {reason}."
    return f"{a} is {direction} than {b}."


def _row(comparison: Result) -> Row:
    return {
        **{side: _label(comparison[side]) for side in "ab"},
        **{f"Mean {side}": number(comparison[side], "mean") for side in "ab"},
        "a - b": with_interval(comparison["difference"], comparison["interval"]),
        "Holm p": p_value(comparison, "p_holm"),
    }


def _explain(result: Result) -> None:
    comparisons, metric = result["comparisons"], result["metric"]
    split = {"val": "validation", "test": "test"}[result["split"]]
    size = f"{result['clips']} clips in {result['groups']} groups"
    title = f"{LABELS[metric]} on {split}, mean over seeds; {size}"
    note = (
        f"Intervals are {100 * result['confidence']:g}%, from a jackknife over groups and the "
        "variance between seeds, Holm-corrected over the rows.\n"
    )
    if result["split"] == "val":
        note += "Tuned thresholds are cross-fitted by group, so means can differ from metrics/.\n"
    print_table(Table("compare", title, list(map(_row, comparisons)), note))
    for comparison in comparisons:
        say(_verdict(comparison, metric))
    say("")
    if any(comparison["different"] is False for comparison in comparisons):
        say("Runs that cannot be told apart may still differ by as much as their interval allows.")
    if result["unreliable"]:
        say(
            f"Unreliable: with {result['groups']} groups, too few, only a large difference shows. "
            "split.folds=5 evaluates on more."
        )
    if any(comparison[side]["seeds"] == 1 for comparison in comparisons for side in "ab"):
        say(
            "A run has one seed, so its intervals omit the seed variance. A verdict "
            "needs two or more `seeds`."
        )
    if left_out := ", ".join(map(_label, result["left_out"])):
        say(f"Left out, for want of a namesake: {left_out}. Name models with --model to pair them.")


def compare_revisions(
    revisions: Sequence[str], split: str, metric: str, models: Sequence[str], as_json: bool
) -> None:
    if len(revisions) < 2 or len(set(revisions)) < len(revisions):
        raise InputError(
            "give two or more runs, each once, as in `vd compare HEAD workspace`. "
            "The models of one run are compared in metrics/bootstrap.json."
        )
    with open_project() as repo:
        params = load_params(Path("params.yaml")).bootstrap
        runs = [read_run(repo, revision) for revision in revisions]
    predictions = {run.name: run.table(PREDICTIONS) for run in runs}
    first, *others = (_clips(run, predictions[run.name]) for run in runs)
    for name, clips in zip(revisions[1:], others, strict=True):
        if mismatch := _mismatch(first, clips):
            raise InputError(f"{revisions[0]} and {name} cannot be paired: {mismatch}")
    # The runs have the same groups, so the first run's audit describes them all.
    dataset = first["dataset"].iloc[0]
    findings = runs[0].read_audit()[dataset]
    result = compare(predictions, split, metric, models, params)
    text = json_text(result | {"grouping": describe_grouping(findings)})
    if as_json:
        print(text, end="")
        return
    _explain(json.loads(text))
    if findings["guessed"]:
        say(f"Guessed groups: {explain_guessed_groups(dataset, findings)}")
