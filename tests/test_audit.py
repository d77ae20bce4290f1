import hashlib
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from vdlib.datasets import demo, figures
from vdlib.datasets.audit import audit
from vdlib.datasets.likeness.cameras import same_camera
from vdlib.datasets.shortcuts import shortcuts
from vdlib.datasets.thumbnail import SIDE_PX, UNTRIMMED_STEP, thumbnail
from vdlib.video import read_video, write_video

FPS = 25
USUAL = {"dataset": "a", "label": 0, "source": "", "window_s": 0.0, "codec": "h264"}
USUAL |= {"length": 50, "duration_s": 2.0, "fps": 25.0, "width": 320, "height": 240}


def scene(camera, side=SIDE_PX):
    texture = gaussian_filter(np.random.default_rng([0, camera]).normal(size=(side, side)), 1)
    return 120 + 30 * texture / texture.std()


def film(take, camera=None, seconds=3):
    """Three blobs that wander over a camera's scene."""
    rng, count = np.random.default_rng([1, take]), round(seconds * FPS)
    paths = 16 + 50 * gaussian_filter(rng.normal(size=(count + 50, 2, 3)), (6, 0, 0))[25:-25] / 2
    rows, columns = np.exp(-((paths[..., None] - np.arange(SIDE_PX)) ** 2) / 6).swapaxes(0, 1)
    blobs = np.einsum("tbr,tbc,b->trc", rows, columns, [90, -90, 60])
    return scene(take if camera is None else camera) + blobs


def timed(pictures, fps=FPS):
    noise = np.random.default_rng(int(pictures.sum())).integers(-1, 2, pictures.shape)
    return np.arange(len(pictures)) / fps, (pictures + noise).clip(0, 255).astype(np.uint8)


def table(films, **columns):
    small = {clip: f if isinstance(f, tuple) else timed(f) for clip, f in films.items()}
    hashes = [hashlib.sha256(pictures.tobytes()).hexdigest() for _, pictures in small.values()]
    names = {"clip": list(small), "key": list(small), "sha256": hashes}
    return pd.DataFrame(USUAL | names | columns), small.get


def run(films, guess=False, **columns):
    kept, report = audit(*table(films, **columns), "a", guess)
    return dict(zip(kept["clip"], kept["group"], strict=True)), json.loads(json.dumps(report))


def shrink(path, size_px=256):
    video = read_video(path, (size_px, size_px))
    return video.times_s, np.stack([thumbnail(picture) for picture in video.frames])


def letterboxed(pictures):
    tall = np.pad(pictures.astype(np.float32), ((0, 0), (5, 5), (0, 0)))
    size = (SIDE_PX, SIDE_PX)
    return np.stack([Image.fromarray(p).resize(size, Image.Resampling.BOX) for p in tall])


def test_sources_chain_into_groups_named_after_the_smallest():
    groups, report = run(
        {clip: film(n) for n, clip in enumerate("wxyz")}, source=["t", "t|s", "s", ""]
    )
    assert groups == {"w": "s", "x": "s", "y": "s", "z": "z"}
    counts = {"clips": 4, "groups": 2, "guessed": 1, "largest_group": 3}
    assert counts.items() <= report["a"].items()


def test_a_source_spelt_like_another_clip_is_another_group():
    assert len(set(run({"x": film(0), "y": film(1)}, source=["", "x"])[0].values())) == 2


def test_identical_files_join_even_if_blank():
    groups, report = run(dict.fromkeys("xy", np.zeros((1, SIDE_PX, SIDE_PX))))
    assert groups == {"x": "x", "y": "x"}
    assert report["a"]["copies"] == [{"clips": ["x", "y"], "kind": "identical"}]


