"""A study small enough to train in seconds: 8 demo scenes, seen at 64 pixels."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import torch
from ruamel.yaml import YAML

from vdlib.datasets.index import index_dataset
from vdlib.datasets.split import split_clips
from vdlib.models.plan import plan_of
from vdlib.params import Params
from vdlib.runtime import Runtime, quiet_runtime, start_runtime
from vdlib.store.audit import audit_datasets
from vdlib.store.decode import decode_dataset
from vdlib.store.frames import Frames
from vdlib.training.finetune import finetune
from vdlib.training.predict import predict_fold

ROOT = Path(__file__).parent.parent
BASELINES = ["c3d", "i3d", "resnet_lstm", "vivit", "st_vit", "gated_cnn", "mil_transformer"]
SMALL = {
    "dataset": "demo",
    "profile": "quick",
    "frames": 4,
    "seeds": [1, 2],
    "models": ["transformer", "mean"],
    "decode.size_px": 80,
    "backbone.size_px": 64,
    "split.folds": 1,
    "keyframes.size_px": 64,
    "keyframes.backbone.size_px": 48,
    **{f"networks.{name}.size_px": 32 if name == "c3d" else 64 for name in BASELINES},
    **{f"networks.{name}.frames": 4 for name in BASELINES},
    **{f"networks.motion.{name}_px": 64 for name in ("size", "whole", "close")},
    "networks.motion.pairs": 4,
    "profiles.quick.keyframe_study.epochs": 3,
    "profiles.quick.keyframe_study.warmup_epochs": 1,
    "profiles.paper.keyframe_study.epochs": 2,
    "profiles.quick.probe.epochs": 2,
    "profiles.quick.finetune.epochs": 3,
    "profiles.quick.finetune.warmup_epochs": 1,
    "profiles.quick.finetune.views": 2,
    "profiles.paper.finetune.epochs": 4,
    "profiles.paper.finetune.warmup_epochs": 1,
    "runtime.device": "cpu",
    "runtime.precision": "fp32",
}
_CUDA = {"runtime.device": "cuda", "runtime.precision": "auto", "runtime.workers": 4}
_needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = [pytest.param({}, id="cpu"), pytest.param(_CUDA, id="cuda", marks=_needs_cuda)]


def settings(changes=None):
    """params.yaml as a dict, made small, with `changes` given as `dvc exp run -S` names them."""
    values = YAML(typ="safe").load(ROOT / "params.yaml")
    for name, value in (SMALL | (changes or {})).items():
        *blocks, leaf = name.split(".")
        block = values
        for part in blocks:
            block = block[part]
        block[leaf] = value
    return values


def write_params(folder, changes=None):
    YAML().dump(settings(changes), folder / "params.yaml")
    return folder / "params.yaml"


def small_params(changes=None):
    return Params.model_validate(settings(changes))


@dataclass
class Study:
    params: Params
    frames: Frames
    splits: pd.DataFrame
    problems: pd.DataFrame
    runtime: Runtime

    @property
    def scoring_runtime(self):
        return quiet_runtime(self.params.runtime, scoring=True)

    def finetune(self, model, folder, resume=False):
        if not resume:
            shutil.rmtree(self.frames.store.root / "training", ignore_errors=True)
        plan, seeds = plan_of(model, self.params), self.params.seeds
        return finetune(plan, seeds, self.splits, self.frames, self.runtime, folder)[0]

    def predict(self, folder):
        seeds, conditions = self.params.seeds, self.params.predict
        return predict_fold(
            folder, seeds, self.splits, self.frames, conditions, self.scoring_runtime
        )


def audited(params):
    """The clips that stay of every dataset, with all that is known of them, and the problems."""
    frames = {name: Frames.of(params, ROOT, name) for name in (params.dataset, *params.transfer)}
    manifests = {name: index_dataset(name, params, ROOT)[0] for name in frames}
    share = params.decode.max_bad_share
    decoded = [decode_dataset(manifests[name], frames[name], share) for name in frames]
    index, problems = map(pd.concat, zip(*decoded, strict=True))
    manifest = pd.concat(manifests.values())
    groups = audit_datasets(manifest, index, frames, params)[0]
    return groups.merge(index).merge(manifest[["dataset", "clip", "events", "unit"]]), problems


def open_study(videos, store, changes=None):
    """Index, decode, audit and split `videos`."""
    paths = {f"datasets.{name}.path": str(videos) for name in ("demo", "custom")}
    params = small_params(
        paths | {"store.path": str(store), "runtime.workers": 1} | (changes or {})
    )
    clips, problems = audited(params)
    own = clips[clips["dataset"] == params.dataset]
    splits = split_clips(own, params.split).merge(own)
    return Study(params, Frames.of(params, ROOT), splits, problems, start_runtime(params.runtime))
