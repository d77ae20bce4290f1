"""Put the frozen backbone's features for every frame into the store."""

from stages import DATA, PROJECT, run
from vdlib.params import Params
from vdlib.store.frames import Frames, clips_of
from vdlib.tables import read_table, write_table
from vdlib.training.features import embed_clips, embedded_frames


def main(params: Params) -> None:
    index, frames = read_table(DATA / "frames.csv"), Frames.of(params, PROJECT)
    clips = clips_of(index)
    keys = embed_clips(clips, frames, params.backbone, params.runtime)
    rows = [len(embedded_frames(clip, frames)) for clip in clips]
    features = index[["dataset", "clip", "sha256"]].assign(length=rows, key=keys)
    write_table(features, DATA / "features.csv")


if __name__ == "__main__":
    run(main)
