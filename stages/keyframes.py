"""Embed every clip's frames, cluster them, and list the keyframes."""

from stages import DATA, METRICS, PROJECT, run
from vdlib.params import Params
from vdlib.runtime import start_runtime
from vdlib.stats.keyframes import keyframe_results
from vdlib.stats.results import write_json
from vdlib.store.frames import Frames
from vdlib.tables import read_table, write_table
from vdlib.training.keyframes import keyframe_table


def main(params: Params) -> None:
    index, frames = read_table(DATA / "frames.csv"), Frames.of(params, PROJECT)
    table = keyframe_table(index, frames, params.keyframes_in_use, start_runtime(params.runtime))
    write_table(table, DATA / "keyframes.csv")
    labels = read_table(DATA / "manifest.csv")[["clip", "label"]]
    write_json(keyframe_results(table.merge(labels, on="clip")), METRICS / "keyframes.json")


if __name__ == "__main__":
    run(main)
