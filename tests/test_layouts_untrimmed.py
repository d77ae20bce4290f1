"""UCF-Crime and ShanghaiTech, on made-up trees."""

import numpy as np
import pytest

from tests.trees import listed, make_tree
from vdlib.errors import InputError

TRAIN = "Abuse/Abuse901_x264.mp4\nTraining_Normal/Normal_Videos901_x264.mp4\n"
TEST = """\
Fighting/Fighting902_x264.mp4
Arson/Arson903_x264.mp4
Testing_Normal/Normal_Videos_901_x264.mp4
"""
ANNOTATION = """\
Normal_Videos_901_x264.mp4  Normal  -1  -1  -1  -1\x20\x20
Fighting902_x264.mp4  Fighting  1  10  1275  1360\x20\x20
Arson903_x264.mp4  Arson  5  5  -1  -1\x20\x20
"""
LISTS = {
    "splits/Anomaly_Train.txt": TRAIN,
    "splits/Anomaly_Test.txt": TEST,
    "Temporal_Anomaly_Annotation.txt": ANNOTATION,
}
UCF = {
    "Abuse901_x264": (1, "train", []),
    "Normal_Videos901_x264": (0, "train", []),
    "Fighting902_x264": (1, "test", [(0, 10), (1274, 1360)]),
    "Normal_Videos_901_x264": (0, "test", []),
}


def write_lists(root, lists):
    for name, text in lists.items():
        (make_tree(root, [name]) / name).write_bytes(text.encode())
    return root


def make_ucf(root, lists=LISTS):
    make_tree(root, [f"Part-1/{name}" for name in (TRAIN + TEST).split()])
    return write_lists(root, lists)


def facts(entries):
    return {e.sources[0]: (e.label, e.official, list(e.events)) for e in entries.values()}


@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Videos\n" + text.replace("/", "\\").replace(".mp4", "").strip(),
        lambda text: text.replace("  ", ";").replace("\n", "\r"),
    ],
)
def test_ucf_events_count_from_0_and_end_past_their_last_frame(tmp_path, saved):
    make_ucf(tmp_path, {name: saved(text) for name, text in LISTS.items()})
    entries, notes = listed("ucf_crime", tmp_path, by="official")
    assert facts(entries) == UCF
    assert "classes does not name them: Arson (1)" in notes
    assert "videos in splits/Anomaly_Train.txt, 2 against 1,610" in notes


def test_ucf_classes_choose_the_anomalies(tmp_path):
    entries, _ = listed("ucf_crime", make_ucf(tmp_path), classes="all")
    assert facts(entries) == UCF | {"Arson903_x264": (1, "test", [(4, 5)])}
    with pytest.raises(InputError, match=r"classes = \['Robbery'\].*Abuse \(1\), Arson \(1\)"):
        listed("ucf_crime", tmp_path, classes=["Robbery"])


@pytest.mark.parametrize("folder", ["z_Normal_Videos_event", "Normal_Videos_for_Event_Recognition"])
def test_ucf_copies_serve_only_where_the_original_is_missing(tmp_path, folder):
    original, copy = (f"{f}/Normal_Videos_901_x264.mp4" for f in ("Part-1/Testing_Normal", folder))
    entries, _ = listed("ucf_crime", make_tree(make_ucf(tmp_path), [copy]))
    assert {original, copy} & entries.keys() == {original}
    (tmp_path / original).unlink()
    assert copy in listed("ucf_crime", tmp_path)[0]


def test_the_ucf_annotation_alone_gives_the_official_split(tmp_path):
    make_ucf(tmp_path, {"a/b/Temporal_Anomaly_Annotation_for_Testing_Videos.txt": ANNOTATION})
    assert facts(listed("ucf_crime", tmp_path, by="official")[0]) == UCF


def test_ucf_without_annotation_or_lists_says_what_is_lost(tmp_path):
    entries, notes = listed("ucf_crime", make_ucf(tmp_path, {}))
    assert not any(entry.events for entry in entries.values())
    assert "no frame-level figures. Download it from https://" in notes
    with pytest.raises(InputError, match=r"no list places .*Anomaly_Test\.txt"):
        listed("ucf_crime", tmp_path, by="official")
    entries, _ = listed("ucf_crime", write_lists(tmp_path, {"anomaly_test.txt": TEST}))
    assert facts(entries) == {name: (*row[:2], []) for name, row in UCF.items()}


