"""Join a run's clips into long videos whose true times are known, as a custom dataset.

    dvc exp run audit -S dataset=scfd
    python benchmarks/joined.py FOLDER

The clips' groups are dealt into pools. A video draws on one pool alone, which is its group.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from vdlib.datasets.names import clip_path
from vdlib.params import load_params
from vdlib.tables import read_table
from vdlib.video import read_video, write_video

FPS = 25


def _pools(clips: pd.DataFrame, count: int) -> pd.Series:
    """The largest group first, each into the pool that has fewest clips of its classes."""
    sizes, held, pool_of = pd.crosstab(clips["group"], clips["label"]), np.zeros((count, 2)), {}
    for group in sizes.sum(axis=1).sort_values(ascending=False, kind="stable").index:
        size = sizes.loc[group].to_numpy()
        pool_of[group] = (held @ size).argmin()
        held[pool_of[group]] += size
    return clips["group"].map(pool_of)


def join(
    clips: pd.DataFrame,
    root: Path,
    folder: Path,
    pools: int = 10,
    videos: int = 6,
    length: int = 24,
    size_px: int = 224,
) -> pd.DataFrame:
    """Write `videos` of `length` clips for each pool. Every second has two to four violent ones."""
    rng, rows = np.random.default_rng(2026), []
    folder.mkdir(parents=True)
    for pool, own in clips.groupby(_pools(clips, pools)):
        calm, violent = (
            [read_video(clip_path(clip, root), (size_px,) * 2).frames for clip in names]
            for _, names in own.groupby("label")["clip"]
        )
        for number in range(videos):
            fights = rng.integers(2, 5) * (number % 2)
            first = rng.integers(length - fights + 1)
            kinds = [violent if first <= at < first + fights else calm for at in range(length)]
            parts = [kind[rng.integers(len(kind))] for kind in kinds]
            name = f"pool{pool}_{number}.mp4"
            write_video(folder / name, (frame for part in parts for frame in part), FPS)
            edges_s = np.cumsum([0, *map(len, parts)]) / FPS
            times = {"start": edges_s[first], "end": edges_s[first + fights]} if fights else {}
            rows.append({"path": name, "label": number % 2, "group": f"pool{pool}", **times})
    table = pd.DataFrame(rows)
    table.to_csv(folder / "labels.csv", index=False)
    return table


if __name__ == "__main__":
    params = load_params(Path("params.yaml"))
    join(
        read_table(Path("data/groups.csv")), params.root(params.dataset, Path()), Path(sys.argv[1])
    )
