import csv
import io
import os
import subprocess
import sys
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.study import ROOT, small_params
from vdlib.datasets.index import index_dataset, list_dataset
from vdlib.datasets.layouts.custom import list_clips
from vdlib.datasets.names import clip_name
from vdlib.errors import InputError

PARAMS = small_params({"dataset": "custom"})
PLAIN = {"a.mp4": 1, "sub/b.mp4": 0}


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def read(path, **changes):
    """The entries by name, and the notes as one text."""
    listing = list_clips(path, PARAMS.datasets.custom.model_copy(update=changes))
    root = path if path.is_dir() else path.parent
    entries = {clip_name(entry.path, root): entry for entry in listing.entries}
    assert len(entries) == len(listing.entries)
    assert str(root.parent) not in "".join(listing.notes)
    return entries, "\n".join(listing.notes)


def each(field, found):
    return {name: getattr(entry, field) for name, entry in found[0].items()}


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """Reads a text as a CSV that lies beside a.mp4 and sub/b.mp4."""
    path = touch(tmp_path_factory.mktemp("sheet"), *PLAIN) / "clips.csv"

    def read_text(text, **changes):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(path, **changes)

    return read_text


@pytest.mark.parametrize(
    ("violent", "calm"),
    [
        ("Violence", "NonViolence"),
        ("fights", "noFights"),
        ("VIOLENT", "Not Violent"),
        ("fight", "no_fight"),
        ("violent/cam1", "non-violent/cam1"),
        ("set/cam1/Fighting", "set/cam2/Normal_Videos"),
        ("violence/fight", "violence/calm"),
        ("Violence/cam1/Violence", "Violence/cam2/NonViolence"),
        ("violent/other", "normal/1"),
    ],
)
def test_class_folders_give_labels_at_any_depth(tmp_path, violent, calm):
    labels = {f"{violent}/1.mp4": 1, f"{calm}/1.AVI": 0}
    found = read(touch(tmp_path, *labels))
    assert (each("label", found), found[1]) == (labels, "")


@pytest.mark.parametrize(
    ("folders", "named"),
    [
        (["0", "1"], "0, 1"),
        (["data/train/positive", "data/test/negative"], "negative, positive"),
        (["north/class_a", "south/class_b"], "class_a, class_b"),
        (["cam1/kick", "cam2/walk"], "kick, walk"),
        (["fight", "calm", "other", "firefighters/day"], "firefighters, other"),
        (["anomaly/fight", "anomaly/theft", "normal"], "theft"),
        (["violence/fight", "violence/calm", "violence/misc"], "misc"),
    ],
)
def test_unclear_folders_are_refused_with_the_setting(tmp_path, folders, named):
    with pytest.raises(InputError, match=rf"hold: {named}\. .*datasets\.custom\.violent"):
        read(touch(tmp_path, *(f"{folder}/1.mp4" for folder in folders)))


def test_the_users_names_win_and_may_be_numbers_or_booleans(tmp_path):
    touch(tmp_path, "01/a.mp4", "False/a.mp4", "fight/a.mp4", "Misc/fight/a.mp4")
    found = read(tmp_path, violent=[1], non_violent=[False, "Fight"], ignore=["misc"])
    assert each("label", found) == {"01/a.mp4": 1, "False/a.mp4": 0, "fight/a.mp4": 0}
    assert "ignore (1): Misc/fight/a.mp4" in found[1]
    with pytest.raises(InputError, match=r"both datasets\.custom\.violent and .*ignore"):
        read(tmp_path, violent=["Rough play"], ignore=["rough_play"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["violent/a.mp4", "violent/normal/a.mp4", "calm/a.mp4"], "above violent/normal/a.mp4"),
        (["violent/fight/a.mp4", "violent/normal/a.mp4", "calm/a.mp4"], "both 'violent'"),
        (["violence/0/a.mp4", "violence/1/a.mp4"], "no non-violent.*violence/0, violence/1"),
        (["videos/a.mp4", "labels.csv"], "labels.csv, point datasets.custom.path"),
        (["a.mp4", "labels.csv"], "labels.csv, point datasets.custom.path"),
        ([], "no videos in class folders"),
    ],
)
def test_folders_that_cannot_be_labelled_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(touch(tmp_path, *files))


