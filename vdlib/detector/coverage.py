"""The stretches of a source that were not analysed, or whose scores cannot be trusted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf, isnan

from vdlib.detector.events import Scored
from vdlib.detector.quality import MAX_HOLD_S, MIN_FPS
from vdlib.detector.results import Problem

BLANK = "the video is black or blank"
LOW_RATE = f"there is motion at under {MIN_FPS:g} distinct frames a second, too few to judge"
NOT_A_NUMBER = "the model's score is NaN"
NOT_RECORDED = "nothing was recorded"
TOO_FEW = "there are too few frames to score"

_MIN_JUMPS = 3  # fewer may be cuts between static scenes
_SAME_JUMP_S = 0.25  # two windows time one jump by different samples


@dataclass
class QualityMonitor:
    """Takes one source's windows in order, and finds those whose score is no all-clear."""

    _jump_count: int = 0  # in the current run of motion at a low rate
    _last_jump_s: float = -inf
    _unreported_s: float = 0.0  # where the part of that run that is not yet reported starts

    def find_problems(self, window: Scored) -> Iterator[Problem]:
        start_s, end_s, quality = window.edges_s[0], window.edges_s[-1], window.quality
        if window.score is None:
            return
        if isnan(window.score):
            yield Problem(start_s, end_s, NOT_A_NUMBER)
        if quality.is_blank:
            yield Problem(start_s, end_s, BLANK)
        if quality.has_smooth_motion:
            self._last_jump_s = -inf
        for time_s in quality.jump_times_s:
            if time_s - self._last_jump_s > MAX_HOLD_S:
                self._jump_count, self._unreported_s = 0, start_s
            if time_s - self._last_jump_s > _SAME_JUMP_S:
                self._jump_count, self._last_jump_s = self._jump_count + 1, time_s
        if quality.jump_times_s and self._jump_count >= _MIN_JUMPS:
            yield Problem(min(start_s, self._unreported_s), end_s, LOW_RATE)
            self._unreported_s = end_s


@dataclass
class Coverage:
    """Takes a recording's windows in order."""

    duration_s: float = 0.0
    _monitor: QualityMonitor = field(default_factory=QualityMonitor)
    _problems: list[Problem] = field(default_factory=list)
    _previous: Scored | None = None
    _scored_count: int = 0
    _has_jumps: bool = False
    _has_smooth_motion: bool = False

    def add(self, window: Scored) -> None:
        is_sparse = window.score is None or bool(self._previous and self._previous.score is None)
        for start_s, end_s, is_hold in window.quality.pauses:
            if not is_hold:
                start_s = self.duration_s if end_s == window.edges_s[0] else start_s
                self._problems.append(
                    Problem(start_s, end_s, TOO_FEW if is_sparse else NOT_RECORDED)
                )
        self._problems += self._monitor.find_problems(window)
        self._scored_count += window.score is not None
        self._has_jumps |= bool(window.quality.jump_times_s)
        self._has_smooth_motion |= window.quality.has_smooth_motion
        self.duration_s, self._previous = window.edges_s[-1], window

    def list_problems(self, read_problems: Iterable[Problem]) -> list[Problem]:
        """With `read_problems`, which the decoder found."""
        problems = [*read_problems, *self._problems]
        if self._previous and not self._scored_count:
            problems = [problem for problem in problems if problem.cause != TOO_FEW]
            problems.append(Problem(None, None, TOO_FEW))
        # A clip may end before it has shown `_MIN_JUMPS`.
        if self._scored_count <= _MIN_JUMPS and self._has_jumps and not self._has_smooth_motion:
            problems.append(Problem(0.0, self.duration_s, LOW_RATE))
        return merge_problems(problems)


def merge_problems(problems: list[Problem]) -> list[Problem]:
    """Stretches that touch are one, with the causes of both."""
    timed = [
        (p.start_s, inf if p.end_s is None else p.end_s, p.cause)
        for p in problems
        if p.start_s is not None
    ]
    spans: list[tuple[float, float, str]] = []
    for start_s, end_s, cause in sorted(timed, key=lambda span: span[0]):
        if spans and start_s <= spans[-1][1] + 1e-6:
            start_s, before_s, causes = spans.pop()
            end_s, cause = max(end_s, before_s), causes if cause in causes else f"{causes}; {cause}"
        spans.append((start_s, end_s, cause))
    merged = [Problem(start, None if end == inf else end, cause) for start, end, cause in spans]
    return [problem for problem in problems if problem.start_s is None] + merged


def compute_analysed_s(start_s: float, end_s: float, problems: list[Problem]) -> float:
    """The time from `start_s` to `end_s` that lies in no problem."""
    analysed_s = 0.0
    for problem in merge_problems(problems):
        if problem.start_s is not None:
            analysed_s += max(0.0, min(problem.start_s, end_s) - start_s)
            start_s = max(start_s, inf if problem.end_s is None else problem.end_s)
    return analysed_s + max(0.0, end_s - start_s)
