"""Decode every clip into the store, those of the transfer datasets too."""

import pandas as pd

from stages import DATA, PROJECT, run
from vdlib.params import Params
from vdlib.store.decode import decode_dataset
from vdlib.store.frames import Frames
from vdlib.tables import read_both, write_both, write_table


def main(params: Params) -> None:
    results = [
        decode_dataset(manifest, Frames.of(params, PROJECT, name), params.decode.max_bad_share)
        for name, manifest in read_both(DATA, "manifest").groupby("dataset", sort=False)
    ]
    index, problems = map(pd.concat, zip(*results, strict=True))
    write_both(index, params.dataset, DATA, "frames")
    write_table(problems, DATA / "problems.csv")


if __name__ == "__main__":
    run(main)
