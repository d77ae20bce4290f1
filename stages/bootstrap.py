"""Intervals for every model on the test split and on other datasets, and paired differences."""

from stages import DATA, METRICS, run
from vdlib.datasets.findings import describe_grouping
from vdlib.params import Params
from vdlib.stats.bootstrap import bootstrap, transfer
from vdlib.stats.results import read_json, write_json
from vdlib.tables import read_table


def main(params: Params) -> None:
    predictions = read_table(DATA / "predictions.csv")
    audit = read_json(DATA / "audit.json")
    grouping = {"grouping": describe_grouping(audit[params.dataset])}
    write_json(grouping | bootstrap(predictions, params.bootstrap), METRICS / "bootstrap.json")
    transfer_results = transfer(predictions, params.bootstrap)
    for name, result in transfer_results["datasets"].items():
        result["grouping"] = describe_grouping(audit[name])
    write_json(transfer_results, METRICS / "transfer.json")


if __name__ == "__main__":
    run(main)
