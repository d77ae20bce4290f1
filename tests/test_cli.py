"""`vd` on real DVC, with a stand-in for the stages that train."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from dvc.cli import main as dvc_main
from ruamel.yaml import YAML

from vdlib.cli.experiments import plan, resolve
from vdlib.cli.main import main
from vdlib.cli.protocols import PROTOCOLS
from vdlib.cli.study import study_overrides

pytestmark = pytest.mark.filterwarnings("ignore:_NoneStep:DeprecationWarning")

ROOT = Path(__file__).parent.parent
GRAPH = """
stages:
  evaluate:
    cmd: python stage.py
    deps: [stage.py]
    params: [dataset, transfer, models, seeds, frames, profile, split]
    outs:
      - data/manifest.csv
      - data/audit.json
      - data/splits.csv
      - data/predictions.csv
      - metrics/models.json: {cache: false}
      - metrics/bootstrap.json: {cache: false}
      - metrics/transfer.json: {cache: false}
"""
# Of 80 clips, half violent, the first 40 are in validation. With 4 frames every fourth clip of
# each class is wrong, which is an MCC of 0.5; with 8 none is.
STAGE = """
import json, os, pathlib
from ruamel.yaml import YAML

p = YAML(typ="safe").load(pathlib.Path("params.yaml"))
with open(os.environ["DVC_ROOT"] + "/data/calls.txt", "a") as log:
    print(json.dumps(p), file=log)

def write(path, lines):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pathlib.Path(path).write_text("".join(line + "\\n" for line in lines))

name, clips = p["dataset"], range(80)
side = ["val" if i < 40 else "test" for i in clips]
write("data/manifest.csv", ["dataset,clip,label,sha256"]
      + [f"{name},{i}.mp4,{i % 2},a{i}" for i in clips])
write("data/splits.csv", ["clip,group,label,fold,split"]
      + [f"{i}.mp4,{i // 2},{i % 2},0,{side[i]}" for i in clips])
write("data/predictions.csv",
      ["model,seed,fold,dataset,condition,split,clip,group,label,score,threshold"]
      + [f"{m},{s},0,{name},clean,{side[i]},{i}.mp4,{i // 2},{i % 2},"
         f"{0.1 + 0.8 * (i % 2 != (p['frames'] == 4 and i % 8 < 2))},0.5"
         for m in p["models"] for s in p["seeds"] for i in clips])

def tested(value, groups):
    cell = {"estimate": value, "by_group": {"low": value - 0.2, "high": value + 0.1},
            "by_clip": {"low": value - 0.05, "high": value + 0.05}}
    metrics = dict.fromkeys(["accuracy", "mcc", "f1", "pr_auc", "roc_auc"], cell)
    models = dict.fromkeys(p["models"], metrics)
    return {"clips": 40, "groups": groups, "unreliable": groups < 20, "models": models}

own = tested({"demo": 0.8, "hockey": 0.6}[name] + 0.1 * (p["split"]["by"] == "clip"), 9)
own |= {"intervals": own.pop("models"), "chosen": p["models"][0]}
others = {other: tested({"demo": 0.25, "hockey": 0.5}[name], 40) for other in p["transfer"]}
val = {"val": {"mcc": {"mean": 0.5}}}
audit = {n: {"clips": 80, "guessed": 80 * (n == "hockey"), "shortcuts": []}
         for n in [name, *p["transfer"]]}