@pytest.mark.parametrize(
    ("sides", "official"),
    [(["Train", "validation", "test"], "train val test"), (["train", "val"], "train test")],
)
def test_split_folders_give_the_official_split(tmp_path, sides, official):
    touch(tmp_path, *(f"test/{side}/{c}/a.mp4" for side in sides for c in ("fight", "calm")))
    entries, notes = read(tmp_path)
    assert [entries[f"test/{side}/calm/a.mp4"].official for side in sides] == official.split()
    assert ("val is the test side" in notes) == (len(sides) == 2)


def test_what_is_left_out_is_named_but_sidecars_are_not(tmp_path):
    quiet = ["fight/Thumbs.db", "fight/a.json", "README", "calm/._a.mp4"]
    touch(tmp_path, "fight/a.mp4", "calm/a.mp4", "loose.mp4", "fight/b.gif", *quiet)
    assert read(tmp_path)[1].splitlines() == [
        "Files left out because their suffix is not a video's (1): fight/b.gif.",
        "Videos left out because they lie in no class folder (1): loose.mp4.",
    ]


def test_numbered_pictures_are_a_video_only_in_a_folder_of_their_own(tmp_path):
    folders = ["fight/film", "fight", "calm/a", "calm/thumbs"]
    touch(tmp_path, *(f"{folder}/f{n}.jpg" for folder in folders for n in (9, 10)))
    touch(tmp_path, "calm/a.mp4", "calm/mixed/x_1.jpg", "calm/mixed/y_1.jpg")
    found = read(tmp_path)
    assert each("label", found) == {"fight/film": 1, "calm/a.mp4": 0}
    assert "not a video's (8)" in found[1]
    (tmp_path / "a.csv").write_text("path,label\nfight/,1\ncalm/mixed,0")
    assert each("label", read(tmp_path / "a.csv")) == {"fight": 1, "calm/mixed": 0}


def test_a_pattern_gives_groups(tmp_path):
    touch(tmp_path, "fight/CAM01_mon.mp4", "calm/cam1_tue.mp4", "calm/x.mp4")
    found = read(tmp_path, group="cam[0-9]+")
    assert list(each("sources", found).values()) == [["CAM01"], [], ["CAM01"]]
    assert "no group (1): calm/x.mp4" in found[1]
    assert read(tmp_path, group="cam(.)_(...)")[0]["calm/cam1_tue.mp4"].sources == ["1/tue"]
    with pytest.raises(InputError, match=r"group = 'door' matches no path, such as calm/"):
        read(tmp_path, group="door")


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.mp4,1.0\nsub/b.mp4,0",
        "\ufeffsep=;\r\nMy clips;\r\n;\r\nClass;File Name\r\nFIGHT;./A.MP4\r\nNo;SUB\\b.mp4\r\n",
        'note\tvideo\tis_violent\n"two\nlines"\t "a.mp4" \tTRUE\n\t\t\n\tsub//b.mp4\tfalse',
        "Video, violence\nfile,label,split\na.mp4,yes,\nfile,label,split\nsub/b.mp4,no",
        "a.mp4,1\rsub/b.mp4,0\r",
        "My clips\nviolent;a.mp4;train\ncalm;sub/b.mp4;test",
        "path,label\na.mp4,1\nsub/../a.mp4,fight\n# checked\nsub/b.mp4,0",
    ],
)
def test_a_csv_is_read_however_it_was_saved(sheet, text):
    found = sheet(text)
    assert (each("label", found), found[1]) == (PLAIN, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no video"),
        ("path,label\n", "lists no video"),
        ("path,label\né.mp4,1".encode("cp1252"), "CSV UTF-8"),
        ("path,label\na.mp4,1".encode("utf-16-le"), "CSV UTF-8"),
        ("path,label\n\na.mp4,\nsub/b.mp4,0", "line 3: the label is empty"),
        ("path,label\n,1", "line 2: the path is empty"),
        ("path,label\na.mp4,pos\nsub/b.mp4,neg", r"'pos' \(line 2\), 'neg' \(line 3\).*\.violent"),
        ("path,label\na.mp4,1\nsub/b.mp4,2", r"'1' \(line 2\), '2'"),
        ("path,label\na.mp4,1\nsub/b.mp4,-1", "other than 0 and 1"),
        ("path,label\na.mp4,0.1\nsub/b.mp4,0", "'0.1'"),
        ("path,is_normal\na.mp4,0\nsub/b.mp4,1", "header 'is_normal'"),
        ("path,label,class\na.mp4,0,fight\nsub/b.mp4,1,noFight", "means non-violent here"),
        ("path,label\nfight/a.mp4,0\nnoFight/b.mp4,1", "means non-violent here"),
        ("path,is_ok\na.mp4,0\nsub/b.mp4,1", "line 1: it is unclear which of the columns"),
        ("a.mp4,1,0\nsub/b.mp4,0,1", "unclear which of the columns"),
        ("a.mp4,fight,12\nsub/b.mp4,calm,7", "unclear which of the columns"),
        ("a.mp4,1\npath,label\nsub/b.mp4,0", "line 2"),
        ("path,label,Label\na.mp4,1,0", "two columns"),
        ("path,label\na.mp4,1,cam1", "line 2: the row has 3 cells"),
        ('path,label,note\na.mp4,1,"5 m\nsub/b.mp4,0,', "line 2: a quotation mark"),
        ("path,label,set\na.mp4,1,train\nsub/b.mp4,0,", "line 3: the split .* not empty"),
        ("path,label,set\na.mp4,1,later", "line 2: the split .* not 'later'"),
        ("path,label,set\na.mp4,1,train\nA.mp4,1,test", "line 3: .* line 2 puts it in 'train'"),
        ("path,label\nx.mp4,1\ny.mp4,0", "start from the CSV's folder"),
        ("path,label\na.mp4,1", "no non-violent video"),
        ("path,label,start,end\na.mp4,1,1,2", "line 2: .*custom.untrimmed.*remove the time"),
    ],
)
def test_a_doubtful_csv_is_refused(sheet, text, message):
    with pytest.raises(InputError, match=message):
        sheet(text)


