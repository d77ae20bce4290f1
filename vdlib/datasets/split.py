"""Stratified splits that keep a group on one side."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vdlib.errors import InputError
from vdlib.params import SplitParams

_TRIES = 200
_CAMERAS = (
    "If the audit guessed groups that are too large, name the groups, or set audit.guess_cameras "
    "to false."
)
_SIDES = ("train", "val", "test")


def _deal(
    counts: NDArray[np.int64], shares: Sequence[float], rng: np.random.Generator
) -> NDArray[np.intp]:
    """Give each group, a row of clips per class, a part, so that parts get their share of each.

    Groups come in random order and each goes where its classes are most wanted. That is tried
    many times at once, and the deal that comes closest is kept.
    """
    wanted = np.outer(shares, counts.sum(axis=0)).clip(1e-9)
    tries = np.arange(_TRIES)
    held = np.zeros((_TRIES, *wanted.shape))
    parts = np.empty((_TRIES, len(counts)), dtype=np.intp)
    for groups in rng.permuted(np.tile(np.arange(len(counts)), (_TRIES, 1)), axis=1).T:
        size = counts[groups, None, :]
        part = (size * (2 * held + size) / wanted).sum(axis=2).argmin(axis=1)
        parts[tries, groups] = part
        held[tries, part] += counts[groups]
    error = ((held - wanted) ** 2 / wanted).sum(axis=(1, 2))
    return parts[np.lexsort([error, (held == 0).sum(axis=(1, 2))])[0]]


def _sides(counts: NDArray[np.int64], params: SplitParams) -> list[NDArray[np.intp]]:
    """For each fold, each group's place in `_SIDES`."""
    rng = np.random.default_rng(params.seed)
    if params.folds == 1:
        return [_deal(counts, [1 - params.val - params.test, params.val, params.test], rng)]
    share = 1 / params.folds
    tested_in = _deal(counts, [share] * params.folds, rng)
    val = params.val / (1 - share)
    folds = []
    for fold in range(params.folds):
        side, rest = np.full(len(counts), _SIDES.index("test")), tested_in != fold
        side[rest] = _deal(counts[rest], [1 - val, val], rng)
        folds.append(side)
    return folds


def _counts(clips: pd.DataFrame, by: str) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Each clip's unit, and each unit's clips per class."""
    unit, names = pd.factorize(clips[by], sort=True)
    counts = np.zeros((len(names), 2), dtype=np.int64)
    np.add.at(counts, (unit, clips["label"]), 1)
    return unit, counts


def _official(clips: pd.DataFrame, params: SplitParams) -> Iterator[NDArray[np.str_]]:
    """For each fold, each clip's side. Lacking a validation side, groups are cut from training."""
    rng, given = np.random.default_rng(params.seed), clips["official"].to_numpy(dtype="U5")
    numbered = sorted(set(given) - set(_SIDES))
    for side in [np.where(given == fold, "test", "train") for fold in numbered] or [given]:
        if "val" not in side and (train := side == "train").any():
            unit, counts = _counts(clips[train], "group")
            side[train] = np.take(_SIDES, _deal(counts, [1 - params.val, params.val], rng)[unit])
        yield side


def _check_classes(fold: pd.DataFrame, params: SplitParams) -> None:
    unit = "clip" if params.by == "clip" else "group"
    for name, (label, kind) in product(_SIDES, enumerate(("non-violent", "violent"))):
        if name not in (own := fold[fold["label"] == label])["split"].to_numpy():
            advice = {
                "group": "Add clips from more sources, or change split.folds, split.val or "
                f"split.test. {_CAMERAS}",
                "clip": "Add clips, or change split.folds, split.val or split.test.",
                "official": "Each side needs both classes: mend the split, or give it a validation "
                f"side, which is otherwise cut from its training groups. {_CAMERAS}",
            }
            raise InputError(
                f"cannot split: the {name} side of fold {fold['fold'].iloc[0]} gets no {kind} "
                f"clip. There are {len(own)}, in {own[unit].nunique()} of {fold[unit].nunique()} "
                f"{unit}s. {advice[params.by]}"
            )


def split_clips(clips: pd.DataFrame, params: SplitParams) -> pd.DataFrame:
    """From `clip, group, label, official` to `clip, group, label, fold, split`."""
    if params.by == "official":
        sides = list(_official(clips, params))
    else:
        unit, counts = _counts(clips, params.by)
        sides = [np.take(_SIDES, side[unit]) for side in _sides(counts, params)]
    clips = clips[["clip", "group", "label"]]
    folds = [clips.assign(fold=fold, split=side) for fold, side in enumerate(sides)]
    for fold in folds:
        _check_classes(fold, params)
    return pd.concat(folds, ignore_index=True)


def leaking_groups(splits: pd.DataFrame) -> list[str]:
    """The groups that some fold has on more than one side."""
    sides = splits.groupby(["group", "fold"])["split"].nunique()
    return list(sides[sides > 1].index.unique("group"))
