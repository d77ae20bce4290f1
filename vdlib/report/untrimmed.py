"""Where in untrimmed videos the violence was found, against where it is."""

import pandas as pd

from vdlib.report.figure import COLOURS, Figure, panel, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Row, Table, interval, number
from vdlib.stats.frames import uncounted
from vdlib.stats.results import Result
from vdlib.text import printable

_AREAS = {"roc_auc": "ROC-AUC", "average_precision": "Average precision"}
_SIDES = {"val": "validation", "test": "test"}
_TIMELINES = 4


def _row(result: Result) -> Row:
    row: Row = {name.capitalize(): result[name] for name in ("folds", "videos", "frames")}
    row["Violent frames"] = number(result, "violent_share", ".1%")
    for key, label in _AREAS.items():
        row[label] = number(result[key], "estimate")
        row[f"{label} by group"] = interval(result[key], "by_group")
    return row | {"ROC-AUC in violent videos": number(result["roc_auc"], "in_violent_videos")}


def _timeline(rank: int, clip: str, windows: pd.DataFrame) -> Figure:
    edges = [*windows["start_s"], windows["end_s"].iloc[-1]]
    axes = panel(6, 1.1, xlabel="Seconds", ylabel="Score", xlim=(0, edges[-1]), ylim=(0, 1))
    truth = windows["violent_frames"] / windows["frames"]
    axes.stairs(truth, edges, fill=True, color=COLOURS[1], alpha=0.25)
    axes.stairs(windows["score"], edges, baseline=None, color=COLOURS[0])
    note = "The line is the mean over seeds. Annotated violence is shaded."
    return Figure(f"timeline_{rank}", printable(clip), to_svg(axes), note)


def untrimmed(inputs: Inputs) -> Blocks:
    if not (results := inputs.metrics["frames"]):
        yield "No model scored windows. For frame-level figures, add `mil_transformer` to `models`."
        return
    rows: list[Row] = []
    for model, sides in results.items():
        for side, label in _SIDES.items():
            if not (result := sides[side]):
                yield f"`{model}` has no figures on {label}: {sides[f'{side}_reason']}."
                continue
            rows.append({"Model": model, "Split": label, **_row(result)})
            if result["unreliable"]:
                yield f"On {label}, too few groups have an annotated event for reliable intervals."
    note = (
        "Means over seeds. Each frame has its window's score. A guess gets a ROC-AUC of 0.5, and "
        "the share of violent frames as its average precision. The last column leaves out the "
        "videos without violence, so that telling whole videos apart earns nothing. A fold "
        "with no annotated event is not counted."
    )
    yield Table("frames", "Frame-level figures", rows, note)
    rows = [{"Video": clip, "Cause": why} for clip, why in uncounted(inputs.windows).to_numpy()]
    yield Table("uncounted", "Videos that these figures do not count", rows, detail=len(rows) > 9)

    # The first by name, so that none is picked for its looks.
    tested = inputs.windows.query("split == 'test' and label == 1 and uncounted == ''")
    for rank, clip in enumerate(sorted(tested["clip"].unique())[:_TIMELINES], start=1):
        own = tested[tested["clip"] == clip].groupby(["start_s", "end_s"], as_index=False)
        yield _timeline(rank, clip, own[["frames", "violent_frames", "score"]].mean())
