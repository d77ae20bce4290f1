"""Each job's workload, the commands by which vdlib does it, and where its answers lie."""

import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from safetensors.torch import load_file

from benchmarks.bench.footage import FPS, long_video
from benchmarks.bench.study import RAW, VD, Study, stage
from vdlib.detector.api import WEIGHTS
from vdlib.detector.events import Scored
from vdlib.detector.saved import Saved
from vdlib.models.backbone import pretrained_backbone
from vdlib.models.checkpoint import checkpoint_path, load_checkpoint, save_checkpoint
from vdlib.store.shards import Store
from vdlib.training.probe import variants

_MODELS, _SEEDS = ["transformer", "mean", "gru"], [42, 123, 2026]
_TRAINING_CLIPS = 16
_WHOLE_CLIP_S = 3600  # a window that no clip fills, so that `vd scan` scores each whole
_FROM_FILES = {name: stage(name) for name in ("index", "decode")}
# In one process, since starting takes longer than training on so few clips.
_TRAIN_ALL = (
    "from stages import finetune, run; "
    "run(lambda params: [finetune.main(params, model) for model in params.models])"
)


@dataclass(frozen=True)
class Job:
    study: Study
    sizes: dict
    commands: dict[str, list[str]]
    answers: Callable[[str], dict]  # given what the last command printed
    plain_answers: int | None = None  # how many plain gives, where it does only a part