def test_edited_ucf_lists_are_reported_and_no_test_video_is_trained_on(tmp_path):
    edited = {
        "splits/Anomaly_Train.txt": "Abuse901\nAbuse904\nFighting902\n",
        "splits/Anomaly_Test.txt": TEST + "Abuse901",
        "old/Anomaly_Train.txt": "",
    }
    entries, notes = listed("ucf_crime", make_ucf(tmp_path, LISTS | edited), by="official")
    assert facts(entries) == UCF | {"Abuse901_x264": (1, "test", [])}
    assert "both lists, only tested on (2): Abuse901_x264, Fighting902_x264" in notes
    assert "no annotated event (1): Part-1/Abuse/Abuse901_x264.mp4" in notes
    assert "neither list, placed by the annotation file (1)" in notes
    assert "not read (1): old/Anomaly_Train.txt" in notes


@pytest.mark.parametrize("frames", ["", "5", "9 5", "5 -1", "a b", "1,275 1,360 -1 -1"])
def test_a_wrong_ucf_annotation_is_refused_by_line(tmp_path, frames):
    row = f"Abuse901_x264.mp4 Abuse {frames}"
    make_ucf(tmp_path, {"Temporal_Anomaly_Annotation.txt": ANNOTATION + row})
    with pytest.raises(InputError, match=r"line 4 of .*Annotation\.txt is 'Abuse901"):
        listed("ucf_crime", tmp_path)


def test_a_list_in_utf_16_is_refused(tmp_path):
    (make_ucf(tmp_path) / "splits/Anomaly_Test.txt").write_text(TEST, "utf-16")
    with pytest.raises(InputError, match=r"Anomaly_Test\.txt is not UTF-8"):
        listed("ucf_crime", tmp_path)


SEQUENCE, MASK = "testing/frames/21_0014", "testing/test_frame_mask/21_0014.npy"


@pytest.fixture
def campus(tmp_path):
    others = ["training/videos/21_001.avi", "training/videos/22_001.avi", f"{SEQUENCE}/Thumbs.db"]
    others += [MASK, "testing/test_pixel_mask/21_0014.npy", "training/frames/21_001/0.jpg"]
    make_tree(tmp_path, [f"{SEQUENCE}/{n:03d}.jpg" for n in range(5)] + others)
    np.save(tmp_path / MASK, np.array([1, 0, 0, 1, 1], np.uint8))
    return tmp_path


def test_shanghaitech_takes_events_from_masks_and_groups_by_video_or_scene(campus):
    entries, notes = listed("shanghaitech", campus)
    assert list(entries) == ["training/videos/21_001.avi", "training/videos/22_001.avi", SEQUENCE]
    assert facts(entries) == {
        "21_001": (0, "", []), "22_001": (0, "", []), "21_0014": (1, "", [(0, 1), (3, 5)]),
    }  # fmt: skip
    assert "anomaly, not violence" in notes
    entries, _ = listed("shanghaitech", campus, group="scene")
    assert [e.sources for e in entries.values()] == [["scene 21"], ["scene 22"], ["scene 21"]]


def test_the_official_split_of_shanghaitech_is_the_re_split(campus):
    with pytest.raises(InputError, match=r"no anomalous video to train on.*SH_Train.*github"):
        listed("shanghaitech", campus, by="official")
    write_lists(campus, {"new/SH_Train.txt": "\ufeff21_0014\r\n\r\n22_001"})
    with pytest.raises(InputError, match=r"no list places training/videos/21_001\.avi"):
        listed("shanghaitech", campus, by="official")
    write_lists(campus, {"new/sh_test.txt": "21_001"})
    entries, notes = listed("shanghaitech", campus, by="official")
    assert [entry.official for entry in entries.values()] == ["test", "train", "train"]
    assert "new/SH_Train.txt, 2 against 238" in notes


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "cannot be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2]), "cannot be read"),
        (lambda path: np.save(path, np.array([1] * 5, object)), "cannot be read"),
        (lambda path: np.save(path, np.ones((5, 2))), "one 0 or 1 for each picture"),
        (lambda path: np.save(path, np.arange(5)), "one 0 or 1 for each picture"),
        (lambda path: np.save(path, np.ones(4)), "it has 5 pictures, but its mask"),
    ],
)
def test_a_wrong_mask_is_the_fault_of_its_sequence_alone(campus, damage, fault):
    damage(campus / MASK)
    entries, _ = listed("shanghaitech", campus)
    assert fault in entries.pop(SEQUENCE).fault
    assert not any(entry.fault for entry in entries.values())
