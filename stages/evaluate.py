"""Join the models' scores into the one table of predictions, and compute the metrics from it."""

import pandas as pd

from stages import DATA, METRICS, run
from vdlib.datasets.findings import describe_grouping
from vdlib.params import Params
from vdlib.stats.evaluate import model_results, robustness, summary
from vdlib.stats.results import read_json, write_json
from vdlib.tables import read_table, write_table


def main(params: Params) -> None:
    scores = [read_table(DATA / "scores" / f"{model}.csv") for model in params.models]
    if len(transfer := read_table(DATA / "transfer.csv")):
        scores.append(transfer)
    predictions = pd.concat(scores, ignore_index=True)
    write_table(predictions, DATA / "predictions.csv")
    results = model_results(predictions)
    for model, result in results["models"].items():
        result["runs"] = read_table(DATA / "models" / model / "runs.csv").to_dict("records")
    grouping = describe_grouping(read_json(DATA / "audit.json")[params.dataset])
    write_json({"grouping": grouping} | results, METRICS / "models.json")
    write_json(summary(predictions, grouping["guessed"]), METRICS / "summary.json")
    write_json(robustness(predictions), METRICS / "robustness.json")


if __name__ == "__main__":
    run(main)
