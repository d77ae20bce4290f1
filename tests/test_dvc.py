"""The small study, driven through `dvc` as a user would."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.nodes import two_nodes, wait_for
from tests.study import ROOT, write_params
from vdlib.datasets import demo
from vdlib.tables import read_table

FEW = {
    "models": ["gru"],
    "probe.budgets": [4],
    "probe.heads": ["mean", "gru"],
    "probe.ablations": [],
    "runtime.workers": 1,
}
TRAINING = {"finetune@gru", "predict@gru", "transfer", "evaluate"}


def start(folder, *command, **options):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "DVC_SITE_CACHE_DIR": str(folder.parent / "site-cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes, **options)


def call(folder, *command, check=True):
    process = start(folder, *command)
    output = process.communicate()[0]
    assert (process.returncode == 0) == check, output
    return output


def dvc(folder, *words, check=True):
    return call(folder, sys.executable, "-m", "dvc", *words, check=check)


def commit(folder):
    call(folder, "git", "add", "--all")
    call(folder, "git", "commit", "--message", "Run")


def stages_run(output):
    return set(re.findall(r"Running stage '(.*)'", output)) - {"index"}


def new_project(folder, videos):
    for name in ("vdlib", "stages"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / ".dvc").mkdir()
    for name in ("dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(ROOT / name, folder / name)
    shutil.copytree(videos, folder / "data/raw/demo")
    write_params(folder, FEW)
    call(folder, "git", "init")
    call(folder, "git", "config", "user.name", "Test")
    call(folder, "git", "config", "user.email", "test@example.org")
    commit(folder)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def shard_times(project):
    return {path: path.stat().st_mtime_ns for path in (project / ".store").glob("f*/*.h5")}


@pytest.fixture(scope="module")
def finished(videos, tmp_path_factory):
    folder = new_project(tmp_path_factory.mktemp("finished") / "project", videos)
    assert "device: cpu (1 worker), precision: fp32" in dvc(folder, "repro")
    commit(folder)
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


def test_the_tables_and_the_summary_have_their_fixed_names(finished):
    assert list(read_table(finished / "data/splits.csv")) == [
        "clip",
        "group",
        "label",
        "fold",
        "split",
    ]
    predictions = read_table(finished / "data/predictions.csv")
    assert ",".join(predictions) == (
        "model,seed,fold,dataset,condition,split,clip,group,label,score,threshold"
    )
    summary = json.loads((finished / "metrics/summary.json").read_text())
    assert list(summary["gru"]) == ["accuracy", "f1", "mcc", "pr_auc", "roc_auc", "log_loss"]
    test = predictions.query("split == 'test' and condition == 'clean'")
    right = (test["score"] >= test["threshold"]) == test["label"]
    assert summary["gru"]["accuracy"] == pytest.approx(right.mean(), abs=1e-4)


def test_the_run_names_a_checkpoint_that_scans_as_it_was_evaluated(finished):
    named = json.loads((finished / "data/deploy/model.json").read_text())
    rows = read_table(finished / "data/predictions.csv")
    rows = rows[(rows["seed"] == named["seed"]) & (rows["condition"] == "clean")]
    clips = [f"data/raw/demo/{clip}" for clip in rows["clip"]]
    options = "--model", "data/deploy/model.safetensors", "--json", "--no-resume"
    output = call(finished, "vd", "scan", *options, *clips)
    scans = list(map(json.loads, re.findall(r"\{.*\}", output)))
    assert [scan["score"] for scan in scans] == pytest.approx(list(rows["score"]), abs=1e-3)
    assert named["threshold"] == pytest.approx(rows["threshold"].iloc[0], abs=1e-4)
    assert (named["model"], scans[0]["threshold"]) == ("gru", named["threshold"])
    assert 1.3 <= named["window_s"] <= 2


def stop(project, kind, shards, how):
    """Run the graph, and signal all its processes once the store has that many shards of a kind."""
    # A shell starts background jobs deaf to Ctrl-C, and their children would be too.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = sys.executable, "-m", "dvc", "repro"
    process = start(project, *command, start_new_session=True, preexec_fn=listen)
    while len(list(project.glob(f".store/{kind}/*.h5"))) < shards:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
    os.killpg(process.pid, how)
    assert "Traceback" not in process.communicate()[0]
    return len(list(project.glob(f".store/{kind}/*.h5")))


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_run_with_other_workers_that_is_killed_thrice_gives_the_same_bytes(
    finished, videos, tmp_path
):
    again = new_project(tmp_path / "project", videos)
    write_params(again, FEW | {"runtime.workers": 2})
    for stage, kind, how, verb in [
        ("decode", "frames", signal.SIGKILL, "Decoded"),
        ("features", "features", signal.SIGINT, "Embedded"),
    ]:
        left = 32 - stop(again, kind, 3, how)
        assert left and f"{verb} {left} of 32" in dvc(again, "repro", stage)
    stop(again, "training", 2, signal.SIGKILL)
    output = dvc(again, "repro", "keyframes", "locate", "bootstrap", "anova", "explain")
    done = re.findall(r"seed (\d), .* of (\d).*; (\d) epochs were done", output)
    assert done[0] == ("1", "3", "3") and done[1][2] < done[1][1]
    assert len(contents(again / "metrics")) == 10
    for folder in ("metrics", "data/models/gru"):
        assert contents(again / folder) == contents(finished / folder)


@pytest.mark.skipif(not find_spec("ray"), reason="needs the extra: ray")
def test_two_nodes_give_the_same_bytes_though_a_worker_is_killed_in_every_stage(
    finished, videos, tmp_path
):
    project = new_project(tmp_path / "project", videos)
    with two_nodes(tmp_path) as nodes:
        write_params(project, FEW | {"runtime.cluster": nodes.address})
        process = start(project, sys.executable, "-m", "dvc", "repro", "features", "evaluate")
        for kind in ("frames", "features", "training"):
            shards = project / ".store" / kind
            wait_for(lambda own=shards: any(own.glob("*.h5")) or process.poll(), kind)
            assert process.poll() is None, process.stdout.read()
            nodes.kill_worker()
        output = process.communicate()[0]
    assert process.returncode == 0 and "gru: 2 jobs on the cluster's cores" in output, output
    assert "Decoded 32 of 32" in output and len(contents(project / "metrics")) == 3
    assert contents(project / "metrics").items() <= contents(finished / "metrics").items()
    assert contents(project / "data/models/gru") == contents(finished / "data/models/gru")
    for table in ("frames.csv", "features.csv"):
        assert (project / "data" / table).read_bytes() == (finished / "data" / table).read_bytes()


def test_bad_videos_in_a_spreadsheets_list_are_named_and_the_run_ends(project):
    root = project / "data/raw/demo"
    (root / "calm/<b>.mp4").write_text("<html>")
    shutil.copy(root / "violent/scene00_0.mp4", root / "calm/twin.mp4")
    rows = [f"{path.parent.name}\\{path.name};{path.parent.name}" for path in root.glob("*/*.mp4")]
    text = "\r\n".join(["File;Label", *rows, "", "calm/gone.mp4;calm"])
    (root / "list.csv").write_text(text, "utf-8-sig")
    custom = {"path": "data/raw/demo/list.csv", "group": "scene[0-9]+"}
    changes = {f"datasets.custom.{name}": value for name, value in custom.items()}
    write_params(project, FEW | changes | {"dataset": "custom", "seeds": [1]})
    output = dvc(project, "repro")
    assert output.index("Disk: this run needs") < output.index("Decoded 0 of 35")
    left_out = read_table(project / "data/report/tables/left_out.csv").set_index("Clip")["Cause"]
    causes = {"calm/<b>.mp4": "it is text", "calm/gone.mp4": "does not exist"}
    causes |= dict.fromkeys(["calm/twin.mp4", "violent/scene00_0.mp4"], "under both labels")
    assert set(left_out.index) == set(causes)
    for clip, cause in causes.items():
        assert cause in left_out[clip] and f"Left out: {clip}: {left_out[clip]}" in output
    splits = read_table(project / "data/splits.csv")
    assert (len(splits), splits["group"].nunique()) == (31, 8)


def test_a_stage_stops_plainly_if_dvc_would_have_no_room_for_its_outputs(project):
    script = (
        "import runpy, shutil, types\n"
        "shutil.disk_usage = lambda _: types.SimpleNamespace(free=5e6)\n"
        "runpy.run_module('stages.' + {!r}, run_name='__main__')"
    )
    call(project, sys.executable, "-c", script.format("split"))
    output = call(project, sys.executable, "-c", script.format("finetune"), "gru", check=False)
    assert "Error: the disk is full" in output and "Traceback" not in output


def test_one_stage_runs_as_an_experiment_in_a_fresh_clone(finished, tmp_path):
    call(tmp_path, "git", "clone", "--config", "user.name=Test", str(finished), "clone")
    call(clone := tmp_path / "clone", "git", "config", "user.email", "test@example.org")
    shutil.copytree(finished / "data/raw", clone / "data/raw")
    assert "Ran experiment" in dvc(clone, "exp", "run", "index")


def test_a_second_run_does_nothing(project):
    assert not stages_run(dvc(project, "repro"))


def test_another_frame_budget_reuses_the_store_and_gives_a_short_diff(project):
    before = shard_times(project)
    output = dvc(project, "exp", "run", "-n", "eight", "-S", "frames=8", "keyframes", "evaluate")
    assert stages_run(output) == TRAINING
    assert shard_times(project) == before
    table = dvc(project, "metrics", "diff").strip().splitlines()
    assert 2 <= len(table) <= 7
    assert "gru.log_loss" in "".join(table)
    (comparison,) = json.loads(call(project, "vd", "compare", "HEAD", "eight", "--json"))[
        "comparisons"
    ]
    assert comparison["a"]["model"] == comparison["b"]["model"] == "gru"


@pytest.mark.parametrize(
    ("setting", "target", "stale"),
    [("frames=8", "index", "data/plans/gru.json"), ("predict.dark=0.2", "predict", "scores/gru")],
)
def test_compare_refuses_an_experiment_that_stopped_halfway(project, setting, target, stale):
    dvc(project, "exp", "run", target, "-n", "part", "-S", setting)
    assert stale in call(project, "vd", "compare", "HEAD", "part", check=False)


def test_the_report_is_written_and_its_figures_are_dvcs_plots(project):
    assert "<code>gru</code> is the only model" in (project / "data/report/index.html").read_text(
        "utf-8"
    )
    dvc(project, "plots", "show")
    assert "roc.svg" in (project / "dvc_plots/index.html").read_text("utf-8")
    (project / "data/report/figures/roc.svg").write_text("<svg/>")
    dvc(project, "plots", "diff", "HEAD")
    assert len({path.read_bytes() for path in project.glob("dvc_plots/static/*roc.svg")}) == 2


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ({"bootstrap.seed": 1}, {"bootstrap", "locate"}),
        ({"predict.dark": 0.5}, {"predict@gru"}),
        ({"augment.flip": 0}, {"finetune@gru"}),
        ({"keyframes.grid_ratio": 2, "keyframe_study.augment.flip": 0}, {"keyframes"}),
        ({"profiles.quick.probe.epochs": 3}, {"probe"}),
        ({"profiles.paper.finetune.epochs": 9, "store.frames_gb": 1, "runtime.workers": 2}, set()),
        ("vdlib/clips/conditions.py", {"predict@gru", "transfer"}),
        ("vdlib/stats/anova.py", {"anova"}),
    ],
)
def test_a_change_makes_only_its_own_stage_stale(project, change, stale):
    if isinstance(change, dict):
        write_params(project, FEW | change)
        dvc(project, "repro", "index")
        stale = {*stale, "report"}  # it lists every setting
    else:
        (project / change).write_text((project / change).read_text() + "\n# changed\n")
    assert set(json.loads(dvc(project, "status", "--json"))) == {"index"} | stale


def test_a_dropped_model_leaves_the_metrics(project):
    shutil.copy(project / "data/scores/gru.csv", project / "data/scores/dropped.csv")
    before = contents(project / "metrics")
    assert stages_run(dvc(project, "repro")) == {"evaluate"}
    assert contents(project / "metrics") == before


def test_a_temporary_run_shares_the_store_and_leaves_the_workspace(project):
    before = shard_times(project), contents(project / "metrics")
    changes = ["-S", "seeds=[3]", "-S", "split.folds=5"]
    dvc(project, "exp", "run", "evaluate", "--temp", "--name", "other", *changes)
    assert (shard_times(project), contents(project / "metrics")) == before
    dvc(project, "exp", "apply", "other")
    results = json.loads((project / "metrics/models.json").read_text())["models"]["gru"]
    assert sum(results["test_by_seed"]["3"][cell] for cell in ("tp", "fp", "tn", "fn")) == 32
    assert results["test"]["mcc"]["sd_reason"] == "one seed"


def test_a_second_queued_run_decodes_nothing(project):
    for name in ("first", "second"):
        # Forced, so that it is the store that saves the work and not DVC's run cache.
        dvc(project, "exp", "run", "decode", "--queue", "-f", "-n", name, "-S", "decode.size_px=48")
    dvc(project, "exp", "run", "--run-all")
    outputs = dvc(project, "queue", "logs", "first") + dvc(project, "queue", "logs", "second")
    assert sorted(re.findall(r"Decoded (\d+) of 32", outputs)) == ["0", "32"]


def test_a_return_to_an_earlier_dataset_decodes_nothing(project):
    demo.generate(project / "data/raw/larger", scenes=9)
    write_params(project, FEW | {"datasets.demo.path": "data/raw/larger"})
    assert "Decoded 4 of 36" in dvc(project, "repro", "decode")
    write_params(project, FEW)
    assert "Decoded 0 of 32" in dvc(project, "repro", "--no-run-cache", "decode")


def test_the_probe_rebuilds_a_lost_store(project):
    before = contents(project / "metrics")
    shutil.rmtree(project / ".store")
    dvc(project, "repro", "--single-item", "--force", "probe")
    assert contents(project / "metrics") == before


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("bootstrap.resamples=3", "bootstrap.resamples = 3: should be a whole number from 100"),
        ("profile=fast", "profile = 'fast': should be 'quick' or 'paper'"),
        ("dataset=rwf", "dataset = 'rwf': should be 'demo', 'custom', 'scfd'"),
        ("models=[lstm]", "models holds 'lstm': should be one of transformer"),
    ],
)
def test_a_wrong_parameter_stops_the_run_before_any_work(project, setting, message):
    output = dvc(project, "exp", "run", "-S", setting, check=False)
    assert message in output
    assert "Traceback" not in output
    assert not stages_run(output)
