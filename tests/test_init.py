"""`vd init` and `vd update`, and a study whose code is not the installed code."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.study import ROOT, write_params
from vdlib.cli import init
from vdlib.cli.init import TEMPLATE, init_study, update_study
from vdlib.cli.prune import prune
from vdlib.errors import InputError
from vdlib.params import load_params
from vdlib.repository import commit_first_run


def call(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8", newline="\n")


@pytest.fixture(autouse=True)
def new_machine(tmp_path_factory, monkeypatch):
    """Git knows no name or address, and Python finds this environment first."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "DVC_SITE_CACHE_DIR"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), os.pathsep)  # noqa: PTH120
    return home


@pytest.fixture
def installed(tmp_path_factory, monkeypatch):
    """A small package, laid out as the wheel is, that a test can upgrade."""
    package = tmp_path_factory.mktemp("site-packages") / "vdlib"
    (package / "template/.dvc").mkdir(parents=True)
    for name in TEMPLATE:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copyfile
        copy(ROOT / name, package / "template" / name)
    (package / "kept.py").write_text("first = 1\n\n\nlast = 1\n")
    (package / "dropped.py").write_text("old = True\n")
    monkeypatch.setattr(init, "PACKAGE", package)
    return package


@pytest.fixture
def clips(tmp_path):
    for name in ("fight/a.mp4", "calm/b.mp4"):
        (path := tmp_path / "my: clips #é" / name).parent.mkdir(parents=True)
        path.write_text(name)
    (path.parent.parent / "list.csv").write_text("path,label\nfight/a.mp4,1\ncalm/b.mp4,0\n")
    return path.parent.parent


def test_the_wheel_is_told_to_carry_the_whole_template():
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    carried = targets["targets"]["wheel"]["force-include"]
    assert carried == {name: f"vdlib/template/{name}" for name in TEMPLATE}


def test_a_study_has_the_checkouts_files_and_runs_an_experiment(tmp_path, new_machine, capsys):
    (new_machine / "ignore").write_text("*.py\n*.safetensors\n")
    call(tmp_path, "git", "config", "--global", "core.excludesFile", str(new_machine / "ignore"))
    call(tmp_path, "git", "init")
    init_study(str(study := tmp_path / "new/mön study"))
    said = capsys.readouterr().out
    assert "dvc repro" in said and "not ASCII" in said
    tracked = call(study, "git", "ls-files").splitlines()
    weights = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("vdlib/weights/[mN]*")}
    assert {"dvc.yaml", "params.yaml", ".dvc/config", "stages/index.py", *weights} <= set(tracked)
    assert all((study / name).read_bytes() == (ROOT / name).read_bytes() for name in tracked)
    assert not [name for name in tracked if "__pycache__" in name or name == "dvc.lock"]
    assert not call(study, "git", "status", "--porcelain")
    assert not call(tmp_path, "git", "ls-files")

    # The real graph runs in CI's study; this one costs no time.
    (study / "dvc.yaml").write_text("stages: {one: {cmd: git --version, params: [frames]}}")
    call(study, sys.executable, "-m", "dvc", "exp", "run", "-n", "eight", "-S", "frames=8")
    assert "/eight" in call(study, "git", "for-each-ref", "refs/exps")


def test_the_first_run_is_committed_in_a_clone_without_a_git_identity(installed, tmp_path):
    init_study(tmp_path / "study")
    call(tmp_path, "git", "clone", "--config", "user.useConfigOnly=true", "study", "clone")
    (clone := tmp_path / "clone").joinpath("metrics").mkdir()
    for name in ("dvc.lock", "metrics/summary.json"):
        (clone / name).write_text("first")
    assert commit_first_run(clone)
    assert call(clone, "git", "show", "HEAD:dvc.lock") == "first"


def test_only_a_studys_first_run_outside_an_experiment_is_committed(
    installed, tmp_path, monkeypatch
):
    init_study(study := tmp_path / "study")
    (study / "metrics").mkdir()
    for name in ("dvc.lock", "metrics/summary.json", "notes.txt"):
        (study / name).write_text("first")
    edit(study / "params.yaml", "\nframes: 4", "\nframes: 8")
    other = shutil.copytree(study, tmp_path / "other")
    call(other, "git", "commit", "--amend", "--message", "No study")
    with monkeypatch.context() as experiment:
        experiment.setenv("DVC_EXP_BASELINE_REV", "0" * 40)
        assert not commit_first_run(study)
    assert not commit_first_run(other) and commit_first_run(study)
    assert call(study, "git", "status", "--porcelain") == "?? notes.txt"
    (study / "dvc.lock").write_text("second")
    assert not commit_first_run(study)
    assert call(study, "git", "show", "HEAD:dvc.lock") == "first"


def test_the_users_git_identity_stays_and_a_hooks_repository_is_left_alone(
    installed, tmp_path, monkeypatch
):
    for key, value in {"user.name": "Ada", "user.email": "ada@example.org"}.items():
        call(tmp_path, "git", "config", "--global", key, value)
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", str(tmp_path / "other.git"))
        init_study(tmp_path / "study")
    assert call(tmp_path / "study", "git", "log", "--format=%an %ae") == "Ada ada@example.org"
    assert not (tmp_path / "other.git").exists()


