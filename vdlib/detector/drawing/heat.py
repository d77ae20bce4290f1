"""Heat over time: the Grad-CAM++ maps of windows, each at its frames' time, scaled by the score."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vdlib.detector.drawing.curve import Curve
from vdlib.detector.windows import Frame, Window, windows
from vdlib.explain.cam import Explainer, grad_cam_pp, steps_of_frames
from vdlib.explain.layer import NoMapError
from vdlib.runtime import one_thread

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

Grid = NDArray[np.float32]  # height x width, coarse, in 0..1

_FAINTEST = 0.75  # the share of the threshold up to which a score shows no heat
_AT_THRESHOLD = 0.75  # the strength there
_FADE_S = 0.3


class Map(NamedTuple):
    time_s: float
    grid: Grid


def strength(score: float | None, threshold: float) -> float:
    """Every window's map peaks at 1, however calm it is, so the score says how much to show."""
    if score is None:
        return 0.0
    if score >= threshold:
        return float(np.interp(score, (threshold, 1), (_AT_THRESHOLD, 1)))
    return float(np.interp(score, (_FAINTEST * threshold, threshold), (0, _AT_THRESHOLD)))


@dataclass
class Mapper:
    """It hooks into the detector's network, so nothing else may run that meanwhile."""

    detector: "Detector"
    fault: str = ""  # why the network has no maps, once that is known

    @cached_property
    def _explainer(self) -> Explainer:
        scorer = self.detector.scorer
        return Explainer.of(scorer.network, scorer.card.preparation, scorer.runtime)

    def beside_encoder(self) -> AbstractContextManager[None]:
        """On few cores, torch's threads would only wait for those that paint and encode."""
        return one_thread() if self.detector.scorer.runtime.workers <= 4 else nullcontext()

    def shows(self, curve: Curve, start_s: float, end_s: float) -> bool:
        return strength(curve.highest(start_s, end_s), self.detector.threshold) > 0

    def _covering(self, frames: Iterable[Frame], curve: Curve) -> Iterator[Window]:
        """The fewest windows that cover all the time where heat shows: every other, at most."""
        covered_s, spare = -np.inf, None
        for window in windows(frames, self.detector.window_s):
            start_s, middle_s, end_s = (window.edges_s[place] for place in (0, 1, -1))
            if spare and spare.edges_s[1] != start_s:  # a pause
                yield spare
            spare = None
            if start_s >= covered_s and self.shows(curve, start_s, middle_s):
                covered_s = end_s
                yield window
            elif self.shows(curve, middle_s, end_s):
                spare = window  # in case no window follows to cover its second half
        if spare:
            yield spare

    def _of_window(self, window: Window, mask: NDArray[np.bool_]) -> Iterator[Map]:
        times_s, pixels = self.detector.prepare(window, mask)
        grids = grad_cam_pp(*self._explainer.trace(pixels).back(1)).nan_to_num().cpu().numpy()
        steps = steps_of_frames(len(times_s), len(grids)).numpy()
        # Of a step's two pairs, `motion` draws the later.
        used = slice(-2 if self.detector.card.preparation.selection == "pairs" else 0, None)
        for step, grid in enumerate(grids):
            yield Map(float(np.array(times_s)[steps == step][used].mean()), grid)

    def maps(self, frames: Iterable[Frame], curve: Curve, mask: NDArray[np.bool_]) -> Iterator[Map]:
        """In order of time, of frames that are `decode_size_px` square."""
        latest_s = -np.inf
        try:
            for window in () if self.fault else self._covering(frames, curve):
                for own in self._of_window(window, mask):
                    if own.time_s > latest_s:
                        latest_s = own.time_s
                        yield own
        except NoMapError as error:
            self.fault = str(error)


@dataclass
class Heat:
    """The heat at any time. Times have to be asked for in order, as only two maps are held."""

    maps: Iterator[Map]
    curve: Curve
    threshold: float
    window_s: float
    _before: Map | None = None
    _after: Map | None = None

    def _strength(self, time_s: float) -> float:
        """A mean over the time nearby, which turns the steps between moments into fades."""
        if self.curve.at(time_s) is None:
            return 0.0
        scores = map(self.curve.at, time_s + np.linspace(-_FADE_S, _FADE_S, 9) / 2)
        return float(np.mean([strength(s, self.threshold) for s in scores if s is not None]))

    def at(self, time_s: float) -> Grid | None:
        if not strength(self.curve.highest(time_s - _FADE_S, time_s + _FADE_S), self.threshold):
            return None
        while self._after is None or self._after.time_s < time_s:
            self._before, self._after = self._after or self._before, next(self.maps, None)
            if self._after is None:
                break
        known = [own for own in (self._before, self._after) if own]
        if not known or not (scale := self._strength(time_s)):
            return None
        (start_s, first), (end_s, second) = known[0], known[-1]
        if 0 < end_s - start_s < 1.25 * self.window_s:
            share = (time_s - start_s) / (end_s - start_s)
        else:  # the two are of separate stretches
            share = float(end_s - time_s < time_s - start_s)
        return (first + (second - first) * share) * scale
