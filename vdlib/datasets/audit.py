"""The audit: which clips must stay on one side of a split, and which must be left out."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vdlib.datasets.groups import Pair, components, group_names, sets_of, sharing, sources_of
from vdlib.datasets.likeness.cameras import background, same_camera
from vdlib.datasets.likeness.candidates import signatures
from vdlib.datasets.likeness.copies import find_copies
from vdlib.datasets.likeness.motion import Thumbnails, footage_of
from vdlib.datasets.shortcuts import shortcuts
from vdlib.datasets.source_guess import Appearances, compute_appearance, guess_source_links
from vdlib.progress import progress

_OWN_NAMES = {"custom", "demo"}  # their sources' names mean nothing in another dataset

Signed = Mapping[str, NDArray[np.uint64]]


def audit(
    clips: pd.DataFrame, thumbnails: Thumbnails, trained_on: str, guess_cameras: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The clips that stay, as `dataset, clip, group, label`, and a report for each dataset.

    Each dataset is grouped alone, so adding a transfer set never changes the training split.
    """
    clips = clips.reset_index(drop=True)
    # In order of content, so that neither the order of the rows nor the names break a tie.
    datasets = {
        name: own.sort_values(["sha256", "clip"]).reset_index(names="row")
        for name, own in clips.groupby("dataset", sort=False)
    }
    signed: dict[str, NDArray[np.uint64]] = {}
    groups, report = pd.Series(index=clips.index, dtype=object), {}
    for name in sorted(datasets, key=lambda name: name != trained_on):
        own = datasets[name]
        guess = guess_cameras and (own["source"] == "").any()
        cameras, appearances = _look(own, thumbnails, signed, guess)
        overlap = {}
        if name != trained_on and trained_on in datasets:
            overlap = _overlap(own, datasets[trained_on], signed, thumbnails)
        kept, report[name] = _group(own, cameras, appearances, overlap, signed, thumbnails)
        groups[kept["row"].to_numpy()] = kept["group"].to_numpy()
    table = clips.assign(group=groups)[groups.notna()].astype({"group": str})
    return table[["dataset", "clip", "group", "label"]].reset_index(drop=True), report


def _look(
    own: pd.DataFrame, thumbnails: Thumbnails, signed: dict[str, NDArray[np.uint64]], guess: bool
) -> tuple[list[Pair], Appearances]:
    """Read each file's thumbnails once, and add to `signed`.

    If `guess` is true, also pair the clips of a camera and compute each file's appearance.
    """
    files, backgrounds, appearances = own.drop_duplicates("sha256")["key"], {}, {}
    for row, key in progress(files.items(), "audit", "clip", len(files)):
        times_s, pictures = thumbnails(key)
        signed[key] = signatures(footage_of(times_s, pictures))
        if guess:
            appearances[own["sha256"][row]] = compute_appearance(pictures)
            if (edges := background(pictures)) is not None:
                backgrounds[row] = edges
    rows = list(backgrounds)
    return [(rows[a], rows[b]) for a, b in same_camera(list(backgrounds.values()))], appearances


def _group(
    own: pd.DataFrame,
    cameras: list[Pair],
    appearances: Appearances,
    overlap: Mapping[int, str],
    signed: Signed,
    thumbnails: Thumbnails,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """One dataset's clips that stay, with their `group`, and its report."""
    files, identical = own.drop_duplicates("sha256"), sharing(own["sha256"])
    found = list(find_copies(list(files["key"]), list(files.index), signed, thumbnails))
    rows = list(files.index)
    copies = identical + [(rows[a], rows[b]) for a, b, _ in found]
    # Two untrimmed videos may differ only in a short event, and rightly have different labels.
    trimmed = not own["window_s"].any()
    twins = identical + [(rows[a], rows[b]) for a, b, whole in found if whole and trimmed]
    labels, hashes, sources = (own[column].to_numpy() for column in ("label", "sha256", "source"))
    conflicts = [same for same in sets_of(len(own), twins) if len(set(labels[same])) > 1]
    guesses = [
        same
        for same in sets_of(len(own), identical + cameras)
        if "" in sources[same] and len(set(hashes[same])) > 1
    ]
    links = copies + sharing(sources_of(own)) + [(same[0], row) for same in guesses for row in same]
    kept = own.drop([*overlap, *(row for same in conflicts for row in same)])
    component = pd.Series(components(len(own), links))[kept.index]
    # Before the guessed merges: with so few groups the test of a shortcut would lose its power.
    shortcut_results = shortcuts(kept.assign(group=group_names(kept, component)))
    guessed_links = guess_source_links(kept, component, appearances) if appearances else {}
    links += chain.from_iterable(guessed_links.values())
    component = pd.Series(components(len(own), links))[kept.index]
    kept = kept.assign(group=group_names(kept, component))
    names = own["clip"].to_numpy()

    def named(sets: Iterable[list[int]]) -> list[list[str]]:
        return sorted(sorted(names[same]) for same in sets)

    kinds = {"identical": sets_of(len(own), identical)}
    kinds["near-identical"] = [s for s in sets_of(len(own), copies) if len(set(hashes[s])) > 1]
    return kept, {
        "clips": len(kept),
        "groups": kept["group"].nunique(),
        "guessed": int((kept["source"] == "").sum()),
        "guessed_from": ["fixed cameras"] * bool(guesses) + list(guessed_links),
        "largest_group": int(max(kept["group"].value_counts(), default=0)),
        "copies": [{"clips": same, "kind": kind} for kind in kinds for same in named(kinds[kind])],
        "cameras": named(guesses),
        "conflicts": named(conflicts),
        "overlap": [
            {"clip": names[row], "of": overlap[row]} for row in sorted(overlap, key=names.item)
        ],
        "shortcuts": shortcut_results,
    }


def _overlap(
    own: pd.DataFrame, training: pd.DataFrame, signed: Signed, thumbnails: Thumbnails
) -> dict[int, str]:
    """The rows of a transfer set that training has seen, each with its closest training clip."""
    ours, theirs = own.drop_duplicates("sha256"), training.drop_duplicates("sha256")
    files = pd.concat([ours, theirs])
    hashes, names = files["sha256"].to_numpy(), files["clip"].to_numpy()
    sides = [0] * len(ours) + [1] * len(theirs)
    footage = [
        (not whole, names[max(a, b)], hashes[min(a, b)])
        for a, b, whole in find_copies(list(files["key"]), sides, signed, thumbnails)
    ]
    # Later entries replace earlier ones: the same bytes, else a whole copy, else a part.
    by_file = {sha256: clip for _, clip, sha256 in sorted(footage, reverse=True)}
    by_file |= zip(theirs["sha256"], theirs["clip"], strict=True)
    return dict(_by_source(own, training)) | own["sha256"].map(by_file).dropna().to_dict()


def _by_source(own: pd.DataFrame, training: pd.DataFrame) -> Iterator[tuple[int, str]]:
    if not _OWN_NAMES & {*own["dataset"], *training["dataset"]}:
        sources = sources_of(training)
        first = training["clip"][sources.index].groupby(sources.to_numpy()).min()
        yield from sources_of(own).map(first.to_dict()).dropna().items()