def test_other_codings_need_every_number_mapped(sheet):
    text = "path,label\na.mp4,2\nsub/b.mp4,1"
    assert each("label", sheet(text, violent=[2], non_violent=["1"])) == PLAIN
    with pytest.raises(InputError, match=r"mean: '1' \(line 3\)"):
        sheet(text, violent=[2])


def test_rows_of_one_file_are_one_entry(sheet):
    text = "path,label,camera\na.mp4,1,Door\nA.mp4,1,01\nsub/b.mp4,0,1.0\nc.mp4,1, door\nc.mp4,0,"
    found = sheet(text, group="sub")
    sources = {"a.mp4": ["01", "Door"], "sub/b.mp4": ["01", "sub"], "c.mp4": ["Door"]}
    assert each("sources", found) == sources
    assert [name for name, fault in each("fault", found).items() if fault] == ["c.mp4"]


def test_guessed_and_unread_columns_are_noted(sheet):
    found = sheet("a.mp4,1,door\nsub/b.mp4,0,")
    assert each("sources", found) == {"a.mp4": ["door"], "sub/b.mp4": []}
    assert "column 3 is taken as the group" in found[1]
    notes = sheet("source,path,label,group,start_ms\nx,a.mp4,1,g,5\nx,sub/b.mp4,0,h,")[1]
    assert "'group', not from 'source'" in notes
    assert "'start_ms' is not read" in notes


def test_paths_are_found_on_disk_and_unlisted_videos_are_named(tmp_path):
    name = unicodedata.normalize("NFD", "café.mp4")
    touch(tmp_path, f"set/{name}", "up/a.mp4", "far/b.mp4", "far/unlisted.mp4")
    rows = ["CAFÉ.mp4,1", f"{tmp_path}/set/café.mp4,1", "../up/a.mp4,0", f"{tmp_path}/far/b.mp4,0"]
    (tmp_path / "set/a.csv").write_text("\n".join(rows), "utf-8")
    entries, notes = read(tmp_path / "set/a.csv")
    assert list(entries) == [name, "../up/a.mp4", (tmp_path / "far/b.mp4").as_posix()]
    assert notes.endswith("no row for them (1): unlisted.mp4.")


@pytest.mark.parametrize(
    ("columns", "times", "event", "unit"),
    [
        ("start;end", "12,5;1:02", (12.5, 62.0), "s"),
        ("Start (s);End (s)", "1.250;0:01:02.5", (1.25, 62.5), "s"),
        ("start_time;end_time", "90:00;1:30:01", (5400.0, 5401.0), "s"),
        ("start_frame;end_frame", "0;24.0", (0, 25), "frame"),
        ("start_frame;end_frame", "7;7", (7, 8), "frame"),
    ],
)
def test_times_become_events(sheet, columns, times, event, unit):
    entry = sheet(f"path;label;{columns}\na.mp4;1;{times}\nb.mp4;0", untrimmed=True)[0]["a.mp4"]
    assert (repr(entry.events), entry.unit) == (repr([event]), unit)


