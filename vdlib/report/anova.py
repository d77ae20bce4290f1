"""The spread over seeds: violins, ANOVA with the checks of its assumptions, and Tukey's pairs."""

from collections.abc import Mapping, Sequence

import numpy as np

from vdlib.report.figure import INK, Figure, looks, panel_of_rows, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import LABELS, Number, Row, Table, inner, number, p_value, span
from vdlib.stats.results import NOISE, Result

_CAVEAT = (
    "Seeds share one split, so these tests describe training noise on that split alone, and can "
    "call equally good models different. Whether a model is better rests on the group jackknife."
)
_EFFECT_CAVEAT = (
    "Cohen's d measures a difference in deviations between seeds, so it is large whenever seeds "
    "agree, however little the difference matters."
)


def tukey_letters(means: Mapping[str, float], pairs: Sequence[Result]) -> dict[str, str]:
    """Letters for each model, such that two share one if Tukey's test does not tell them apart."""
    apart = {frozenset((pair["a"], pair["b"])) for pair in pairs if pair["tukey_significant"]}
    order = sorted(means, key=means.__getitem__, reverse=True)
    # All models have the same seeds, so one gap decides every pair and alike models are adjacent.
    groups: list[set[str]] = []
    for index, top in enumerate(order):
        alike = {model for model in order[index:] if frozenset((top, model)) not in apart}
        if not any(alike <= group for group in groups):
            groups.append(alike)
    return {
        model: "".join(chr(ord("a") + i) for i, group in enumerate(groups) if model in group)
        for model in means
    }


def _violin(inputs: Inputs, metric: str, tests: Result) -> Figure:
    axes = panel_of_rows(list(inputs.models), 2.2, xlabel=f"{LABELS[metric]} on test")
    letters = tukey_letters(tests["means"], tests["pairs"]) if tests["pairs"] else {}
    for row, (model, look) in enumerate(looks(inputs.models).items()):
        runs = inputs.models[model]["test_by_seed"].values()
        values = [run[metric] for run in runs if run[metric] is not None]
        if values and np.ptp(values) > NOISE:
            x = np.linspace(min(values), max(values), 40)
            offsets = (x[:, None] - values) / np.std(values, ddof=1)
            # A Gaussian kernel of Scott's width, cut off at the extreme seeds.
            density = np.exp(-0.5 * offsets**2 * len(values) ** 0.4).sum(axis=1)
            half = 0.4 * density / density.max()
            axes.fill_between(x, row - half, row + half, color=look["color"], alpha=0.35, lw=0)
        # Set apart a little, so that equal seeds do not hide each other.
        heights = row + np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
        axes.plot(values, heights, "o", color=INK, markersize=3)
        axes.text(
            1.04,
            row,
            letters.get(model, ""),
            transform=axes.get_yaxis_transform(),
            va="center",
            weight="bold",
        )
    axes.locator_params(axis="x", nbins=4)
    note = "A dot is a seed. Tukey's test does not tell apart models that share a letter."
    if not letters:
        note = f"A dot is a seed. There is no Tukey's test: {tests['pairs_reason']}."
    return Figure(f"violin_{metric}", f"{LABELS[metric]} over seeds", to_svg(axes), note)


def _p_of(tests: Result, key: str) -> Number:
    return p_value(tests[key], "p") if tests[key] else number(tests, key)


def _tables(name: str, subject: str, by_metric: Mapping[str, Result], alpha: float) -> Blocks:
    rows: list[Row] = [
        {
            "Metric": LABELS[metric],
            "F": inner(tests, "anova", "f", ".2f"),
            "df between": inner(tests, "anova", "df_between", "g"),
            "df within": inner(tests, "anova", "df_within", "g"),
            "p": _p_of(tests, "anova"),
            "Eta squared": number(tests, "eta_squared"),
            "Shapiro p": _p_of(tests, "shapiro"),
            "Levene p": _p_of(tests, "levene"),
            "Welch F": inner(tests, "welch", "f", ".2f"),
            "Welch df within": inner(tests, "welch", "df_within", ".1f"),
            "Welch p": _p_of(tests, "welch"),
        }
        for metric, tests in by_metric.items()
    ]
    note = (
        "A small Shapiro p speaks against normal residuals and a small Levene p against equal "
        "variances; both are weak with few seeds. Welch's ANOVA does not assume equal variances."
    )
    yield Table(f"anova_{name}", f"One-way ANOVA of {subject}", rows, note, name == "probe")
    rows = [
        {
            "Metric": LABELS[metric],
            "A": pair["a"],
            "B": pair["b"],
            "A less B": number(pair, "difference", "+.3f"),
            "Tukey interval": span(pair["tukey_low"], pair["tukey_high"]),
            "Tukey p": p_value(pair, "tukey_p"),
            "Tukey significant": "yes" if pair["tukey_significant"] else "no",
            "Games-Howell p": p_value(pair, "games_howell_p"),
            "Cohen's d": number(pair, "cohens_d", "+.2f"),
        }
        for metric, tests in by_metric.items()
        for pair in tests["pairs"] or []
    ]
    title = f"Tukey's HSD at {alpha:g} for {subject}"
    yield Table(f"tukey_{name}", title, rows, _EFFECT_CAVEAT, name == "probe" or len(rows) > 18)


def anova(inputs: Inputs) -> Blocks:
    results, metrics = inputs.metrics["anova"], inputs.params.anova.metrics
    yield _CAVEAT
    for metric in metrics:
        yield _violin(inputs, metric, results["models"][metric])
    subjects = {
        "models": "the models on test",
        "probe": "the heads on frozen features, on validation",
    }
    for name, subject in subjects.items():
        by_metric: Result = {metric: results[name][metric] for metric in metrics}
        yield from _tables(name, subject, by_metric, results["alpha"])
