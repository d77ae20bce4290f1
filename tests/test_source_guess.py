import hashlib
from itertools import islice
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdlib.datasets.audit import audit
from vdlib.datasets.groups import components, sharing
from vdlib.datasets.layouts import scfd
from vdlib.datasets.name_patterns import get_prefix, pair_consecutive_numbers, parse_recording_time
from vdlib.datasets.source_guess import guess_source_links
from vdlib.datasets.split import split_clips
from vdlib.datasets.thumbnail import thumbnail
from vdlib.params import SplitParams
from vdlib.video import iter_frames, read_header

COLUMNS = {"source": "", "width": 320, "height": 240, "fps": 25.0}
CLASSES = ("calm", "fight")


def build_split_params(seed=2026):
    return SplitParams(by="group", folds=1, val=0.2, test=0.2, seed=seed)


def guess_groups(paths, brightness=0, cameras=None, **columns):
    """The clips with their `group`, and the kinds of evidence. `fight` in a path means violent."""
    labels = [int("fight" in path.lower()) for path in paths]
    clips = pd.DataFrame(COLUMNS | {"clip": paths, "sha256": paths, "label": labels} | columns)
    appearances = dict(zip(paths, np.broadcast_to(brightness, len(paths)), strict=True))
    cameras = pd.Series(clips.index if cameras is None else cameras)
    links = guess_source_links(clips, cameras, appearances)
    pairs = [pair for evidence in (sharing(cameras), *links.values()) for pair in evidence]
    return clips.assign(group=components(len(clips), pairs)), list(links)


def assert_sources_are_whole(clips, sources):
    assert clips.groupby(np.asarray(sources))["group"].nunique().max() == 1


@pytest.mark.parametrize(
    "template",
    [
        "{label}/cam{source}/{index}.mp4",
        "cam{source}/{label}/{index}.mp4",
        "export/{split}/{label}/Cam {source}/{index}.mp4",
    ],
)
def test_a_subdirectory_is_one_group_across_classes_and_splits(template):
    sources = np.arange(96) // 12
    paths = [
        template.format(
            label=CLASSES[i % 2], source=source, index=i, split=("train", "val")[i % 3 > 0]
        )
        for i, source in enumerate(sources)
    ]
    clips, evidence = guess_groups(paths)
    assert_sources_are_whole(clips, sources)
    assert (clips["group"].nunique(), evidence) == (8, ["subdirectories"])


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("door_202403{source:02}_2{index}1500", "recording times"),
        ("2024-03-{source:02} 08-{index}0-00", "recording times"),
        ("17{source:02}000{index}00", "recording times"),
        ("video{source}_{index}", "name prefixes"),
    ],
)
def test_names_link_the_clips_of_a_recording_across_classes(template, expected):
    sources = np.arange(100) // 4 + 1
    names = [template.format(source=source, index=i % 4) for i, source in enumerate(sources)]
    clips, evidence = guess_groups([f"{CLASSES[i % 2]}/{n}.mp4" for i, n in enumerate(names)])
    assert_sources_are_whole(clips, sources)
    assert (clips["group"].nunique(), evidence) == (25, [expected])


