"""A scratch study for one job, and the processes that run in it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from vdlib.params import Params, load_params

ROOT = Path(__file__).parents[2]
RAW = "data/raw/custom"
VD = str(Path(sys.executable).with_name("vd"))


class BenchError(Exception):
    """A command failed, or the workload cannot be made."""


def stage(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"stages.{name}", *arguments]


def module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.bench.{name}", *arguments]


@dataclass(frozen=True)
class Study:
    folder: Path
    device: str = "cpu"

    @classmethod
    def create(cls, folder: Path, settings: Mapping[str, object], device: str = "cpu") -> "Study":
        """With the project's parameters, but for `settings`, whose names are dotted."""
        yaml = YAML(typ="safe")
        params = yaml.load(ROOT / "params.yaml")
        own = {"dataset": "custom", "transfer": [], "profile": "quick", "models": ["transformer"]}
        places = {"datasets.custom.path": RAW, "store.path": ".store", "runtime.device": device}
        runtime = {"runtime.cluster": None, "runtime.workers": "auto", "runtime.precision": "auto"}
        for name, value in {**own, **places, **runtime, "frames": 4, **settings}.items():
            *blocks, key = name.split(".")
            reduce(dict.__getitem__, blocks, params)[key] = value
        (folder / "data").mkdir(parents=True)
        yaml.dump(params, folder / "params.yaml")
        return cls(folder, device)

    @property
    def params(self) -> Params:
        return load_params(self.folder / "params.yaml")

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.folder / "data" / f"{name}.csv")

    def add_clips(self, clips: pd.DataFrame, count: int, test: bool = False) -> dict:
        """Copy clips from all over each class. Every fourth validates, unless all are to `test`."""
        rows = []
        for label, name in enumerate(["calm", "fight"]):
            paths = clips.loc[clips["label"] == label, "path"].tolist()
            places = np.linspace(0, len(paths), (count + label) // 2, endpoint=False).astype(int)
            (self.folder / RAW / name).mkdir(parents=True)
            for number, place in enumerate(dict.fromkeys(places)):
                clip = f"{name}/{number:05}{paths[place].suffix}"
                shutil.copyfile(paths[place], self.folder / RAW / clip)
                side = "test" if test else "val" if number % 4 == 1 else "train"
                rows.append((clip, clip, label, 0, side))
        splits = pd.DataFrame(rows, columns=["clip", "group", "label", "fold", "split"])
        splits.to_csv(self.folder / "data/splits.csv", index=False)
        files = [f"{RAW}/{clip}" for clip in splits["clip"]]
        return {"files": files, "labels": splits["label"].tolist(), "splits": list(splits["split"])}

    def write_task(self, **task: object) -> dict:
        """What the baselines read."""
        task |= {"cores": joblib.cpu_count(), "side_px": self.params.decode.size_px}
        (self.folder / "task.json").write_text(json.dumps(task))
        return task

    def files(self) -> list[Path]:
        task = json.loads((self.folder / "task.json").read_text())
        return [self.folder / name for name in task["files"]]

    def empty(self) -> None:
        """Remove all that an earlier run could have left for the next."""
        for name in (".store", "cache", "out"):
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def run(self, command: Sequence[str], **variables: str) -> tuple[float, str]:
        """The seconds from the process's start to its exit, and what it printed."""
        environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "DVC_ROOT": str(self.folder),
            **({"CUDA_VISIBLE_DEVICES": ""} if self.device == "cpu" else {}),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **variables,
        }
        start = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise BenchError(f"`{' '.join(command[1:])}` failed:\n{done.stderr[-2000:]}")
        return time.perf_counter() - start, done.stdout


def list_clips(folder: Path, scratch: Path) -> pd.DataFrame:
    """The `path` and `label` of each distinct, readable clip, as the stage `index` finds them."""
    if not folder.is_dir():
        raise BenchError(f"{folder} is no folder: CLIPS should hold a folder for each class")
    study = Study.create(scratch, {"datasets.custom.path": str(folder.resolve())})
    study.run(stage("index"))
    clips = study.table("manifest").query("fault.isna()").drop_duplicates("sha256")
    return clips.assign(path=[folder / clip for clip in clips["clip"]])
