"""What `motion` adds to the trainer: standardised features before, and calibration after."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from vdlib.models.motion_head import MotionHead
from vdlib.params import Schedule
from vdlib.runtime import Runtime
from vdlib.stats.calibration import platt
from vdlib.training.journal import Journal
from vdlib.training.parts import Look, batched
from vdlib.training.trainer import Feed, Fit, Rules, fit


def fit_motion(
    network: nn.Module,
    stages: Sequence[Sequence[nn.Parameter]],
    feed: Feed,
    schedule: Schedule,
    rules: Rules,
    seed: int,
    runtime: Runtime,
    on_epoch: Callable[[], object] = lambda: None,
    journal: Journal | None = None,
) -> Fit:
    """As `fit`. The threshold is the share of violent clips, past which a clip is evidence for one.

    For calibrated scores that gives the highest mean of recall and specificity, and it does not
    jump with single validation clips as the threshold of highest MCC does.
    """
    head, rng = network.get_submodule("head"), np.random.default_rng(seed)
    assert isinstance(head, MotionHead)

    def cells(looks: Sequence[Look]) -> Iterator[Tensor]:
        batches = feed.features(batched(looks, rules.params.batch_size), False)
        return (torch.stack(list(batch)) for batch in batches)

    head.standardise(cells([(clip, feed.draw(clip, rng)) for clip in feed.train]))
    alone = nn.ModuleDict({"head": head})  # the journal then holds nothing of the backbone
    result = fit(alone, stages, feed, schedule, rules, seed, runtime, on_epoch, journal)
    with torch.no_grad():
        odds = torch.cat([head(batch).diff() for batch in cells(feed.val)])[:, 0].cpu().numpy()
        share = float(np.append(feed.train_labels, feed.val_labels).mean())
        slope, intercept = platt(feed.val_labels, odds, share)
        head.calibration.copy_(torch.tensor([slope, intercept]))
    return replace(result, threshold=share, val_scores=expit(slope * odds + intercept))