def test_calm_stretches_are_neither_events_nor_conflicts(sheet):
    rows = "a.mp4,1,8,9\na.mp4,0,2,8\na.mp4,1,1,2\na.mp4,1,1,2\nsub/b.mp4,0,0,5\nc.mp4,1,,"
    found = sheet(f"path,label,start,end\n{rows}", untrimmed=True)
    assert each("events", found) == {"a.mp4": [(1, 2), (8, 9)], "sub/b.mp4": [], "c.mp4": []}
    assert each("label", found) == PLAIN | {"c.mp4": 1}
    assert not any(each("fault", found).values())


@pytest.mark.parametrize(
    "times",
    ["5;5", "5;", ";5", "-1;2", "1;inf", "1;1.234", "1;1:75", "1;0:00:01:12", ";;1;2.5", ";;3;2"],
)
def test_doubtful_times_are_refused_with_their_line(sheet, times):
    with pytest.raises(InputError, match="line 3: "):
        text = f"path;label;start;end;start_frame;end_frame\nb.mp4;0\na.mp4;1;{times}"
        sheet(text, untrimmed=True)


def test_times_that_a_spreadsheet_may_have_stretched_are_noted(sheet):
    text = "path,label,start,end\na.mp4,1,00:05:00,01:02:00\nsub/b.mp4,0"
    assert "whole minutes" in sheet(text, untrimmed=True)[1]


@settings(max_examples=60)
@given(
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.upper, str.title, str]),
    top=st.sampled_from(["", "\ufeff", "Clips, checked; 2026\n\n"]),
    remark=st.text("ab ,;\t\"'\né", max_size=8),
)
def test_no_way_of_saving_changes_the_result(sheet, order, delimiter, quoting, case, top, remark):
    rows = [
        ["path", "label", "split", "remark"],
        ["a.mp4", "violent", "train", remark],
        ["", "", "", ""],
        ["sub\\b.mp4", "non-violent", "test", remark],
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([case(row[place]) for place in order] for row in rows)
    found = sheet(top + text.getvalue())
    assert each("label", found) == PLAIN
    assert each("official", found) == {"a.mp4": "train", "sub/b.mp4": "test"}


CELLS = ["a.mp4", "sub/b.mp4", "1", "0", "fight", "train", "1:02", "", "..", "/", '"', "path"]


@settings(max_examples=150)
@given(
    header=st.sampled_from(["", "path,label\n", "path,label,start,end\n", "file,class,set,cam\n"]),
    rows=st.lists(st.lists(st.sampled_from(CELLS) | st.text(max_size=3), max_size=4), max_size=4),
)
def test_any_text_is_read_or_refused(sheet, header, rows):
    with suppress(InputError):
        sheet(header + "\n".join(map(",".join, rows)), untrimmed=True)


def test_a_missing_file_reaches_the_manifest_by_name(tmp_path):
    (touch(tmp_path, "a.mp4") / "a.csv").write_text("path,label\na.mp4,1\ngone.mp4,0")
    params = small_params({"dataset": "custom", "datasets.custom.path": "a.csv"})
    manifest = index_dataset("custom", params, tmp_path)[0].set_index("clip")
    assert manifest["fault"].to_dict() == {"a.mp4": "", "gone.mp4": "the file does not exist"}


def test_a_wrong_path_says_what_it_should_be(tmp_path):
    with pytest.raises(InputError, match=r"datasets\.custom\.path .* does not exist"):
        list_dataset("custom", PARAMS, tmp_path)
    for name, message in {"a.xlsx": "CSV UTF-8", "a.zip": "unpacked", "a.mp4": "folder"}.items():
        with pytest.raises(InputError, match=message):
            read(touch(tmp_path, name) / name)


def test_a_folder_is_listed_once_however_many_rows_lead_into_it(sheet, monkeypatch):
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    sheet("a.mp4,1\n" + "".join(f"SUB/{n}.mp4,0\n" for n in range(500)))
    assert len(listed) == 2


def test_listing_imports_nothing_heavy():
    code = "import sys, vdlib.datasets.layouts.custom; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"torch", "av", "scipy"} & set(modules)