@pytest.mark.parametrize("template", ["{label}/batch{batch}/{index}", "{label}/{batch}_{index}"])
def test_names_that_cut_across_cameras_do_not_block_other_evidence(template):
    indices = np.arange(200)
    cameras, sources = indices // 4, indices // 8
    paths = [
        template.format(label=CLASSES[i % 2], batch=i // 2 % 10, index=100 * i) for i in indices
    ]
    clips, evidence = guess_groups(paths, cameras=cameras, width=320 + sources)
    assert_sources_are_whole(clips, sources)
    assert (clips["group"].nunique(), evidence) == (25, ["video formats"])


def test_a_rare_video_format_is_one_group():
    sources = np.arange(100) % 25
    paths = [f"{CLASSES[i % 2]}/{100 * i}.mp4" for i in range(100)]
    clips, evidence = guess_groups(paths, width=320 + sources // 2, fps=25.0 + sources % 2)
    assert_sources_are_whole(clips, sources)
    assert (clips["group"].nunique(), evidence) == (25, ["video formats"])


@pytest.mark.parametrize("suffix", ["", "_720p", "_take_1", "/video"])
def test_a_run_of_numbers_is_cut_where_the_appearance_changes(suffix):
    sources = np.arange(200) // 5
    paths = [f"{CLASSES[i // 100]}/clip{i % 100}{suffix}.mp4" for i in range(200)]
    clips, evidence = guess_groups(paths, brightness=sources**2)
    assert_sources_are_whole(clips, sources)
    assert (clips["group"].nunique(), evidence) == (20, ["file numbers"])


def test_directories_share_a_counter_unless_they_repeat_a_number():
    def list_pairs(*paths):
        return sorted(pair_consecutive_numbers(dict(enumerate(map(PurePosixPath, paths)))))

    assert list_pairs("a/9.mp4", "b/10.mp4", "a/11.mp4", "a/50.mp4") == [(0, 1), (1, 2)]
    assert list_pairs("a/1.mp4", "b/1.mp4", "a/2.mp4", "b/2.mp4") == [(0, 2), (1, 3)]


def test_a_codec_is_no_file_number_and_an_invalid_date_is_no_time():
    assert get_prefix(PurePosixPath("Abuse028_x264.mp4")) == "abuse"
    assert parse_recording_time("cam_20241340_120000") is None
    assert parse_recording_time("cam_1970-01-02T00.01.05") == ("cam_", 86_465)


def test_clips_with_a_source_are_not_linked():
    paths = [f"{CLASSES[i % 2]}/cam{i % 7}/{i}.mp4" for i in range(100)]
    assert guess_groups(paths, source=paths)[1] == []


@settings(max_examples=40)
@given(
    class_counts=st.tuples(st.integers(5, 60), st.integers(5, 60)),
    directories=st.lists(st.sampled_from(["", "a/", "b/", "c/d/", "test/"]), min_size=1),
    prefix=st.text("aé_ .-0٣²9[\\", max_size=25),
    format_count=st.integers(1, 9),
)
def test_any_dataset_stays_splittable(class_counts, directories, prefix, format_count):
    paths = [
        f"{name}/{directories[i % len(directories)]}{prefix}{i}.mp4"
        for name, count in zip(CLASSES, class_counts, strict=True)
        for i in range(count)
    ]
    clips, evidence = guess_groups(paths, width=np.arange(len(paths)) % format_count)
    if "subdirectories" not in evidence:
        assert clips["group"].nunique() >= min(20, len(paths))
    assert len(split_clips(clips, build_split_params()).groupby(["split", "label"])) == 6


def test_scfd_without_its_sources_leaks_at_most_15_percent(public):
    """Only each clip's first frame is decoded; `benchmarks/audit.py leaks` decodes them all."""
    root, rows, thumbnails, sources = public / "data/scfd", [], {}, {}
    for entry in scfd.list_clips(root, None).entries:
        clip, header = entry.path.relative_to(root).as_posix(), read_header(entry.path)
        ((_, frame),) = islice(iter_frames(entry.path, (64, 64)), 1)
        thumbnails[clip], sources[clip] = (np.zeros(1), thumbnail(frame)[None]), set(entry.sources)
        row = {"clip": clip, "key": clip, "label": entry.label}
        row["sha256"] = hashlib.sha256(entry.path.read_bytes()).hexdigest()
        rows.append(row | {k: getattr(header, k) for k in ("fps", "width", "height", "codec")})
    clips = pd.DataFrame(rows).assign(
        dataset="custom", source="", window_s=0, length=1, duration_s=1
    )
    groups, findings = audit(clips, thumbnails.get, "custom", True)
    assert findings["custom"]["groups"] >= 20
    assert "video formats" in findings["custom"]["guessed_from"]
    fractions = []
    for seed in (2026, *range(20)):
        splits = split_clips(groups, build_split_params(seed)).groupby("split")["clip"].agg(list)
        training = set().union(*map(sources.get, splits["train"]))
        fractions.append(np.mean([bool(sources[clip] & training) for clip in splits["test"]]))
    assert fractions[0] <= 0.15 and np.mean(fractions) <= 0.15
