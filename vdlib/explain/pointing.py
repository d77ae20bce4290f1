"""How often a map's peak lies on the action, on demo clips, where its place is known."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from vdlib.datasets.demo import Action, known_action
from vdlib.explain.cam import steps_of_frames
from vdlib.stats.results import Result, Undefined


def known_actions(root: Path, clips: Iterable[str]) -> dict[str, Action]:
    """The actions of those clips that the demo's generator made."""
    return {clip: action for clip in clips if (action := known_action(root, clip))}


def _inside(boxes: NDArray[np.float64], x: float, y: float) -> NDArray[np.bool_]:
    left, top, right, bottom = boxes.T
    return (left <= x) & (x <= right) & (top <= y) & (y <= bottom)


def hits(maps: Mapping[str, Tensor], seen: Sequence[int], action: Action) -> dict[str, float]:
    """Whether each map of the frames `seen` peaks on the figures, and after the action starts."""
    found = {}
    for name, heat in maps.items():
        steps, height, width = heat.shape
        step, row, column = map(int, np.unravel_index(int(heat.argmax()), heat.shape))
        own = np.array(seen)[steps_of_frames(len(seen), steps).numpy() == step]
        frame, lit = own[len(own) // 2], bool(heat.any())  # an empty map points nowhere
        on_figures = _inside(action.boxes[frame], (column + 0.5) / width, (row + 0.5) / height)
        found[name] = float(lit and on_figures)
        found[f"{name}_after_start"] = float(lit and action.started[frame])
    return found | {"after_start_chance": action.started[list(seen)].mean()}


def pointing_results(
    actions: Mapping[str, Action], by_model: Mapping[str, Sequence[Mapping[str, float]]]
) -> Result | Undefined:
    """Each model's share of hits, beside two ways of pointing that look at nothing."""
    if not actions:
        return Undefined("the place of the action is known only in generated demo clips")
    boxes = [action.boxes for action in actions.values()]
    return {
        "chance": np.mean([(own[:, 2:] - own[:, :2]).prod(axis=1).mean() for own in boxes]),
        "centre": np.mean([_inside(own, 0.5, 0.5).mean() for own in boxes]),
        "models": {
            model: {"clips": len(rows), **pd.DataFrame(rows).mean()}
            for model, rows in by_model.items()
        },
    }
