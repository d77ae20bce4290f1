"""The public datasets of short clips, and what all public layouts share, on made-up trees."""

import subprocess
import sys

import pytest

from tests.trees import listed, make_tree
from vdlib.errors import InputError

# A violent video and another of each dataset.
PAIRS = {
    "scfd": ["fight/fi001.mp4", "noFight/nofi001.mp4"],
    "hockey": ["fi1_xvid.avi", "no65___xvid.avi"],
    "rlvs": ["Violence/V_1.mp4", "NonViolence/NV_602.avi"],
    "airtlab": ["violent/cam1/7.mp4", "non-violent/cam1/7.mp4"],
    "violent_flows": ["1/Violence/riot__a__me__x.avi", "2/NonViolence/crowd__b__me__y.avi"],
    "movies_fight": ["fights/newfi1.avi", "noFights/4 (1).mpg"],
    "rwf2000": ["train/Fight/-a_0.avi", "train/NonFight/-a_0.avi"],
    "ucf_crime": ["Abuse/Abuse901_x264.mp4", "Normal/Normal_Videos901_x264.mp4"],
    "shanghaitech": ["testing/frames/21_0001.avi", "training/videos/21_001.avi"],
}
every_layout = pytest.mark.parametrize("name", PAIRS)


@every_layout
@pytest.mark.parametrize("wrapper", ["", "archive (1)/Violence/fight/data/"])
@pytest.mark.parametrize("spell", [str, str.upper, str.lower])
def test_labels_hold_at_any_depth_and_in_any_letter_case(tmp_path, name, wrapper, spell):
    clips = [wrapper + spell(clip) for clip in PAIRS[name]]
    clutter = [f"__MACOSX/._{clips[0].split('/')[-1]}", "Thumbs.db", "readme.txt"]
    entries, notes = listed(name, make_tree(tmp_path, clips + clutter))
    assert {clip: entry.label for clip, entry in entries.items()} == {clips[0]: 1, clips[1]: 0}
    assert "left out" not in notes


@every_layout
def test_strays_and_odd_counts_are_reported(tmp_path, name):
    strays = ["final.mp4", "notes.mp4", *(f"x/{n}.mov" for n in range(5))]
    entries, notes = listed(name, make_tree(tmp_path, PAIRS[name] + strays))
    assert set(entries) == set(PAIRS[name])
    assert "no label, left out (7): final.mp4, notes.mp4, x/0.mov, x/1.mov, x/2.mov and 2" in notes
    assert ", 1 against " in notes


@every_layout
def test_a_second_copy_is_used_once(tmp_path, name):
    clips = [*PAIRS[name], *(f"copy/{clip}" for clip in PAIRS[name])]
    entries, notes = listed(name, make_tree(tmp_path, clips))
    assert set(entries) == set(PAIRS[name])
    assert "Second copies of a video, left out (2): copy/" in notes


@pytest.mark.parametrize("name", sorted(PAIRS.keys() - {"scfd"}))
def test_a_missing_dataset_says_where_to_get_it_and_stays_missing(tmp_path, name):
    with pytest.raises(
        InputError, match=rf"gone is missing.*(kaggle|https).*datasets\.{name}\.path"
    ):
        listed(name, tmp_path / "gone")
    assert not (tmp_path / "gone").exists()


@every_layout
def test_an_archive_or_one_class_alone_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"should hold.*It has no video.*Unpack"):
        listed(name, make_tree(tmp_path, ["archive.zip"]))
    assert [path.name for path in tmp_path.iterdir()] == ["archive.zip"]
    with pytest.raises(InputError, match=f"should hold.*It has only {PAIRS[name][0]}"):
        listed(name, make_tree(tmp_path, PAIRS[name][:1]))


@every_layout
def test_no_dataset_passes_for_another(tmp_path, name):
    make_tree(tmp_path, PAIRS[name])
    for other in PAIRS.keys() - {name}:
        with pytest.raises(InputError, match="should hold"):
            listed(other, tmp_path)


@pytest.mark.parametrize("name", ["hockey", "rlvs", "movies_fight"])
def test_names_that_tell_no_source_give_none_and_no_official_split(tmp_path, name):
    entries, _ = listed(name, make_tree(tmp_path, PAIRS[name]))
    assert not any(entry.sources for entry in entries.values())
    with pytest.raises(InputError, match="it has none"):
        listed(name, tmp_path, by="official")


def test_two_incomplete_copies_of_rlvs_make_one(tmp_path):
    whole = ["a/Violence/V_1.mp4", "b/a/Violence/V_2.mp4", "b/a/NonViolence/NV_1.mp4"]
    make_tree(tmp_path, [*whole, "a/Violence/V_2.mp4"])
    (tmp_path / whole[1]).write_text("longer than the file that was cut short")
    assert set(listed("rlvs", tmp_path)[0]) == set(whole)


def test_both_cameras_of_an_airtlab_scene_share_a_source(tmp_path):
    entries, _ = listed("airtlab", make_tree(tmp_path, [*PAIRS["airtlab"], "violent/cam2/7.mp4"]))
    assert [entry.sources for entry in entries.values()] == [
        ["non-violent/7"], ["violent/7"], ["violent/7"],
    ]  # fmt: skip


def test_violent_flows_groups_by_title_and_counts_folds_from_0(tmp_path):
    title = "Long_" * 12
    clips = [f"1/Violence/riot__{title}__me__id.avi", f"5/NonViolence/fans__fans__{title}__m.avi"]
    entries, notes = listed("violent_flows", make_tree(tmp_path, clips), by="official")
    assert [entries[clip].official for clip in clips] == ["0", "4"]
    assert [entries[clip].sources for clip in clips] == [[title.lower()]] * 2
    assert "source is in several official folds (2)" in notes


@pytest.mark.parametrize("name", ["violent_flows", "rwf2000"])
def test_a_copy_without_split_folders_works_but_has_no_official_split(tmp_path, name):
    make_tree(tmp_path, [clip.partition("/")[2] for clip in PAIRS[name]])
    assert len(listed(name, tmp_path)[0]) == 2
    with pytest.raises(InputError, match="this copy has clips outside"):
        listed(name, tmp_path, by="official")


def test_rwf_tests_on_val_and_leaves_bare_only_the_sources_that_others_know(tmp_path):
    expected = {
        "train/Fight/_a-B34567_9_12.avi": ("train", "_a-B34567_9"),
        "train/NonFight/Assault906_x264_0.avi": ("train", "Assault906_x264"),
        "val/Fight/3_233.avi": ("test", "rwf2000/3"),
        "val/NonFight/video (1)_54.avi": ("test", "rwf2000/video (1)"),
    }
    entries, notes = listed("rwf2000", make_tree(tmp_path, expected), by="official")
    assert {clip: (e.official, *e.sources) for clip, e in entries.items()} == expected
    assert "training clips, 2 against 1,600" in notes
    assert "1060314" in notes


def test_listing_imports_nothing_slow():
    imports = "".join(f"import vdlib.datasets.layouts.{name}\n" for name in PAIRS)
    check = "import sys; assert not {'torch', 'av', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", imports + check], check=True)
