"""The demo dataset of drawn figures. It shows that the pipeline works, and nothing more."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vdlib.datasets import figures
from vdlib.datasets.layouts.demo import LABELS
from vdlib.files import atomic
from vdlib.progress import progress
from vdlib.video import iter_frames, write_video

_CLIPS_PER_CLASS = 2
# Compression moves up to 0.2% of a frame's values this far; another take of the scene, 4% or more.
_FAR, _FAR_SHARE = 48, 0.01


@dataclass(frozen=True)
class Action:
    """Where and when a clip's action is, frame by frame."""

    boxes: NDArray[np.float64]  # left, top, right, bottom around both figures, in 0..1
    started: NDArray[np.bool_]


def _scene(number: int) -> tuple[figures.Scene, dict[str, figures.Script]]:
    """A scene, and what happens in each of its clips, by the clip's path."""
    rng = np.random.default_rng([2026, number])
    scene = figures.draw_scene(rng)
    return scene, {
        f"{folder}/scene{number:02}_{take}.mp4": figures.draw_script(scene, bool(label), rng)
        for folder, label in LABELS.items()
        for take in range(_CLIPS_PER_CLASS)
    }


def generate(root: Path, scenes: int = 24) -> None:
    """Write the videos. Every scene has both classes, so its looks say nothing of the label."""
    with atomic(root) as draft:
        for number in progress(range(scenes), "demo", "scene"):
            scene, scripts = _scene(number)
            for clip, script in scripts.items():
                (draft / clip).parent.mkdir(parents=True, exist_ok=True)
                write_video(draft / clip, figures.act(scene, script), figures.FPS)


def known_action(root: Path, clip: str) -> Action | None:
    """Draw a clip again to find its action. None unless the file shows what was drawn."""
    if not (match := re.fullmatch(r"\w+/scene([0-9]+)_[0-9]+\.mp4", clip)):
        return None
    scene, scripts = _scene(int(match[1]))
    if (script := scripts.get(clip)) is None:
        return None
    background, boxes = np.asarray(scene.background), []
    height, width = background.shape[:2]
    # Pixels are compared and not bytes, which change with the encoder's version.
    seen = (picture for _, picture in iter_frames(root / clip, (height, width)))
    for drawn in figures.act(scene, script):
        picture = next(seen, None)
        if picture is None or (abs(drawn.astype(np.int16) - picture) > _FAR).mean() > _FAR_SHARE:
            return None
        rows, columns, _ = np.unravel_index(np.flatnonzero(drawn != background), drawn.shape)
        boxes.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    if next(seen, None) is not None:
        return None
    started = np.arange(script.length) / script.length >= script.start
    return Action(np.divide(boxes, [width, height] * 2), started)
