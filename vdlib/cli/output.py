"""Text and tables, for the terminal and as files. Nothing is read as markup."""

from collections.abc import Iterable
from pathlib import Path

import rich.table
from rich.console import Console

from vdlib.report.export import to_csv, to_latex
from vdlib.report.table import MINUS, Number, Table, show
from vdlib.stats.results import Result


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # a file has no edge to fold a table at
    return console


def say(text: str) -> None:
    _console().print(text, soft_wrap=True)


def _grid(table: Table, before_interval: str) -> rich.table.Table:
    grid = rich.table.Table(box=None, pad_edge=False, collapse_padding=True)
    for name, numeric in table.numeric.items():
        words = not any(" " in str(row[name]) for row in table.rows)
        grid.add_column(name, overflow="fold", no_wrap=numeric or words)
    for row in table.rows:
        grid.add_row(
            *(
                # Output that Windows redirects has no code for a true minus sign.
                str(cell).replace(MINUS, "-").replace(" [", f"{before_interval}[")
                if isinstance(cell, Number)
                else str(cell)
                for cell in row.values()
            )
        )
    return grid


def print_table(table: Table) -> None:
    """Intervals go under their estimates where the terminal is too narrow to have them beside."""
    console, grid = _console(), _grid(table, " ")
    if console.measure(grid).maximum >= console.width:
        grid = _grid(table, "\n")
    say(f"\n{table.title}")
    console.print(grid, "")
    if table.note:
        say(table.note)


def with_interval(value: float | None, interval: Result | None = None) -> Number:
    """Such as `0.712 [0.598, 0.810]`."""
    low, high = (interval["low"], interval["high"]) if interval else (None, None)
    text = f"{show(value)} [{show(low)}, {show(high)}]" if interval else show(value)
    return Number(text, {"": value, " low": low, " high": high})


def save_tables(tables: Iterable[Table], folder: Path) -> None:
    for table in tables:
        for suffix, export in [("csv", to_csv), ("tex", to_latex)]:
            (folder / f"{table.name}.{suffix}").write_text(export(table), "utf-8", newline="\n")
    say(f"The tables are saved in {folder}.")
