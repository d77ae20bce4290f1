"""Checks that need more than the parameter file, made before any work starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from vdlib.digest import digest
from vdlib.disk import Sizes
from vdlib.errors import InputError
from vdlib.models.plan import Plan, list_deployable_models, plan_of
from vdlib.models.registry import HEADS, check_names
from vdlib.params import BackboneParams, Params

_SIZES = TypeAdapter(dict[str, Sizes])
_MAX_MEDIAN_DURATION_S = 30  # three times the longest window that a scan takes as one clip


@contextmanager
def _under(settings: str) -> Iterator[None]:
    """Say which settings an error comes from."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{settings}: {error}") from error


def _check_backbone(setting: str, params: BackboneParams) -> Sizes:
    from vdlib.models.backbone import pretrained_backbone

    with _under(f"{setting}.name = {params.name!r}, {setting}.size_px = {params.size_px}"):
        return Sizes(4 * pretrained_backbone(params).features)


def _check_model(plan: Plan, profile: str) -> Sizes:
    from vdlib.models.network import build_network
    from vdlib.models.trunk import trunk_values
    from vdlib.training.trainer import thawed_stages

    network, schedule, preparation = plan.spec.network, plan.schedule, plan.preparation
    with _under(f"networks.{network}" if network else f"model {plan.model}"):
        built = build_network(plan, weights=True)
        stages = len(top := built.backbone.top_stages(plan.stages))
    if (thawed := thawed_stages(schedule.epochs, schedule, stages)) < stages:
        raise InputError(
            f"profiles.{profile}.{'keyframe_study' if network else 'finetune'}.epochs = "
            f"{schedule.epochs}: thaws only {thawed} of the {stages} stages; should be at least "
            f"{schedule.warmup_epochs + (stages - 1) * schedule.epochs_per_stage + 1}"
        )
    trained = [*built.head.parameters(), *(weight for stage in top for weight in stage)]
    return Sizes(
        4 * trunk_values(built.backbone, plan.stages, preparation.frames, preparation.size_px),
        sum(weight.nbytes for weight in built.parameters()),
        sum(weight.nbytes for weight in trained),
    )


def _kind(plan: Plan) -> str:
    """Models that differ only in a temporal head of ours, or in its frames, pass or fail alike."""
    spec = plan.spec
    inputs = plan.preparation if spec.network or spec.own else None
    return digest(spec.network, spec.cbam, plan.backbone, plan.options, plan.schedule, inputs)


def _format_untrimmed_command(dataset: str) -> str:
    flag = " -S datasets.custom.untrimmed=true" if dataset == "custom" else ""
    return f"  dvc exp run -S dataset={dataset}{flag} -S 'models=[mil_transformer]'"


def check_clip_durations(manifest: pd.DataFrame, params: Params) -> None:
    """Refuse to train on long custom videos as if they were clips."""
    if params.dataset != "custom" or params.datasets.custom.untrimmed:
        return
    durations_s = manifest.query("dataset == 'custom' and header_s > 0")["header_s"]
    if (median_s := durations_s.median()) > _MAX_MEDIAN_DURATION_S:
        raise InputError(
            f"datasets.custom.untrimmed = false, but the median video lasts {median_s:.0f} s, of "
            f"which a clip model samples a few frames. Cut the videos into clips of at most "
            f"{_MAX_MEDIAN_DURATION_S} s, or run this with your other -S settings:\n"
            + _format_untrimmed_command(params.dataset)
        )


def check_settings(params: Params, store: Path) -> tuple[list[Plan], dict[str, Sizes]]:
    """Refuse unknown models, a missing device, and networks that cannot be had or run.

    Returns each model's plan, and the sizes of the models and of the two frozen backbones.
    """
    plans = [plan_of(model, params) for model in params.models]
    if not list_deployable_models(params):
        raise InputError(
            f"dataset = {params.dataset!r} is untrimmed, and models = [{', '.join(params.models)}] "
            "has no model that scores every window of a video. models should include "
            "mil_transformer; run this with your other -S settings:\n"
            + _format_untrimmed_command(params.dataset)
        )
    check_names("probe.heads", params.probe.heads, HEADS)
    check_names("probe.ablations", params.probe.ablations, HEADS)
    if params.dataset in params.transfer:
        raise InputError(
            f"transfer holds {params.dataset!r}, which is the dataset that the models train on; "
            "it should name others"
        )

    try:
        (store / "checked").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"store.path = {params.store.path!r}: should be a folder that can be written ({error})"
        ) from error

    # The rest imports torch, which takes seconds, so settings that have passed are remembered.
    kinds = {plan.model: _kind(plan) for plan in plans}
    distinct = {kinds[plan.model]: plan for plan in plans}
    backbones = {"backbone": params.backbone, "keyframes.backbone": params.keyframes.backbone}
    runtime = params.runtime
    passed = store / "checked" / digest(*distinct, backbones, runtime.device, runtime.precision)
    try:
        sizes = _SIZES.validate_json(passed.read_bytes())
    except (FileNotFoundError, ValueError):
        from vdlib.runtime import start_runtime

        start_runtime(runtime)
        sizes = {name: _check_backbone(name, backbone) for name, backbone in backbones.items()}
        sizes |= {kind: _check_model(plan, params.profile) for kind, plan in distinct.items()}
        passed.write_bytes(_SIZES.dump_json(sizes))
    return plans, {name: sizes[kinds.get(name, name)] for name in (*backbones, *kinds)}
