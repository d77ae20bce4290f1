"""The views that a model learns from, however it chooses its frames."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from vdlib.clips.augment import draw_augmentation, training_view
from vdlib.clips.disturb import decoy_view, disturbed_view
from vdlib.clips.views import View
from vdlib.models.plan import Plan
from vdlib.params import MotionAugmentParams
from vdlib.store.frames import Clip, Frames
from vdlib.training.parts import Look


@dataclass(frozen=True)
class Draws:
    """What is kept is seeded by the clip alone, so all models, seeds and folds share it."""

    plan: Plan
    frames: Frames
    clean: Mapping[Clip, View]
    _banks: dict[Clip, list[View]] = field(default_factory=dict)

    def _fresh(self, clip: Clip, rng: Generator) -> View:
        preparation, augment = self.plan.preparation, self.plan.augment
        if isinstance(augment, MotionAugmentParams):
            return disturbed_view(self.frames.times_s(clip), *self._pairs, augment, rng)
        if preparation.window_s:
            return self.clean[clip]
        if preparation.selection == "segments":
            return training_view(clip.length, preparation.frames, augment, rng)
        return View(self.clean[clip].frames, draw_augmentation(augment, rng))

    @property
    def _pairs(self) -> tuple[int, float]:
        return self.plan.preparation.frames // 2, self.plan.preparation.gap_s or 0

    def kept(self, clip: Clip) -> list[list[View]]:
        """The views that come up again and again, in the groups that are stored together."""
        if (views := self.plan.schedule.views) == "fresh":
            return []
        if clip not in self._banks:
            rng = np.random.default_rng(int(clip.sha256, 16))
            self._banks[clip] = [self._fresh(clip, rng) for _ in range(views)]
        # `motion` also learns from the clip as it is, which validation stores by itself.
        as_it_is = [[self.clean[clip]]] if self.plan.spec.head == "motion" else []
        return [self._banks[clip], *as_it_is]

    def draw(self, clip: Clip, rng: Generator) -> View:
        views = [view for group in self.kept(clip) for view in group]
        return views[rng.integers(len(views))] if views else self._fresh(clip, rng)

    def decoys(self, clips: Iterable[Clip]) -> list[Look]:
        """Still pictures from some of the clips, which are never violent."""
        if not isinstance(augment := self.plan.augment, MotionAugmentParams):
            return []
        draws = ((clip, np.random.default_rng([int(clip.sha256, 16), 1])) for clip in clips)
        return [
            (clip, decoy_view(clip.length, *self._pairs, rng))
            for clip, rng in draws
            if rng.random() < augment.decoys
        ]
