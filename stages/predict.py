"""Score validation clips, and test clips under every condition, with one model's checkpoints."""

import pandas as pd

from stages import DATA, PROJECT, run
from vdlib.params import Params
from vdlib.runtime import start_runtime
from vdlib.store.frames import Frames
from vdlib.tables import read_table, write_table
from vdlib.training.predict import predict_fold


def main(params: Params, model: str) -> None:
    splits = read_table(DATA / "splits.csv").merge(read_table(DATA / "frames.csv"), on="clip")
    frames, runtime = Frames.of(params, PROJECT), start_runtime(params.runtime, scoring=True)
    predictions = pd.concat(
        predict_fold(DATA / "models" / model, params.seeds, fold, frames, params.predict, runtime)
        for _, fold in splits.groupby("fold")
    )
    write_table(predictions, DATA / "scores" / f"{model}.csv")


if __name__ == "__main__":
    run(main)
