"""Event-level figures, on long videos joined from the clips of a run with folds.

    dvc exp run finetune -S dataset=scfd -S 'models=[motion]' -S split.folds=5
    python benchmarks/events.py [--split val]

Each fold's clips are joined in a random order, and scanned by that fold's first checkpoint. No clip
is in a video twice. The videos are:

- calm: every non-violent clip, in which each event is a false alarm;
- fights: the same clips, with a fight after every third. Each fight is in one of these;
- stills: one frame of each non-violent clip, held as long, so that nothing but the joins moves.
"""

import argparse
from collections import defaultdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from vdlib import load_detector, read_video
from vdlib.clips.sampling import frame_step_s
from vdlib.datasets.names import clip_path
from vdlib.detector.calibrate import most_per_hour
from vdlib.detector.events import events_of
from vdlib.detector.points import SENSITIVITIES, threshold_at
from vdlib.models.checkpoint import checkpoint_path
from vdlib.params import load_params
from vdlib.tables import read_table
from vdlib.video import write_timed

SIZE = (360, 640)
CALM_BETWEEN = 3
LEAST_OVERLAP_S = 0.5


def join(paths: list[Path], output: Path, still: bool = False) -> np.ndarray:
    """Each clip keeps its own frame rate. Returns their starts and ends."""
    edges_s = [0.0]

    def frames():
        for path in paths:
            video, start_s = read_video(path, SIZE), edges_s[-1]
            edges_s.append(start_s + video.times_s[-1] + frame_step_s(video.times_s))
            for time_s, picture in zip(video.times_s, video.frames, strict=True):
                yield start_s + time_s, video.frames[0] if still else picture

    write_timed(output, frames(), 25)
    return np.column_stack([edges_s[:-1], edges_s[1:]])


def overlapping(events: list, span: np.ndarray) -> list:
    return [e for e in events if min(e.end_s, span[1]) - max(e.start_s, span[0]) >= LEAST_OVERLAP_S]


def measure_fold(detector, calm: list[Path], fights: list[Path], video: Path, rng, tally) -> None:
    levels = {name: threshold_at(detector.card, name) for name in SENSITIVITIES}

    def scanned(paths: list[Path], still: bool = False):
        spans = join(paths, video, still)
        scan = detector.scan(video)
        assert not scan.problems, scan.problems
        for name, threshold in levels.items():
            yield (
                tally[name],
                threshold,
                spans,
                events_of(scan.moments, threshold, detector.window_s),
            )

    calm, fights = list(rng.permutation(calm)), list(rng.permutation(fights))
    alone = np.array([scan.score for scan in detector.scan_all(calm)])
    for own, threshold, spans, events in scanned(calm):
        own["calm_s"].append(spans[-1, 1])
        own["flagged_s"] += [event.end_s - event.start_s for event in events]
        own["by_chance"] += [bool(overlapping(events, span)) for span in spans]
        for event in events:
            touched = (spans[:, 0] < event.end_s + 1) & (spans[:, 1] > event.start_s - 1)
            own["of_joins"].append(alone[touched].max() < threshold)
    for own, _, spans, events in scanned(calm, still=True):
        own["still_joins"].append(len(spans) - 1)
        own["still_events"].append(len(events))
    room = max(1, (len(calm) - 1) // CALM_BETWEEN)
    for first in range(0, len(fights), room):
        paths, places = list(rng.permutation(calm)), count(CALM_BETWEEN, CALM_BETWEEN + 1)
        placed = dict(zip(places, fights[first : first + room], strict=False))
        for place, fight in placed.items():
            paths.insert(place, fight)
        for own, _, spans, events in scanned(paths[: max(placed) + CALM_BETWEEN + 1]):
            for span in spans[list(placed)]:
                own["found"].append(bool(hits := overlapping(events, span)))
                own["start_error_s"] += [hits[0].start_s - span[0]] if hits else []


def figures(own: dict[str, list]) -> dict[str, str]:
    alarms, calm_s, errors = len(own["flagged_s"]), sum(own["calm_s"]), own["start_error_s"]
    median_s, worst_s = np.quantile(np.abs(errors), [0.5, 0.9])
    return {
        "fights found": f"{sum(own['found'])} of {len(own['found'])} ({np.mean(own['found']):.0%})",
        "calm clips, by that rule": f"{np.mean(own['by_chance']):.0%}",
        "start error, median and 90%": f"{median_s:.1f} s, {worst_s:.1f} s",
        "false alarms": f"{alarms} in {calm_s / 60:.1f} min",
        "an hour, 95% bound": f"{most_per_hour(alarms, calm_s / 3600):.0f}",
        "calm time flagged": f"{sum(own['flagged_s']) / calm_s:.0%}",
        "alarms of clips quiet alone": f"{sum(own['of_joins'])}",
        "events among stills": f"{sum(own['still_events'])} in {sum(own['still_joins'])} joins",
    }


def main(split: str, model: str) -> None:
    params, rng = load_params(Path("params.yaml")), np.random.default_rng(2026)
    root, splits = params.root(params.dataset, Path()), read_table(Path("data/splits.csv"))
    tally = {name: defaultdict(list) for name in SENSITIVITIES}
    with TemporaryDirectory() as folder:
        for fold, rows in splits[splits["split"] == split].groupby("fold"):
            checkpoint = checkpoint_path(Path("data/models", model), params.seeds[0], fold)
            calm, fights = (
                [clip_path(clip, root) for clip in names]
                for _, names in rows.groupby("label")["clip"]
            )
            measure_fold(load_detector(checkpoint), calm, fights, Path(folder, "v.mp4"), rng, tally)
    print(pd.DataFrame({name: figures(own) for name, own in tally.items()}).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--split", default="test", choices=["val", "test"])
    parser.add_argument("--model", default="motion")
    main(**vars(parser.parse_args()))
