"""From a dataset's name to its manifest."""

from importlib import import_module
from pathlib import Path

import pandas as pd

from vdlib.datasets.faults import check_headers
from vdlib.datasets.listing import Listing
from vdlib.datasets.manifest import manifest_of
from vdlib.errors import InputError
from vdlib.parallel import worker_count
from vdlib.params import Params


def list_dataset(name: str, params: Params, project: Path) -> Listing:
    """The dataset's path is written to only if it is missing."""
    layout, settings = import_module(f"vdlib.datasets.layouts.{name}"), params.folder(name)
    path = settings.under(project)
    if not path.exists() and not path.is_symlink():
        layout.obtain(path, settings)
    if not path.is_dir() and not (name == "custom" and path.is_file()):
        raise InputError(f"datasets.{name}.path leads to {path}, which should be a folder")
    listing: Listing = layout.list_clips(path, settings)
    official = params.split.by == "official" and name == params.dataset
    if official and not all(entry.official for entry in listing.entries):
        raise InputError(
            f"split.by = 'official' needs the official split of {name}, but "
            f"{listing.why_no_official}. Or set split.by to 'group'."
        )
    return listing


def index_dataset(name: str, params: Params, project: Path) -> tuple[pd.DataFrame, list[str]]:
    """A dataset's manifest, and what its user should know."""
    listing, memos = list_dataset(name, params, project), params.store.under(project) / "hashes"
    manifest = manifest_of(
        listing.entries, params.root(name, project), memos, worker_count(params.runtime)
    )
    manifest.insert(0, "dataset", name)
    manifest["window_s"] = float(params.window_s(name) or 0)
    check_headers(manifest, params.decode.max_bad_share)
    notes = list(listing.notes)
    if name == params.dataset and params.split.by != "official" and all(manifest["official"]):
        notes.append("It has a split of its own, which is used only with split.by: official.")
    return manifest, notes
