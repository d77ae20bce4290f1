"""A study's git repository."""

import os
import shutil
import subprocess
from pathlib import Path

from vdlib.errors import InputError

# Under a git hook these are set, and lead to the hook's repository.
_HOOK_VARIABLES = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
)  # fmt: skip
_DEFAULT_IDENTITY = {"user.name": "vdlib", "user.email": "vdlib@localhost"}


def run_git(directory: Path, *arguments: str, **variables: str) -> str:
    """Return git's standard output. `variables` are added to its environment."""
    if not shutil.which("git"):
        raise InputError("a study is a git repository, and git is not on PATH; install git first")
    env = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    result = subprocess.run(
        ["git", *arguments], cwd=directory, env=env | variables, capture_output=True
    )
    if result.returncode:
        reason = (result.stderr or result.stdout).decode(errors="replace").strip()
        raise InputError(f"git {arguments[0]} failed: {reason}")
    return result.stdout.decode(errors="replace").strip()


def ensure_identity(study: Path) -> None:
    """DVC commits every experiment, and refuses to without a name and an address."""
    for key, value in _DEFAULT_IDENTITY.items():
        if not run_git(study, "config", "--default", "", "--get", key):
            run_git(study, "config", key, value)
            print(f"git has no {key}, so this study uses {value}; `git config` changes it.")


def commit_all(study: Path, message: str) -> None:
    run_git(study, "commit", "--all", "--no-verify", "--no-gpg-sign", "--message", message)


def commit_first_run(study: Path) -> bool:
    """Commit a run of `dvc repro` if HEAD holds none, so that experiments have a baseline.

    Returns False for an experiment, which DVC commits itself, and outside a study.
    """
    if "DVC_EXP_BASELINE_REV" in os.environ or not (study / ".git").is_dir():
        return False
    is_study = run_git(study, "log", "--all", "--max-count=1", "--grep", "^Template: ")
    if not is_study or run_git(study, "ls-tree", "HEAD", "dvc.lock"):
        return False
    ensure_identity(study)  # a clone does not inherit the one that `vd init` configured
    run_git(study, "add", "--force", "dvc.lock", "metrics")
    commit_all(study, "Record the first run")
    return True
