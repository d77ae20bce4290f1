"""Train heads on the cached features, and report them on validation."""

from stages import DATA, METRICS, PROJECT, run
from vdlib.params import Params
from vdlib.stats.probe import probe_results
from vdlib.stats.results import write_json
from vdlib.store.frames import Frames, clips_of
from vdlib.tables import read_table, write_table
from vdlib.training.probe import probe


def main(params: Params) -> None:
    index, frames = read_table(DATA / "features.csv"), Frames.of(params, PROJECT)
    if not all(map(frames.store.has, index["key"])):
        # Imported late: only a store that has lost features needs the backbone here.
        from vdlib.training.features import embed_clips

        clips = clips_of(read_table(DATA / "frames.csv"))
        index["key"] = embed_clips(clips, frames, params.backbone, params.runtime)
    splits = read_table(DATA / "splits.csv").merge(index, on="clip")
    predictions = probe(splits, frames.store, params)
    write_table(predictions, DATA / "probe.csv")
    write_json(probe_results(predictions), METRICS / "probe.json")


if __name__ == "__main__":
    run(main)
