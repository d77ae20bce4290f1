"""The commands and their options. Each imports its work when called, so that help is quick."""

import io
import sys
import traceback
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vdlib import __version__
from vdlib.addresses import without_secrets
from vdlib.cli import footage
from vdlib.cli.parsing import StrictTyper
from vdlib.errors import InputError, describe_out_of_memory
from vdlib.text import printable

if TYPE_CHECKING:
    from vdlib.report.table import Table

app = StrictTyper(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.registered_commands += footage.app.registered_commands  # so that help lists them first

Split = StrEnum("Split", ["val", "test"])
Study = StrEnum("Study", ["sampling", "keyframe"])

Metric = Annotated[str, typer.Option(help="Such as accuracy, f1, pr_auc or log_loss.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set-param", "-S", metavar="NAME=VALUE", help="Change a parameter, as in dvc exp run."
    ),
]
Save = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Also save the tables as CSV and LaTeX."),
]


def _print_version(requested: bool) -> None:
    if requested:
        print(f"vdlib {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Violence detection in video."""


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Your clips: class folders, or a CSV that lists them."),
    ] = None,
) -> None:
    """Make a study folder, in which dvc repro trains and evaluates."""
    from vdlib.cli.init import init_study

    init_study(folder, data)


@app.command()
def update() -> None:
    """Bring this study's pipeline and code up to the installed version."""
    from vdlib.cli.init import update_study

    update_study()


@app.command()
def compare(
    revisions: Annotated[
        list[str],
        typer.Argument(metavar="REV", help="Experiment names, git revisions or `workspace`."),
    ],
    split: Annotated[Split, typer.Option(help="Keep test for the final word.")] = Split.val,
    metric: Metric = "mcc",
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="Only this model; may be repeated.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Test whether runs on the same split really differ."""
    from vdlib.cli.compare import compare_revisions

    compare_revisions(revisions, split.value, _known(metric), model or [], as_json)


@app.command()
def study(
    name: Annotated[Study, typer.Argument(metavar="sampling|keyframe")],
    overrides: Overrides = None,
    save: Save = None,
) -> None:
    """Run a published study whole, split by clip and by group."""
    from vdlib.cli.study import run_study

    _saving(save, lambda: run_study(name.value, overrides or []))


@app.command()
def matrix(
    datasets: Annotated[list[str], typer.Argument(metavar="DATASET", help="Two or more.")],
    overrides: Overrides = None,
    metric: Metric = "mcc",
    save: Save = None,
) -> None:
    """Train on each dataset and test on all of them."""
    from vdlib.cli.matrix import run_matrix

    _saving(save, lambda: run_matrix(datasets, overrides or [], _known(metric)))


@app.command()
def prune(
    kind: Annotated[
        list[str] | None,
        typer.Option(help="Also every shard of this kind, such as activations; may be repeated."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Empty the store.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete from the store what the datasets in params.yaml do not need."""
    from vdlib.cli.prune import prune

    prune(kind or [], everything, dry_run)


def _saving(folder: Path | None, work: Callable[[], list["Table"]]) -> None:
    from vdlib.cli.output import save_tables

    if folder:  # first, so that a wrong one is refused before hours of training
        folder.mkdir(parents=True, exist_ok=True)
    tables = work()
    if folder:
        save_tables(tables, folder)


def _known(metric: str) -> str:
    from vdlib.stats.metrics import METRICS

    if metric not in METRICS:
        raise InputError(f"--metric is {metric!r}: should be one of {', '.join(METRICS)}")
    return metric


def _mask_process_title() -> None:
    """Replace the command line that other users see in the process list, if it has secrets."""
    masked_arguments = list(map(without_secrets, sys.argv[1:]))
    if masked_arguments != sys.argv[1:]:
        from setproctitle import setproctitle, setthreadtitle

        setproctitle(printable(" ".join(["vd", *masked_arguments])))
        setthreadtitle("vd")  # the process name, which setproctitle also overwrites


def _print_masked(text: str) -> None:
    print(*map(without_secrets, text.splitlines()), sep="\n", file=sys.stderr)


def _print_traceback(_: type, error: BaseException, __: TracebackType | None) -> None:
    _print_masked("".join(traceback.format_exception(error)))


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # this process is the `vd` command
        _mask_process_title()
        sys.excepthook = _print_traceback
    try:
        sys.exit(app(arguments, prog_name="vd", standalone_mode=False) or 0)
    except typer.TyperException as error:  # it may quote an argument that holds a password
        usage: Any = error
        usage.show(text := io.StringIO())
        _print_masked(text.getvalue())
        sys.exit(usage.exit_code)
    except Exception as error:
        message = describe_out_of_memory(error)
        if message is None and not isinstance(error, InputError | OSError):
            raise
        sys.exit(without_secrets(f"Error: {message or error}"))
