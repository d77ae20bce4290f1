"""The false positive rate and the power of `vd compare`, by simulation. See docs/statistics.md.

python benchmarks/compare.py [--trials N] [--seeds N] [--gain G] [--random-seed N]
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.simulated_runs import SEED_EFFECTS, measure_rejection_rates

METRICS = ("mcc", "accuracy", "f1", "roc_auc", "pr_auc", "log_loss")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3, help="trainings of each model")
    parser.add_argument("--gain", type=float, default=0, help="added to one model's class margin")
    parser.add_argument("--groups", type=int, nargs="+", default=[5, 10, 20, 30])
    parser.add_argument("--splits", nargs="+", choices=["val", "test"], default=["val", "test"])
    parser.add_argument("--random-seed", type=int, default=0)
    args = parser.parse_args()
    rows = {}
    for split, effect, group_count in product(args.splits, SEED_EFFECTS, args.groups):
        rng = np.random.default_rng([args.random_seed, group_count, *f"{split}{effect}".encode()])
        rows[split, effect, group_count] = measure_rejection_rates(
            rng, args.trials, METRICS, split, group_count, args.seeds, effect, args.gain
        )
    table = pd.DataFrame(rows).T.rename_axis(["split", "seed effect", "groups"])
    print(f"Percent called different, of the testable ones among {args.trials} trials")
    print("The last column is in hundredths of MCC")
    print((100 * table).round(1).to_string())


if __name__ == "__main__":
    main()
