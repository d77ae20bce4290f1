"""From pairs of linked clips to groups."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Pair = tuple[int, int]


def components(count: int, pairs: Iterable[Pair]) -> NDArray[np.int64]:
    """For each of `count` items, the first item that a chain of pairs leads to."""
    ends = np.array(list(pairs), np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    component = connected_components(graph, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def sets_of(count: int, pairs: Iterable[Pair]) -> list[list[int]]:
    """The components that hold more than one item."""
    sets: dict[int, list[int]] = {}
    for item, first in enumerate(components(count, pairs).tolist()):
        if item != first:
            sets.setdefault(first, [first]).append(item)
    return list(sets.values())


def sharing(values: pd.Series) -> list[Pair]:
    """Pairs of index labels that connect all the rows of one value."""
    rows = values.index.to_series()
    first = rows.groupby(values.to_numpy()).transform("first")
    return [(a, b) for a, b in zip(first, rows, strict=True) if a != b]


def sources_of(clips: pd.DataFrame) -> pd.Series:
    """Each source of each clip, under the clip's index label."""
    sources = clips["source"].str.split("|").explode()
    return sources[sources != ""]


def group_names(clips: pd.DataFrame, component: pd.Series) -> pd.Series:
    """Name each component after the smallest of its sources, or else of its clips."""
    sources = sources_of(clips)
    by_source = sources.groupby(component[sources.index].to_numpy()).min()
    by_clip = clips["clip"].groupby(component).min().drop(by_source.index)
    # A source may be spelt like another clip, and two groups must not pass for one.
    while (taken := by_clip.isin(by_source) | by_clip.duplicated()).any():
        by_clip[taken] += "+"
    return component.map(by_source.to_dict() | by_clip.to_dict())