COPIES = {
    "trimmed": lambda p: p[13:50],
    "overlapping": lambda p: p[40:],
    "half the rate": lambda p: timed(p[1::2], FPS / 2),
    "darker": lambda p: p * 0.7 + 10,
    "blurred": lambda p: gaussian_filter(p, (0, 0.5, 0.5)),
    "mirrored": lambda p: p[:, :, ::-1],
    "letterboxed": letterboxed,
}


@pytest.mark.parametrize("way", COPIES)
@settings(max_examples=5)
@given(take=st.integers(0, 10_000))
def test_a_copy_joins_its_original_and_no_other_take_of_the_camera(way, take):
    whole = film(take, 0, 4)
    others = {f"other{n}": film(take + n, 0) for n in (1, 2, 3)}
    _, report = run({"x": whole[:75], "y": COPIES[way](whole)} | others)
    assert report["a"]["copies"] == [{"clips": ["x", "y"], "kind": "near-identical"}]


def test_many_copies_of_one_clip_are_one_group():
    groups, _ = run({f"{n:02}": film(0)[n:] for n in range(20)})
    assert set(groups.values()) == {"00"}


@pytest.mark.parametrize("guess", [False, True])
@pytest.mark.parametrize("card", ["black", "still", "fading", "moving"])
def test_a_shared_title_links_nothing(card, guess):
    title = {
        "black": np.zeros((40, 1, 1)) * scene(9),
        "still": np.ones((40, 1, 1)) * scene(9),
        "fading": np.linspace(0, 1, 40)[:, None, None] * scene(9),
        "moving": film(9, seconds=1.6),
    }[card]
    films = {str(n): np.concatenate([title, film(n, seconds=2)]) for n in range(3)}
    if card != "moving":
        films["ends with it"] = np.concatenate([film(3), title])
    assert run(films, guess)[1]["a"]["groups"] == len(films)


def test_an_empty_scene_with_a_blinking_lamp_is_no_copy():
    empty = np.ones((75, 1, 1)) * scene(0)
    empty[np.arange(75) % 25 < 12, 4:7, 4:7] += 80
    groups, report = run({"x": empty, "y": empty + 2}, label=[0, 1])
    assert groups == {"x": "x", "y": "y"}
    assert not report["a"]["copies"]


def test_one_clip_under_two_labels_is_left_out_with_all_its_copies():
    films = {"w": film(0), "x": film(0), "y": film(0)[5:] + 3, "z": film(1)}
    groups, report = run(films, label=[0, 0, 1, 1])
    assert groups == {"z": "z"}
    assert report["a"]["conflicts"] == [["w", "x", "y"]]


def test_a_dataset_may_lose_every_clip():
    groups, report = run({"x": film(0), "y": film(0)}, label=[0, 1])
    assert groups == {}
    assert report["a"]["clips"] == report["a"]["largest_group"] == 0


def test_a_calm_excerpt_of_an_untrimmed_violent_video_is_only_one_group():
    long = film(0, seconds=200)
    films = {"long": timed(long[::UNTRIMMED_STEP], FPS / UNTRIMMED_STEP), "cut": long[3303:3370]}
    groups, report = run(films, label=[1, 0], window_s=[2.0, 0.0])
    assert groups == {"long": "cut", "cut": "cut"}
    assert not report["a"]["conflicts"]


def test_long_videos_that_only_start_alike_are_no_conflict():
    first = film(0, 0, 60)
    second = np.concatenate([first[:500], film(1, 0, 40)])
    assert run({"x": first, "y": second}, label=[0, 1])[0] == {"x": "x", "y": "x"}
    assert run({"x": first, "y": first[20:] + 3}, label=[0, 1])[0] == {}


def test_an_untrimmed_video_with_and_without_its_event_is_no_conflict():
    films = {"calm": film(0, 0, 60), "with": np.concatenate([film(0, 0, 60), film(1, 0)])}
    assert run(films, label=[0, 1], window_s=1.0)[0] == {"calm": "calm", "with": "calm"}


