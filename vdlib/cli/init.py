"""`vd init` and `vd update`: a study folder, which holds its own copy of the pipeline and the code.

Each version of those files is one untouched commit in the study's history, so git can merge the
next version with whatever the user has changed.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from vdlib import __version__
from vdlib.arguments import PATH, validate_arguments
from vdlib.errors import InputError
from vdlib.files import DRAFT_PREFIX
from vdlib.repository import commit_all, ensure_identity, run_git

PACKAGE = Path(__file__).parent.parent
TEMPLATE = (
    ".dvc/.gitignore", ".dvc/config", ".dvcignore", ".gitattributes", ".gitignore", "docs",
    "dvc.yaml", "params.yaml", "stages",
)  # fmt: skip


def _template() -> Path:
    """The folder that holds `TEMPLATE`: part of the installed package, or the checkout."""
    if (PACKAGE / "template").is_dir():
        return PACKAGE / "template"
    if (PACKAGE.parent / "pyproject.toml").is_file():
        return PACKAGE.parent
    raise InputError(
        f"{PACKAGE} is a study's copy of vdlib, which makes no studies. Use the `vd` command, or "
        "start Python in another folder."
    )


def _commit_template(study: Path, *parents: str) -> str:
    """Commit the installed files as they are, and touch no branch or file of the study."""
    template, skip = _template(), shutil.ignore_patterns("__pycache__", ".*", "template")
    with TemporaryDirectory() as scratch:
        files = Path(scratch, "files")
        shutil.copytree(PACKAGE, files / "vdlib", ignore=skip)
        for name in TEMPLATE:
            (files / name).parent.mkdir(exist_ok=True)
            if (template / name).is_dir():
                shutil.copytree(template / name, files / name, ignore=skip)
            else:
                shutil.copyfile(template / name, files / name)
        aside = {"GIT_DIR": str(study / ".git"), "GIT_INDEX_FILE": str(Path(scratch, "index"))}
        # Forced, since the user's own list of files to ignore may name some of these.
        run_git(files, "add", "--all", "--force", GIT_WORK_TREE=str(files), **aside)
        tree = run_git(files, "write-tree", **aside)
    message = f"Add the files of vdlib {__version__}\n\nTemplate: {tree}"
    return run_git(
        study, "commit-tree", tree, "-m", message, *(f"-p{parent}" for parent in parents)
    )


def _last_template(study: Path) -> str:
    """The newest commit of `_commit_template` that no amend or rebase mixed with other changes."""
    layout = "--format=%H %T %(trailers:key=Template,valueonly,separator=)"
    log = run_git(study, "log", "--topo-order", layout) if (study / ".git").exists() else ""
    if found := re.search(r"^(\w+) (\w+) \2$", log, re.MULTILINE):
        return found[1]
    raise InputError(
        f"{study} is not the top folder of a study, or has lost the first commit that `vd init` "
        "made. Go to that folder, or make a new study and copy your settings into it."
    )


def _checked_data(data: Path, study: Path) -> Path:
    """The absolute path of clips that the pipeline can list."""
    from vdlib.datasets.layouts.custom import list_clips
    from vdlib.params import load_params

    # A CSV that is a link names its clips from where the link lies.
    path = data.parent.resolve() / data.name if data.is_file() else Path(os.path.realpath(data))
    if not path.is_dir() and not path.is_file():
        raise InputError(
            f"--data leads to {path}, which does not exist. It should be a folder of class "
            "folders, such as violent and non_violent, or a CSV of path and label."
        )
    if study.is_relative_to(path):
        raise InputError(f"{study} is among the clips in {path}; put the study beside them")
    if re.search("[\ud800-\udfff]", str(path)):
        raise InputError(f"--data leads to {str(path)!a}, which is not UTF-8; rename it")
    try:
        list_clips(path, load_params(_template() / "params.yaml").datasets.custom)
    except InputError as error:
        raise InputError(
            f"--data cannot be used: {error}\nNo study was made. If these clips need settings of "
            "their own, run `vd init` without --data and follow the study's docs/custom.md."
        ) from error
    return path


def _use_data(study: Path, data: Path) -> None:
    # Edited as text, so that every other line stays as it is and later versions merge.
    text = (study / "params.yaml").read_text("utf-8")
    text = text.replace("\ndataset: demo", "\ndataset: custom", 1)
    quoted = json.dumps(str(data), ensure_ascii=False)
    text = text.replace("path: data/raw/custom", f"path: {quoted}", 1)
    (study / "params.yaml").write_text(text, "utf-8", newline="\n")
    commit_all(study, "Use our own clips")


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """A draft whose contents move into `folder` on success. A shell may stand in `folder`."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as draft:
            yield Path(draft)
            for entry in list(Path(draft).iterdir()):
                entry.rename(folder / entry.name)
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