write("data/audit.json", [json.dumps(audit)])
write("metrics/bootstrap.json", [json.dumps(own)])
write("metrics/transfer.json", [json.dumps({"datasets": others})])
write("metrics/models.json", [json.dumps({"models": dict.fromkeys(p["models"], val)})])
"""


def git(*words):
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout


def dvc(*words):
    assert dvc_main(list(words)) == 0


def experiment(name, *overrides, how="--temp"):
    dvc("exp", "run", how, "-n", name, *(f"-S{override}" for override in overrides))


def enter(patch, folder):
    patch.chdir(folder)
    patch.setenv("DVC_SITE_CACHE_DIR", str(folder.parent / "site-cache"))
    patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "project"
    params = YAML(typ="safe").load(ROOT / "params.yaml")
    params |= {"dataset": "demo", "frames": 4, "models": ["gru", "mean"], "transfer": []}
    files = {"dvc.yaml": GRAPH, "stage.py": STAGE, ".gitignore": "/data/\n/.store/\n"}
    files |= {name: (ROOT / name).read_text() for name in (".dvc/config", ".dvc/.gitignore")}
    clips = ["demo/violent/a.mp4", "demo/calm/a.mp4", "hockey/fi1.avi", "hockey/no1.avi"]
    for name, text in (files | {f"data/raw/{clip}": clip for clip in clips}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    YAML().dump(params, folder / "params.yaml")
    with pytest.MonkeyPatch.context() as patch:
        enter(patch, folder)
        git("init")
        git("config", "user.name", "Test")
        git("config", "user.email", "test@example.org")
        git("add", "--all")
        git("commit", "--message", "Before any run")
        dvc("repro")
        git("add", "--all")
        git("commit", "--message", "Run")
        experiment("sharp", "frames=8", "models=[gru]")
    return folder


@pytest.fixture
def project(finished, tmp_path, monkeypatch):
    enter(monkeypatch, shutil.copytree(finished, tmp_path / "project"))
    Path("data/calls.txt").write_text("")
    return Path.cwd()


@pytest.fixture
def vd(capsys):
    """Run a command. Gives what it printed, its spaces squeezed, or the error it must end in."""

    def run(*words, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(words)
        assert bool(stop.value.code) == fails, stop.value.code
        assert not fails or stop.value.code.startswith("Error: ")
        return stop.value.code if fails else re.sub(" +", " ", capsys.readouterr().out)

    return run


def trained():
    """The parameters of each run of the stage."""
    return [json.loads(line) for line in Path("data/calls.txt").read_text().splitlines()]


def test_help_imports_nothing_heavy():
    code = "from vdlib.cli.main import main; main(['--help'])"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True, check=True
    )
    assert all(command in done.stdout for command in ("compare", "study", "matrix"))
    assert not re.findall(r"\| +(numpy|pandas|torch|dvc|pydantic)$", done.stderr, re.MULTILINE)


def test_compare_gives_its_verdict_in_words_from_a_subfolder(project, vd, monkeypatch):
    monkeypatch.chdir("data/raw")
    text = vd("compare", "workspace", "sharp")
    assert "MCC on validation" in text and "40 clips in 20 groups" in text
    assert "sharp (gru) is better than workspace (gru)." in text
    assert "namesake: workspace (mean)" in text and "Unreliable" not in text
    assert "HEAD (gru) is worse than sharp" in vd("compare", "sharp", "HEAD", "--metric=log_loss")
    assert "HEAD (mean) cannot be told from workspace (mean)" in vd("compare", "workspace", "HEAD")


def test_compare_prints_only_json_when_asked(project, vd):
    words = ["HEAD", "sharp", "--split=test", "--metric=accuracy", "-mmean", "-mgru", "--json"]
    result = json.loads(vd("compare", *words))
    assert result["split"] == "test"
    found = [(c["a"]["model"], c["b"]["model"], c["difference"]) for c in result["comparisons"]]
    assert found == [("gru", "gru", 0.25), ("gru", "mean", 0.25)]


def test_compare_says_when_groups_were_guessed_or_a_run_has_one_seed(project, vd):
    assert "guessed" not in vd("compare", "HEAD", "sharp")
    assert not json.loads(vd("compare", "HEAD", "sharp", "--json"))["grouping"]["guessed"]
    for name, frames in [("four", 4), ("eight", 8)]:
        experiment(name, "dataset=hockey", "seeds=[1]", f"frames={frames}")
    text = vd("compare", "four", "eight")
    assert "80 of the 80 clips of hockey name no source, so their groups were guessed" in text
    assert "No verdict: eight (gru) scored better than four (gru), but one seed" in text
    grouping = json.loads(vd("compare", "four", "eight", "--json"))["grouping"]
    assert grouping == {"guessed": True, "guessed_clips": 80, "guessed_from": ["fixed cameras"]}


def test_a_revision_stays_text(project, vd):
    assert vd("compare", "sharp", "HEAD^{/Ru[n]}").count("HEAD^{/Ru[n]} (gru)") == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dataset: demo", "dataset: hockey", "their datasets are demo and hockey"),
        ("range(80)", "range(79)", "80 and 79 clips, and only one has 79.mp4"),
        (",a{i}", ",a{i % 79}", "1 of 80 clips have other content, such as 79.mp4"),
        ("i < 40", "i < 39", "such as 39.mp4 (val of fold 0, against test of fold 0)"),
        (",0,{side[i]}", ",{int(i == 7)},{side[i]}", "7.mp4 (val of fold 0, against val of fold 1"),
    ],
)
def test_runs_on_other_clips_or_splits_are_refused(project, vd, old, new, message):
    for path in map(Path, ["stage.py", "params.yaml"]):
        path.write_text(path.read_text().replace(old, new))
    dvc("repro")
    assert message in vd("compare", "HEAD", "workspace", fails=True)


def test_wrong_arguments_are_named(project, vd, monkeypatch):
    for words, message in [
        ("compare HEAD", "two or more runs"),
        ("compare HEAD nothing", "'nothing' is no finished experiment"),
        ("compare HEAD HEAD~1", "evaluate has not run"),
        ("compare HEAD sharp -m lstm", "they hold gru, mean"),
        ("compare HEAD sharp -m mean", "sharp holds none of the models"),
        ("compare HEAD sharp --metric auc", "should be one of accuracy"),
        ("study sampling -S frames", "should be NAME=VALUE"),
        ("study sampling -S frame=8", "'frame'"),
        ("study sampling -S seeds=1,2", "list in brackets"),
        ("study sampling -S frames=0", "frames = 0: should be a whole number"),
        ("study sampling -S split.by=clip", "sets split.by itself"),
        ("matrix demo demo", "two or more datasets"),
        ("matrix demo rwf", "'rwf' is no dataset"),
        ("matrix demo hockey -S datasets.hockey.path=gone", "gone is missing"),
        ("matrix demo hockey --save stage.py", "stage.py"),
    ]:
        assert message in vd(*words.split(), fails=True)
    assert not trained()
    monkeypatch.chdir(project.parent)
    assert "not in a DVC project" in vd("compare", "a", "b", fails=True)


def test_a_queued_or_failed_experiment_is_not_read_as_its_parent(project, vd):
    experiment("later", "frames=8", how="--queue")
    commit = git("rev-parse", "refs/exps/celery/stash").strip()
    for revision in ("later", commit[:7]):
        assert "is still queued" in vd("compare", "HEAD", revision, fails=True)
    # What DVC's worker does with an experiment that fails.
    for folder in (".git/refs/exps/celery", ".git/logs/refs/exps/celery"):
        Path(folder, "stash").rename(Path(folder, "failed"))
    assert "later failed; `dvc queue logs" in vd("compare", "HEAD", "later", fails=True)


def test_outputs_missing_from_the_cache_are_named(project, vd):
    Path(".dvc/cache").rename("elsewhere")
    error = vd("compare", "workspace", "sharp", fails=True)
    assert "data/predictions.csv of sharp is not in the DVC cache" in error


@pytest.mark.parametrize("changed", ["params.yaml", "stage.py", "data/predictions.csv"])
def test_a_stale_or_half_made_workspace_is_refused(project, vd, changed):
    path = Path(changed)
    path.write_text(path.read_text().replace("frames: 4", "frames: 5") + "\n")
    assert f"half-made: {changed} is not" in vd("compare", "HEAD", "workspace", fails=True)


def test_a_commit_of_settings_that_were_never_run_is_refused(project, vd):
    path = Path("params.yaml")
    path.write_text(path.read_text().replace("frames: 4", "frames: 5"))
    git("commit", "--all", "--message", "Not run")
    assert "outputs of HEAD are stale" in vd("compare", "HEAD~1", "HEAD", fails=True)


def test_the_studies_set_their_own_values_whatever_the_workspace_holds(project):
    path = Path("params.yaml")
    path.write_text(path.read_text().replace("dropout: 0.2", "dropout: 0.5"))
    sampling, keyframe = (resolve(study_overrides(PROTOCOLS[name], [])) for name in PROTOCOLS)
    assert (sampling.seeds, sampling.split.test, sampling.head.dropout) == (
        [42, 123, 2026],
        0.2,
        0.2,
    )
    assert sampling.schedules.finetune.backbone_lr == 1e-5
    assert (len(keyframe.seeds), keyframe.split.val, keyframe.split.test) == (5, 0.15, 0.15)
    assert (keyframe.keyframes.backbone.size_px, len(keyframe.models)) == (256, 10)


@pytest.mark.parametrize(("overrides", "others"), [([], (8, 16)), (["frames=8"], (4, 16))])
def test_no_budget_is_trained_twice(project, overrides, others):
    models = resolve(study_overrides(PROTOCOLS["sampling"], overrides)).models
    budgets = [model for model in models if model.startswith("transformer")]
    assert budgets == ["transformer", *(f"transformer_{budget}" for budget in others)]


def test_a_study_runs_both_splits_once_and_leaves_the_workspace(project, vd):
    words = ["study", "sampling", "-S", "dataset=hockey", "-S", "seeds=[5]"]
    text = vd(*words)
    assert [(p["split"]["by"], p["profile"], p["seeds"]) for p in trained()] == [
        ("clip", "paper", [5]), ("group", "paper", [5]),
    ]  # fmt: skip
    assert not git("status", "--porcelain")
    ours, elsewhere = text.split("For orientation")
    assert "transformer published n/a 0.952 0.904 n/a" in ours
    assert "transformer ours, by clip 0.500 0.700 [0.650, 0.750]" in ours
    assert "transformer ours, by group 0.500 0.600 [0.400, 0.700]" in ours
    assert "0.902" in elsewhere and "0.902" not in ours and "0.952" not in elsewhere
    assert "Changed from the study's settings: dataset=hockey seeds=[5]" in text

    assert vd(*words, "--save", "data/tables").count("Reusing") == 2
    assert len(trained()) == 2
    saved = pd.read_csv("data/tables/sampling-hockey.csv")
    assert saved["MCC"][:3].tolist() == pytest.approx([0.904, 0.7, 0.6])
    assert r"mean\_pooling" in Path("data/tables/sampling-hockey.tex").read_text()

    dvc("exp", "apply", re.findall(r"dvc exp apply (sampling\S+)", text)[0])
    assert resolve([]).split.by == "clip"


def test_finished_work_is_not_reused_once_clips_code_or_settings_have_changed(project):
    names = [plan("run", []).name, plan("run", ["frames=8"]).name]
    for changed in ("data/raw/demo/calm/a.mp4", "stage.py", "metrics/models.json"):
        Path(changed).write_text("other")
        names.append(plan("run", []).name)
    assert len(set(names)) == 4 and names[-1] == names[-2]


def test_a_study_that_fails_says_how_to_go_on(project, vd):
    Path("stage.py").write_text("raise SystemExit(1)")
    assert "The same command continues" in vd("study", "keyframe", fails=True)


def test_the_matrix_measures_each_drop_against_training_on_the_target(project, vd, monkeypatch):
    monkeypatch.chdir("data")
    text = vd("matrix", "demo", "hockey", "-S", "models=[gru]", "--save", "tables")
    assert "demo 0.800 [0.600, 0.900] * 0.250 [0.050, 0.350] \n held out drop 0.350" in text
    assert "diagonal tests only held-out clips" in text
    assert "hockey name no source" in text and "demo name no source" not in text
    hockey = pd.read_csv("tables/matrix-mcc-gru.csv", index_col="Trained on").loc["hockey"]
    assert (hockey["Tested on demo"], hockey["Tested on demo drop"]) == (0.5, 0.3)
    monkeypatch.chdir(project)
    assert [(p["dataset"], p["transfer"]) for p in trained()] == [
        ("demo", ["hockey"]), ("hockey", ["demo"]),
    ]  # fmt: skip
