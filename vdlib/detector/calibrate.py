"""A threshold for a wanted rate of false alarms, from footage in which nothing happens."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import ceil, floor, inf

import numpy as np
from scipy.stats import chi2

from vdlib.detector.events import apart, events_of
from vdlib.detector.points import get_evaluated_threshold, threshold_at
from vdlib.detector.results import Moment, Problem, Scan, timecode
from vdlib.errors import InputError
from vdlib.models.checkpoint import Card

_CONFIDENCE = 0.95
_MIN_RECALL = 0.5  # on the violent validation clips
_STEP = 10_000  # a threshold has four decimals, so that it can be typed


@dataclass(frozen=True)
class Calibration:
    threshold: float
    hours: float  # that were looked at
    alarms: int  # in those hours, at the threshold
    most_per_hour: float  # the upper 95% bound on their rate
    found: float | None  # the share of the model's violent validation clips that reach it
    problems: list[tuple[str, Problem]]


def most_per_hour(alarms: int, hours: float) -> float:
    """The exact one-sided bound on the rate of a Poisson process."""
    return float(chi2.ppf(_CONFIDENCE, 2 * alarms + 2) / 2 / hours)


def compute_required_hours(per_hour: float) -> float:
    """The duration in which no alarm at all bounds the rate by `per_hour`."""
    return most_per_hour(0, 1) / per_hour if per_hour else inf


def _count_events_by_threshold(scans: Sequence[Scan], window_s: float) -> dict[float, int]:
    """The event count at each threshold at which it changes, in descending order of threshold."""
    # A moment starts an event at any threshold up to its score that no moment just before reaches.
    changes: Counter[float] = Counter()
    for scan in scans:
        recent: deque[Moment] = deque()
        for moment in scan.moments:
            while recent and apart(recent[0].end_s, moment.start_s, window_s):
                recent.popleft()
            if (before := max((other.score for other in recent), default=-1)) < moment.score:
                changes[moment.score] += 1
                changes[before] -= 1
            recent.append(moment)
    levels = sorted(changes, reverse=True)
    return dict(zip(levels, accumulate(map(changes.__getitem__, levels)), strict=True))


def _compute_recall(card: Card, threshold: float) -> float | None:
    return float(np.mean(np.array(card.val_violent) >= threshold)) if card.val_violent else None


def _compute_max_threshold(card: Card) -> float:
    """The highest threshold that keeps `_MIN_RECALL`, or the evaluated recall if that is lower."""
    scores = sorted((score for score in card.val_violent if score >= card.threshold), reverse=True)
    required_scores = scores[: ceil(_MIN_RECALL * len(card.val_violent))]
    return floor(min(required_scores, default=1) * _STEP) / _STEP


def _describe_short_footage(hours: float, per_hour: float, threshold: float) -> str:
    if per_hour:
        required = timecode(ceil(3600 * compute_required_hours(per_hour)))
        advice = f"Give at least {required} of footage, or a higher --per-hour"
    else:
        advice = "No duration is enough for a rate of 0: give a --per-hour above 0"
    return (
        f"{timecode(3600 * hours)} of analysed footage is too short to calibrate {per_hour:g} "
        f"false alarms an hour: raising the threshold from {threshold:.4g} for its few alarms "
        f"would miss fights. {advice}."
    )


def _describe_low_recall(card: Card, per_hour: float, threshold: float, min_per_hour: float) -> str:
    if threshold > 1:
        cause = "no threshold keeps to that rate, since some of this footage scores 1"
    else:
        cause = (
            f"{per_hour:g} false alarms an hour would take a threshold that detects only "
            f"{_compute_recall(card, threshold):.0%} of the model's violent validation clips"
        )
    return (
        f"{cause}. Review the alarms with `vd scan --report`, then mask a region with --ignore or "
        f"train on them. The highest usable threshold, {_compute_max_threshold(card):g}, needs "
        f"--per-hour {floor(min_per_hour) + 1}."
    )


def calibration(scans: Sequence[Scan], per_hour: float, card: Card) -> Calibration:
    """The lowest threshold at which, and above which, the footage keeps to the rate.

    Further down, alarms would run together and so seem to grow fewer. It goes no lower than the
    sensitivity `high`, since an empty yard says nothing of people who walk through it. It differs
    from the evaluated threshold only if the footage is long enough to measure the rate.
    """
    card = replace(card, threshold=get_evaluated_threshold(card))
    hours = sum(scan.analysed_s for scan in scans) / 3600
    problems = [(scan.source, problem) for scan in scans for problem in scan.problems]
    problem_lines = "".join(f"\n  {source}: {problem}" for source, problem in problems)
    if not hours:
        raise InputError(f"none of the footage could be analysed{problem_lines}")
    is_long_enough = hours >= compute_required_hours(per_hour)
    min_threshold = threshold_at(card, "high" if card.val_calm and is_long_enough else "medium")
    counts = _count_events_by_threshold(scans, card.window_s)
    level = next((level for level, count in counts.items() if count > per_hour * hours), -1)
    threshold = min_threshold if level < min_threshold else (floor(level * _STEP) + 1) / _STEP
    if level < card.threshold:
        threshold = min(threshold, card.threshold)  # rounding up must not exceed it
    elif not is_long_enough:
        raise InputError(_describe_short_footage(hours, per_hour, card.threshold) + problem_lines)
    elif level >= (max_threshold := _compute_max_threshold(card)):
        alarm_count = max(count for level, count in counts.items() if level >= max_threshold)
        raise InputError(_describe_low_recall(card, per_hour, threshold, alarm_count / hours))
    count = sum(len(events_of(scan.moments, threshold, card.window_s)) for scan in scans)
    recall = _compute_recall(card, threshold)
    return Calibration(threshold, hours, count, most_per_hour(count, hours), recall, problems)
