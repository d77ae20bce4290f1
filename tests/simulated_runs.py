"""Simulated predictions of two models with a known difference, for the test of `vd compare`."""

import numpy as np
from scipy.special import expit

from vdlib.stats.jackknife import apply_holm, compute_replicates, estimate_difference
from vdlib.stats.results import Undefined
from vdlib.stats.threshold import cross_fit_thresholds

# The standard deviation, between seeds, of each model's class margin and of its bias.
SEED_EFFECTS = {"none": (0, 0), "both": (0.4, 0.4), "one": (0.4, 0)}


def simulate_runs(rng, group_count, seed_count, seed_effect="none", gain=0):
    """For each of two models, the columns of each seed. The first has `gain` more class margin.

    Group sizes are log-normal with a mean of 7 clips, and each group has its own class balance.
    A group and a clip are difficult for both models, for each model, and for each seed.
    """
    sizes = np.ceil(rng.lognormal(1.5, 0.85, group_count)).astype(int)
    group = np.repeat(np.arange(group_count), sizes)
    label = np.zeros(len(group), int)
    while label.min() == label.max():  # the split stage refuses one class
        label = (rng.random(len(group)) < rng.beta(2, 2, group_count)[group]).astype(int)

    def draw_effects(group_sd, clip_sd):
        margin, bias = rng.normal(0, group_sd, (2, group_count))[:, group]
        return (2 * label - 1) * margin + bias + rng.normal(0, clip_sd, len(group))

    shared, models = draw_effects(0.5, 0.7), []
    for margin, seed_sd in zip((1 + gain, 1), SEED_EFFECTS[seed_effect], strict=True):
        model_logits, runs = shared + draw_effects(0.4, 0.5), []
        for seed_margin, seed_bias in rng.normal(0, seed_sd, (seed_count, 2)):
            logits = model_logits + draw_effects(0.1, 0.3) + seed_bias
            logits += (2 * label - 1) * (margin + seed_margin)
            columns = {"label": label, "group": group, "fold": np.zeros_like(group)}
            runs.append(columns | {"score": expit(logits), "threshold": 0.5})
        models.append(runs)
    return models


def measure_rejection_rates(
    rng, trial_count, metrics, split, group_count, seed_count, seed_effect, gain=0
):
    """For each metric, the fraction of the testable trials that call the models different.

    It calls the functions that `compare` does, without its slow table operations.
    """
    verdicts, mcc_differences = {metric: [] for metric in metrics}, []
    for _ in range(trial_count):
        models = simulate_runs(rng, group_count, seed_count, seed_effect, gain)
        if split == "val":
            for run in (*models[0], *models[1]):
                columns = (run[name] for name in ("label", "score", "group", "fold"))
                run["threshold"] = cross_fit_thresholds(*columns)
        a, b = map(compute_replicates, models)
        mcc_differences.append(a["mcc"][:, 0].mean() - b["mcc"][:, 0].mean())
        for metric in metrics:
            (result,) = apply_holm([estimate_difference(a[metric], b[metric])], 0.95)
            if not isinstance(result["p"], Undefined):
                verdicts[metric].append(result["different"] is True)
    rates = {metric: np.mean(values) for metric, values in verdicts.items()}
    return rates | {"mean mcc difference": np.mean(mcc_differences)}
