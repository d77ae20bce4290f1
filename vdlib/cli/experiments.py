"""Running DVC experiments beside the workspace, each at most once."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.repo.experiments.refs import ExpRefInfo
from dvc.utils.hydra import apply_overrides

from vdlib.cli.output import say
from vdlib.cli.project import Run, read_run
from vdlib.datasets.index import index_dataset
from vdlib.digest import digest
from vdlib.errors import InputError
from vdlib.params import Params, load_params


@dataclass(frozen=True)
class Experiment:
    name: str
    overrides: list[str]


def check_overrides(overrides: Sequence[str], reserved: Collection[str]) -> None:
    """Refuse a `-S` that is malformed, or that sets what the command varies."""
    for override in overrides:
        if not (name := re.match(r"([\w.]+)=", override)):
            raise InputError(f"-S {override}: should be NAME=VALUE, such as profile=quick")
        if name[1] in reserved:
            raise InputError(f"-S {override}: this command sets {name[1]} itself")


def resolve(overrides: Sequence[str]) -> Params:
    """The checked settings that DVC will make of params.yaml and these overrides."""
    with TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile("params.yaml", Path(folder, "params.yaml")))
        try:
            apply_overrides(copy, list(overrides))
            return load_params(copy)
        except DvcException as error:
            reason = str(error.__cause__ or error).splitlines()[0]
            raise InputError(
                f"cannot apply -S: {reason}\nA name should be in params.yaml, and a list in "
                "brackets, as in -S 'seeds=[1,2]'."
            ) from error
        except InputError as error:
            raise InputError(str(error).replace(str(copy), "params.yaml and -S")) from None


def _git(*words: str) -> bytes:
    done = subprocess.run(["git", *words], capture_output=True)
    if done.returncode:
        reason = os.fsdecode(done.stderr).partition("\n")[0]
        raise InputError(f"an experiment starts from a git commit, and git says: {reason}")
    return done.stdout


def plan(label: str, overrides: Sequence[str]) -> Experiment:
    """Check an experiment's settings and datasets, and name it after all that it depends on."""
    params, root = resolve(overrides), Path.cwd()
    names = [params.dataset, *params.transfer]
    clips = [index_dataset(name, params, root)[0].to_csv() for name in names]
    # Running the pipeline in the workspace rewrites these, and changes no experiment's result.
    paths = [".", ":!dvc.lock", ":!metrics", ":!params.yaml"]
    code = (
        _git("rev-parse", "HEAD"),
        _git("diff-index", "--patch", "--binary", "HEAD", "--", *paths),
    )
    return Experiment(f"{label}-{digest(params, clips, code)[:6]}", list(overrides))


def finish(repo: Repo, experiment: Experiment) -> Run:
    """The experiment's run, which is made now unless it is there, whole, from before."""
    name = experiment.name
    if repo.scm.get_ref(str(ExpRefInfo(repo.scm.get_rev(), name))):
        run = read_run(repo, name)
        if all(path.exists() for path in run.files.values()):
            say(f"Reusing the experiment {name}.")
            return run
        repo.experiments.remove([name])
    # A stage runs the first python on PATH, which should be the one that runs this.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    try:
        repo.experiments.run(params=experiment.overrides, name=name, tmp_dir=True)
    except DvcException as error:
        raise InputError(
            f"the experiment {name} stopped: {error}\nThe same command continues from the stages "
            "that finished. An experiment sees no file that git does not track."
        ) from error
    return read_run(repo, name)


def say_how_to_report(runs: Iterable[Run]) -> None:
    say("\nFor a run's report, bring it into the workspace and open data/report/index.html:")
    for run in runs:
        say(f"  dvc exp apply {run.name}")
    say("That overwrites params.yaml, the outputs and any changes that are not committed.")
