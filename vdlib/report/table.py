"""Tables, and cells that know both how they read and which numbers they hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from vdlib.stats.results import Result

UNDEFINED = "n/a"
MINUS = "\N{MINUS SIGN}"
LABELS = {
    "composite": "Composite", "accuracy": "Accuracy", "precision": "Precision", "recall": "Recall",
    "specificity": "Specificity", "f1": "F1", "mcc": "MCC", "g_mean": "G-mean", "pr_auc": "PR-AUC",
    "roc_auc": "ROC-AUC", "log_loss": "Log loss", "brier": "Brier score",
}  # fmt: skip


@dataclass(frozen=True)
class Number:
    """A cell that is one column on the page, and in CSV one for each of its `parts`."""

    text: str
    parts: Mapping[str, float | None]  # by the suffix of the column's name
    reason: str | None = None  # why a part is undefined

    def __str__(self) -> str:
        return self.text


Cell = str | int | Number
Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    rows: Sequence[Row]  # all with the same columns; a table without rows is left out
    note: str = ""
    detail: bool = False  # starts folded on the page

    @property
    def numeric(self) -> dict[str, bool]:
        """For each column, whether it holds only numbers."""
        return {
            name: not any(isinstance(row[name], str) for row in self.rows) for name in self.rows[0]
        }

    @property
    def reasons(self) -> list[str]:
        cells = (cell for row in self.rows for cell in row.values() if isinstance(cell, Number))
        return list(dict.fromkeys(cell.reason for cell in cells if cell.reason))


def show(value: float | None, spec: str = ".3f") -> str:
    if value is None:
        return UNDEFINED
    text = format(value, spec)
    # What rounds to zero has no sign.
    if not any(digit in text for digit in "123456789"):
        return text.lstrip("+-")
    return MINUS + text[1:] if value < 0 else text


def plain(value: float | None, spec: str = ".3f", reason: str | None = None) -> Number:
    return Number(show(value, spec), {"": value}, reason)


def number(result: Result, key: str, spec: str = ".3f") -> Number:
    """`result[key]`, or the reason that stands beside a null."""
    return plain(result[key], spec, result.get(f"{key}_reason"))


def inner(result: Result, key: str, field: str, spec: str = ".3f") -> Number:
    """`result[key][field]`, where `result[key]` may itself be null."""
    return number(result, key) if result[key] is None else number(result[key], field, spec)


def p_value(result: Result, key: str) -> Number:
    cell = number(result, key, ".2g" if (result[key] or 1) < 0.001 else ".3f")
    return Number(f"< {cell}", cell.parts) if result.get(f"{key}_is_bound") else cell


def spread(result: Result, spec: str = ".3f") -> Number:
    """A `mean`, and its `sd` where it has one."""
    mean, sd = result["mean"], result["sd"]
    text = show(mean, spec) + ("" if sd is None else f" ± {show(sd, spec.lstrip('+'))}")
    return Number(text, {" mean": mean, " sd": sd}, result.get("mean_reason"))


def spreads(result: Result, metrics: Iterable[str]) -> Row:
    return {LABELS[metric]: spread(result[metric]) for metric in metrics}


def span(low: float, high: float) -> Number:
    return Number(f"{show(low)} to {show(high)}", {" low": low, " high": high})


def interval(result: Result, key: str) -> Number:
    if result[key] is None:
        return Number(UNDEFINED, {" low": None, " high": None}, result.get(f"{key}_reason"))
    return span(result[key]["low"], result[key]["high"])


def estimate(result: Result, label: str, spec: str = ".3f") -> Row:
    """An estimate with both of its bootstrap intervals."""
    return {
        label: number(result, "estimate", spec),
        "By group": interval(result, "by_group"),
        "By clip": interval(result, "by_clip"),
    }
