"""Tables as CSV and LaTeX, in which a name stays text whatever it holds."""

import csv
import io

from vdlib.report.table import MINUS, Cell, Number, Row, Table
from vdlib.text import csv_text, printable

_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    # Braced, or a row's end would read [ and * as its options, and -- would become a dash.
    | {letter: f"{{{letter}}}" for letter in "[*-`"}
    | {
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
        "±": r"$\pm$", MINUS: "$-$",
    }
)  # fmt: skip


def _csv_fields(row: Row) -> dict[str, str | float | None]:
    fields: dict[str, str | float | None] = {}
    for name, cell in row.items():
        if isinstance(cell, Number):
            fields |= {name + suffix: value for suffix, value in cell.parts.items()}
        else:
            fields[name] = csv_text(cell) if isinstance(cell, str) else cell
    return fields


def to_csv(table: Table) -> str:
    """Text is quoted and numbers are not; an undefined number is empty."""
    rows, out = list(map(_csv_fields, table.rows)), io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(csv_text, rows[0]))
    writer.writerows(row.values() for row in rows)
    return out.getvalue()


def _latex_row(cells: list[Cell]) -> str:
    return " & ".join(printable(str(cell)).translate(_LATEX) for cell in cells) + r" \\"


def to_latex(table: Table) -> str:
    """A booktabs `tabular` to put in a float of one's own, under its title and note as comments."""
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric.values())
    lines = [
        *(f"% {printable(text)}" for text in (table.title, table.note) if text),
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row(list(table.numeric)),
        r"\midrule",
        *(_latex_row(list(row.values())) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
