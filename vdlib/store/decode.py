"""From a manifest to the index of its clips in the store, and the videos that gave trouble."""

import pandas as pd

from vdlib.datasets.faults import check_faults
from vdlib.progress import say
from vdlib.store.frames import Frames, VideoFile


def decode_dataset(
    manifest: pd.DataFrame, frames: Frames, max_bad_share: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """List the readable clips with their `key` and facts, and `dataset, clip, kept, cause`."""
    listed = manifest[manifest["fault"] == ""]
    count, causes = frames.decode(map(VideoFile, listed["clip"], listed["sha256"]), verify=True)
    say(f"Decoded {count} of {len(manifest)} clips of {manifest['dataset'].iloc[0]}")
    faults = manifest["fault"] + [causes.get(sha256, "") for sha256 in manifest["sha256"]]
    check_faults(manifest, faults, max_bad_share)

    index = manifest.loc[faults == "", ["dataset", "clip", "sha256", "window_s"]]
    files = list(map(VideoFile, index["clip"], index["sha256"]))
    index = index.join(pd.DataFrame(map(frames.facts, files), index.index))
    if unkept := sum(frames.unkept_bytes(file) > 0 for file in files):
        say(f"{unkept} clips are past store.frames_gb, and will be decoded on demand")

    cause = faults + index.pop("damage").reindex(manifest.index, fill_value="")
    problems = manifest[["dataset", "clip"]].assign(kept=faults == "", cause=cause)[cause != ""]
    for row in problems.itertuples():
        say(f"{'Used in part' if row.kept else 'Left out'}: {row.clip}: {row.cause}")
    return index.assign(key=list(map(frames.key, files))), problems
