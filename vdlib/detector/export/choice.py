"""`clips.sampling` in ONNX operators, function for function. Tests hold the two to each other."""

import numpy as np

from vdlib.detector.export.graph import Value, constant, op, unless
from vdlib.models.plan import Preparation


def _previous(values: Value) -> Value:
    """The first value stands before itself, so that one frame needs no empty tensor."""
    places = op("Range", 0, op("Size", values), 1)
    return values[op("Max", places - 1, 0)]


def _evaluation_frames(length: Value, budget: Value) -> Value:
    segments = op("Range", 0, budget, 1)
    start, end = segments * length // budget, (segments + 1) * length // budget
    repeated = (segments * 2 + 1) * length // (budget * 2)
    return op("Where", length < budget, repeated, (start + end) // 2)


def _first_of_each(ticks: Value) -> Value:
    later = op("NonZero", ticks > _previous(ticks))[0]
    return op("Concat", [0], later, axis=0)


def _without_pauses(times_s: Value) -> Value:
    steps_s, count = times_s - _previous(times_s), op("Size", times_s)
    usual_s = steps_s[op("TopK", steps_s, count.unsqueeze(0), largest=0)[count // 2]]
    excess_s = op("Where", steps_s > op("Max", usual_s * 10.0, 1.0), steps_s - usual_s, 0.0)
    return times_s - op("CumSum", excess_s, 0)


def _nearest_frames(times_s: Value, wanted_s: Value) -> Value:
    middles_s = (_previous(times_s) + times_s) / 2.0
    return (middles_s < (wanted_s + 1.5e-3).unsqueeze(1)).to(np.int64).sum(1) - 1


def _pair_frames(times_s: Value, pairs: int, gap_s: float) -> Value:
    times_s, last = _without_pauses(times_s), op("Size", times_s) - 1
    starts_s = op("Max", times_s[-1] - gap_s, 0.0) * ((np.arange(pairs) + 0.5) / pairs)
    before = op("Min", _nearest_frames(times_s, starts_s), op("Max", last - 1, 0))
    after = op("Max", _nearest_frames(times_s, times_s[before] + gap_s), before + 1)
    both = op("Concat", before.unsqueeze(1), op("Min", after, last).unsqueeze(1), axis=1)
    return op("Reshape", both, [2 * pairs])


def _window_middles(times_s: Value, window_s: float) -> Value:
    starts = _first_of_each(op("Floor", times_s / window_s + 1e-6))
    edges = op("Concat", starts, op("Shape", times_s), axis=0)
    return (starts + edges[1:]) // 2


def chosen_frames(times_s: Value, preparation: Preparation) -> Value:
    """The indices of the frames that the network sees. The times may start anywhere."""
    times_s = times_s - times_s[0]
    faults = op("Not", (times_s >= _previous(times_s)) & (times_s < np.inf))
    times_s = unless(faults, "times_s should be numbers in rising order", times_s)
    if preparation.window_s:
        return _window_middles(times_s, float(preparation.window_s))
    if preparation.gap_s:
        return _pair_frames(times_s, preparation.frames // 2, float(preparation.gap_s))
    if preparation.fps:
        frames = _first_of_each(op("Floor", times_s * float(preparation.fps) + 0.25))
        count = op("Size", frames)
        return frames[_evaluation_frames(count, op("Min", count, preparation.frames))]
    return _evaluation_frames(op("Size", times_s), constant(preparation.frames))
