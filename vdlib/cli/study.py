"""`vd study`: one study, split by clip and by group, beside its published figures."""

from collections.abc import Sequence

from vdlib.cli.experiments import check_overrides, finish, plan, resolve, say_how_to_report
from vdlib.cli.output import print_table, with_interval
from vdlib.cli.project import Run, open_project
from vdlib.cli.protocols import PROTOCOLS, Protocol
from vdlib.params import Params
from vdlib.report.table import LABELS, Row, Table, number, plain

_PUBLISHED = "published"


def study_overrides(protocol: Protocol, overrides: Sequence[str]) -> list[str]:
    """The study's settings and models, then the user's, which win."""
    params = resolve([*protocol.settings, *overrides])
    # `transformer` already is the model of the budget that `frames` names.
    twin = f"transformer_{params.frames}"
    required = ["mil_transformer"] if params.window_s(params.dataset) else []
    models = ",".join(model for model in dict.fromkeys(protocol.models + required) if model != twin)
    return [*protocol.settings, f"models=[{models}]", *overrides]


def _figures(name: str, params: Params, runs: dict[str, Run], changed: str) -> Table:
    protocol = PROTOCOLS[name]
    tests = {by: run.metrics("bootstrap") for by, run in runs.items()}
    results = {by: run.metrics("models")["models"] for by, run in runs.items()}
    rows: list[Row] = []
    for model in params.models:
        if figures := protocol.published.get((params.dataset, model)):
            cells = {LABELS[m]: with_interval(figures.get(m)) for m in protocol.metrics}
            rows.append({"Model": model, "Figures": _PUBLISHED, "Val MCC": plain(None), **cells})
        for by, test in tests.items():
            val, own = results[by][model]["val"]["mcc"], test["intervals"][model]
            row: Row = {"Model": model, "Figures": f"ours, by {by}", "Val MCC": number(val, "mean")}
            for metric in protocol.metrics:
                row[LABELS[metric]] = with_interval(
                    own[metric]["estimate"], own[metric][f"by_{by}"]
                )
            rows.append(row)
    notes = [
        "By clip is how the study split, so a source can be on both sides; by group keeps "
        f"the known sources apart. Intervals are {100 * params.bootstrap.confidence:g}%.",
        *runs["group"].cautions(),
    ]
    for by, test in tests.items():
        few = ", too few for reliable intervals" * test["unreliable"]
        notes.append(
            f"By {by}, validation chose {test['chosen']}, and the test has {test['clips']} clips "
            f"in {test['groups']} groups{few}."
        )
    if name == "sampling" and "transformer" in params.models:
        notes.append(f"transformer has {params.frames} frames; choose a budget by Val MCC.")
    if changed:
        notes.append(f"Changed from the study's settings: {changed}")
    title = f"The {name} study on {params.dataset}: test figures, mean over seeds"
    return Table(f"{name}-{params.dataset}", title, rows, "\n".join(notes))


def _elsewhere(name: str, tested: str) -> Table:
    protocol = PROTOCOLS[name]
    rows: list[Row] = [
        {"Dataset": dataset, "Model": model, "Figures": _PUBLISHED}
        | {LABELS[metric]: plain(figures.get(metric), "g") for metric in protocol.metrics}
        for (dataset, model), figures in protocol.published.items()
        if dataset != tested
    ]
    title = "For orientation only: what the study published on other datasets, split by clip"
    return Table(f"{name}-{tested}-orientation", title, rows, protocol.caveat)


def run_study(name: str, overrides: Sequence[str]) -> list[Table]:
    check_overrides(overrides, reserved=["split.by"])
    with open_project() as repo:
        settings = study_overrides(PROTOCOLS[name], overrides)
        params = resolve(settings)
        planned = {
            by: plan(f"{name}-{params.dataset}-by-{by}", [*settings, f"split.by={by}"])
            for by in ("clip", "group")
        }
        runs = {by: finish(repo, experiment) for by, experiment in planned.items()}
        tables = [
            _figures(name, params, runs, " ".join(overrides)),
            _elsewhere(name, params.dataset),
        ]
    for table in tables:
        print_table(table)
    say_how_to_report(runs.values())
    return tables
