"""Train one model end to end, for every seed and fold."""

from stages import DATA, PROJECT, run
from vdlib.models.plan import read_plan
from vdlib.params import Params
from vdlib.store.frames import Frames
from vdlib.tables import read_table, write_table
from vdlib.training.runs import train_runs


def main(params: Params, model: str) -> None:
    splits = read_table(DATA / "splits.csv").merge(read_table(DATA / "frames.csv"), on="clip")
    frames, folder = Frames.of(params, PROJECT), DATA / "models" / model
    plan = read_plan(DATA / "plans" / f"{model}.json")
    runs, epochs = train_runs(plan, params.seeds, splits, frames, params.runtime, folder)
    write_table(epochs, folder / "history.csv")
    write_table(runs, folder / "runs.csv")


if __name__ == "__main__":
    run(main)
