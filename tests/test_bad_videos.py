"""Videos that cannot be read, or not whole, in a dataset of good ones."""

import os
import shutil

import numpy as np
import pytest

import vdlib
from tests import awkward_videos
from tests.study import open_study
from vdlib.datasets import faults
from vdlib.datasets.listing import Entry
from vdlib.datasets.manifest import manifest_of
from vdlib.errors import InputError
from vdlib.store.decode import decode_dataset
from vdlib.store.frames import Frames, clips_of
from vdlib.store.shards import Store

TINY = {"decode.size_px": 32}


@pytest.fixture
def root(videos, tmp_path):
    return shutil.copytree(videos, tmp_path / "videos")


def test_each_is_named_with_its_cause_and_the_rest_are_used(root, tmp_path, capsys):
    (root / "calm/empty.mp4").write_bytes(b"")
    (root / "violent/page.mp4").write_text("<html>")
    (root / "violent/link.mp4").symlink_to("nowhere")
    for _ in ("decoded", "from the store"):
        study = open_study(root, tmp_path / "store", TINY)
        causes = study.problems.set_index("clip")["cause"].to_dict()
        assert causes["calm/empty.mp4"] == "the file is empty"
        assert causes["violent/link.mp4"] == "the file does not exist"
        assert causes["violent/page.mp4"].startswith("it is text")
        assert len(study.splits) == 32 and not study.problems["kept"].any()
        said = capsys.readouterr().err
        assert all(f"Left out: {clip}: {cause}" in said for clip, cause in causes.items())


@pytest.mark.parametrize(
    ("bad", "share", "stops"), [(1, 0.01, False), (1, 0, True), (8, 0.2, False), (9, 0.2, True)]
)
def test_past_the_share_the_run_stops_and_names_them_all(root, tmp_path, bad, share, stops):
    for number in range(bad):
        (root / f"calm/bad{number}.mp4").write_bytes(b"")
    changes = TINY | {"decode.max_bad_share": share}
    if not stops:
        assert len(open_study(root, tmp_path, changes).problems) == bad
        return
    with pytest.raises(InputError, match=rf"{bad} of the {32 + bad} .*max_bad_share") as error:
        open_study(root, tmp_path, changes)
    assert str(error.value).count("the file is empty") == bad


@pytest.mark.skipif(os.name != "posix", reason="needs names of any bytes")
def test_a_name_that_is_not_text_is_read_without_renaming(root, tmp_path):
    (root / "calm/scene00_0.mp4").rename(root / os.fsdecode(b"calm/scene00_\xe9\n\\x41.mp4"))
    study = open_study(root, tmp_path, TINY)
    assert r"calm/scene00_\xe9\x0a\x5cx41.mp4" in set(study.splits["clip"])


def test_a_video_too_long_for_a_clip_is_left_out_and_many_are_refused_from_their_headers(
    study, videos, tmp_path, monkeypatch
):
    lengths = study().splits.set_index("clip")["length"]
    for module in ("datasets.faults", "store.frames"):
        monkeypatch.setattr(f"vdlib.{module}.MAX_CLIP_FRAMES", lengths.min())
    with pytest.raises(InputError, match=r"datasets\.custom\.untrimmed"):
        open_study(videos, tmp_path, TINY)
    assert not (tmp_path / "frames").exists()
    for module in ("datasets.faults", "store.frames"):
        monkeypatch.setattr(f"vdlib.{module}.MAX_CLIP_FRAMES", lengths.max() - 1)
    problems = open_study(videos, tmp_path, TINY | {"decode.max_bad_share": 0.5}).problems
    assert set(problems["clip"]) == set(lengths.index[lengths == lengths.max()])
    assert set(problems["cause"]) == {faults.TOO_LONG}


@pytest.mark.filterwarnings("ignore::vdlib.VideoWarning")
@pytest.mark.parametrize("budget_gb", [50, 0])
def test_the_store_and_sparse_reading_give_the_frames_of_every_awkward_video(tmp_path, budget_gb):
    root, cases = tmp_path / "videos", list(awkward_videos.cases())
    root.mkdir()
    for case in cases:
        (root / case.name).write_bytes(case.data)
    manifest = manifest_of([Entry(path, 0) for path in root.iterdir()], root, tmp_path)
    frames = Frames(Store(tmp_path / "store"), root, 48, None, budget_gb * 1e9, 1)
    index, problems = decode_dataset(manifest.assign(dataset="custom", window_s=0), frames, 1)
    assert problems.set_index("clip")["kept"].to_dict() == {
        case.name: case.outcome != "refuse" for case in cases if case.cause
    }
    assert not problems["cause"].str.contains(tmp_path.name).any()
    for clip in clips_of(index):
        whole = vdlib.read_video(root / clip.name, (48, 48))
        np.testing.assert_array_equal(frames.times_s(clip), whole.times_s)
        for wanted in (range(clip.length), [clip.length - 1, clip.length // 3]):
            np.testing.assert_array_equal(frames.read(clip, wanted), whole.frames[list(wanted)])
