"""A user's own network: `networks/NAME.py`, which defines `head(features)` or `network()`."""

import ast
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vdlib.digest import digest
from vdlib.errors import InputError, describe_out_of_memory
from vdlib.models.registry import ModelSpec

FOLDER = Path("networks")
_SPECS = {"head": ModelSpec(head="own"), "network": ModelSpec(head="own_network")}


def own_files() -> dict[str, Path]:
    """The files that `models` can name, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.py")) if path.stem.isidentifier()}


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever the user's code raises into an error that gives its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if describe_out_of_memory(error):
            raise  # the trainer retries with a smaller batch
        calls = traceback.extract_tb(error.__traceback__)
        lines = [call.lineno for call in calls if Path(call.filename) == path.absolute()]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{place}: {type(error).__name__}: {error}") from error


def own_spec(path: Path) -> ModelSpec:
    """Which of the two kinds the file holds, found without running it."""
    with blaming(path):
        tree = ast.parse(path.read_bytes(), path.name)
    kinds = _SPECS.keys() & {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    if len(kinds) != 1:
        raise InputError(
            f"{path} should define one of the functions `head(features)` and `network()`; "
            "docs/models.md has an example of each"
        )
    return _SPECS[kinds.pop()]


def _imported(tree: ast.AST, file: Path) -> Iterator[Path]:
    """The files of the study that a file's imports could lead to, less vdlib's own."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for name in node.names:
                start = file.parts[:-level] if level else ()
                path = Path(*start, *module.split("."), *name.name.split("."))
                if path.parts[0] != "vdlib":
                    for place in (path, *path.parents[:-1]):
                        yield from (Path(f"{place}.py"), place / "__init__.py")


def own_digest(path: Path) -> str:
    """A fingerprint of the file's code, less comments, and of the study's files that it imports."""
    code, todo = {}, [path]
    while todo:
        if (file := todo.pop()).as_posix() not in code and file.is_file():
            with blaming(file):
                tree = ast.parse(file.read_bytes(), file.name)
            code[file.as_posix()] = ast.unparse(tree)
            todo += _imported(tree, file)
    return digest(sorted(code.items()))


def import_own(name: str, fingerprint: str) -> Any:
    """Run the file, provided that it is the one that a plan or checkpoint was made from."""
    path = own_files().get(name)
    if path is None or own_digest(path) != fingerprint:
        raise InputError(
            f"{FOLDER / name}.py is missing, or has changed since this model was made; "
            "restore it, or run `dvc repro` to train again"
        )
    spec: Any = importlib.util.spec_from_file_location(f"{FOLDER}.{name}", path.absolute())
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Compiled here, since Python's cache misses an edit that keeps the size within a second.
    exec(compile(path.read_bytes(), spec.origin, "exec"), vars(module))
    return module
