"""Frame budgets and ablations: what changes when one thing about a model does."""

from collections.abc import Iterable, Iterator, Mapping

from vdlib.report.answer import listed
from vdlib.report.figure import Figure, legend_below, looks, panel, to_svg
from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Row, Table, number, plain, spreads
from vdlib.stats.results import Result

Budgets = Mapping[str, Mapping[int, Result]]  # validation figures by head, then frames

_VALIDATION = ("composite", "mcc", "f1", "pr_auc", "accuracy")
_ON_VALIDATION = "On validation; mean ± standard deviation over seeds."
_BUDGETS = ("transformer_4", "transformer_8", "transformer_16")
_ABLATIONS = {
    "transformer": "nothing",
    "no_transformer": "no Transformer",
    "no_position": "no positional encoding",
    "mean_pooling": "mean for attention pooling",
    "frozen": "frozen backbone",
}
_KEYFRAME_ABLATIONS = (
    ("A: no keyframes", "all_frames_cbam", True),
    ("B: no attention", "keyframe_plain", True),
    ("C: no Grad-CAM++", "keyframe_cbam", False),
    ("D: full model", "keyframe_cbam", True),
)  # and whether Grad-CAM++ is timed with it


def _to_get(what: str, models: Iterable[str], inputs: Inputs) -> str:
    missing = [model for model in models if model not in inputs.models]
    return f"For {what}, add {listed(missing)} to the parameter `models`."


def _fine_tuned(inputs: Inputs, model: str) -> Result:
    """A model's validation figures, in the form of a probe variant's."""
    return inputs.models[model]["val"] | {"unconverged_runs": inputs.unconverged_runs(model)}


def _figures(result: Result) -> Row:
    return {**spreads(result, _VALIDATION), "Unconverged runs": result["unconverged_runs"]}


def _budget_table(name: str, title: str, budgets: Budgets) -> Table:
    rows: list[Row] = []
    for head, by_frames in budgets.items():
        composites = {frames: result["composite"]["mean"] for frames, result in by_frames.items()}
        best = None if None in composites.values() else max(composites, key=composites.__getitem__)
        rows += [
            {
                "Head": head,
                "Frames": frames,
                "Best": "yes" if frames == best else "",
                **_figures(result),
            }
            for frames, result in by_frames.items()
        ]
    return Table(name, title, rows, f"{_ON_VALIDATION} Best is a head's highest composite.")


def _budget_figure(budgets: Budgets) -> Figure:
    axes = panel(3.4, 2.2, xlabel="Frames per clip", ylabel="Validation composite", xscale="log")
    for head, look in looks(budgets).items():
        points = [
            (frames, score["mean"], score["sd"] or 0)
            for frames, result in budgets[head].items()
            if (score := result["composite"])["mean"] is not None
        ]
        x, y, sd = zip(*points, strict=True) if points else ((), (), ())
        axes.errorbar(x, y, sd, label=head, capsize=3, elinewidth=0.8, **look)
    ticks = sorted({frames for by_frames in budgets.values() for frames in by_frames})
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    legend_below(axes)
    note = "Bars are one standard deviation over seeds."
    return Figure("budgets", "Composite against frames", to_svg(axes), note)


def budgets(inputs: Inputs) -> Blocks:
    probe, variants = inputs.params.probe, inputs.metrics["probe"]["variants"]
    frozen = {
        head: {frames: variants[f"{head}_{frames}"] for frames in sorted(probe.budgets)}
        for head in probe.heads
    }
    tuned = {
        inputs.plans[model]["preparation"]["frames"]: _fine_tuned(inputs, model)
        for model in sorted(inputs.models)
        if model in ("transformer", *_BUDGETS)
    }
    yield (
        "How many frames of a clip a model needs, judged on validation alone. The composite is "
        "the mean of MCC, F1 and PR-AUC."
    )
    yield _budget_table("budgets_frozen", "Budgets on frozen features", frozen)
    if len(tuned) > 1:
        tuned = dict(sorted(tuned.items()))
        yield _budget_table("budgets_fine_tuned", "Budgets, fine-tuned", {"transformer": tuned})
        frozen["transformer, fine-tuned"] = tuned
    else:
        yield _to_get("the fine-tuned budgets", _BUDGETS, inputs)
    yield _budget_figure(frozen)


def _ablation_table(name: str, title: str, results: Mapping[str, Result]) -> Table:
    full = results["transformer"]["mcc"]["mean"] if "transformer" in results else None
    rows: list[Row] = []
    for model, result in results.items():
        mcc = result["mcc"]["mean"]
        change = plain(None, reason="no MCC to compare with transformer's")
        if full is not None and mcc is not None:
            change = plain(round(mcc - full, 4), "+.3f")
        rows.append(
            {"Model": model, "What changes": _ABLATIONS.get(model, "the head")}
            | {"MCC change": change, **_figures(result)}
        )
    return Table(name, title, rows, _ON_VALIDATION)


def _keyframe_rows(inputs: Inputs) -> Iterator[Row]:
    for label, model, explained in _KEYFRAME_ABLATIONS:
        if model not in inputs.models:
            continue
        cost = inputs.efficiency["models"][model]
        extra_ms = cost["explain_ms"] if explained else 0
        total = plain(None, reason="Grad-CAM++ was not timed")
        if extra_ms is not None:
            total = plain(round(cost["file_to_score_ms"] + extra_ms, 4), ",.1f")
        metrics = ("accuracy", "precision", "recall", "f1", "roc_auc", "mcc")
        yield {
            "Variant": label,
            **spreads(inputs.models[model]["test"], metrics),
            "Frames seen": number(cost, "frames_per_clip", ".1f"),
            "File to result (ms)": total,
            "Model": model,
        }


def ablations(inputs: Inputs) -> Blocks:
    params, variants = inputs.params, inputs.metrics["probe"]["variants"]
    if params.probe.ablations:
        heads = ["transformer", *params.probe.ablations]
        frozen = {head: variants[f"{head}_{params.frames}"] for head in heads}
        title = f"Sampling study: ablations on frozen features, at {params.frames} frames"
        yield _ablation_table("ablations_frozen", title, frozen)

    tuned = {model: _fine_tuned(inputs, model) for model in _ABLATIONS if model in inputs.models}
    if tuned.keys() - {"transformer"}:
        yield _ablation_table("ablations_fine_tuned", "Sampling study: fine-tuned ablations", tuned)
    else:
        yield _to_get("the fine-tuned ablations", _ABLATIONS, inputs)

    note = (
        "On test; mean ± standard deviation over seeds. Grad-CAM++ runs after the decision, so C "
        "is D's weights timed without it. The other times include it."
    )
    yield Table(
        "ablations_keyframe", "Keyframe study: ablations", list(_keyframe_rows(inputs)), note
    )
    wanted = dict.fromkeys(model for _, model, _ in _KEYFRAME_ABLATIONS)
    if wanted.keys() - inputs.models.keys():
        yield _to_get("the keyframe study's whole ablation", wanted, inputs)
