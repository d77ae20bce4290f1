import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdlib.datasets.split import leaking_groups, split_clips
from vdlib.errors import InputError
from vdlib.params import SplitParams


def clips_in(groups):
    """A table from each group's counts of non-violent and violent clips."""
    rows = [
        (f"{group}/{label}/{number}", f"g{group}", label)
        for group, counts in enumerate(groups)
        for label, count in enumerate(counts)
        for number in range(count)
    ]
    return pd.DataFrame(rows, columns=["clip", "group", "label"])


def split(clips, **changes):
    values = {"by": "group", "folds": 1, "val": 0.2, "test": 0.2, "seed": 0} | changes
    return split_clips(clips, SplitParams(**values))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=15, max_size=25),
    st.lists(st.tuples(st.integers(0, 20), st.just(0)), max_size=3),
    st.sampled_from([1, 5]),
    st.integers(0, 1000),
)
def test_no_group_is_on_two_sides_and_every_side_has_both_classes(mixed, calm, folds, seed):
    clips = clips_in(mixed + calm)
    splits = split(clips, folds=folds, seed=seed)
    assert (splits.groupby(["fold", "group"])["split"].nunique() == 1).all()
    assert splits.groupby(["fold", "split"])["label"].nunique().tolist() == [2] * 3 * folds
    for _, fold in splits.groupby("fold"):
        assert fold["clip"].tolist() == clips["clip"].tolist()
    if folds == 5:
        assert sorted(splits["clip"][splits["split"] == "test"]) == sorted(clips["clip"])


@pytest.mark.parametrize("by", ["group", "clip"])
@pytest.mark.parametrize(
    ("changes", "shares"),
    [
        ({}, [0.2, 0.6, 0.2]),
        ({"val": 0.15, "test": 0.15}, [0.15, 0.7, 0.15]),
        ({"folds": 5}, [0.2, 0.6, 0.2]),
    ],
)
def test_each_side_gets_its_share_of_each_class(by, changes, shares):
    groups = np.random.default_rng(0).integers(0, [12, 4], (60, 2))
    for _, one_class in split(clips_in(groups), by=by, **changes).groupby(["fold", "label"]):
        got = one_class["split"].value_counts(normalize=True).sort_index()
        assert got.tolist() == pytest.approx(shares, abs=0.02)


def test_splitting_by_clip_cuts_through_groups():
    splits = split(clips_in([(10, 10)] * 2), by="clip")
    assert splits.groupby("group")["split"].nunique().tolist() == [3, 3]


def test_the_seed_decides_the_split():
    clips = clips_in([(2, 2)] * 20)
    assert split(clips, seed=1).equals(split(clips, seed=1))
    assert not split(clips, seed=1).equals(split(clips, seed=2))


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("groups", [[(3, 0)] * 10 + [(0, 9)] * 2, [(3, 0)] * 10, [(5, 5)]])
def test_a_side_without_a_class_is_refused(groups, folds):
    with pytest.raises(InputError, match=r"side of fold \d gets no .*violent clip"):
        split(clips_in(groups), folds=folds)


def sides(splits, fold=0):
    return splits[splits["fold"] == fold].groupby("split")["clip"].agg(set).to_dict()


def test_an_official_split_is_kept_and_validation_is_cut_from_its_training_groups():
    clips = clips_in([(2, 2)] * 25)
    tested = clips["group"].isin(["g3", "g7", "g11", "g12", "g20"])
    splits = split(clips.assign(official=np.where(tested, "test", "train")), by="official", folds=5)
    assert list(splits) == ["clip", "group", "label", "fold", "split"]
    assert sides(splits)["test"] == set(clips["clip"][tested])
    assert splits["split"].value_counts().to_dict() == {"train": 64, "val": 16, "test": 20}
    assert (splits.groupby("group")["split"].nunique() == 1).all()
    assert leaking_groups(splits) == []


def test_an_official_validation_side_is_used_as_it_is():
    clips = clips_in([(1, 1)] * 6).assign(official=np.repeat(["train", "val", "test"], 4))
    assert split(clips, by="official")["split"].tolist() == clips["official"].tolist()
    assert leaking_groups(split(clips.replace({"g2": "g0"}), by="official")) == ["g0"]


def test_official_folds_test_each_clip_once_and_a_group_that_crosses_them_is_named():
    clips = clips_in([(1, 1)] * 20).assign(official=np.repeat(list("01234"), 8))
    clips.loc[[0, 39], "group"] = "both"
    splits = split(clips, by="official")
    for fold in range(5):
        assert sides(splits, fold)["test"] == set(clips["clip"][8 * fold : 8 * fold + 8])
    assert leaking_groups(splits) == ["both"]


def test_an_official_split_without_a_test_side_is_refused():
    with pytest.raises(InputError, match=r"test side of fold 0 gets no.*mend the split"):
        split(clips_in([(1, 1)] * 9).assign(official="train"), by="official")
