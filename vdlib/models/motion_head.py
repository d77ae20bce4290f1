"""The head of `motion`: a linear score for each cell, and the few cells that stand out."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_BIAS_SCALE = 20  # one bias has to move as far as hundreds of weights do together


def _members(cells: Tensor) -> Tensor:
    """Which stream each cell belongs to, as 0 or 1: clips x cells x streams."""
    return torch.cat([1 - cells[..., -1:], cells[..., -1:]], dim=2)


def _features(cells: Tensor) -> Tensor:
    """Their square roots, so that no one strong feature decides."""
    values = cells[..., :-1]
    return values / (values.abs() + 1e-3).sqrt()


def _logits(evidence: Tensor) -> Tensor:
    return torch.stack([-evidence, evidence], dim=1) / 2


class MotionHead(nn.Module):
    """From clips x cells x features, as `motion.Streams` gives them, to clips x 2."""

    mean: Tensor
    sd: Tensor
    calibration: Tensor

    def __init__(self, features: int, penalty: float) -> None:
        super().__init__()
        self.penalty = penalty
        self.weight = nn.Parameter(torch.zeros(features - 1, 2))
        self.bias = nn.Parameter(torch.zeros(2))
        self.register_buffer("mean", torch.zeros_like(self.weight))
        self.register_buffer("sd", torch.ones_like(self.weight))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))  # slope and intercept

    @torch.no_grad()
    def standardise(self, batches: Iterable[Tensor]) -> None:
        """Measure each stream's features, so that the penalty weighs on all alike."""
        sums = self.mean.new_zeros((3, *self.mean.shape), dtype=torch.float64)
        for cells in batches:
            values, members = _features(cells).flatten(0, 1), _members(cells).flatten(0, 1)
            sums += torch.stack([(values**power).T @ members for power in range(3)])
        mean, square = sums[1:] / sums[0]
        self.mean.copy_(mean)
        self.sd.copy_((square - mean**2).clamp(min=1e-4).sqrt())

    def streams(self, cells: Tensor) -> Tensor:
        """Each stream's log odds, clips x 2: a soft maximum over its cells."""
        weight, members = self.weight / self.sd, _members(cells)
        scores = _features(cells) @ weight - (self.mean * weight).sum(dim=0)
        pooled = scores.masked_fill(members == 0, -torch.inf).logsumexp(dim=1)
        return pooled - members.sum(dim=1).log() + _BIAS_SCALE * self.bias

    def losses(self, cells: Tensor, labels: Tensor, criterion: nn.Module) -> Tensor:
        """One for each clip. Each stream has to be right alone, and cannot lean on the other."""
        own = [criterion(_logits(odds), labels) for odds in self.streams(cells).unbind(1)]
        return (own[0] + own[1] + self.penalty * self.weight.square().sum()) / 2

    def forward(self, cells: Tensor) -> Tensor:
        slope, intercept = self.calibration
        return _logits(slope * self.streams(cells).mean(dim=1) + intercept)
