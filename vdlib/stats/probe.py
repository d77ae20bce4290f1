"""The figures of the probe's variants, on validation alone."""

import pandas as pd

from vdlib.stats.results import Result
from vdlib.stats.seeds import VALIDATION_METRICS, choose, metrics_by_seed, spreads


def probe_results(predictions: pd.DataFrame) -> Result:
    """Every metric of each variant, and how many of its runs were best in their last epoch."""
    val = metrics_by_seed(predictions, "val")
    converged = predictions.groupby(["model", "seed", "fold"])["converged"].all()
    variants = {
        name: spreads(by_seed, VALIDATION_METRICS)
        | {"unconverged_runs": int((~converged[name]).sum())}
        for name, by_seed in val.items()
    }
    return {"split": "val", "chosen": choose(val), "variants": variants}
