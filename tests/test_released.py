"""Scores and stored files of the released commit; see released/README.md."""

import io
import json
import subprocess
import sys
import tarfile

import pytest
from ruamel.yaml import YAML
from scipy.special import logit

import vdlib
from tests.golden_clips import CLIPS, RELEASED, extract_run, write_clip
from tests.study import ROOT
from vdlib.cli.init import update_study
from vdlib.cli.main import main
from vdlib.params import load_params
from vdlib.repository import commit_all, run_git

RELEASED_COMMIT = "7e85581"
EXPECTED = json.loads((RELEASED / "scores.json").read_text())
REGION = 0, 0, 0.3, 0.5


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    return {name: write_clip(name, directory) for name in CLIPS}


def assert_released_scores(detector, clips, expected):
    assert detector.threshold == expected["threshold"]
    for name, path in clips.items():
        scan = detector.scan(path)
        # In log-odds, so that low scores are held as tightly as others. At most 5e-4 of a score.
        actual = logit([moment.score for moment in scan.moments])
        assert actual == pytest.approx(logit(expected["scores"][name]), abs=2e-3), name
        assert scan.problems == []


@pytest.mark.parametrize(("name", "ignore"), [("shipped", []), ("shipped, masked", [REGION])])
def test_the_shipped_checkpoint_gives_the_golden_scores(clips, name, ignore):
    assert_released_scores(vdlib.load_detector(ignore=ignore, device="cpu"), clips, EXPECTED[name])


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".safetensors")])
def test_a_released_checkpoint_gives_its_scores(released_run, clips, name):
    detector = vdlib.load_detector(released_run / name, device="cpu")
    assert detector.ignore == ((REGION,) if name.startswith("calibrated") else ())
    assert_released_scores(detector, clips, EXPECTED[name])


def flatten(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def assert_released_settings(path, released_run):
    expected = dict(flatten(YAML(typ="safe").load(released_run / "params.yaml")))
    actual = dict(flatten(load_params(path).model_dump(mode="json")))
    assert {key: actual[key] for key in expected} == expected


def test_a_released_params_file_keeps_every_value(released_run):
    assert_released_settings(released_run / "params.yaml", released_run)


@pytest.fixture
def released_study(tmp_path):
    """Made by the released `init_study`, with the released run committed."""
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has commit {RELEASED_COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(tmp_path / "source", filter="data")
    script = "import vdlib; vdlib.init_study('../study')"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "source", check=True)
    study = extract_run(tmp_path / "study")
    assert "__version__" not in (study / "vdlib/__init__.py").read_text()
    run_git(study, "add", "dvc.lock", "metrics")
    commit_all(study, "Run")
    return study


def test_a_released_study_is_compared_and_updated_with_its_settings_and_results(
    released_study, released_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(released_study)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site-cache"))
    run_git(released_study, "tag", "released")

    def compare(*revisions):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main(["compare", *revisions, "--split", "test", "--json"])
        assert exit_info.value.code == 0
        return {
            row["a"]["model"]: row for row in json.loads(capsys.readouterr().out)["comparisons"]
        }

    before = compare("released", "workspace")
    summary = json.loads((released_run / "metrics/summary.json").read_text())
    assert {model: row["a"]["mean"] for model, row in before.items()} == {
        model: metrics["mcc"] for model, metrics in summary.items()
    }

    update_study(released_study)
    for name in ("dvc.yaml", "vdlib/__init__.py"):
        assert (released_study / name).read_bytes() == (ROOT / name).read_bytes()
    assert_released_settings(released_study / "params.yaml", released_run)
    for path in released_run.glob("data/**/*.*"):
        assert (released_study / path.relative_to(released_run)).read_bytes() == path.read_bytes()
    run_git(released_study, "tag", "again", "released")
    assert compare("released", "again").keys() == before.keys()
