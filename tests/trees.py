"""Datasets made of empty files, which is all that listing them needs."""

from functools import cache

from tests.study import small_params
from vdlib.datasets.index import list_dataset
from vdlib.datasets.names import clip_name


def make_tree(root, names):
    for folder in {(root / name).parent for name in names}:
        folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (root / name).touch()
    return root


@cache
def _params(name, by):
    return small_params({"dataset": name, "split.by": by})


def listed(name, root, by="group", **settings):
    """A dataset's entries by their names, and its notes as one text."""
    params = _params(name, by)
    folder = params.folder(name).model_copy(update={"path": str(root), **settings})
    datasets = params.datasets.model_copy(update={name: folder})
    listing = list_dataset(name, params.model_copy(update={"datasets": datasets}), root.parent)
    notes = "\n".join(listing.notes)
    assert str(root) not in notes  # they go into the report
    return {clip_name(entry.path, root): entry for entry in listing.entries}, notes
