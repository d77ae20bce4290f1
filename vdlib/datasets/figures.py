"""Two figures in a drawn scene, who brawl, or do something that may look like it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import cos, pi, sin

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

FPS = 12
_WIDTH, _HEIGHT = 256, 192
_VIOLENT = ("punch", "kick", "fell", "shove")
_CALM = ("pass", "talk", "shake", "exercise", "hug", "dance", "shadow-box")

Colour = tuple[int, ...]
Point = tuple[float, float]


@dataclass(frozen=True)
class Scene:
    background: Image.Image
    ground_px: float
    body_px: float
    clothes: list[Colour]


@dataclass(frozen=True)
class Script:
    """What happens in one clip of `length` frames. The action starts after the share `start`."""

    action: str
    length: int
    start: float
    vigour: float
    pace: float
    phase: float
    feet: Point
    side: int
    clothes: list[Colour]


@dataclass(frozen=True)
class Pose:
    """A figure facing right. `x` is in body heights; limbs turn forwards from straight down."""

    x: float
    lean: float = 0
    arms: tuple[float, float] = (0.15, -0.15)
    legs: tuple[float, float] = (0.1, -0.1)
    elbow: float = 0.2


def _colour(rng: Generator, low: int, high: int) -> Colour:
    return tuple(rng.integers(low, high, 3).tolist())


def draw_scene(rng: Generator) -> Scene:
    """A wall, a floor, some clutter, and the people who are seen there."""
    image = Image.new("RGB", (_WIDTH, _HEIGHT), _colour(rng, 150, 240))
    draw = ImageDraw.Draw(image)
    horizon = rng.uniform(0.5, 0.7) * _HEIGHT
    draw.rectangle((0, horizon, _WIDTH, _HEIGHT), _colour(rng, 130, 200))
    for _ in range(rng.integers(2, 6)):
        left, top = rng.uniform(0, _WIDTH), rng.uniform(0, horizon - 10)
        draw.rectangle((left, top, left + rng.uniform(15, 50), horizon), _colour(rng, 120, 230))
    clothes = [_colour(rng, 0, 110) for _ in range(4)]
    return Scene(
        image, rng.uniform(0.85, 0.95) * _HEIGHT, rng.uniform(0.4, 0.65) * _HEIGHT, clothes
    )


def _walk(x: float, beat: float) -> Pose:
    swing = 0.4 * sin(beat)
    return Pose(x, 0.05, (-swing, swing), (swing, -swing))


def _pose(action: str, role: int, done: float, beat: float, vigour: float) -> Pose:
    """One figure's pose when the share `done` of the action is over. Both face the middle."""
    pulse = (1 + sin(beat + role * pi)) / 2
    if action == "pass":
        return _walk(-0.75 + 1.5 * done, beat + role)
    if action == "talk":
        return Pose(-0.3, arms=(0.2 + 0.5 * pulse, -0.1), elbow=0.9 * vigour)
    if action == "shake":
        return Pose(-0.3, 0.1, (0.9 + 0.15 * sin(beat), -0.1), elbow=0.5)
    if action == "exercise":
        arm, leg = 0.3 + 2.2 * pulse * vigour, 0.1 + 0.3 * pulse
        return Pose(-0.6, arms=(arm, -arm), legs=(leg, -leg), elbow=0)
    if action == "hug":
        return Pose(-0.16, 0.15 + 0.05 * sin(beat), (1.3, 1.0), (0.2, -0.2), 0.5)
    if action == "dance":
        step = 0.25 + 0.2 * pulse
        return Pose(-0.27, 0.15 * sin(beat), (1.6, 1.1), (step, -step), 0.7)
    if action == "shove":
        thrust = max(0, sin(beat))
        if role:
            return Pose(-0.22 - 0.15 * thrust, -0.5 * thrust * vigour, (0.7 * thrust, -0.2))
        return Pose(-0.25 + 0.1 * thrust, 0.3 * thrust, (0.5 + thrust,) * 2, (0.25, -0.25))
    if action == "fell" and role:
        fall = vigour * min(1, 0.4 + done)
        return Pose(-0.2, -1.2 * fall, (2.2 * pulse, 1.5), (1.3 * fall, 0.8 * fall), 1.0)
    kick = 1.3 * pulse * vigour if action in ("kick", "fell") and not role else 0
    lean = vigour * (0.8 * pulse - 0.35) * (-1 if kick else 1)
    arms = (1.1 + 0.7 * pulse, 0.9)
    x = -0.42 if action == "shadow-box" else -0.27
    return Pose(x + 0.08 * pulse, lean, arms, (0.4 + kick, -0.4), 1.6 * (1 - pulse))


def _draw_figure(
    draw: ImageDraw.ImageDraw, pose: Pose, feet: Point, height: float, facing: int, colour: Colour
) -> None:
    def limb(start: Point, angle: float, length: float, width: float) -> Point:
        end = (
            start[0] + facing * height * length * sin(angle),
            start[1] + height * length * cos(angle),
        )
        draw.line([start, end], colour, round(width * height))
        draw.circle(end, width * height / 2, colour)
        return end

    stance = max(0.2, *map(cos, pose.legs))
    hip = (feet[0] + facing * pose.x * height, feet[1] - 0.47 * height * stance)
    for leg in pose.legs:
        limb(limb(hip, leg, 0.24, 0.08), leg - 0.15, 0.23, 0.06)
    neck = limb(hip, pi - pose.lean, 0.32, 0.14)
    for arm in pose.arms:
        limb(limb(neck, arm, 0.17, 0.055), arm + pose.elbow, 0.16, 0.045)
    draw.circle(limb(neck, pi - pose.lean, 0.14, 0.04), 0.07 * height, (205, 150, 115))


def draw_script(scene: Scene, violent: bool, rng: Generator) -> Script:
    action = rng.choice(_VIOLENT if violent else _CALM)
    return Script(
        action,
        length=int(rng.integers(16, 25)),
        start=0 if action == "pass" else rng.uniform(0.2, 0.75),
        vigour=rng.uniform(0.4, 1),
        pace=rng.uniform(0.6, 1.2),
        phase=rng.uniform(0, 2 * pi),
        feet=(rng.uniform(0.4, 0.6) * _WIDTH, scene.ground_px),
        side=int(rng.choice([-1, 1])),
        clothes=[scene.clothes[person] for person in rng.permutation(len(scene.clothes))],
    )


def act(scene: Scene, script: Script) -> Iterator[NDArray[np.uint8]]:
    """Yield one clip's frames. The two walk up to each other, and then the action starts."""
    start = script.start
    for frame in range(script.length):
        image = scene.background.copy()
        draw = ImageDraw.Draw(image)
        time, beat = frame / script.length, script.phase + script.pace * frame
        done = max(0, time - start) / (1 - start)
        for role, facing in enumerate((script.side, -script.side)):
            pose = _pose(script.action, role, done, beat, script.vigour)
            if time < start:
                pose = _walk(pose.x - 0.9 * (start - time), beat + role)
            _draw_figure(draw, pose, script.feet, scene.body_px, facing, script.clothes[role])
        yield np.asarray(image)
