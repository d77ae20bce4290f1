"""The answer in plain words, and what limits it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vdlib.datasets.findings import cautions, left_out
from vdlib.datasets.split import leaking_groups
from vdlib.report.inputs import Inputs
from vdlib.report.table import interval, show
from vdlib.stats.results import Result
from vdlib.text import counted


@dataclass(frozen=True)
class Answer:
    headline: str
    findings: list[str]
    cautions: list[tuple[str, str]]  # a few words, then the explanation


def listed(names: Sequence[str]) -> str:
    *first, last = (f"`{name}`" for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def verdict(rival: Result) -> str:
    """How a model stands against the chosen one, by its Holm-corrected test."""
    if rival["different"] is None:
        return "not tested" if rival["p_holm"] is None else "no verdict"
    if not rival["different"]:
        return "not told apart"
    return "better" if rival["mcc_difference"] > 0 else "worse"


def _headline(inputs: Inputs) -> str:
    models = inputs.metrics["models"]
    if len(inputs.models) == 1:
        return f"`{inputs.featured}` is the only model of this run."
    if models["chosen"] is None:
        return f"Validation could not choose a model: {models['chosen_reason']}."
    return f"Validation chose `{models['chosen']}` out of {len(inputs.models)} models."


def _test_figures(inputs: Inputs) -> str:
    bootstrap, model = inputs.metrics["bootstrap"], inputs.featured
    scores = bootstrap["intervals"][model]

    def phrase(label: str, score: Result) -> str:
        if score["estimate"] is None:
            return f"no {label} ({score['estimate_reason']})"
        bounds = interval(score, "by_group")
        within = f"{bootstrap['confidence'] * 100:g}% interval {bounds}"
        if bounds.reason:
            within = f"no interval: {bounds.reason}"
        return f"an {label} of {show(score['estimate'])} ({within})"

    seeds = len(inputs.test[model])
    return (
        f"On {counted(bootstrap['clips'], 'test clip')} from "
        f"{counted(bootstrap['groups'], 'group')}, `{model}` has "
        f"{phrase('MCC', scores['mcc'])} and {phrase('accuracy', scores['accuracy'])}"
        f"{f', as means over {seeds} seeds' if seeds > 1 else ''}. "
        "MCC is 1 for a perfect detector and 0 for a guess."
    )


def _against_others(inputs: Inputs) -> Iterator[str]:
    bootstrap, chosen = inputs.metrics["bootstrap"], inputs.featured
    rivals = bootstrap["against_chosen"] or {}
    wording = {
        "worse": "finds `{chosen}` better than {names}",
        "better": "finds `{chosen}` worse on test than {names}",
        "not told apart": "cannot tell `{chosen}` from {names}",
        "no verdict": "gives no verdict on `{chosen}` against {names}, as there is one seed",
        "not tested": "could not compare `{chosen}` with {names}",
    }
    verdicts = {name: verdict(rival) for name, rival in rivals.items()}
    subject = "The paired jackknife over groups, with the seed variance and Holm's correction,"
    for kind, words in wording.items():
        if names := [name for name in rivals if verdicts[name] == kind]:
            yield f"{subject} {words.format(chosen=chosen, names=listed(names))}."
            subject = "It"


def _frame_figures(inputs: Inputs) -> Iterator[str]:
    for model, sides in inputs.metrics["frames"].items():
        if test := sides["test"]:
            auc, precision = (test[key]["estimate"] for key in ("roc_auc", "average_precision"))
            yield (
                f"Frame by frame, `{model}` has a ROC-AUC of {show(auc)} and an average precision "
                f"of {show(precision)}, where {show(test['violent_share'], '.1%')} of the test "
                "frames are violent."
            )


def _data_cautions(inputs: Inputs) -> Iterator[tuple[str, str]]:
    dataset, kept = inputs.params.dataset, inputs.problems["kept"].astype(bool)
    removed = (~kept).sum() + sum(len(list(left_out(own))) for own in inputs.audit.values())
    for count, label, fate in [
        (removed, "Left out.", "left out"),
        (kept.sum(), "Damage.", "damaged"),
    ]:
        if count:
            yield label, f"The audit names {counted(count, 'video')} as {fate}, with the cause."
    ucf_classes = inputs.params.datasets.ucf_crime.classes
    violence = {"Abuse", "Assault", "Fighting", "Robbery", "Shooting"}
    wider = ucf_classes == "all" or not violence.issuperset(ucf_classes)
    for name in (dataset, *inputs.params.transfer):
        if name == "shanghaitech" or (name == "ucf_crime" and wider):
            yield (
                "Anomaly, not violence.",
                f"The labels of {name} mark anomalies of many kinds. Wherever this page says "
                "violent of it, read anomalous.",
            )
    yield from cautions(dataset, inputs.audit[dataset])
    if inputs.params.split.by == "official" and (groups := leaking_groups(inputs.splits)):
        overlap = f"It has {counted(len(groups), 'group')} on more than one of its sides"
        if inputs.audit[dataset]["guessed"]:
            yield (
                "A possible leak in the official split.",
                f"{overlap}, but guessed groups also merge unrelated clips. The audit names them.",
            )
        else:
            yield (
                "A leak in the official split.",
                f"{overlap}, which flatters every model. The audit names them.",
            )


def _cautions(inputs: Inputs) -> Iterator[tuple[str, str]]:
    params, bootstrap = inputs.params, inputs.metrics["bootstrap"]
    if params.dataset == "demo":
        yield (
            "Demo data.",
            "The clips are drawn figures. They show that the pipeline works, and are no evidence "
            "of accuracy on real footage.",
        )
    if bootstrap["unreliable"]:
        yield (
            "Unreliable intervals.",
            f"The test split has {counted(bootstrap['groups'], 'group')}, and bootstrap intervals "
            f"need {params.bootstrap.min_groups}.",
        )
    bounds = bootstrap["intervals"][inputs.featured]["mcc"]["by_group"]
    if bounds and bounds["low"] == bounds["high"]:
        yield "An interval of no width.", "Every resample gave the same MCC; that is not certainty."
    if unconverged := [model for model in inputs.models if inputs.unconverged_runs(model)]:
        runs = sum(len(result["runs"]) for result in inputs.models.values())
        yield (
            "Unconverged runs.",
            f"In {sum(map(inputs.unconverged_runs, unconverged))} of {counted(runs, 'run')} the "
            "last epoch was the best, so more epochs could change the figures of "
            f"{listed(unconverged)}.",
        )
    yield from _data_cautions(inputs)
    if params.split.by == "clip":
        yield (
            "Split by clip.",
            "Clips of one source can be in both training and test, which flatters every model.",
        )
    if inputs.folds > 1 and len(inputs.models) > 1:
        yield (
            "Chosen over folds.",
            "One fold's validation clips are another's test clips, so the chosen model's test "
            "figure is a little optimistic.",
        )
    if len(inputs.test[inputs.featured]) == 1:
        yield (
            "One seed.",
            "Nothing here shows how much the figures move between trainings, so no model is "
            "called better than another.",
        )


def answer(inputs: Inputs) -> Answer:
    findings = [_test_figures(inputs), *_frame_figures(inputs), " ".join(_against_others(inputs))]
    return Answer(_headline(inputs), list(filter(None, findings)), list(_cautions(inputs)))
