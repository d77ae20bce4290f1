"""dvc.yaml and the package's layers, held to what the code imports."""

import ast

import pytest
from ruamel.yaml import YAML

from tests.study import ROOT

STAGES = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
# These check, report or schedule; no result depends on them.
_PLUMBING = "arguments", "cluster", "errors", "files", "parallel", "params", "progress"
PLUMBING = {f"vdlib/{name}.py" for name in _PLUMBING}
LAYERS = [
    "cli",
    "report",
    "detector",
    "explain",
    "training",
    "models",
    "clips",
    "store",
    "datasets",
    "video",
    "stats",
]


def imports(file):
    """The dotted names that a file imports."""
    for node in ast.walk(ast.parse((ROOT / file).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{name.name}" for name in node.names)


def code_of(file):
    """A file, and the project's files that it imports, directly or not."""
    found, todo = set(), {file}
    while todo:
        found.add(file := todo.pop())
        stems = {name.replace(".", "/") for name in imports(file) if name.startswith("vdlib.")}
        paths = {stem + end for stem in stems for end in (".py", "/__init__.py")}
        todo |= {path for path in paths - found if (ROOT / path).exists()}
    return found


def sources(folder="vdlib"):
    return [path.relative_to(ROOT).as_posix() for path in (ROOT / folder).rglob("*.py")]


@pytest.mark.parametrize("name", [name for name in STAGES if name != "index"])
def test_a_stage_depends_on_exactly_the_code_that_it_imports(name):
    deps = STAGES[name].get("do", STAGES[name])["deps"]
    code = [dep for dep in deps if dep.startswith(("stages/", "vdlib/"))]
    listed = {file for dep in code for file in sources(dep) or [dep]}
    # A package's __init__.py counts only if it holds code, and then it imports something.
    odd = listed ^ (code_of(f"stages/{name}.py") - PLUMBING)
    assert not [file for file in odd if not file.endswith("__init__.py") or any(imports(file))]


@pytest.mark.parametrize(("library", "owner"), [("av", "vdlib/video/"), ("h5py", "vdlib/store/")])
def test_one_part_imports_each_file_library(library, owner):
    importers = [file for file in sources() if library in imports(file)]
    assert importers and all(file.startswith(owner) for file in importers)


def test_imports_point_down_the_layers():
    for depth, layer in enumerate(LAYERS):
        above = tuple(f"vdlib.{name}." for name in LAYERS[:depth])
        for file in sources():
            if file.startswith((f"vdlib/{layer}/", f"vdlib/{layer}.py")):
                assert not [name for name in imports(file) if f"{name}.".startswith(above)], file


def test_statistics_import_no_torch():
    for file in sources("vdlib/stats"):
        assert not any("torch" in imports(used) for used in code_of(file)), file
