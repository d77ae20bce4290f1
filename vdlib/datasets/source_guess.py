"""Conservative groups for clips that name no source. See docs/audit.md.

A false merge costs a little statistical power, whereas a missed one leaks a source across a split.
So weak evidence merges clips too, within limits that keep the dataset splittable.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from vdlib.datasets.groups import Pair, sets_of, sharing
from vdlib.datasets.likeness.motion import spread
from vdlib.datasets.name_patterns import (
    get_prefix,
    get_subdirectories,
    pair_consecutive_numbers,
    pair_consecutive_times,
    remove_common_suffix,
)

MIN_GROUP_COUNT = 20
_MIN_GROUPS_PER_CLASS = 5  # one for each of five folds
# The largest merged group, in multiples of the square root of the dataset's clip count.
_SET_SIZE_FACTOR, _RUN_SIZE_FACTOR = 4, 1.5
_APPEARANCE_CELLS = 8
_MAX_CONFLICT_FRACTION = 0.15

Appearances = Mapping[str, NDArray[np.int64]]  # by the clip's `sha256`


def compute_appearance(thumbnails: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The brightness of 8 x 8 cells, summed over a dozen frames."""
    total = spread(thumbnails).sum(axis=0).astype(np.int64)
    cell_px = len(total) // _APPEARANCE_CELLS
    return total.reshape(_APPEARANCE_CELLS, cell_px, _APPEARANCE_CELLS, cell_px).sum(axis=(1, 3))


class _Groups:
    """Disjoint sets of rows, with the clip count of each class in each set."""

    def __init__(self, labels: NDArray[np.int64], links: Iterable[Pair]) -> None:
        self.sets = DisjointSet(range(len(labels)))
        self.class_counts = np.eye(2, dtype=np.int64)[labels]  # valid at each set's root
        self.class_totals = self.class_counts.sum(axis=0)
        self.groups_per_class = self.class_totals.copy()
        for pair in links:
            self.merge(pair)

    def merge(
        self,
        rows: Sequence[int],
        max_size: float = math.inf,
        max_class_fraction: float = 1,
        min_group_count: float = 0,
        min_groups_per_class: float = 0,
    ) -> bool:
        """Merge the sets of `rows`, unless they are one already or that would break a limit."""
        roots = list({self.sets[row] for row in rows})
        counts = self.class_counts[roots]
        merged = counts.sum(axis=0)
        removed_per_class = (counts > 0).sum(axis=0) - (merged > 0)
        remaining_per_class = self.groups_per_class - removed_per_class
        if (
            len(roots) == 1
            or merged.sum() > max_size
            or (merged > max_class_fraction * self.class_totals).any()
            or self.sets.n_subsets - len(roots) + 1 < min_group_count
            or (remaining_per_class[removed_per_class > 0] < min_groups_per_class).any()
        ):
            return False
        for root in roots[1:]:
            self.sets.merge(roots[0], root)
        self.class_counts[self.sets[roots[0]]] = merged
        self.groups_per_class = remaining_per_class
        return True


def _agrees_with_components(names: Mapping[int, str], components: pd.Series) -> bool:
    """Whether few rows have another name than the most frequent one in their component.

    Otherwise the names are not sources but, for example, batches or kinds of action.
    """
    rows = pd.DataFrame({"name": pd.Series(names), "component": components[list(names)]})
    agreeing_count = rows.value_counts().groupby("component").max().sum()
    return bool(1 - agreeing_count / len(rows) <= _MAX_CONFLICT_FRACTION)


def guess_source_links(
    clips: pd.DataFrame, components: pd.Series, appearances: Appearances
) -> dict[str, list[Pair]]:
    """For each kind of evidence that merges `components`, the pairs of index labels that it links.

    `components` has each clip's group so far. Only clips with an empty `source` are linked.
    """
    index_labels, clips = clips.index.tolist(), clips.reset_index(drop=True)
    unnamed = clips[clips["source"] == ""]
    if unnamed.empty:
        return {}
    paths = remove_common_suffix(unnamed["clip"].map(PurePosixPath).to_dict())
    components = components.reset_index(drop=True)
    groups = _Groups(clips["label"].to_numpy(), sharing(components))
    links: dict[str, list[Pair]] = {}
    scale = math.sqrt(len(clips))

    def merge_sets(evidence: str, sets: Iterable[Sequence[int]], **limits: float) -> None:
        for rows in sets:
            if groups.merge(rows, min_groups_per_class=_MIN_GROUPS_PER_CLASS, **limits):
                pairs = ((index_labels[rows[0]], index_labels[row]) for row in rows[1:])
                links.setdefault(evidence, []).extend(pairs)

    def list_sets(pairs: Iterable[Pair]) -> list[list[int]]:
        return sorted(sets_of(len(clips), pairs), key=len)

    def list_equal(values: Mapping[int, str]) -> list[list[int]]:
        return list_sets(sharing(pd.Series({row: v for row, v in values.items() if v}, dtype=str)))

    # Names that cut across cameras would use up the size limits, and block the better evidence.
    deferred_names: dict[str, Mapping[int, str]] = {}

    def merge_names(evidence: str, names: Mapping[int, str], **limits: float) -> None:
        if _agrees_with_components(names, components):
            merge_sets(evidence, list_equal(names), **limits)
        else:
            deferred_names[evidence] = names

    subdirectories = get_subdirectories(paths, clips["label"].to_dict())
    merge_names("subdirectories", subdirectories, max_class_fraction=1 / 2)

    limits = {"max_class_fraction": 1 / 3, "min_group_count": max(MIN_GROUP_COUNT, scale)}
    set_limits = limits | {"max_size": _SET_SIZE_FACTOR * scale}
    time_pairs = list(pair_consecutive_times(paths))
    merge_sets("recording times", list_sets(time_pairs), **set_limits)
    prefixes = {row: get_prefix(path) for row, path in paths.items()}
    merge_names("name prefixes", prefixes, **set_limits)
    sizes = unnamed["width"].astype(str) + "x" + unnamed["height"].astype(str)
    formats = sizes + "@" + unnamed["fps"].round(2).astype(str)
    merge_sets("video formats", list_equal(formats.to_dict()), **set_limits)

    # A run too long for one group is cut where neighbours differ most in size and appearance.
    hashes, size_by_row = clips["sha256"].tolist(), sizes.to_dict()

    def compute_distance(pair: Pair) -> tuple[bool, int]:
        a, b = pair
        difference = appearances[hashes[a]] - appearances[hashes[b]]
        return size_by_row[a] != size_by_row[b], int(np.abs(difference).sum())

    runs = dict.fromkeys(time_pairs, "recording times")
    runs |= dict.fromkeys(pair_consecutive_numbers(paths), "file numbers")
    for pair in sorted(runs, key=compute_distance):
        merge_sets(runs[pair], [pair], max_size=_RUN_SIZE_FACTOR * scale, **limits)
    for evidence, names in deferred_names.items():
        merge_sets(evidence, list_equal(names), **set_limits)
    return links
