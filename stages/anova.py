"""ANOVA over the probe's variants and over the fine-tuned models."""

from stages import DATA, METRICS, run
from vdlib.params import Params
from vdlib.stats.anova import anova
from vdlib.stats.results import write_json
from vdlib.tables import read_table


def main(params: Params) -> None:
    probe, models = read_table(DATA / "probe.csv"), read_table(DATA / "predictions.csv")
    write_json(anova(probe, models, params.anova), METRICS / "anova.json")


if __name__ == "__main__":
    run(main)
