"""`vd matrix`: train on each dataset, and test on all of them."""

from collections.abc import Sequence

from vdlib.cli.experiments import check_overrides, finish, plan, resolve, say_how_to_report
from vdlib.cli.output import print_table, say, with_interval
from vdlib.cli.project import Run, open_project
from vdlib.errors import InputError
from vdlib.report.table import LABELS, Number, Row, Table, show
from vdlib.stats.metrics import LOWER_IS_BETTER
from vdlib.stats.results import DECIMALS, Result


def _tests(dataset: str, run: Run) -> Result:
    """By dataset, what a run was tested on: its size, and the intervals of its `models`."""
    own = run.metrics("bootstrap")
    return run.metrics("transfer")["datasets"] | {dataset: own | {"models": own["intervals"]}}


def _cell(tests: dict[str, Result], source: str, target: str, model: str, metric: str) -> Number:
    test = tests[source][target]
    result, native = (tests[name][target]["models"][model][metric] for name in (source, target))
    value, drop = with_interval(result["estimate"], result["by_group"]), None
    if source != target and None not in (result["estimate"], native["estimate"]):
        worse, better = (native, result) if metric in LOWER_IS_BETTER else (result, native)
        drop = round(better["estimate"] - worse["estimate"], DECIMALS)
    below = "held out" if source == target else f"drop {show(drop)}"
    parts = {**value.parts, " drop": drop, " clips": test["clips"], " groups": test["groups"]}
    return Number(f"{value}{' *' * test['unreliable']}\n{below}", parts)


def _rows(tests: dict[str, Result], model: str, metric: str) -> list[Row]:
    return [
        {"Trained on": source}
        | {f"Tested on {target}": _cell(tests, source, target, model, metric) for target in tests}
        for source in tests
    ]


def run_matrix(datasets: Sequence[str], overrides: Sequence[str], metric: str) -> list[Table]:
    if len(datasets) < 2 or len(set(datasets)) < len(datasets):
        raise InputError("give two or more datasets, each once, as in `vd matrix scfd hockey`")
    check_overrides(overrides, reserved=["dataset", "transfer"])
    with open_project() as repo:
        params = resolve(overrides)
        known = type(params.datasets).model_fields
        if unknown := [name for name in datasets if name not in known]:
            raise InputError(f"{unknown[0]!r} is no dataset: should be one of {', '.join(known)}")
        planned = {}
        for name in datasets:
            others = ",".join(sorted(set(datasets) - {name}))
            settings = [*overrides, f"dataset={name}", f"transfer=[{others}]"]
            planned[name] = plan(f"matrix-{name}", settings)
        runs = {name: finish(repo, experiment) for name, experiment in planned.items()}
        tests = {name: _tests(name, run) for name, run in runs.items()}
    notes = [
        f"Intervals are {100 * params.bootstrap.confidence:g}%, by group. The drop is how much "
        "worse a cell is than training on its column's dataset.",
        "The diagonal tests only held-out clips, whereas the other cells test all of a dataset's.",
        *runs[datasets[0]].cautions(),
    ]
    if any(test["unreliable"] for row in tests.values() for test in row.values()):
        notes.append("* Too few groups for a reliable interval.")
    if overrides:
        notes.append(f"Changed from params.yaml: {' '.join(overrides)}")
    tables = []
    for model in params.models:
        title, rows = f"{model}: {LABELS[metric]}, mean over seeds", _rows(tests, model, metric)
        tables.append(Table(f"matrix-{metric}-{model}", title, rows, "\n".join(notes)))
        # Each saved table stands alone, but the terminal needs the notes once.
        print_table(Table("", title, rows))
    say("\n".join(notes))
    say_how_to_report(runs.values())
    return tables
