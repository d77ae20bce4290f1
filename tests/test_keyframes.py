"""Choosing keyframes, and the frames of models that sample no segments."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from tests.study import ROOT, small_params
from vdlib.clips.conditions import whole_clip_views
from vdlib.clips.keyframes import choose_keyframes, grid
from vdlib.clips.sampling import at_most, at_rate
from vdlib.digest import file_digest
from vdlib.models.plan import plan_of
from vdlib.runtime import start_runtime
from vdlib.stats.keyframes import keyframe_results
from vdlib.store.frames import Frames, clips_of
from vdlib.training.keyframes import keyframe_table
from vdlib.training.looks import evaluation_views
from vdlib.training.predict import all_conditions
from vdlib.video import write_video

PARAMS = small_params()


def choose(embeddings, **changes):
    return choose_keyframes(embeddings, PARAMS.keyframes.model_copy(update=changes))


def shots(lengths, seed=0):
    """Embeddings of a clip of unlike shots, and the shot of each frame."""
    rng = np.random.default_rng(seed)
    shot = np.repeat(np.arange(len(lengths)), lengths)
    return np.eye(128)[shot] + rng.normal(0, 0.01, (len(shot), 128)), shot


def drift(length, seed):
    return 5 + np.random.default_rng(seed).normal(size=(length, 32)).cumsum(axis=0)


@given(st.lists(st.integers(6, 20), min_size=2, max_size=6), st.integers(0, 99))
def test_each_shot_gives_the_frame_nearest_its_centre(lengths, seed):
    embeddings, shot = shots(lengths, seed)
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    nearest = [
        np.linalg.norm(unit - unit[shot == number].mean(axis=0), axis=1).argmin()
        for number in range(len(lengths))
    ]
    chosen = choose(embeddings)
    assert (list(chosen.rows), chosen.bound) == (nearest, "none")


@given(st.integers(1, 80), st.integers(0, 99))
def test_keyframes_are_distinct_in_time_order_and_blind_to_an_embeddings_length(length, seed):
    embeddings = drift(length, seed)
    rows = choose(embeddings).rows
    assert rows and list(rows) == sorted(set(rows)) and rows[-1] < length
    lengths = 2.0 ** np.random.default_rng(seed).integers(-3, 3, (length, 1))
    assert choose(embeddings * lengths).rows == rows


@pytest.mark.parametrize("seed", range(3))
def test_the_elbow_is_where_scikit_learns_inertia_puts_it(seed):
    embeddings = drift(50, seed)
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    counts = np.array(list(grid(50, PARAMS.keyframes.grid_ratio)))
    inertia = np.array([KMeans(k, n_init=5, random_state=0).fit(unit).inertia_ for k in counts])
    gaps = dict(zip(counts, (50 - counts) / 49 - inertia / inertia[0], strict=True))
    assert gaps[len(choose(embeddings).rows)] > max(gaps.values()) - 0.01


@pytest.mark.parametrize("embeddings", [np.ones((1, 8)), np.ones((40, 8)), np.zeros((5, 8))])
def test_one_frame_or_a_still_clip_keeps_one(embeddings):
    chosen = choose(embeddings, still=0)
    assert (chosen.rows, chosen.bound) == ((0,), "still")


def test_frames_that_all_differ_alike_are_all_kept():
    assert choose(np.eye(2)).rows == (0, 1)
    assert choose(np.eye(5)).rows == (0, 1, 2, 3, 4)


def test_repeated_frames_give_one_keyframe_each():
    assert choose(np.eye(3).repeat(10, axis=0)).rows == (0, 10, 20)


def test_a_long_clip_keeps_one_frame_a_shot_or_says_that_the_limit_decided():
    embeddings, shot = shots([700] * 12)
    chosen = choose(embeddings)
    assert set(shot[list(chosen.rows)]) == set(range(12))
    chosen = choose(embeddings, max_keyframes=8)
    assert (len(chosen.rows), chosen.bound) == (8, "limit")


@pytest.mark.parametrize(
    ("fps", "kept"), [(10, 100), (25, 100), (29.97, 83), (50, 50), (60, 42), (100, 26)]
)
def test_a_clip_is_thinned_to_the_rate_and_never_padded(fps, kept):
    frames = at_rate(np.round(3 + np.arange(100) / fps, 3), 25)
    assert frames[0] == 0 and len(set(frames)) == len(frames) == kept


def test_at_most_spreads_the_frames_of_a_long_clip():
    assert at_most(range(100), 4) == (12, 37, 62, 87)
    assert at_most((3, 5), 4) == (3, 5)


def test_without_segments_conditions_drop_decoded_frames_and_cut_quarters():
    views = whole_clip_views(tuple(range(8)), 8, "ab", PARAMS.predict)
    assert views["drop"].frames == (0, 0, 2, 3, 3, 5, 6, 6)
    assert views["early"].frames == (0, 1, 2, 3, 4, 5)
    assert views["late"].frames == (2, 3, 4, 5, 6, 7)


@given(st.integers(2, 200), st.sampled_from([10, 25, 30, 50, 75]))
def test_every_condition_changes_what_is_chosen_from(length, fps):
    frames = at_rate(np.arange(length) / fps, 25)
    clean, *others = whole_clip_views(frames, length, "ab", PARAMS.predict).values()
    assert len(others) == 8 and all(view.frames for view in others)
    assert len(frames) == 1 or clean not in others


def test_real_files_still_single_and_cut(tmp_path):
    rng = np.random.default_rng(0)
    scenes = rng.integers(0, 256, (3, 4, 4, 3), np.uint8).repeat(16, axis=1).repeat(16, axis=2)
    films = {"still": [scenes[0]] * 30, "single": scenes[:1], "cut": scenes.repeat(20, axis=0)}
    for name, pictures in films.items():
        write_video(tmp_path / f"{name}.mp4", pictures, 50)
    names = [f"{name}.mp4" for name in films]
    hashes = [file_digest(tmp_path / name) for name in names]
    paths = {"datasets.demo.path": str(tmp_path), "store.path": str(tmp_path / "store")}
    params = small_params(paths | {"runtime.workers": 1})
    frames = Frames.of(params, ROOT)
    lengths = list(map(len, films.values()))
    index = pd.DataFrame({"dataset": "demo", "clip": names, "sha256": hashes, "length": lengths})
    table = keyframe_table(index, frames, params.keyframes, start_runtime(params.runtime))
    assert table[["length", "candidates", "keyframes", "bound"]].to_numpy().tolist() == [
        [30, 15, 1, "still"],
        [1, 1, 1, "still"],
        [60, 30, 3, "none"],
    ]
    assert [int(frame) // 20 for frame in table["frames"][2].split()] == [0, 1, 2]
    results = keyframe_results(table.assign(label=[0, 0, 1]))
    assert results["share_kept"] == 5 / 46
    assert results["decided_by"] == {"elbow": 1, "still": 2, "limit": 0}


def test_keyframes_are_chosen_again_under_each_condition(study):
    study = study()
    rows, params = study.splits[:4], study.params
    preparation = plan_of("keyframe_cbam", params).preparation
    views = evaluation_views(
        clips_of(rows),
        preparation,
        study.frames,
        study.runtime,
        all_conditions(preparation, params.predict),
    )
    table = keyframe_table(rows, study.frames, params.keyframes, study.runtime)
    assert [" ".join(map(str, own["clean"].frames)) for own in views] == table["frames"].tolist()
    for name in ("noise", "blur", "jpeg", "drop", "early", "late"):
        assert any(own[name].frames != own["clean"].frames for own in views), name
    for own, length in zip(views, rows["length"], strict=True):
        assert max(own["early"].frames) < 0.75 * length and min(own["late"].frames) >= length / 4
