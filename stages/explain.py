"""Heat maps of each model's most confident decisions, and how often they point at the action."""

from stages import DATA, METRICS, PROJECT, run
from vdlib.explain.cases import explain
from vdlib.params import Params
from vdlib.runtime import start_runtime
from vdlib.stats.results import write_json
from vdlib.store.frames import Frames
from vdlib.tables import read_table


def main(params: Params) -> None:
    predictions, index = read_table(DATA / "predictions.csv"), read_table(DATA / "frames.csv")
    frames, runtime = Frames.of(params, PROJECT), start_runtime(params.runtime, scoring=True)
    folder = DATA / "explain"
    cases, results = explain(predictions, index, DATA / "models", frames, params, runtime, folder)
    write_json(cases, folder / "cases.json")
    write_json(results, METRICS / "explain.json")


if __name__ == "__main__":
    run(main)
