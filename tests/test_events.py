"""Windows, smoothing, events and regions, on made-up times and scores."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.predictions import fake_predictions
from vdlib.detector.events import Scored, Timeline, Tracker, events_of
from vdlib.detector.excerpts import span_of
from vdlib.detector.regions import mask_of, masked, region_of
from vdlib.detector.results import Event, Moment, timecode
from vdlib.detector.windows import windows
from vdlib.errors import InputError
from vdlib.stats.deploy import to_deploy

RATES = st.sampled_from([1, 5, 12, 25, 29.97, 60])
SCORES = st.lists(st.integers(0, 20).map(lambda n: n / 20.2), min_size=1, max_size=60)


def edges(times_s, window_s=2, live=False):
    return [w.edges_s for w in windows(((t, None) for t in times_s), window_s, live)]


def moments(scores):
    return [Moment(at, at + 1, score) for at, score in enumerate(scores)]


@given(st.floats(2, 40), RATES, st.sampled_from([2, 2.4, 5]))
def test_windows_hold_every_frame_and_overlap_by_half(duration_s, fps, window_s):
    times_s = np.arange(round(duration_s * fps)) / fps
    found = list(windows(((t, None) for t in times_s), window_s))
    assert sorted({t for window in found for t, _ in window.frames}) == list(times_s)
    assert found[0].edges_s[0] == 0
    assert found[-1].edges_s[-1] == pytest.approx(len(times_s) / fps)
    assert all(a.edges_s[1:] == b.edges_s[:2] for a, b in pairwise(found))
    for window in found:
        start_s, end_s = window.edges_s[0], window.edges_s[-1]
        assert [t for t, _ in window.frames] == [t for t in times_s if start_s <= t < end_s]
        assert end_s - start_s < 1.5 * window_s + 1 / fps


@pytest.mark.parametrize(("frames", "count"), [(1, 0), (2, 1), (50, 1), (73, 1), (75, 2), (250, 9)])
def test_a_clip_of_about_one_window_is_scored_whole(frames, count):
    assert len(edges(np.arange(frames) / 25)) == count


def test_no_window_spans_a_pause_however_long():
    times_s = np.r_[0:4:0.25, 1e9 + np.r_[0:2:0.25]]
    assert edges(times_s) == [(0, 1, 2), (1, 2, 3), (2, 3, 4), (1e9, 1e9 + 1, 1e9 + 2)]


def test_a_live_window_comes_with_the_first_frame_after_it():
    frames = ((at / 10, None) for at in range(100))
    assert next(windows(frames, 2, live=True)).edges_s == (0, 1, 2)
    assert next(frames)[0] == 2.1


def test_a_very_fast_video_is_thinned():
    (window,) = windows(((at / 10_000, None) for at in range(20_000)), 2)
    assert 400 < len(window.frames) <= 500


@given(SCORES)
def test_a_moment_is_the_mean_of_the_windows_that_cover_it(scores):
    timeline = Timeline(Tracker(0.5, 2))
    changes = [
        c for at, s in enumerate(scores) for c in timeline.add(Scored((at, at + 1, at + 2), s))
    ]
    changes += timeline.close()
    means = np.convolve(scores, [1, 1]) / np.convolve(np.ones(len(scores)), [1, 1])
    assert timeline.moments == moments(means) and timeline.score == means.max()
    assert [kind for kind, _ in changes] == ["start", "end"] * (len(changes) // 2)
    assert bool(changes) == (means.max() >= 0.5)


@given(SCORES)
def test_events_are_the_runs_of_high_moments_with_single_gaps_closed(scores):
    high = np.flatnonzero(np.array(scores) >= 0.5)
    runs = np.split(high, np.flatnonzero(np.diff(high) > 2) + 1) if len(high) else []
    assert [(e.start_s, e.end_s, e.score) for e in events_of(moments(scores), 0.5, 2)] == [
        (run[0], run[-1] + 1, max(scores[at] for at in run)) for run in runs
    ]


def test_an_endless_timeline_holds_no_moments():
    timeline = Timeline(Tracker(0.5, 2), keep=False)
    for at in range(5):
        timeline.add(Scored((at, at + 1, at + 2), 0.25))
    assert (timeline.moments, timeline.score) == ([], 0.25)


@pytest.mark.parametrize(
    ("event", "span"),
    [((0, 2, 1), (0, 2.5)), ((10, 90, 50), (44, 56)), ((10, 90, 89.5), (78.5, 90.5))],
)
def test_an_excerpt_is_the_event_or_the_part_around_its_peak(event, span):
    assert span_of(Event(*event[:2], 1, event[2])) == span


@pytest.mark.parametrize(
    "region",
    ["0.5,0,1,0.25", "50%, 0%, 100%, 25%", "320 0 640 90", "(320;0;999;90)", [0.5, 0, 1, 0.25]],
)
def test_a_region_may_be_typed_in_shares_percent_or_pixels(region):
    expected = np.zeros((16, 16), bool)
    expected[:5, 7:] = True  # with a pixel's margin
    assert np.array_equal(mask_of([region_of(region)], (360, 640), 16), expected)


@pytest.mark.parametrize(
    "region",
    [
        "",
        "1,2,3",
        "a,b,c,d",
        "100,100,50,50",
        "0,0,nan,1",
        "0.5,0,1.5,1",
        "0,0,200%,100%",
        5,
        b"abcd",
    ],
)
def test_a_wrong_region_is_refused_with_the_form(region):
    with pytest.raises(InputError, match="LEFT,TOP,RIGHT,BOTTOM"):
        region_of(region)


@pytest.mark.parametrize(("region", "cause"), [("700,0,800,9", "outside"), ("0,0,1,1", "whole")])
def test_a_region_that_masks_nothing_or_all_is_refused(region, cause):
    with pytest.raises(InputError, match=cause):
        mask_of([region_of(region)], (360, 640), 16)


def test_what_lies_under_a_mask_has_no_effect():
    pictures = np.random.default_rng(0).integers(256, size=(2, 3, 16, 16, 3), dtype=np.uint8)
    mask = mask_of([(0.5, 0, 1, 0.25)], (9, 9), 16)
    pictures[1][:, ~mask] = pictures[0][:, ~mask]
    assert np.array_equal(masked(pictures[0], mask), masked(pictures[1], mask))
    assert np.array_equal(masked(pictures[0], mask)[:, ~mask], pictures[0][:, ~mask])


def test_a_timecode_carries_what_rounds_up():
    assert [timecode(59.96), timecode(3723.44)] == ["0:01:00.0", "1:02:03.4"]


def test_validation_alone_names_the_checkpoint_to_deploy():
    table = fake_predictions({"mean": 0.2, "gru": 3.0}, folds=2)
    best = (table["model"] == "gru") & (table["seed"] == 123)
    table.loc[best, "score"] = table["label"] * 0.8 + 0.1
    test = table["split"] == "test"
    table.loc[test, "score"] = 1 - table["score"]
    assert to_deploy(table) == ("gru", 123, 0)
