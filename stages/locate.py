"""Score every window of untrimmed videos, and measure that against the times of their events."""

from itertools import product

import pandas as pd

from stages import DATA, METRICS, PROJECT, run
from vdlib.models.plan import plan_of
from vdlib.params import Params
from vdlib.progress import say
from vdlib.stats.frames import frame_results, uncounted
from vdlib.stats.results import write_json
from vdlib.tables import WINDOW_COLUMNS, read_table, write_table


def main(params: Params) -> None:
    windows = pd.DataFrame(columns=WINDOW_COLUMNS)
    if models := [m for m in params.models if plan_of(m, params).preparation.window_s]:
        # Imported late: most datasets are trimmed, and torch takes seconds.
        from vdlib.runtime import start_runtime
        from vdlib.store.frames import Frames
        from vdlib.training.windows import locate_fold

        events = read_table(DATA / "manifest.csv")[["clip", "events", "unit"]]
        splits = read_table(DATA / "splits.csv").merge(read_table(DATA / "frames.csv"), on="clip")
        folds = [fold for _, fold in splits.merge(events, on="clip").groupby("fold")]
        frames, runtime = Frames.of(params, PROJECT), start_runtime(params.runtime, scoring=True)
        windows = pd.concat(
            locate_fold(DATA / "models" / model, seed, fold, frames, runtime)
            for model, seed, fold in product(models, params.seeds, folds)
        )
    for clip, why in uncounted(windows).to_numpy():
        say(f"Not in the frame-level figures: {clip}: {why}")
    write_table(windows, DATA / "windows.csv")
    write_json(frame_results(windows, params.bootstrap), METRICS / "frames.json")


if __name__ == "__main__":
    run(main)
