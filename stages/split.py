"""Assign clips to training, validation and test."""

from stages import DATA, run
from vdlib.datasets.split import leaking_groups, split_clips
from vdlib.params import Params
from vdlib.progress import say
from vdlib.tables import read_table, write_table


def main(params: Params) -> None:
    splits = split_clips(read_table(DATA / "groups.csv"), params.split)
    if params.split.by == "official" and (groups := leaking_groups(splits)):
        say(f"Groups on more than one side of the official split: {', '.join(groups)}")
    write_table(splits, DATA / "splits.csv")


if __name__ == "__main__":
    run(main)
