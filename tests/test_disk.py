"""What a run says that it needs, and `vd prune`."""

import os
import shutil

import pytest
from dvc.repo import Repo

from tests.study import ROOT, open_study, write_params
from vdlib.cli.main import main
from vdlib.datasets.index import index_dataset
from vdlib.disk import disk_advice, needed_bytes
from vdlib.preflight import check_settings
from vdlib.store.frames import clips_of
from vdlib.training.features import embed_clips
from vdlib.training.keyframes import keyframe_table

SMALL = {"models": ["mean"], "seeds": [1], "backbone.size_px": 32, "decode.size_px": 48}


def files(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def fill(study, folder):
    embed_clips(clips_of(study.splits), study.frames, study.params.backbone, study.params.runtime)
    study.finetune("mean", folder, resume=True)
    study.predict(folder)


@pytest.mark.parametrize("budget_gb", [50, 0])
def test_the_estimate_is_near_what_a_run_writes(videos, tmp_path, budget_gb):
    study = open_study(videos, tmp_path / "store", SMALL | {"store.frames_gb": budget_gb})
    params = study.params
    manifest = index_dataset("demo", params, ROOT)[0]
    needed = needed_bytes(manifest, params, *check_settings(params, tmp_path / "store"))
    fill(study, tmp_path / "models")
    keyframe_table(study.splits, study.frames, params.keyframes, study.runtime)
    shutil.copytree(tmp_path / "models", tmp_path / "cache")
    assert needed == pytest.approx(sum(files(tmp_path).values()), rel=0.1)
    assert "not fit" not in disk_advice(needed, tmp_path)
    assert "not fit" in disk_advice(1e18, tmp_path)


def test_pruning_keeps_what_the_dataset_needs_and_what_is_not_ours(videos, tmp_path, monkeypatch):
    def prune(*options):
        with pytest.raises(SystemExit) as stop:
            main(["prune", *options])
        return stop.value.code

    root, store = shutil.copytree(videos, tmp_path / "videos"), tmp_path / "store"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site-cache"))
    Repo.init(no_scm=True).close()
    write_params(tmp_path, SMALL | {"datasets.demo.path": "videos", "store.path": "store"})
    fill(open_study(root, store, SMALL), tmp_path / "models")
    strangers = [store / "frames/notes.h5", store / "pixels/.partial-now/draft", store / "a.mp4"]
    for path in strangers:
        path.parent.mkdir(exist_ok=True)
        path.write_text("kept")
    needed = files(store)

    other = open_study(root, store, SMALL | {"decode.size_px": 32})
    other.finetune("mean", tmp_path / "models", resume=True)
    (abandoned := store / "features/.partial-old").mkdir()
    (abandoned / "draft").write_text("half")
    os.utime(abandoned, (0, 0))
    full = files(store)
    assert prune("--dry-run") == 0 and files(store) == full
    root.rename(tmp_path / "unmounted")
    assert "is missing" in prune() and files(store) == full
    (tmp_path / "unmounted").rename(root)
    assert prune() == 0 and files(store).keys() == needed.keys()

    assert "should be one of frames" in prune("--kind", "..")
    prune("--kind", "activations")
    assert set(files(store)) == {path for path in needed if path.parent.name != "activations"}
    paths = {"datasets.demo.path": "videos", "store.path": "store"}
    write_params(tmp_path, SMALL | paths | {"store.frames_gb": 0.002})
    prune()
    assert 1.7e6 < other.frames.store.size_bytes("pixels") <= 2e6
    prune("--all")
    assert [path for path in files(store) if path.suffix == ".h5"] == strangers[:1]
    assert all(path.exists() for path in strangers)