def test_the_current_folder_is_filled_if_it_is_empty(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init_study(".")
    names = {name.split("/")[0] for name in TEMPLATE} | {".git", "vdlib"}
    assert set(os.listdir()) == names  # noqa: PTH208
    assert sorted(path.name for path in tmp_path.glob("vdlib/*")) == ["dropped.py", "kept.py"]


@pytest.mark.parametrize("name", ["", "list.csv"])
def test_data_changes_two_values_and_no_comment(installed, clips, tmp_path, monkeypatch, name):
    monkeypatch.chdir(clips / "calm")
    init_study(study := tmp_path / "study", f"../{name}")
    params = load_params(study / "params.yaml")
    assert (params.dataset, params.datasets.custom.path) == ("custom", str(clips / name))
    texts = [(folder / "params.yaml").read_text("utf-8").splitlines() for folder in (ROOT, study)]
    changed = [(old, new) for old, new in zip(*texts, strict=True) if old != new]
    assert len(changed) == 2
    assert all(old.partition("  # ")[2] == new.partition("  # ")[2] for old, new in changed)
    assert not call(study, "git", "status", "--porcelain")


@pytest.mark.parametrize(
    ("folder", "data", "message"),
    [
        (".", None, "not an empty folder"),
        ("list.csv", None, "not an empty folder"),
        ("list.csv/study", None, "cannot make a study"),
        ("../study", "gone", "does not exist"),
        ("../study", "calm", "--data cannot be used"),
        ("../study", "calm/b.mp4", "--data cannot be used"),
        ("study", ".", "among the clips"),
    ],
)
def test_a_refusal_changes_nothing(installed, clips, tmp_path, folder, data, message):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        init_study(clips / folder, data and clips / data)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("folder", [".", "new/study"])
def test_a_failure_leaves_nothing_behind(installed, tmp_path, monkeypatch, folder):
    (installed / "template/dvc.yaml").unlink()
    with pytest.raises(InputError, match="cannot make a study"):
        init_study(tmp_path / folder)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="install git"):
        init_study(tmp_path / folder)
    assert not list(tmp_path.iterdir())


def test_a_studys_copy_of_vdlib_makes_no_study(installed, tmp_path):
    shutil.rmtree(installed / "template")
    with pytest.raises(InputError, match="a study's copy"):
        init_study(tmp_path / "study")


def test_updates_keep_the_users_settings_and_edits(installed, clips, tmp_path, capsys):
    init_study(study := tmp_path / "study", clips)
    edit(study / "vdlib/kept.py", "first = 1", "first = 'mine'")
    (installed / "dropped.py").unlink()
    edit(installed / "template/params.yaml", "\nstore:\n", "\nnovel: 1\nstore:\n")
    with pytest.raises(InputError, match="not committed"):
        update_study(study)
    call(study, "git", "commit", "-am", "Mine")
    for last in (2, 3):
        edit(installed / "kept.py", f"last = {last - 1}", f"last = {last}")
        update_study(study)
        assert (study / "vdlib/kept.py").read_text() == f"first = 'mine'\n\n\nlast = {last}\n"
    settings = (study / "params.yaml").read_text("utf-8")
    assert "\ndataset: custom" in settings and "\nnovel: 1" in settings
    assert not (study / "vdlib/dropped.py").exists()

    head = call(study, "git", "rev-parse", "HEAD")
    update_study(study)
    assert "already" in capsys.readouterr().out and call(study, "git", "rev-parse", "HEAD") == head

    edit(installed / "kept.py", "first = 1", "first = 2")
    with pytest.raises(InputError, match=r"same lines of vdlib/kept\.py"):
        update_study(study)
    call(study, "git", "merge", "--abort")
    assert (study / "vdlib/kept.py").read_text() == "first = 'mine'\n\n\nlast = 3\n"


def test_an_update_does_not_take_an_amended_first_commit_for_ours(installed, tmp_path):
    with pytest.raises(InputError, match="not the top folder of a study"):
        update_study(tmp_path)
    init_study(tmp_path)
    edit(tmp_path / "params.yaml", "\nframes: 4", "\nframes: 8")
    call(tmp_path, "git", "commit", "--all", "--amend", "--no-edit")
    with pytest.raises(InputError, match="lost the first commit"):
        update_study(tmp_path)
    assert load_params(tmp_path / "params.yaml").frames == 8


def test_pruning_keeps_the_shards_of_a_study_with_other_code(videos, tmp_path, monkeypatch):
    init_study(tmp_path)
    write_params(tmp_path, {"datasets.demo.path": str(videos)})
    edit(tmp_path / "vdlib/video_files.py", "\n", "\n# as an older version had it\n")
    script = """
from pathlib import Path
from vdlib.datasets.index import index_dataset
from vdlib.params import load_params
from vdlib.store.frames import Frames, VideoFile
params = load_params(Path("params.yaml"))
clip = index_dataset("demo", params, Path.cwd())[0].iloc[0]
print(Frames.of(params, Path.cwd()).key(VideoFile(clip["clip"], clip["sha256"])))
"""
    live = tmp_path / ".store" / f"{call(tmp_path, sys.executable, '-c', script)}.h5"
    dead = live.with_stem("0" * 32)
    live.parent.mkdir()
    for path in (live, dead):
        path.write_text("shard")
    monkeypatch.chdir(tmp_path / "stages")
    prune([], everything=False, dry_run=True)
    assert dead.exists()
    prune([], everything=False, dry_run=False)
    assert live.exists() and not dead.exists()