def test_cameras_are_guessed_only_if_asked_and_only_for_clips_without_a_source():
    films = {f"{camera}{n}": film(10 * camera + n, camera) for camera in (1, 2) for n in (0, 1)}
    assert run(films)[1]["a"]["groups"] == 4
    assert run(films, True)[1]["a"]["cameras"] == [["10", "11"], ["20", "21"]]
    groups, _ = run(films, True, source=["s", "", "t", "u"])
    assert groups == {"10": "s", "11": "s", "20": "t", "21": "u"}


def test_moving_cameras_under_one_logo_stay_apart():
    films = {}
    for n in range(4):
        wide = scene(n, 128)
        films[str(n)] = np.stack([wide[t : t + SIDE_PX, t : t + SIDE_PX] for t in range(50)])
        films[str(n)][:, :5, :12] = scene(9)[:5, :12]
    assert run(films, True)[1]["a"]["cameras"] == []


def test_look_alikes_do_not_chain():
    # Each shares three quarters of its edges with the next, and none with the fourth after it.
    chain = [np.roll(np.arange(600) < 4, n).astype(np.int16) * 1024 for n in range(600)]
    assert 600 / 12 < 600 - len(same_camera(chain)) < 600 / 2


def test_a_transfer_set_loses_what_training_has_seen_and_changes_no_training_group():
    training = {"t0": film(0), "t1": film(1), "t2": film(2)}
    transfer = {"same": film(0), "cut": film(1)[20:], "cut too": film(1)[20:], "named": film(3)}
    films = training | transfer | {"new": film(4, 0)}
    sources = ["", "", "id", "", "", "", "id|x", ""]
    groups, report = run(films, True, dataset=[*"aaabbbbb"], source=sources)
    assert groups == {"t0": "t0", "t1": "t1", "t2": "id", "new": "new"}
    seen = {row["clip"]: row["of"] for row in report["b"]["overlap"]}
    assert seen == {"same": "t0", "cut": "t1", "cut too": "t1", "named": "t2"}
    assert report["a"] == run(training, True, source=sources[:3])[1]["a"]
    assert "named" in run(films, dataset=[*"aaa"] + ["custom"] * 5, source=sources)[0]


@settings(max_examples=5)
@given(order=st.permutations(range(9)))
def test_the_order_of_rows_changes_only_the_order_of_rows(order):
    films = {f"{n}": film(n % 6, n % 3)[n:] for n in range(9)}
    clips, thumbnails = table(films, label=[0, 1, 0, 1, 1, 1, 0, 0, 0], dataset=[*"aaaaaaaab"])
    kept, report = audit(clips, thumbnails, "a", True)
    shuffled, again = audit(clips.iloc[order], thumbnails, "a", True)
    assert again == report
    assert list(shuffled["clip"]) == [str(n) for n in order if str(n) in set(kept["clip"])]
    assert shuffled.sort_values("clip", ignore_index=True).equals(kept)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 1e-3, 0.04, 1, 1e7]), max_size=30))
def test_any_length_and_clock_is_taken(gaps_s):
    times_s = np.cumsum([0.0, *gaps_s])
    films = {str(n): (times_s, timed(film(0) + n)[1][: len(times_s)]) for n in range(2)}
    assert len(run(films, True)[0]) == 2