def _quoted(path: Path) -> str:
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))


def _next_commands(study: Path) -> Iterator[str]:
    tools = Path(sys.executable).parent
    # DVC starts each stage with the first python on PATH.
    if Path(shutil.which("python") or "").parent != tools and (tools / "activate").is_file():
        yield f". {_quoted(tools / ('Activate.ps1' if os.name == 'nt' else 'activate'))}"
    yield f"cd {_quoted(study)}"
    yield "dvc repro"


@validate_arguments(folder=PATH, data=PATH)
def init_study(folder: Path | str, data: Path | str | None = None) -> None:
    """Make a study in a new or empty folder, on the demo or on `data`: class folders or a CSV."""
    study = Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111 (pathlib's can raise)
    try:
        if study.exists() and (not study.is_dir() or any(study.iterdir())):
            raise InputError(f"{study} already exists and is not an empty folder; name a new one")
        if data is not None:
            data = _checked_data(Path(os.path.expanduser(data)), study)  # noqa: PTH111
        with _filling(study) as draft:
            run_git(draft, "init")
            ensure_identity(draft)
            run_git(draft, "reset", "--hard", _commit_template(draft))
            if data is not None:
                _use_data(draft, data)
    except OSError as error:
        raise InputError(f"cannot make a study in {study}: {error.strerror or error}") from error
    print(f"Made a study of {data or 'generated demo clips'} in {study}. Next:\n")
    print("".join(f"  {command}\n" for command in _next_commands(study)))
    print("Then open data/report/index.html. Settings are in params.yaml, the manual in docs.")
    # DVC writes its cache's path into a temporary run's settings, as ASCII.
    if not str(study).isascii():
        print(
            "\nThis path is not ASCII, so DVC cannot do --temp or --queue runs here, nor `vd "
            "study` or `vd matrix`. For those, first run `dvc cache dir --local FOLDER` with a "
            "path that is."
        )


def update_study(folder: Path | str = ".") -> None:
    """Merge the installed version's code, graph and new settings into a study."""
    study = Path(os.path.realpath(folder))
    last = _last_template(study)
    if run_git(study, "status", "--porcelain", "--untracked-files=no"):
        raise InputError(
            f"{study} has changes that are not committed. Keep them with `git commit -a`, then "
            "update again."
        )
    ensure_identity(study)
    new = _commit_template(study, last)
    if not run_git(study, "diff-tree", last, new):
        print("The study already has the installed version of vdlib.")
        return
    try:
        message = f"Update to vdlib {__version__}"
        run_git(study, "merge", "--ff", "--no-edit", "--no-verify", "-m", message, new)
    except InputError:
        if not (both := run_git(study, "diff", "--name-only", "--diff-filter=U")):
            raise
        raise InputError(
            f"you and the new version changed the same lines of {', '.join(both.splitlines())}. "
            "Both are there, between <<<<<<< and >>>>>>>: keep what you want and run "
            "`git commit -a`, or go back with `git merge --abort`."
        ) from None
    print("The study is up to date, with your changes kept. `dvc repro` reruns what has changed.")
