"""The audit, run on the thumbnails that the store keeps."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from vdlib.datasets.audit import audit
from vdlib.datasets.findings import summary
from vdlib.errors import InputError
from vdlib.params import Params
from vdlib.progress import say
from vdlib.store.frames import Frames, clips_of


def audit_datasets(
    manifest: pd.DataFrame, index: pd.DataFrame, frames: Mapping[str, Frames], params: Params
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The clips that stay, as `dataset, clip, group, label, official`, and the findings."""
    names = ["dataset", "clip"]
    clips = index.merge(manifest[[*names, "label", "source"]], on=names)
    for name, own in clips.groupby("dataset"):
        files, store = clips_of(own), frames[name].store
        frames[name].ensure(files)
        clips.loc[own.index, "key"] = list(map(frames[name].key, files))

    def thumbnails(key: str) -> Any:
        with store.open(key) as shard:
            return shard["thumbnail_times_s"][()], shard["thumbnails"][()]

    groups, findings = audit(clips, thumbnails, params.dataset, params.audit.guess_cameras)
    for name in frames:
        say("\n".join(summary(name, findings[name])))
        if not findings[name]["clips"]:
            raise InputError(f"the audit leaves no clip of {name}, for the reasons above")
    return groups.merge(manifest[[*names, "official"]], on=names), findings