def test_two_hours_of_video_take_less_memory_than_their_thumbnails():
    pictures = np.tile(timed(film(0, seconds=40))[1], (44, 1, 1))
    clips, thumbnails = table({"x": (np.arange(len(pictures)) / 6, pictures), "y": film(1)})
    tracemalloc.start()
    audit(clips, thumbnails, "a", True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pictures.nbytes


def flagged(labels, **columns):
    names = [f"{n}.mp4" for n in range(len(labels))]
    clips = pd.DataFrame(USUAL | {"clip": names, "group": names, "label": labels} | columns)
    return {row["feature"]: row for row in shortcuts(clips) if row["predicts"]}


def test_the_sizes_of_rlvs_are_a_shortcut():
    square = np.r_[np.arange(1000) < 750, np.arange(1000) < 200]
    sizes = {"width": np.where(square, 224, 640), "height": np.where(square, 224, 360)}
    found = flagged(np.repeat([0, 1], 1000), **sizes)
    assert list(found) == ["size"]
    assert found["size"]["balanced_accuracy"] == (0.75 + 0.8) / 2
    assert found["size"]["rule"] == "20% of violent clips and 75% of the others are 224x224."


def test_the_container_of_movies_fight_is_a_shortcut():
    names = [f"{n}.{'mpg' if n < 101 else 'avi'}" for n in range(201)]
    assert list(flagged([0] * 101 + [1] * 100, clip=names)) == ["codec"]


def test_longer_violent_clips_are_a_shortcut():
    labels = np.repeat([0, 1], [150, 50])
    duration_s = np.random.default_rng(0).normal(5 + 2 * labels)
    assert list(flagged(labels, duration_s=duration_s)) == ["length"]


def test_random_files_are_seldom_a_shortcut_even_in_groups_of_one_label():
    rng, alarms = np.random.default_rng(0), 0
    for groups in [4, 8, 16, 40, 100] * 5:
        group = np.arange(groups).repeat(rng.integers(1, 8, groups))
        columns = {c: rng.integers(1, 5, groups)[group] for c in ("width", "length", "fps")}
        alarms += bool(flagged(group % 2, group=group, **columns))
    assert alarms <= 1


def assert_only_scenes(films):
    scenes = [clip.split("/")[1].split("_")[0] for clip in films]
    labels = [int(clip.startswith("violent")) for clip in films]
    groups, report = run(films, True, source=scenes, label=labels)
    assert list(groups.values()) == scenes
    assert not report["a"]["copies"]
    assert not any(row["predicts"] for row in report["a"]["shortcuts"])


@pytest.mark.parametrize("size_px", [32, 80])
def test_the_demo_is_grouped_by_scene(videos, size_px):
    paths = sorted(videos.glob("*/*.mp4"))
    assert_only_scenes({p.relative_to(videos).as_posix(): shrink(p, size_px) for p in paths})


def test_no_take_of_the_whole_demo_passes_for_a_copy():
    films = {}
    for drawn, scripts in map(demo._scene, range(32)):
        for clip, script in scripts.items():
            pictures = np.stack([thumbnail(picture) for picture in figures.act(drawn, script)])
            films[clip] = timed(pictures, figures.FPS)
    assert_only_scenes(films)


def test_a_smaller_trimmed_file_joins_its_original(videos, tmp_path):
    paths = sorted(videos.glob("violent/scene0[01]*"))
    write_video(tmp_path / "copy.mp4", read_video(paths[0], (72, 96)).frames[3:], figures.FPS)
    _, report = run({path.name: shrink(path) for path in [*paths, tmp_path / "copy.mp4"]})
    assert [copy["clips"] for copy in report["a"]["copies"]] == [["copy.mp4", paths[0].name]]


def test_hockey_has_its_known_copies_and_no_large_group(public):
    names = ["no13", "no14", "no123", "no136", *(f"fi{n}" for n in range(13, 28))]
    _, report = run({n: shrink(public / f"data/hockey/{n}_xvid.avi", 64) for n in names}, True)
    assert [c["clips"] for c in report["a"]["copies"]] == [["no123", "no136"], ["no13", "no14"]]
    assert report["a"]["largest_group"] == 2


def test_real_cameras_are_told_apart_and_hold_no_copies(public):
    cameras = [["nofi062", "nofi063", "nofi064"], ["nofi069", "nofi070"], ["nofi077", "nofi078"]]
    folder = public / "data/scfd/noFight"
    _, report = run({n: shrink(folder / f"{n}.mp4", 64) for same in cameras for n in same}, True)
    assert report["a"]["cameras"] == cameras
    assert not report["a"]["copies"]
