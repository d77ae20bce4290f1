import errno
import multiprocessing
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from joblib.externals import loky

import vdlib
from tests.study import open_study
from vdlib.clips.views import resize
from vdlib.errors import InputError
from vdlib.store.frames import clips_of
from vdlib.training.features import embed_clips


def features(study, clips):
    keys = embed_clips(clips, study.frames, study.params.backbone, study.params.runtime)
    return keys, [study.frames.store.read(key) for key in keys]


@pytest.mark.parametrize("budget_gb", [50, 0.001, 0])
def test_frames_are_the_decoders_within_and_past_the_budget(videos, tmp_path, budget_gb):
    study = open_study(videos, tmp_path, {"store.frames_gb": budget_gb})
    clips = clips_of(study.splits)
    for clip in clips[::4]:
        whole = vdlib.read_video(videos / clip.name, (80, 80)).frames
        assert clip.length == len(whole)
        wanted = [clip.length - 1, 0, 7, 7]
        np.testing.assert_array_equal(study.frames.read(clip, wanted), whole[wanted])
    # A shard takes a few kilobytes more than its pixels.
    assert study.frames.store.size_bytes("pixels") < budget_gb * 1e9 + 10_000


def test_a_larger_budget_brings_the_pixels_back(videos, tmp_path, capsys):
    open_study(videos, tmp_path, {"store.frames_gb": 0})
    assert "32 clips are past store.frames_gb" in capsys.readouterr().err
    study = open_study(videos, tmp_path)
    assert study.frames.store.size_bytes("pixels") > study.splits["length"].sum() * 80 * 80 * 3


def test_only_missing_and_damaged_shards_are_decoded(videos, tmp_path):
    study = open_study(videos, tmp_path, {"runtime.workers": 2})
    frames, clips = study.frames, clips_of(study.splits)
    assert frames.ensure(clips) == 0
    gone, cut, swapped, other = (frames.store.path(frames.key(clip)) for clip in clips[:4])
    before = [path.read_bytes() for path in (gone, cut, swapped)]
    gone.unlink()
    cut.write_bytes(before[1][:5000])
    shutil.copy(other, swapped)
    assert frames.ensure(clips) == 3
    assert [path.read_bytes() for path in (gone, cut, swapped)] == before


def flip_a_bit(path, share):
    data = bytearray(path.read_bytes())
    data[int(share * (len(data) - 1))] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("share", [0, 0.002, 0.5, 1])
def test_one_wrong_bit_in_a_shard_has_it_rebuilt(videos, tmp_path, share):
    study = open_study(videos, tmp_path, {"decode.size_px": 32})
    clips = clips_of(study.splits)[:2]
    features(study, clips)
    shards = [min(tmp_path.glob(f"{kind}/*.h5")) for kind in ("frames", "pixels", "features")]
    before = [path.read_bytes() for path in shards]
    for path in shards:
        flip_a_bit(path, share)
    features(study, clips)
    study.frames.ensure(clips_of(study.splits))
    for clip in clips_of(study.splits):
        study.frames.read(clip, range(clip.length))
    assert [path.read_bytes() for path in shards] == before
    flip_a_bit(shards[1], share)
    assert study.frames.decode(clips_of(study.splits), verify=True) == (1, {})
    assert shards[1].read_bytes() == before[1]


def test_ten_more_clips_decode_and_embed_ten(videos, tmp_path, capsys):
    root = shutil.copytree(videos, tmp_path / "videos")
    later = sorted(root.glob("*/*_1.mp4"))[3:13]
    for step in ("without", "with"):
        for path in later:
            hidden = path.with_name(f".{path.name}")
            path.rename(hidden) if step == "without" else hidden.rename(path)
        study = open_study(root, tmp_path / "store", {"backbone.size_px": 32})
        features(study, clips_of(study.splits))
    counts = re.findall(r"(\w+) (\d+) of (\d+) clips", capsys.readouterr().err)
    assert counts == [
        ("Decoded", "22", "22"), ("Embedded", "22", "22"),
        ("Decoded", "10", "32"), ("Embedded", "10", "32"),
    ]  # fmt: skip


@pytest.mark.parametrize("method", ["loky", "spawn", "forkserver"])
def test_the_store_does_not_depend_on_the_workers_or_on_how_they_start(videos, tmp_path, method):
    def shards(folder, workers):
        open_study(videos, folder, {"runtime.workers": workers, "decode.size_px": 32})
        return {path.name: path.read_bytes() for path in folder.glob("*/*.h5")}

    if method != "loky" and method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {method}")
    loky.get_reusable_executor().shutdown()
    loky.backend.context.set_start_method(method, force=True)
    try:
        assert shards(tmp_path / "three", 3) == shards(tmp_path / "one", 1) != {}
    finally:
        loky.backend.context.set_start_method(None, force=True)


def test_a_file_that_changed_after_indexing_is_not_decoded_as_the_old_one(videos, tmp_path):
    root = shutil.copytree(videos, tmp_path / "videos")
    study = open_study(root, tmp_path / "store", {"store.frames_gb": 0})
    first, second, *_ = clips_of(study.splits)
    shutil.copy(root / second.name, root / first.name)
    with pytest.raises(InputError, match="has changed or gone"):
        study.frames.read(first, [0])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_write_that_stops_halfway_leaves_no_shard_and_blames_no_video(
    videos, tmp_path, monkeypatch, error
):
    write = Path.write_bytes

    def halfway(path, data):
        if "pixels" not in path.parts:
            return write(path, data)
        write(path, data[:1000])
        raise error

    monkeypatch.setattr(Path, "write_bytes", halfway)
    with pytest.raises(type(error)):
        open_study(videos, tmp_path)
    assert not [*tmp_path.glob("pixels/*"), *tmp_path.glob("frames/*")]


def test_cached_features_are_those_of_timm_on_the_same_frames(study, videos):
    study = study()
    clips = clips_of(study.splits)[:2]
    net = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True, num_classes=0).eval()
    mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    for clip, cached in zip(clips, features(study, clips)[1], strict=True):
        pixels = resize(vdlib.read_video(videos / clip.name, (80, 80)).frames, 64) / 255
        with torch.no_grad():
            np.testing.assert_allclose(cached, net((pixels - mean) / sd), atol=1e-3)


def test_features_do_not_depend_on_workers_or_on_the_other_clips(videos, study, tmp_path):
    clips = clips_of(study().splits)[:5]
    two = open_study(videos, tmp_path, {"runtime.workers": 2})
    np.testing.assert_array_equal(features(two, clips)[1][4], features(study(), clips[4:])[1][0])


@pytest.mark.parametrize(
    ("changes", "shared"),
    [
        ({"frames": 8, "seeds": [7], "split.seed": 7}, True),
        ({"backbone.size_px": 48}, False),
        ({"decode.size_px": 64}, False),
        ({"backbone.name": "resnet18.tv_in1k"}, False),
        ({"runtime.precision": "bf16"}, False),
    ],
)
def test_features_are_shared_only_if_made_the_same_way(study, changes, shared):
    clips = clips_of(study().splits)[:1]
    assert (features(study(changes), clips)[0] == features(study(), clips)[0]) == shared
