"""Times for live frames: spaced as the camera stamped them, but tied to this machine's clock."""

import time
from dataclasses import dataclass
from math import inf

_REVIEW_S = 3.0
_SLEW = 0.1  # the most by which the time between two frames is stretched or squeezed
_JUMP_S = 1.0
_MAX_LEAD_S = 0.5


def now_s() -> float:
    """Never set back, and where possible running on while the machine sleeps."""
    if boot_time := getattr(time, "CLOCK_BOOTTIME", None):
        return time.clock_gettime(boot_time)
    return time.monotonic()


@dataclass
class Clock:
    """One connection's. A frame may be held up but is never early, so the promptest tell most."""

    offset_s: float = inf  # from a stamp to a time
    rushed: bool = False  # frames keep coming faster than their stamps say
    _stamp_s: float | None = None
    _arrival_s: float = 0.0
    _review_s: float = inf
    _least_lag_s: float = inf
    _owed_s: float = 0.0
    _squeezed_s: float = 0.0

    def settle(self, stamp_s: float | None, arrival_s: float) -> None:
        """Take note of a frame from the backlog with which a stream may begin."""
        if stamp_s is not None:
            self.offset_s = min(self.offset_s, arrival_s - stamp_s)
        self._stamp_s, self._arrival_s = stamp_s, arrival_s

    def time_s(self, stamp_s: float | None, arrival_s: float) -> float:
        before_s, waited_s = self._stamp_s, arrival_s - self._arrival_s
        self._stamp_s, self._arrival_s = stamp_s, arrival_s
        if stamp_s is None:
            return arrival_s
        if before_s is None or not 0 < stamp_s - before_s < waited_s + _JUMP_S:
            self.offset_s, self._owed_s, self._review_s = arrival_s - stamp_s, 0.0, inf
            return arrival_s
        most_s = _SLEW * (stamp_s - before_s)
        paid_s = max(-most_s, min(most_s, self._owed_s))
        lead_s = max(0.0, stamp_s + self.offset_s + paid_s - arrival_s - _MAX_LEAD_S)
        self.offset_s += paid_s - lead_s
        self._owed_s -= paid_s
        self._squeezed_s += lead_s
        self._review(arrival_s - stamp_s - self.offset_s - self._owed_s, arrival_s)
        return stamp_s + self.offset_s

    def _review(self, lag_s: float, arrival_s: float) -> None:
        """Drift is made up little by little. What is too much for that leaves a gap."""
        if self._review_s == inf:
            self._review_s, self._least_lag_s, self._squeezed_s = arrival_s + _REVIEW_S, inf, 0.0
        self._least_lag_s = min(self._least_lag_s, lag_s)
        self.rushed = self._squeezed_s > _JUMP_S
        if arrival_s >= self._review_s:
            self._owed_s, self._review_s = self._owed_s + self._least_lag_s, inf
            if self._owed_s > _JUMP_S:
                self.offset_s, self._owed_s = self.offset_s + self._owed_s, 0.0
