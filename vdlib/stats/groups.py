"""A model's errors in each held-out group."""

from collections.abc import Mapping

import pandas as pd


def by_group(by_seed: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """List `group, violent, non_violent, recall, false_positive_rate`, as means over seeds.

    The worst comes first: by the higher of its two error rates, and then by its number of errors.
    A rate is NaN in a group that lacks its class.
    """
    rows = pd.concat(by_seed.values())
    called, violent = rows["score"] >= rows["threshold"], rows["label"] == 1
    cells = {"violent": violent, "non_violent": ~violent}
    cells |= {"tp": called & violent, "fp": called & ~violent}
    sums = pd.DataFrame(cells).groupby(rows["group"].to_numpy()).sum()
    missed = sums["violent"] - sums["tp"]
    runs = len(rows) // rows["clip"].nunique()  # in a transfer test, every fold scores a clip
    table = (sums[["violent", "non_violent"]] // runs).assign(
        recall=sums["tp"] / sums["violent"], false_positive_rate=sums["fp"] / sums["non_violent"]
    )
    worst = pd.concat([missed / sums["violent"], table["false_positive_rate"]], axis=1).max(axis=1)
    order = pd.DataFrame({"worst": worst, "errors": missed + sums["fp"]})
    ranked = order.sort_values(list(order), ascending=False, kind="stable").index
    return table.loc[ranked].rename_axis("group").reset_index()
