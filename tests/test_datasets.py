import hashlib
import os
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

import vdlib
from tests.study import small_params
from tests.trees import listed
from vdlib.datasets import demo, manifest
from vdlib.datasets.index import index_dataset
from vdlib.datasets.names import clip_path
from vdlib.errors import InputError
from vdlib.tables import read_table, write_table

LISTING = """\
https://www.youtube.com/watch?v=aaa
fi001: 0.13.50 - 0.15.60
nofi001: 2.34.70 - 2.37.80

https://www.youtube.com/watch?v=b-b\x20
fi002: 0.14.50 - 0.17.50
nofi002: 0.04.70 - 0.06.70

https://www.youtube.com/watch?v=ccc
fi003: 0.58.40 - 1.00.40
nofi002: 0.27.10 - 0.29.10

nofi003 - nofi004 : First collection
nofi004 - nofi005 : Second collection"""
SOURCES = {
    "aaa": {"fi001", "nofi001"},
    "b-b": {"fi002", "nofi002"},
    "ccc": {"fi003", "nofi002"},
    "First collection": {"nofi003", "nofi004"},
    "Second collection": {"nofi004", "nofi005"},
}
GROUPS = sorted(map(sorted, SOURCES.values()))


def make_scfd(root, listing=None):
    for name in set().union(*GROUPS):
        path = root / ("fight", "noFight")[name.startswith("no")] / f"{name}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    (root / "videos.txt").write_bytes(listing or LISTING.encode())
    return root


def index(root, **source):
    changes = {f"datasets.scfd.{k}": v for k, v in (source | {"path": str(root)}).items()}
    return index_dataset("scfd", small_params(changes), root.parent)[0]


def sources_of(table):
    clips = table.assign(name=table["clip"].str.extract(r"/(\w+)\.")[0])
    clips = clips.assign(source=clips["source"].str.split("|")).explode("source")
    return clips.groupby("source")["name"].agg(set).to_dict()


def test_scfd_takes_labels_from_folders_and_sources_from_its_listing(tmp_path):
    table = index(make_scfd(tmp_path / "scfd"))
    assert sources_of(table) == SOURCES
    assert table["label"].tolist() == [1, 1, 1, 0, 0, 0, 0, 0]
    first = table.iloc[0]
    assert first["clip"] == "fight/fi001.mp4"
    assert first["sha256"] == hashlib.sha256(b"fi001").hexdigest()


@pytest.mark.parametrize(
    "listing",
    [
        LISTING.replace("\n", "\r\n").encode("utf-8-sig"),
        LISTING.upper().encode(),
        ("Sources\n\n" + LISTING.replace("\n", "\n\n  ")).encode(),
        LISTING.replace(": ", ";").encode(),
        LISTING.replace(" - ", " \N{EN DASH} ").encode(),
        LISTING.replace("https://", "").encode(),
        LISTING.replace("fi00", "fi").encode(),
        LISTING.replace("First", "Premi\xe8re").encode("latin-1"),
    ],
)
def test_a_listing_saved_another_way_gives_the_same_groups(tmp_path, listing):
    sources = sources_of(index(make_scfd(tmp_path / "scfd", listing)))
    assert sorted(map(sorted, sources.values())) == GROUPS


def test_a_clip_of_unknown_source_is_kept_and_named(tmp_path):
    (make_scfd(tmp_path) / "fight" / "fi099.mp4").touch()
    entries, notes = listed("scfd", tmp_path)
    assert [clip for clip, entry in entries.items() if not entry.sources] == ["fight/fi099.mp4"]
    assert "videos.txt names no source (1): fight/fi099.mp4" in notes


def test_without_its_listing_scfd_has_no_sources_and_says_so(tmp_path):
    (make_scfd(tmp_path) / "videos.txt").unlink()
    entries, notes = listed("scfd", tmp_path)
    assert [entry.sources for entry in entries.values()] == [()] * 8
    assert "videos.txt is missing" in notes


def test_scfd_is_fetched_at_the_pinned_commit_and_only_once(tmp_path):
    remote = make_scfd(tmp_path / "remote")

    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        return subprocess.check_output(command, cwd=remote, text=True).strip()

    git("init")
    git("add", ".")
    git("commit", "-m", "pinned")
    commit = git("rev-parse", "HEAD")
    (remote / "fight" / "fi001.mp4").write_text("changed later")
    git("commit", "-am", "later")

    root = tmp_path / "raw" / "scfd"
    table = index(root, url=remote.as_uri(), commit=commit)
    assert sources_of(table) == SOURCES
    assert (root / "fight" / "fi001.mp4").read_text() == "fi001"
    assert index(root, url=(tmp_path / "gone").as_uri(), commit=commit).equals(table)


def test_a_failed_fetch_leaves_nothing_and_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r"could not fetch.*datasets\.scfd\.path"):
        index(tmp_path / "raw" / "scfd", url=(tmp_path / "gone").as_uri())
    assert not list((tmp_path / "raw").iterdir())


def test_only_a_changed_file_is_hashed_again(tmp_path, monkeypatch):
    root = make_scfd(tmp_path / "scfd")
    index(root)
    hashed, digest = [], manifest.content_digest
    monkeypatch.setattr(manifest, "content_digest", lambda p: hashed.append(p) or digest(p))
    changed = root / "fight" / "fi001.mp4"
    changed.write_text("FI001")
    os.utime(changed, (0, 0))
    assert index(root)["sha256"][0] == hashlib.sha256(b"FI001").hexdigest()
    assert hashed == [changed]


@pytest.mark.parametrize("name", ["007", "NA", "1e5", 'a, "b"', "打架", "-x", "a|b"])
def test_any_name_comes_back_from_a_table_as_it_was(tmp_path, name):
    table = pd.DataFrame({"clip": [name], "source": [name], "group": [name], "score": [0.1 + 0.2]})
    write_table(table, tmp_path / "table.csv")
    assert read_table(tmp_path / "table.csv").to_dict() == table.to_dict()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow these names")
@pytest.mark.parametrize(
    ("name", "escaped"), [("fi\r.mp4", r"fi\x0d.mp4"), ("caf\udce9.mp4", r"caf\xe9.mp4")]
)
def test_a_name_that_is_not_text_is_escaped(tmp_path, name, escaped):
    root = make_scfd(tmp_path / "scfd")
    (root / "fight" / name).write_text("odd")
    assert f"fight/{escaped}" in index(root)["clip"].tolist()
    assert f"fight/{escaped}" in listed("scfd", root)[1]
    assert clip_path(f"fight/{escaped}", root).read_text() == "odd"


def test_every_demo_scene_has_real_videos_of_both_classes(videos):
    entries = list(listed("demo", videos)[0].values())
    assert list(Counter((*e.sources, e.label) for e in entries).values()) == [2] * 16
    frames = vdlib.read_video(min(entry.path for entry in entries)).frames
    assert len(frames) >= 16
    assert abs(frames[0].astype(int) - frames[-1]).max() > 50


def test_the_demo_is_the_same_every_time(videos, tmp_path):
    demo.generate(tmp_path / "demo", scenes=1)
    for clip in listed("demo", tmp_path / "demo")[0]:
        assert (tmp_path / "demo" / clip).read_bytes() == (videos / clip).read_bytes()
