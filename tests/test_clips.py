from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from tests.study import small_params
from vdlib.clips.augment import Augmentation, training_view
from vdlib.clips.conditions import condition_views, further_views, pair_views
from vdlib.clips.sampling import evaluation_frames, pair_frames, sample_frames
from vdlib.clips.views import View, resize, treat
from vdlib.stats.seeds import BLANK_CONDITIONS, FURTHER_CONDITIONS, STUDY_CONDITIONS

PARAMS = small_params()
PICTURES = np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), dtype=np.uint8)


def treated(view, pictures=PICTURES):
    return treat(resize(pictures, pictures.shape[1]), view).permute(0, 2, 3, 1).numpy()


def views(length=50, budget=4, clip="ab12"):
    return condition_views(length, budget, clip, PARAMS.predict)


@pytest.mark.parametrize(
    ("length", "budget", "offset", "expected"),
    [
        (50, 4, 0.5, (6, 18, 31, 43)),  # cut at 0, 12, 25, 37, 50
        (50, 4, 0.25, (3, 15, 28, 40)),
        (50, 4, 0.75, (9, 21, 34, 46)),
        (10, 8, 0.5, (0, 1, 2, 4, 5, 6, 7, 9)),
        (4, 4, 0.5, (0, 1, 2, 3)),
        (3, 8, 0.5, (0, 0, 0, 1, 1, 2, 2, 2)),  # floor((j + 0.5) * 3 / 8)
        (1, 4, 0.75, (0, 0, 0, 0)),
    ],
)
def test_evaluation_takes_the_frames_of_the_formula(length, budget, offset, expected):
    assert evaluation_frames(length, budget, offset) == expected


@given(st.integers(1, 500), st.lists(st.floats(0, 1, exclude_max=True), min_size=1, max_size=64))
def test_each_sampled_frame_lies_in_its_own_segment(length, offsets):
    budget = len(offsets)
    frames = sample_frames(length, budget, offsets)
    assert list(frames) == sorted(frames)
    assert frames[0] >= 0 and frames[-1] < length
    if length >= budget:
        cuts = [j * length // budget for j in range(budget + 1)]
        assert all(cuts[j] <= frame < cuts[j + 1] for j, frame in enumerate(frames))


def test_training_draws_every_frame_and_augments_at_the_stated_rates():
    rng = np.random.default_rng(0)
    drawn = [training_view(20, 4, PARAMS.augment, rng) for _ in range(2000)]
    counts = np.bincount(np.ravel([view.frames for view in drawn]))
    assert counts == pytest.approx([400] * 20, rel=0.2)
    changes = [view.treatment for view in drawn]
    assert np.mean([change.flip for change in changes]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([c.blur_sigma_px > 0 for c in changes]) == pytest.approx(0.1, abs=0.03)
    gains = [change.brightness for change in changes]
    assert (min(gains), max(gains)) == pytest.approx((0.8, 1.2), abs=0.01)


def test_one_augmentation_acts_on_all_of_a_clips_frames():
    expected = np.clip(PICTURES[:, :, ::-1] / 255 * 1.1, 0, 1)
    grey = (expected @ [0.2989, 0.587, 0.114]).mean(axis=(1, 2)).reshape(-1, 1, 1, 1)
    expected = grey + 0.9 * (expected - grey)
    view = View((0, 1, 2, 3), Augmentation(True, 1.1, 0.9, 0, 0))
    np.testing.assert_allclose(treated(view), expected, atol=1e-4)


def test_resizing_matches_pillow():
    expected = [Image.fromarray(p).resize((56, 56), Image.Resampling.BILINEAR) for p in PICTURES]
    got = resize(PICTURES, 56).permute(0, 2, 3, 1).numpy()
    assert np.abs(got - np.array(expected, dtype=int)).max() <= 1


@pytest.mark.parametrize(("name", "factor"), [("clean", 1), ("dark", 0.55), ("bright", 1.35)])
def test_light_is_multiplied_and_clipped(name, factor):
    expected = np.clip(PICTURES / 255 * factor, 0, 1)
    np.testing.assert_allclose(treated(views()[name]), expected, atol=1e-6)


def test_blur_matches_scipy():
    expected = gaussian_filter(PICTURES / 255, 1.5, radius=3, mode="mirror", axes=(1, 2))
    np.testing.assert_allclose(treated(views()["blur"]), expected, atol=1e-5)


def test_jpeg_matches_a_file_saved_at_quality_35():
    file = BytesIO()
    Image.fromarray(PICTURES[2]).save(file, "JPEG", quality=35)
    expected = np.asarray(Image.open(file)) / 255
    np.testing.assert_allclose(treated(views()["jpeg"])[2], expected, atol=1e-6)


def test_noise_has_the_stated_deviation_and_is_fixed_by_clip_and_frame():
    grey = np.full_like(PICTURES, 128)
    view = views()["noise"]
    noise = treated(view, grey) - 128 / 255
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.04), abs=5e-4)
    assert abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.05
    alone = treated(View(view.frames[2:3], view.treatment), grey[:1]) - 128 / 255
    np.testing.assert_array_equal(alone[0], noise[2])
    assert not np.allclose(treated(views(clip="cd34")["noise"], grey) - 128 / 255, noise)


