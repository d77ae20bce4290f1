"""Measure each model's size, arithmetic, memory and speed."""

from stages import DATA, PROJECT, run
from vdlib.datasets.names import clip_path
from vdlib.detector.efficiency import efficiency, timed_clips
from vdlib.models.checkpoint import checkpoint_path
from vdlib.params import Params
from vdlib.runtime import start_runtime
from vdlib.stats.results import write_json
from vdlib.tables import read_table


def main(params: Params) -> None:
    root, splits = params.root(params.dataset, PROJECT), read_table(DATA / "splits.csv")
    files = [clip_path(clip, root) for clip in timed_clips(splits, params.efficiency.clips)]
    checkpoints = {
        model: checkpoint_path(DATA / "models" / model, params.seeds[0], fold=0)
        for model in params.models
    }
    runtime, window_s = start_runtime(params.runtime, scoring=True), params.window_s(params.dataset)
    costs = efficiency(checkpoints, files, params.efficiency.repeats, runtime, window_s)
    write_json(costs, DATA / "efficiency.json")


if __name__ == "__main__":
    run(main)
