"""Platt's scaling: the line that turns a model's log odds into those seen on held-out clips."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from vdlib.stats.metrics import Floats

# How far the line is expected to stray: in the log of its slope, and in log odds at the base rate.
_PRIOR_SD = np.array([1.0, 0.3])


def platt(label: ArrayLike, odds: ArrayLike, share: float) -> tuple[float, float]:
    """The slope, which is positive, and the intercept, for a model that learned from this `share`.

    A few dozen clips say more about the slope than about the intercept, so the line is held near
    one that leaves the base rate where it is. The prior also keeps a perfect ranking finite.
    """
    violent, base = np.asarray(label, dtype=bool), logit(share)
    centred, signs = np.asarray(odds, dtype=np.float64) - base, np.where(violent, 1, -1)

    def cost(line: Floats) -> tuple[float, Floats]:
        scaled = np.exp(line[0]) * centred
        odds = scaled + base + line[1]
        error = expit(odds) - violent
        value = -log_expit(signs * odds).sum() + np.square(line / _PRIOR_SD).sum() / 2
        return value, np.array([error @ scaled, error.sum()]) + line / _PRIOR_SD**2

    log_slope, shift = minimize(cost, np.zeros(2), jac=True).x
    slope = np.exp(log_slope)
    return float(slope), float(base + shift - slope * base)
