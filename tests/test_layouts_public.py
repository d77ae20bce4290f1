"""Whole trees of the datasets' real names, against the published counts."""

import shutil
from collections import Counter

import numpy as np
import pytest

from tests.trees import listed, make_tree


@pytest.fixture
def lines(public):
    return lambda name: (public / "annotations" / name).read_text("utf-8").splitlines()


def count(entries, *fields):
    return Counter(tuple(getattr(e, field) for field in fields) for e in entries.values())


def sources(entries, side=None):
    return Counter(s for e in entries.values() if side in (None, e.official) for s in e.sources)


def test_scfd(public):
    entries, notes = listed("scfd", public / "data" / "scfd")
    assert count(entries, "label") == {(0,): 150, (1,): 150}
    assert all(entry.sources for entry in entries.values())
    assert len(entries["noFight/nofi076.mp4"].sources) == 2
    assert not notes


def test_hockey(public):
    entries, notes = listed("hockey", public / "data" / "hockey")
    assert count(entries, "label") == {(0,): 150, (1,): 150}
    assert "150 against 500" in notes


def test_rlvs(tmp_path, lines):
    names = lines("rlvs/files.txt")
    make_tree(make_tree(tmp_path, names) / "real life violence situations", names)
    entries, notes = listed("rlvs", tmp_path)
    assert set(entries) == set(names)
    assert count(entries, "label") == {(0,): 1000, (1,): 1000}
    assert "left out (2,000)" in notes
    assert "Counts" not in notes


def test_airtlab(tmp_path, lines):
    names = [
        f"violence-detection-dataset/{kind}/{camera}/{row.partition(';')[0]}"
        for kind in ("violent", "non-violent")
        for row in lines(f"airtlab/{kind.replace('-', '')}-action-classes.csv")[1:]
        for camera in ("cam1", "cam2")
    ]
    entries, notes = listed("airtlab", make_tree(tmp_path, names))
    assert count(entries, "label") == {(0,): 120, (1,): 230}
    assert list(sources(entries).values()) == [2] * 175
    assert not notes


def test_violent_flows(tmp_path, lines):
    make_tree(tmp_path, lines("violent-flows/files.txt"))
    entries, notes = listed("violent_flows", tmp_path, by="official")
    halves = dict(zip("01234", (25, 25, 25, 24, 24), strict=True))
    assert count(entries, "official", "label") == {
        (f, y): halves[f] for f in halves for y in (0, 1)
    }
    assert len(sources(entries)) == 213
    assert sum(n > 1 for n in sources(entries).values()) == 29
    assert sum(len(sources(entries, fold)) for fold in halves) == 213 + 3
    assert notes.startswith("Clips whose source is in several official folds")


def test_movies_fight(tmp_path, lines):
    make_tree(tmp_path / "Peliculas", lines("movies-fight/files.txt"))
    entries, notes = listed("movies_fight", tmp_path)
    assert count(entries, "label") == {(0,): 101, (1,): 100}
    assert "101 against 100.\nThat is as expected" in notes


def test_rwf2000(tmp_path, lines):
    rows = [f"{side}/{row}" for side in ("train", "val") for row in lines(f"rwf-2000/{side}.csv")]
    labels = {name: int(label) for name, label in (row.rsplit(" ", 1) for row in rows)}
    # One name is too long for Linux.
    labels = {n if len(n.encode()) < 255 else f"{n[:60]}_0.avi": y for n, y in labels.items()}
    entries, notes = listed("rwf2000", make_tree(tmp_path, labels), by="official")
    assert {clip: entry.label for clip, entry in entries.items()} == labels
    assert count(entries, "official") == {("train",): 1600, ("test",): 400}
    assert [len(sources(entries, side)) for side in ("train", "test", None)] == [766, 180, 946]
    assert not notes
    tested = {name.split("/")[1][:-4] for name in lines("ucf-crime/Anomaly_Test.txt")}
    assert tested & sources(entries).keys() == {f"Assault{n:03d}_x264" for n in (6, 10, 11)}


@pytest.mark.parametrize("form", ["zip", "parts"])
def test_ucf_crime(tmp_path, public, lines, form):
    train, test = (lines(f"ucf-crime/Anomaly_{side}.txt") for side in ("Train", "Test"))
    copies = [name.split("/")[1] for name in test if "Normal" in name][:50]
    if form == "zip":
        names = train + test + [f"z_Normal_Videos_event/{name}" for name in copies]
        make_tree(tmp_path / "UCF_Crimes" / "Videos", names)
        shutil.copytree(public / "annotations" / "ucf-crime", tmp_path / "UCF_Crimes" / "splits")
    else:
        part = ("Training_Normal_Videos_Anomaly", "Training-Normal-Videos-Part-1")
        names = [n.replace(*part) if "Normal" in n else f"Part-1/{n}" for n in train + test]
        make_tree(tmp_path, names + [f"Normal_Videos_for_Event_Recognition/{n}" for n in copies])
        shutil.copy(public / "annotations/ucf-crime/Temporal_Anomaly_Annotation.txt", tmp_path)
    entries, notes = listed("ucf_crime", tmp_path, by="official", classes="all")
    assert count(entries, "official", "label") == {
        ("train", 0): 800, ("train", 1): 810, ("test", 0): 150, ("test", 1): 140,
    }  # fmt: skip
    assert set(sources(entries, "test")) == {name.split("/")[1][:-4] for name in test}
    assert Counter(len(entry.events) for entry in entries.values()) == {0: 1760, 1: 124, 2: 16}
    assert [e.events for clip, e in entries.items() if "Abuse028" in clip] == [[(164, 240)]]
    assert notes.startswith("Second copies of a video, left out (50)")
    assert "\n" not in notes
    violent = count(listed("ucf_crime", tmp_path)[0], "official", "label")
    assert (violent["train", 1], violent["test", 1]) == (140, 10)


def test_shanghaitech(tmp_path, public, lines):
    shutil.copytree(public / "annotations" / "shanghaitech", tmp_path / "lists")
    for name in lines("shanghaitech/SH_Train.txt") + lines("shanghaitech/SH_Test.txt"):
        if len(name) == len("01_001"):
            make_tree(tmp_path, [f"training/videos/{name}.avi"])
        else:
            mask = f"testing/test_frame_mask/{name}.npy"
            make_tree(tmp_path, [mask, *(f"testing/frames/{name}/00{n}.jpg" for n in (0, 1))])
            np.save(tmp_path / mask, [0, 1])
    entries, notes = listed("shanghaitech", tmp_path, by="official", group="scene")
    assert count(entries, "official", "label") == {
        ("train", 0): 175, ("train", 1): 63, ("test", 0): 155, ("test", 1): 44,
    }  # fmt: skip
    assert len(sources(entries, "train")) == len(sources(entries, "test")) == 13
    assert "\n" not in notes
