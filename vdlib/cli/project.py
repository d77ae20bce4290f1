"""The DVC project around the current folder, and the outputs of its runs.

DVC is used as a library: only its own command reports usage and checks for updates.
"""

import json
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException, NotDvcRepoError
from dvc.repo import Repo
from dvc.repo.experiments.refs import CELERY_FAILED_STASH, CELERY_STASH
from dvc.repo.experiments.stash import ExpStash
from dvc.repo.graph import collect_pipeline
from dvc.scm import RevError, resolve_rev
from scmrepo.exceptions import SCMError

from vdlib.datasets.findings import cautions
from vdlib.errors import InputError
from vdlib.tables import read_table

WORKSPACE = "workspace"
PREDICTIONS = "data/predictions.csv"
SCORES = "data/scores/"


def project_root() -> Path:
    try:
        return Path(Repo.find_root())
    except NotDvcRepoError:
        raise InputError(
            f"{Path.cwd()} is not in a DVC project; go to the folder that holds dvc.yaml"
        ) from None


@contextmanager
def open_project() -> Iterator[Repo]:
    """The project, with its root as the current folder. DVC's errors become ours."""
    try:
        with chdir(root := project_root()), Repo(str(root)) as repo:
            yield repo
    except (DvcException, SCMError) as error:
        raise InputError(str(error)) from error


@dataclass(frozen=True)
class Run:
    """A finished run: the workspace, or a commit with its outputs in DVC's cache."""

    repo: Repo
    name: str
    commit: str | None
    files: dict[str, Path]  # where each output's bytes lie

    def _file(self, output: str) -> Path:
        if output not in self.files or not self.files[output].is_file():
            raise InputError(
                f"{output} of {self.name} is not in the DVC cache. Run it again, or fetch it with "
                "`dvc exp pull`, or `dvc fetch --all-commits` for a commit."
            )
        return self.files[output]

    def table(self, output: str) -> pd.DataFrame:
        return read_table(self._file(output))

    def read_audit(self) -> Any:
        """The audit's findings, by dataset."""
        return json.loads(self._file("data/audit.json").read_bytes())

    def cautions(self) -> list[str]:
        """What the audit has to say of its datasets."""
        audit = self.read_audit()
        return [text for name in audit for _, text in cautions(name, audit[name])]

    def metrics(self, name: str) -> Any:
        """A file of metrics/, which git keeps."""
        path = f"metrics/{name}.json"
        with self.repo.switch(self.commit or WORKSPACE):
            fs = self.repo.fs
            if not fs.exists(found := fs.join(self.repo.root_dir, *path.split("/"))):
                raise InputError(f"{self.name} holds no {path}")
            return json.loads(fs.read_bytes(found))


def _commit(repo: Repo, revision: str) -> str:
    try:
        commit, ambiguous = resolve_rev(repo.scm, revision), False
    except (RevError, ValueError) as error:
        commit, ambiguous = None, "ambiguous" in str(error)
    for ref, state in [
        (CELERY_STASH, "is still queued; run it with `dvc exp run --run-all`"),
        (CELERY_FAILED_STASH, f"failed; `dvc queue logs {revision}` says why"),
    ]:
        # These are commits too, and hold the outputs of the run before them.
        for stash, entry in ExpStash(repo.scm, ref).stash_revs.items():
            if stash == commit or (commit is None and entry.name == revision):
                raise InputError(f"the experiment {revision} {state}")
    if ambiguous:
        raise InputError(f"{revision} names several runs; give a hash from `dvc exp show -A`")
    if commit is None:
        raise InputError(
            f"{revision!r} is no finished experiment, git revision or `{WORKSPACE}`. "
            "`dvc exp list -A` lists the experiments; one that failed outside the queue is gone."
        )
    return commit


def _hashes(outputs: dict[str, Any]) -> dict[str, Any]:
    """The hash of every output, and of each file in a folder that the cache has a listing of."""
    hashes = {}
    for name, out in outputs.items():
        hashes[name] = out.hash_info
        if out.use_cache and out.hash_info and out.is_dir_checksum:
            hashes |= {"/".join([name, *key]): found for key, _, found in out.get_obj() or []}
    return hashes


def _unjoined(files: dict[str, Path]) -> str | None:
    """Scores that the predictions lack. `evaluate` depends on their folder, which is no output."""
    present = {name: path for name, path in files.items() if path.is_file()}
    joined = present[PREDICTIONS].read_bytes() if PREDICTIONS in present else None
    for name, path in present.items():
        if (
            joined
            and name.startswith(SCORES)
            and path.read_bytes().split(b"\n", 1)[1] not in joined
        ):
            return f"{name} is newer than {PREDICTIONS}"
    return None


def _stale(stage: Any, hashes: dict[str, Any], on_disk: bool) -> str | None:
    """Why a stage's outputs are not those of its inputs and settings, if they are not."""
    if not all(out.hash_info for out in stage.outs):
        return f"{stage.name} has not run"
    for entry in [*stage.deps, *stage.outs]:
        if on_disk or isinstance(entry, ParamsDependency):
            changed = entry.workspace_status()
        else:  # A commit's code is not compared, since git may have changed its line ends.
            changed = entry.hash_info != hashes.get(entry.def_path, entry.hash_info)
        if changed:
            return f"{entry.def_path} is not as it was when {stage.name} last ran"
    return None


def read_run(repo: Repo, revision: str) -> Run:
    """Find a run, and refuse it unless every stage up to its predictions is up to date."""
    commit = None if revision == WORKSPACE else _commit(repo, revision)
    with repo.switch(commit or WORKSPACE):
        made = {out.def_path: out for out in repo.index.outs}
        if PREDICTIONS not in made:
            raise InputError(f"no stage of {revision} makes {PREDICTIONS}")
        files = {
            name: Path(out.cache_path if commit else out.fs_path)
            for name, out in made.items()
            if out.use_cache and out.hash_info
        }
        hashes, stages = _hashes(made), collect_pipeline(made[PREDICTIONS].stage, repo.index.graph)
        reasons = (_stale(stage, hashes, on_disk=commit is None) for stage in stages)
        if reason := next(filter(None, reasons), None) or _unjoined(files):
            raise InputError(
                f"the outputs of {revision} are stale or half-made: {reason}. "
                f"Run `dvc repro`{' there' if commit else ''} first."
            )
    return Run(repo, revision, commit, files)
