"""The test of a difference between two models: a jackknife over groups, plus the seed variance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from vdlib.stats.metrics import METRICS, Floats, measure_weighted
from vdlib.stats.resampling import CHUNK_CELLS
from vdlib.stats.results import NOISE, PValue, Result, Undefined

ONE_SEED = Undefined("one seed cannot separate the model from the variance between trainings")

type Columns = pd.DataFrame | Mapping[str, ArrayLike]  # label, score, threshold, fold and group


@dataclass(frozen=True)
class Difference:
    """The seed-mean metric of one model less that of another, with a t distribution."""

    estimate: float
    standard_error: float
    degrees_of_freedom: float
    has_seed_variance: bool  # false if either model has one seed

    def compute_p_value(self) -> float:
        if abs(self.estimate) <= NOISE:
            return 1.0
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.estimate) / self.standard_error))

    def compute_interval(self, alpha: float) -> Result:
        margin = -float(stdtrit(self.degrees_of_freedom, alpha / 2)) * self.standard_error
        low, high = self.estimate - margin, self.estimate + margin
        return {"low": low, "high": high, "confidence": 1 - alpha}


def compute_replicates(runs: Sequence[Columns]) -> dict[str, Floats]:
    """Each metric as (seeds, 1 + groups): on all clips, then without each group in sorted order.

    `runs` has one model's predictions for each seed. A deleted group loses its rows in every fold.
    """
    by_seed = []
    for run in runs:
        group_indices, names = pd.factorize(np.asarray(run["group"]), sort=True)
        deleted: NDArray[np.intp] = np.arange(-1, len(names))
        step = max(1, CHUNK_CELLS // len(group_indices))
        chunks = [
            measure_weighted(
                run["label"],
                run["score"],
                run["threshold"],
                (group_indices != deleted[start : start + step, None]).astype(np.float64),
                run["fold"],
            )
            for start in range(0, len(deleted), step)
        ]
        by_seed.append({name: np.hstack([chunk[name] for chunk in chunks]) for name in METRICS})
    return {name: np.stack([metrics[name] for metrics in by_seed]) for name in METRICS}


def estimate_difference(a: Floats, b: Floats) -> Difference | Undefined:
    """`a` less `b`, from one metric's `compute_replicates` of two models on the same groups."""
    differences = a.mean(axis=0) - b.mean(axis=0)
    estimate, group_count = float(differences[0]), len(differences) - 1
    if group_count < 2:
        return Undefined("one group")
    if np.isnan(differences).any():
        return Undefined("the metric is undefined without one of the groups")
    # Each component is a variance of the estimate and its degrees of freedom.
    components = [((group_count - 1) * float(differences[1:].var()), group_count - 1)]
    components += [
        (float(replicates[:, 0].var(ddof=1)) / len(replicates), len(replicates) - 1)
        for replicates in (a, b)
        if len(replicates) > 1
    ]
    variance = sum(component for component, _ in components)
    standard_error, degrees = math.sqrt(variance), float(group_count - 1)
    if standard_error > NOISE:
        # The harmonic mean, weighted by variance. Satterthwaite's formula is larger, and rejects up
        # to 8% of equal models at a nominal 5% where a few seeds dominate the variance.
        degrees = min(degrees, variance / sum(component / count for component, count in components))
    else:
        # Every group gives the same difference. This makes the p-value the sign test's, not 0.
        standard_error = abs(estimate / float(stdtrit(degrees, 0.5 ** min(group_count, 100))))
    return Difference(estimate, standard_error, degrees, min(len(a), len(b)) > 1)


def apply_holm(differences: Sequence[Difference | Undefined], confidence: float) -> list[Result]:
    """The `interval`, `p`, `p_holm` and `different` of each difference, tested against 0.

    From the smallest p-value up, the level of the test and of its interval is 1 - `confidence` over
    the number of hypotheses not yet rejected.
    """
    alpha = round(1 - confidence, 12)
    results: dict[int, Result] = {}
    testable: dict[int, Difference] = {}
    for index, difference in enumerate(differences):
        if isinstance(difference, Undefined):
            results[index] = dict.fromkeys(["interval", "p", "p_holm", "different"], difference)
        else:
            testable[index] = difference
    ranked = sorted((difference.compute_p_value(), index) for index, difference in testable.items())
    remaining_count, p_holm = len(ranked), 0.0
    for rank, (p, index) in enumerate(ranked):
        p_holm = max(p_holm, min(1.0, (len(ranked) - rank) * p))
        rejected = p_holm <= alpha
        results[index] = {
            "interval": testable[index].compute_interval(alpha / remaining_count),
            "p": PValue(p),
            "p_holm": PValue(p_holm),
            "different": rejected and (testable[index].has_seed_variance or ONE_SEED),
        }
        remaining_count -= rejected
    return [results[index] for index in range(len(differences))]
