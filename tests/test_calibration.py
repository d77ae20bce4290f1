"""Calibration and sensitivities, on generated scores."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson

from vdlib import Detector, InputError, Moment, Scan, load_checkpoint, load_detector
from vdlib.cli.calibrate import calibrate
from vdlib.detector.api import WEIGHTS
from vdlib.detector.calibrate import calibration, most_per_hour
from vdlib.detector.events import events_of
from vdlib.detector.points import SENSITIVITIES, threshold_at

SCORES = st.lists(st.integers(0, 20).map(lambda n: n / 20.2), min_size=1, max_size=60)


@pytest.fixture(scope="module")
def create_card():
    _, card = load_checkpoint(WEIGHTS)

    def create(violent=(0.3, 0.3, 0.9), calm=(0.1, 0.2), threshold=0.5, **fields):
        return replace(card, threshold=threshold, val_calm=calm, val_violent=violent, **fields)

    return create


def create_scan(scores, duration_s=None):
    moments = [Moment(index, index + 1, score) for index, score in enumerate(scores)]
    scan = Scan("yard", duration_s or len(scores), max(scores), 0.5, [], [], moments)
    return replace(scan, analysed_s=len(scores))


def create_peaks(peak_score, peak_count, duration_s):
    scores = np.full(duration_s, 0.001)
    scores[: 5 * peak_count : 5] = peak_score
    return [create_scan(scores.tolist())]


def count_events(scans, threshold):
    return sum(len(events_of(scan.moments, threshold, 2)) for scan in scans)


@given(st.lists(SCORES, min_size=1, max_size=3), st.integers(3, 8))
def test_threshold_is_the_lowest_above_which_the_rate_holds(create_card, footage, max_count):
    scans, hours = list(map(create_scan, footage)), sum(map(len, footage)) / 3600
    result = calibration(scans, (max_count + 0.5) / hours, create_card((1.0,), threshold=0))
    levels = sorted({score for scores in footage for score in scores})
    assert result.alarms == count_events(scans, result.threshold) <= max_count
    assert all(count_events(scans, t) <= max_count for t in levels if t >= result.threshold)
    lower = [level for level in levels if level < result.threshold]
    assert count_events(scans, lower[-1]) > max_count if lower else result.threshold == 0


@given(SCORES, SCORES, st.floats(0, 8))
def test_a_result_keeps_the_recall_and_a_suggested_rate_is_accepted(
    create_card, scores, violent, max_count
):
    scans, card = [create_scan(scores)] * 4, create_card(tuple(sorted(violent)))
    hours = 4 * len(scores) / 3600
    try:
        result = calibration(scans, max_count / hours, card)
    except InputError as error:
        if not (match := re.search(r"needs --per-hour (\d+)", str(error))):
            assert "too short" in str(error) and poisson.pmf(0, max_count) > 0.05
            return
        result = calibration(scans, int(match[1]), card)
    else:
        assert result.threshold == 0.5 or poisson.pmf(0, max_count) <= 0.05
    recall, evaluated_recall = (np.mean(np.array(violent) >= t) for t in (result.threshold, 0.5))
    assert result.found == recall >= min(0.5, evaluated_recall)


def test_short_footage_cannot_raise_the_threshold(create_card):
    card = create_card((0.9,))
    # -ln(0.05) hours is 2:59:44.6.
    with pytest.raises(InputError, match=r"^0:00:24.0 .* too short .* at least 2:59:45.0 "):
        calibration(create_peaks(0.75, 1, 24), 1, card)
    with pytest.raises(InputError, match="give a --per-hour above 0"):
        calibration(create_peaks(0.75, 1, 3600), 0, card)
    assert calibration(create_peaks(0.75, 4, 3600), 3, card).threshold == 0.7501


def test_time_that_was_not_analysed_does_not_count(create_card):
    with pytest.raises(InputError, match=r"^0:00:02.0 of analysed footage is too short"):
        calibration([create_scan([0.75, 0.1], duration_s=86_400)], 1, create_card())


def test_a_threshold_that_misses_most_validation_fights_is_refused(create_card):
    card = create_card((0.6, 0.7, 0.875, 0.95))
    assert calibration(create_peaks(0.75, 10, 3600), 3, card).found == 0.5
    with pytest.raises(InputError, match=r"only 25% .* 0\.875, needs --per-hour 11\.$"):
        calibration(create_peaks(0.9, 10, 3600), 3, card)
    with pytest.raises(InputError, match="no threshold keeps to that rate"):
        calibration(create_peaks(1.0, 10, 3600), 3, create_card((), ()))


@pytest.mark.parametrize("saved_threshold", [0.1, 0.5, 0.95])
def test_empty_footage_gives_high_if_long_and_otherwise_the_evaluated_threshold(
    create_card, saved_threshold
):
    card = create_card(threshold=saved_threshold, evaluated_threshold=0.5)
    result = calibration(scans := create_peaks(0, 0, 3600), 3, card)
    assert (result.threshold, result.alarms, result.hours, result.found) == (0.3, 0, 1, 1)
    assert calibration(scans, 2.9, card).threshold == 0.5


@pytest.mark.parametrize("alarms", [0, 1, 20])
def test_the_bound_is_the_rate_that_gives_so_few_alarms_one_time_in_twenty(alarms):
    assert poisson.cdf(alarms, most_per_hour(alarms, 0.5) * 0.5) == pytest.approx(0.05)


def test_sensitivities_come_from_the_validation_scores_and_keep_their_order(create_card):
    def get_thresholds(*args, **kwargs):
        return [threshold_at(create_card(*args, **kwargs), name) for name in SENSITIVITIES]

    uniform = tuple(np.linspace(0, 1, 101))
    assert get_thresholds(uniform, uniform) == pytest.approx([0.98, 0.5, 0.05])
    assert get_thresholds((0.9,), (0.1,)) == [0.5, 0.5, 0.5]
    assert get_thresholds((0.9,), (0.1,), 0.8, evaluated_threshold=0.5) == [0.8, 0.8, 0.5]
    assert get_thresholds((0.9,), (0.1,), 0.2, evaluated_threshold=0.5) == [0.5, 0.2, 0.2]
    with pytest.raises(InputError, match="holds no validation scores"):
        get_thresholds((), ())


def test_the_command_saves_nothing_it_refuses_and_lowers_what_it_saved(
    tmp_path, monkeypatch, capsys
):
    def run_calibrate(detector, scans, output):
        monkeypatch.setattr(Detector, "scan_all", lambda *args, **kwargs: scans)
        calibrate(detector, ["yard"], 3, output, None, False)
        return load_detector(output)

    monkeypatch.setattr("vdlib.cli.calibrate.prepare_scan_options", lambda resume: {})
    detector = load_detector()
    with pytest.raises(InputError, match="too short"):
        run_calibrate(detector, create_peaks(0.75, 1, 24), tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir()) and not capsys.readouterr().out
    raised = run_calibrate(detector, create_peaks(0.75, 9, 3600), tmp_path / "a.safetensors")
    lowered = run_calibrate(raised, create_peaks(0, 0, 24), tmp_path / "b.safetensors")
    assert (raised.threshold, lowered.threshold) == (0.7501, detector.threshold)
    assert "rate of 3 takes 0:59:55.0 or more" in capsys.readouterr().out