@dataclass
class Workload:
    """Makes the jobs. Nothing here is timed."""

    scratch: Path
    clips: pd.DataFrame
    options: Namespace

    def jobs(self, kind: str) -> Iterator[tuple[str, Job]]:
        """Each with the name that it is reported under."""
        if kind != "scan":
            yield kind, getattr(self, kind)()
            return
        for place, model in enumerate(dict.fromkeys(self.options.scan_model)):
            yield f"scan_{model}" if place else kind, self.scan(model)

    def _create(self, name: str, settings: dict) -> Study:
        return Study.create(self.scratch / name, settings, self.options.device)

    def _vd_scan(self, source: str, checkpoint: str, *options: str) -> dict[str, list[str]]:
        options = ("--json", "--device", self.options.device, "--model", checkpoint, *options)
        return {"vd scan": [VD, "scan", source, *options]}

    def _study(self, job: str, settings: dict, test: bool = False, **task) -> tuple[Study, dict]:
        study = self._create(job, settings)
        count = self.options.clips[job]
        task = study.write_task(**study.add_clips(self.clips, count, test), **task)
        return study, {"clips": len(task["files"])}

    @cached_property
    def _trained(self) -> Path:
        """Briefly trained models, since untrained ones give every clip much the same score."""
        schedule = {"epochs": 3, "warmup_epochs": 1, "stages": 1, "views": 1}
        settings = {f"profiles.quick.finetune.{key}": value for key, value in schedule.items()}
        count = None if "robustness" in self.options.jobs else 1
        settings |= {"models": _MODELS[:count], "seeds": _SEEDS[:count]}
        study = self._create("trained", settings)
        study.add_clips(self.clips, _TRAINING_CLIPS)
        for command in (*_FROM_FILES.values(), [sys.executable, "-c", _TRAIN_ALL]):
            study.run(command)
        return study.folder / "data/models"

    def _transformer(self, window_s: float) -> str:
        network, card = load_checkpoint(checkpoint_path(self._trained / _MODELS[0], _SEEDS[0], 0))
        path = self.scratch / f"window_{window_s}.safetensors"
        save_checkpoint(path, network, replace(card, window_s=window_s))
        return str(path)

    def score(self) -> Job:
        checkpoint = self._transformer(_WHOLE_CLIP_S)
        study, sizes = self._study("score", {}, test=True, checkpoint=checkpoint)

        def answers(printed: str) -> dict:
            scans = sorted(map(json.loads, printed.splitlines()), key=lambda scan: scan["source"])
            return {"scores": [scan["score"] for scan in scans]}

        commands = self._vd_scan(RAW, checkpoint, "--no-resume")
        return Job(study, {**sizes, "frames_a_clip": 4}, commands, answers)

    def features(self) -> Job:
        study, sizes = self._study("features", {}, test=True)

        def answers(_: str) -> dict:
            store, index = Store(study.folder / ".store"), study.table("features")
            return {f"{RAW}/{row.clip}": store.read(row.key) for row in index.itertuples()}

        return Job(study, sizes, {**_FROM_FILES, "features": stage("features")}, answers)

    def probe(self) -> Job:
        # No run stops early, so that rounding cannot give one way fewer epochs than another.
        epochs = self.options.probe_epochs
        settings = {f"profiles.quick.probe.{key}": epochs for key in ("epochs", "patience")}
        params = self._create("grid", settings).params
        runs = [(*variant, seed) for seed in params.seeds for variant in variants(params)]
        part = {
            "plain_runs": min(self.options.plain_runs, len(runs)),
            "plain_epochs": min(self.options.plain_epochs, epochs),
        }
        study, sizes = self._study("probe", settings, runs=runs, **part)

        def answers(_: str) -> dict:
            groups = study.table("probe").groupby(["model", "seed"])
            return {f"{model} {seed}": rows["score"] for (model, seed), rows in groups}

        sizes |= {"epochs": epochs, "runs": len(runs), **part}
        commands = {**_FROM_FILES, "features": stage("features"), "probe": stage("probe")}
        return Job(study, sizes, commands, answers, part["plain_runs"])

    def finetune(self) -> Job:
        epochs = self.options.finetune_epochs
        schedule = {"epochs": epochs, "patience": epochs, "warmup_epochs": 0}
        schedule |= {"stages": "all", "epochs_per_stage": 0, "views": "fresh"}
        settings = {f"profiles.paper.finetune.{key}": value for key, value in schedule.items()}
        study, sizes = self._study(
            "finetune", {**settings, "profile": "paper", "seeds": _SEEDS[:1]}
        )
        before = pretrained_backbone(study.params.backbone).net.conv_stem.weight

        def answers(_: str) -> dict:
            history = study.table("models/transformer/history")
            path = checkpoint_path(study.folder / "data/models/transformer", _SEEDS[0], 0)
            # How far the lowest layer has moved shows that the whole backbone trained.
            moved = (load_file(path)["backbone.net.conv_stem.weight"] - before).norm().log10()
            return {**history[["train_loss", "val_loss"]], "moved": [moved.item()]}

        commands = {**_FROM_FILES, "finetune": stage("finetune", "transformer")}
        return Job(study, {**sizes, "epochs": epochs}, commands, answers)

    def robustness(self) -> Job:
        checkpoints = {
            f"{model} {seed}": str(checkpoint_path(self._trained / model, seed, 0))
            for model in _MODELS
            for seed in _SEEDS
        }
        settings = {"models": _MODELS, "seeds": _SEEDS, "predict.further": False}
        runs = min(self.options.plain_runs, len(checkpoints))
        study, sizes = self._study(
            "robustness", settings, test=True, checkpoints=checkpoints, plain_runs=runs
        )
        shutil.copytree(self._trained, study.folder / "data/models")

        def answers(_: str) -> dict:
            table = pd.concat(study.table(f"scores/{model}") for model in _MODELS)
            groups = table.groupby(["model", "seed", "condition"])
            return {"{} {} {}".format(*key): rows["score"] for key, rows in groups}

        sizes |= {"conditions": 9, "models": len(_MODELS), "seeds": len(_SEEDS), "plain_runs": runs}
        commands = {f"predict@{model}": stage("predict", model) for model in _MODELS}
        return Job(study, sizes, _FROM_FILES | commands, answers, runs * sizes["conditions"])

    @cached_property
    def _video(self) -> Path:
        paths = self.clips["path"].sample(frac=1, random_state=0).tolist()
        long_video(paths, self.scratch / "long.mp4", self.options.scan_s)
        return self.scratch / "long.mp4"

    def scan(self, model: str) -> Job:
        study, length_s = self._create(f"scan_{model}", {}), self.options.scan_s
        checkpoint = str(WEIGHTS) if model == "motion" else self._transformer(2)
        (study.folder / "long.mp4").hardlink_to(self._video)
        study.write_task(
            files=["long.mp4"], labels=[], checkpoint=checkpoint, frames=length_s * FPS
        )

        def answers(_: str) -> dict:
            (path,) = (study.folder / "cache").rglob("*.jsonl")
            return {"scores": [e.score for e in Saved(path).read() if isinstance(e, Scored)]}

        sizes = {"length_s": length_s, "height_px": 1080, "fps": FPS, "model": model}
        return Job(study, sizes, self._vd_scan("long.mp4", checkpoint), answers)
