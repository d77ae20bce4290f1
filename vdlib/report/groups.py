"""Where a model fails: its errors in each held-out group, such as a camera."""

from collections.abc import Mapping
from math import isnan

import pandas as pd

from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Number, Row, Table, plain
from vdlib.stats.groups import by_group

_SHOWN = 20


def _rate(value: float, lacking: str) -> Number:
    if isnan(value):
        return plain(None, reason=f"the group has no {lacking} test clip")
    return plain(round(value, 4))


def _rows(by_seed: Mapping[str, pd.DataFrame]) -> list[Row]:
    return [
        {
            "Group": row.group,
            "Violent clips": row.violent,
            "Recall": _rate(row.recall, "violent"),
            "Other clips": row.non_violent,
            "False-positive rate": _rate(row.false_positive_rate, "non-violent"),
        }
        for row in by_group(by_seed).itertuples()
    ]


def groups(inputs: Inputs) -> Blocks:
    rows = {model: _rows(by_seed) for model, by_seed in inputs.test.items()}
    own = rows[inputs.featured]
    note = (
        "Clean test clips, as means over seeds. First the groups with the highest share of missed "
        "violence or of false alarms, then those with most errors. A small group says little."
    )
    part = f", {_SHOWN} of {len(own):,}" * (len(own) > _SHOWN)
    yield Table("groups", f"{inputs.featured} in each group, worst first{part}", own[:_SHOWN], note)
    if len(rows) > 1 or part:
        every: list[Row] = [{"Model": model, **row} for model in rows for row in rows[model]]
        yield Table("groups_all", "Every model in every group", every, detail=True)
    for name, runs in inputs.transfer.items():
        title, own = f"{inputs.featured} in each group of {name}", _rows(runs[inputs.featured])
        yield Table(f"groups_{name}", title, own, detail=len(own) > _SHOWN)
