"""`motion`: what it takes for movement, what it does not, and what its scores mean."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import interpolate, pad

from tests.study import DEVICES, open_study, small_params
from vdlib.clips.conditions import further_views
from vdlib.clips.sampling import pair_frames
from vdlib.clips.treatments import Flicker, Noise, Pan, Shake
from vdlib.clips.views import View, resize, treat
from vdlib.detector.scorer import Scorer
from vdlib.errors import InputError
from vdlib.explain.cam import Explainer
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint
from vdlib.models.motion import aim, cut_weights
from vdlib.models.motion_head import MotionHead
from vdlib.models.movement import Movement, camera
from vdlib.preflight import check_settings
from vdlib.stats.calibration import platt
from vdlib.video import read_video, write_video

SIDE = 96


def scenery(seed, side=SIDE):
    """RGB x side x side of soft blotches, within 0.2..0.7."""
    coarse = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(seed))
    return 0.2 + 0.5 * interpolate(coarse, side, mode="bilinear")[0]


def with_block(picture, left, top, size=16):
    picture = picture.clone()
    picture[:, top : top + size, left : left + size] = 0
    return picture


def film(seed, violent, fps, duration_s=1.5):
    """A block that thrashes about, or strolls, drawn by the clock."""
    rng, back = np.random.default_rng(seed), scenery(seed)
    (left, top), phases = rng.integers(20, 56, 2), rng.uniform(0, 7, 2)
    for time_s in np.arange(round(duration_s * fps)) / fps:
        x, y = 14 * np.sin(phases + np.array([17, 13]) * time_s) if violent else (6 * time_s, 0)
        frame = with_block(back, left + round(x), top + round(y))
        yield (frame * 255).byte().permute(1, 2, 0).contiguous().numpy()


@given(st.floats(0.3, 30), st.sampled_from([12, 25, 29.97, 60]), st.integers(1, 16))
def test_pairs_fall_at_the_same_times_at_any_rate(duration_s, fps, pairs):
    times_s = np.round(7 + np.arange(round(duration_s * fps)) / fps, 3)
    before, after = times_s[list(pair_frames(times_s, pairs, 1 / 6))].reshape(-1, 2).T - 7
    wanted = (np.arange(pairs) + 0.5) / pairs * (duration_s - 1 / 6)
    np.testing.assert_allclose(before, wanted, atol=2 / fps)
    np.testing.assert_allclose(after - before, 1 / 6, atol=0.51 / fps)


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [([0], (0, 0, 0, 0)), ([0, 0.04, 0.08], (0, 2, 0, 2)), ([0, 1, 2, 3], (1, 2, 2, 3))],
)
def test_a_single_frame_a_short_clip_and_a_slow_one_have_pairs(times_s, expected):
    assert pair_frames(np.array(times_s, dtype=float), 2, 1 / 6) == expected


def test_a_pause_in_the_recording_moves_no_pair():
    times_s = np.arange(64) / 32
    paused = times_s + 30 * (times_s > 1)
    assert pair_frames(paused, 8, 1 / 6) == pair_frames(times_s, 8, 1 / 6)


@given(st.integers(0, 99), st.integers(-6, 6), st.integers(-6, 6))
def test_the_camera_is_followed_past_a_figure_that_moves_against_it(seed, right, down):
    wide = scenery(seed, 80)
    before, after = wide[:, 8:72, 8:72], wide[:, 8 - down : 72 - down, 8 - right : 72 - right]
    greys = (
        p.mean(0)[None, None] for p in (with_block(before, 9, 9, 9), with_block(after, 20, 9, 9))
    )
    expected = torch.tensor([[[1, 0, right / 32], [0, 1, down / 32]]])
    torch.testing.assert_close(camera(*(4 * grey for grey in greys)), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("bars", [0, 16])
@pytest.mark.parametrize(
    "nuisance", [Flicker(0.3, "ab"), Noise(0.04, "ab"), Shake(0.02, "ab"), Pan(0.04)], ids=repr
)
def test_light_noise_and_the_camera_leave_far_less_change_than_a_figure(nuisance, bars):
    def energy(after):
        frames = nuisance(torch.stack([with_block(scenery(1), 30, 40), after]), [0, 1])
        return Movement()(pad(frames, (bars,) * 4))[0].square().sum()

    assert energy(with_block(scenery(1), 30, 40)) < 0.03 * energy(with_block(scenery(1), 38, 40))


def test_the_noise_of_a_dark_picture_is_no_movement():
    # It is so dull that it is amplified 5 times.
    frames = Noise(0.04, "ab")(0.1 + 0.1 * scenery(1).expand(2, -1, -1, -1), [0, 1])
    assert Movement()(frames)[0].square().sum() < 1e-3 * (5 * frames).diff(dim=0).square().sum()


def test_a_pair_across_a_cut_has_no_weight():
    one, other = scenery(1), scenery(2)
    frames = [with_block(one, 9, 9), with_block(one, 30, 9), one, other, other, other]
    assert cut_weights(Movement()(torch.stack(frames))[1]).tolist() == [1, 0, 1]


def test_the_close_up_is_aimed_at_what_moves_most():
    change = torch.zeros(1, 3, 64, 64)
    change[..., 12:20, 44:52], change[..., 50:54, 4:8] = 1, 1
    (zoom, _, x), (_, _, y) = aim(change, torch.ones(1)).tolist()
    assert (x, y) == pytest.approx((0.5, -0.5), abs=0.01) and zoom < 0.3


def test_one_place_decides_however_much_of_the_picture_is_calm():
    head = MotionHead(2, penalty=0).requires_grad_(False)
    head.weight.fill_(1)
    # Features enter by their square root: 64 scores 8, and 0 scores 0.
    cells = torch.tensor([[64.0, 0]] + [[0, 0]] * 9 + [[0, 1]] * 4)[None]
    expected = torch.tensor([[np.log((np.exp(8) + 9) / 10), 0]]).float()
    torch.testing.assert_close(head.streams(cells), expected, atol=1e-3, rtol=0)


def test_with_many_clips_calibration_is_logistic_regression():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2, 20_000)
    label = rng.random(len(odds)) < expit(0.5 * odds - 1)
    line = LogisticRegression(alpha=1e-9).fit(odds[:, None], label)
    expected = line.coef_.item(), line.intercept_.item()
    assert platt(label, odds, label.mean()) == pytest.approx(expected, abs=0.01)


@given(st.lists(st.tuples(st.booleans(), st.floats(-30, 30)), min_size=1), st.floats(0.01, 0.99))
def test_calibration_keeps_the_order_and_stays_finite(clips, share):
    slope, intercept = platt(*zip(*clips, strict=True), share)
    assert 0 < slope < 1e3 and np.isfinite(intercept)


def test_clips_that_tell_nothing_leave_the_base_rate():
    slope, intercept = platt([1, 0, 0, 0] * 5, [logit(0.25)] * 20, 0.25)
    assert (slope, intercept) == pytest.approx((1, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"networks.motion.backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k"},
            "gives no maps",
        ),
        ({"networks.motion.backbone": "efficient"}, "should be a model of timm"),
    ],
)
def test_a_backbone_without_maps_is_refused_before_any_work(tmp_path, change, message):
    with pytest.raises(InputError, match=f"networks.motion: .*{message}"):
        check_settings(small_params(change | {"models": ["motion"]}), tmp_path)


@pytest.fixture(scope="module", params=DEVICES)
def trained(request, tmp_path_factory):
    """Every scene has both classes and one frame looks like another, so only movement tells."""
    folder = tmp_path_factory.mktemp("blocks")
    for label, name in enumerate(["calm", "violent"]):
        (folder / "videos" / name).mkdir(parents=True)
        for scene in range(12 - 2 * label):
            write_video(folder / "videos" / name / f"{scene}_0.mp4", film(scene, label, 25), 25)
    changes = {
        "seeds": [1],
        "decode.size_px": SIDE,
        **{f"networks.motion.{name}_px": SIDE for name in ("size", "whole")},
        "networks.motion.augment.decoys": 0.5,
        "profiles.quick.motion.views": 6,
    }
    study = open_study(folder / "videos", folder / "store", changes | request.param)
    study.finetune("motion", folder)
    return study, checkpoint_path(folder, 1, 0), study.predict(folder)


def test_it_tells_movement_under_every_condition_and_a_held_or_black_picture_is_calm(trained):
    rows = trained[2].query("split == 'test'")
    truth = rows["label"].where(~rows["condition"].isin(["freeze", "black"]), 0)
    assert rows["condition"].nunique() == 18 and set(truth) == {0, 1}
    assert rows["condition"][(rows["score"] >= rows["threshold"]) != truth].tolist() == []


def test_a_file_scores_as_it_did_in_evaluation(trained):
    study, path, rows = trained
    scorer, rows = Scorer.load(path, study.scoring_runtime), rows.query("condition == 'clean'")
    scores = [scorer.score_file(study.frames.dataset_root / name) for name in rows["clip"]]
    np.testing.assert_allclose(scores, rows["score"], atol=1e-4)


@pytest.mark.parametrize("violent", [False, True])
def test_the_same_action_filmed_at_12_25_and_60_frames_a_second_gets_one_verdict(
    trained, tmp_path, violent
):
    scorer = Scorer.load(trained[1], trained[0].scoring_runtime)
    for fps in (12, 25, 60):
        write_video(path := tmp_path / f"{fps}.mp4", film(50, violent, fps), fps)
        assert (scorer.score_file(path) >= scorer.card.threshold) == violent


def test_cuts_between_scenes_score_as_the_scenes_would_and_not_as_violence(trained):
    scorer = Scorer.load(trained[1], trained[0].scoring_runtime)
    one, other, black = (scenery(1) * 255).byte(), (scenery(2) * 255).byte(), scenery(0).byte()
    still = scorer.score(torch.stack([one] * 8))
    for frames in ([one] * 3 + [other] * 5, [one, other] * 4, [one, black] * 4):
        assert scorer.score(torch.stack(frames)) == pytest.approx(still, abs=1e-3)
    assert still < scorer.card.threshold


def test_a_disturbed_still_picture_is_not_violence(trained):
    study, path, _ = trained
    scorer = Scorer.load(path, study.scoring_runtime)
    frames = resize(np.stack([next(film(60, False, 25))] * 8), SIDE)
    pick = partial(pair_frames, pairs=4, gap_s=1 / 6)
    views = further_views(pick, np.arange(40) / 25, "ab", study.params.predict)
    for view in [*views.values(), View(tuple(range(8)), Noise(0.08, "ab"))]:
        assert scorer.score((treat(frames, view) * 255).byte()) < scorer.card.threshold, view


def test_pairs_of_one_repeated_picture_do_not_dilute_the_others(trained):
    scorer = Scorer.load(trained[1], trained[0].scoring_runtime)
    frames = resize(np.stack(list(film(70, True, 6))), SIDE)
    moving = scorer.score(frames[[0, 1, 0, 1, 2, 3, 2, 3]])
    assert scorer.score(frames[[0, 1, 1, 1, 2, 2, 2, 3]]) == pytest.approx(moving, abs=1e-3)
    assert moving > 2 * scorer.score(frames[[0] * 8])


def test_scores_are_calibrated_on_validation_and_the_threshold_is_the_violent_share(trained):
    study, path, rows = trained
    network, card = load_checkpoint(path)
    share = study.splits.query("split != 'test'")["label"].mean()
    val, (slope, intercept) = rows.query("split == 'val'"), network.head.calibration.tolist()
    before = (logit(val["score"]) - intercept) / slope
    assert card.threshold == share != 0.5 and slope != 1
    assert platt(val["label"], before, share) == pytest.approx((slope, intercept), abs=0.02)


def test_no_test_label_changes_the_checkpoint(trained, tmp_path):
    study, path, _ = trained
    labels = study.splits["label"].where(study.splits["split"] != "test", 1)
    replace(study, splits=study.splits.assign(label=labels)).finetune("motion", tmp_path)
    assert checkpoint_path(tmp_path, 1, 0).read_bytes() == path.read_bytes()


def test_the_map_lights_what_moves_and_is_empty_where_nothing_does(trained, tmp_path):
    study, path, _ = trained
    network, card = load_checkpoint(path)
    explainer = Explainer.of(network, card.preparation, study.scoring_runtime)
    frames = [with_block(scenery(3), 66 + 12 * (i % 2), 4 + 8 * (i % 2)) for i in range(8)]
    write_video(
        tmp_path / "a.mp4",
        (torch.stack(frames) * 255).byte().permute(0, 2, 3, 1).contiguous().numpy(),
        6,
    )
    pixels = resize(read_video(tmp_path / "a.mp4").frames, SIDE)
    trace = explainer.trace(pixels)
    # Divided on the device, as in `trace`: CUDA rounds a division by a scalar differently.
    torch.testing.assert_close(trace.logits, network(study.runtime.send(pixels)[None] / 255)[0])
    for heat in trace.maps(1).values():
        assert heat.shape == (2, 3, 3) and heat[0, 0, 2] > 2 * heat[0, 2, 0]  # top right
    assert explainer.trace(pixels[[0] * 8]).back(1)[0].abs().max() < 1e-2
