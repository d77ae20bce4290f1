"""What was found in the data: files left out, copies, cameras and shortcuts."""

from collections.abc import Iterator

from vdlib.datasets.findings import describe_grouping, left_out
from vdlib.datasets.split import leaking_groups
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Row, Table, plain

_UNFOLDED = 12


def _table(name: str, title: str, rows: list[Row], note: str = "") -> Table:
    return Table(name, title, rows, note, detail=len(rows) > _UNFOLDED)


def _trouble(inputs: Inputs) -> Iterator[tuple[str, str, str, str]]:
    for row in inputs.problems.itertuples():
        yield row.dataset, row.clip, "used in part" if row.kept else "left out", row.cause
    for name, findings in inputs.audit.items():
        yield from ((name, clip, "left out", why) for clip, why in left_out(findings))


def audit(inputs: Inputs) -> Blocks:
    for name, notes in inputs.notes.items():
        yield from (f"`{name}`: {note}" for note in notes)
    rows: list[Row] = [
        {
            "Dataset": name,
            "Clips": findings["clips"],
            "Groups": findings["groups"],
            "Largest group": findings["largest_group"],
            "Clips with a guessed group": findings["guessed"],
            "Guessed from": ", ".join(describe_grouping(findings)["guessed_from"]),
            "Sets of copies": len(findings["copies"]),
            "Cameras found": len(findings["cameras"]),
        }
        for name, findings in inputs.audit.items()
    ]
    note = (
        "A group is the clips that share a source, their bytes or their footage, and, where no "
        "source is named, a fixed camera, a subdirectory, a video format or a run of file names."
    )
    yield Table("audit", "What the audit kept", rows, note)

    columns = "Dataset", "Clip", "Outcome", "Cause"
    rows = [dict(zip(columns, row, strict=True)) for row in _trouble(inputs)]
    yield Table("left_out", "Videos left out or damaged", rows)
    if not rows:
        yield "Every video was read whole, and the audit left none out."

    rows = [
        {"Dataset": name, "Joined as": copy["kind"], "Clips": ", ".join(copy["clips"])}
        for name, findings in inputs.audit.items()
        for copy in [
            *findings["copies"],
            *({"kind": "one camera", "clips": clips} for clips in findings["cameras"]),
        ]
    ]
    yield _table("joined", "Clips that the audit put into one group", rows)

    if inputs.params.split.by == "official":
        leaking = inputs.splits[inputs.splits["group"].isin(leaking_groups(inputs.splits))]
        rows = [
            {"Group": name, "Clips": ", ".join(clips.unique())}
            for name, clips in leaking.groupby("group")["clip"]
        ]
        yield _table("leaks", "Groups on both sides of the official split", rows)

    rows = [
        {
            "Dataset": name,
            "From this alone": shortcut["feature"],
            "Balanced accuracy": plain(shortcut["balanced_accuracy"]),
            "Predicts the label": "yes" if shortcut["predicts"] else "no",
        }
        for name, findings in inputs.audit.items()
        for shortcut in findings["shortcuts"]
    ]
    yield Table("shortcuts", "Shortcuts", rows, "Cross-validated over groups; a guess gets 0.5.")
