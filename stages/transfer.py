"""Score the clips of other datasets with every checkpoint, as it is."""

import pandas as pd

from stages import DATA, PROJECT, run
from vdlib.params import Params
from vdlib.tables import PREDICTION_COLUMNS, read_table, write_table


def main(params: Params) -> None:
    predictions = pd.DataFrame(columns=PREDICTION_COLUMNS)
    if params.transfer:
        # Imported late: most runs have no transfer, and torch takes seconds.
        from vdlib.training.transfer import transfer

        groups, index = (read_table(DATA / f"transfer_{name}.csv") for name in ("groups", "frames"))
        folds = read_table(DATA / "splits.csv")["fold"].nunique()
        clips = groups.merge(index, on=["dataset", "clip"])
        predictions = transfer(clips, folds, DATA / "models", params, PROJECT)
    write_table(predictions, DATA / "transfer.csv")


if __name__ == "__main__":
    run(main)