def test_drop_repeats_the_frame_before_positions_1_4_and_7():
    eight = views(80, 8)
    assert eight["clean"].frames == (5, 15, 25, 35, 45, 55, 65, 75)
    assert eight["drop"].frames == (5, 5, 25, 35, 35, 55, 65, 65)


def test_early_and_late_sample_at_a_quarter_and_three_quarters():
    assert views()["early"] == View((3, 15, 28, 40))
    assert views()["late"] == View((9, 21, 34, 46))


@given(st.integers(16, 200), st.sampled_from([1, 4, 8, 16]))
def test_every_condition_changes_the_input(length, budget):
    clean, *others = views(length, budget).values()
    assert len(others) == 8 and clean not in others
    assert all(0 <= i < length for view in views(length, budget).values() for i in view.frames)


def test_a_view_leaves_its_pixels_unchanged():
    pixels = resize(PICTURES, 64)
    before = pixels.clone()
    for view in views().values():
        treat(pixels, view)
    assert torch.equal(pixels, before)


def test_a_rotation_turns_every_frame_alike_and_stays_within_its_bound():
    view = View((0, 1, 2, 3), Augmentation(False, 1, 1, 0, 90))
    np.testing.assert_allclose(treated(view), np.rot90(PICTURES, axes=(1, 2)) / 255, atol=1e-4)
    rng, params = np.random.default_rng(0), PARAMS.keyframe_study.augment
    angles = [training_view(9, 4, params, rng).treatment.rotation_deg for _ in range(200)]
    assert -15 <= min(angles) < -14 and 14 < max(angles) <= 15


def first_and_last(times_s):
    return 0, min(1, len(times_s) - 1), len(times_s) - 1


def test_other_rates_show_the_nearest_frame_of_the_clip():
    views = further_views(first_and_last, np.arange(60) / 30, "ab", PARAMS.predict)
    # At 12 a second the second frame is at 1/12 s, or 2.5 frames, and the last at 23/12 s.
    assert views["fps_12"].frames == (0, 3, 58)
    assert views["fps_25"].frames == (0, 1, 59) and views["fps_60"].frames == (0, 1, 59)


@pytest.mark.parametrize("length", [1, 2, 40])
def test_further_conditions_change_the_picture_as_they_say(length):
    views = further_views(
        first_and_last,
        np.arange(length) / 25,
        "ab",
        PARAMS.predict,
    )
    assert list(views) == [*FURTHER_CONDITIONS, *BLANK_CONDITIONS]
    assert all(0 <= frame < length for view in views.values() for frame in view.frames)
    assert len(set(views["freeze"].frames)) == 1 and views["freeze"].treatment is None
    ramp = torch.linspace(0.2, 0.7, 200).expand(length, 3, 8, 200)

    def shown(name):
        return views[name].treatment(ramp, range(length))[:, 0, 4]

    assert not shown("black").any()
    if length == 40:
        rising = shown("cut").diff().mean(1) > 0
        assert (rising.diff().nonzero()[:, 0] + 1).tolist() == [8, 15, 23, 30, 38]  # every 7.5
        gains = shown("flicker")[:, 0] / 0.2
        assert 0.75 <= gains.min() < 0.85 and 1.15 < gains.max() <= 1.25
        # The ramp rises by 0.5 over the width, of which a pan shows 0.85.
        assert shown("pan")[:20, 100].diff().abs().mean() == pytest.approx(
            0.5 * 0.85 * 0.15 / 25, rel=0.02
        )
        assert 0.015 < (shown("shake")[:, 100] - 0.45).abs().max() / 0.5 < 0.026


@given(st.integers(3, 200), st.sampled_from([5, 12, 25, 60]))
def test_early_and_late_pairs_leave_out_a_quarter_and_every_condition_changes_them(length, fps):
    views = pair_views(
        lambda t: pair_frames(t, 8, 1 / 6), np.arange(length) / fps, "ab", PARAMS.predict
    )
    clean, *others = views.values()
    assert tuple(views) == STUDY_CONDITIONS and clean not in others
    assert max(views["early"].frames) < 0.75 * length and min(views["late"].frames) >= length / 4


@pytest.mark.parametrize("duration_s", [1, 2, 3, 5, 10])
def test_a_pair_spans_a_cut_in_clips_of_any_usual_length(duration_s):
    times_s = np.arange(25 * duration_s) / 25
    view = further_views(lambda t: pair_frames(t, 8, 1 / 6), times_s, "ab", PARAMS.predict)["cut"]
    shown = view.treatment(torch.linspace(0, 1, 8).expand(16, 1, 8, 8), view.frames)
    assert not torch.equal(shown[::2], shown[1::2])


@pytest.mark.parametrize("times_s", [np.arange(600.0), np.append(np.arange(49) / 25, 3600)])
def test_other_rates_make_no_flood_of_frames_from_a_slow_or_paused_clip(times_s):
    views = further_views(lambda t: tuple(range(len(t))), times_s, "ab", PARAMS.predict)
    assert len(times_s) < len(views["fps_60"].frames) <= 6 * len(times_s)
