"""A head that learns which segments are violent from labels of whole videos."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from vdlib.models.head import Head, violence_score
from vdlib.models.registry import ModelSpec
from vdlib.params import HeadParams


def mean_hinge(labels: NDArray[np.int64], scores: NDArray[np.float64]) -> float:
    """The ranking loss over all pairs of videos, less its two small terms. No pair is clipped."""
    return float(1 - scores[labels == 1].mean() + scores[labels == 0].mean())


class MilHead(Head):
    """Scores every segment; a video's score is that of its top segment."""

    def __init__(
        self,
        features: int,
        spec: ModelSpec,
        params: HeadParams,
        segments: int,
        smoothness: float,
        sparsity: float,
    ) -> None:
        super().__init__(features, spec, params)
        self.segments, self.smoothness, self.sparsity = segments, smoothness, sparsity

    def _segments(self, features: Tensor) -> Tensor:
        """More steps than segments, which are an untrimmed video's windows, are averaged."""
        if features.shape[-2] <= self.segments:
            return features
        return adaptive_avg_pool1d(features.mT, self.segments).mT

    def _logits(self, features: Tensor) -> Tensor:
        return self.classifier(self.encode(self._segments(features)))

    def segment_scores(self, features: Tensor) -> Tensor:
        """From clips x steps x features to clips x segments, in 0..1."""
        return self._logits(features).softmax(dim=2)[..., 1]

    def window_scores(self, features: Tensor) -> Tensor:
        """From one video's windows x features to a score for each window."""
        runs = features.split(self.segments)
        return torch.cat([violence_score(self._logits(run[None]))[0] for run in runs])

    def frame_weights(self, features: Tensor) -> Tensor:
        scores = self.segment_scores(features)
        return scores / scores.sum(dim=1, keepdim=True)

    def forward(self, features: Tensor) -> Tensor:
        logits = self._logits(features)
        top = logits.diff(dim=2).argmax(dim=1, keepdim=True)
        return logits.take_along_dim(top, dim=1).squeeze(1)

    def loss(self, clips: Sequence[Tensor], labels: Tensor) -> Tensor:
        """The ranking loss of Sultani et al., over every pair of a violent and another video."""
        clips = list(map(self._segments, clips))
        batches = (
            [torch.stack(clips)] if len(set(map(len, clips))) == 1 else [c[None] for c in clips]
        )
        tops, penalties = [], []
        for scores in map(self.segment_scores, batches):
            tops.append(scores.amax(dim=1))
            smooth = self.smoothness * scores.diff(dim=1).square().sum(dim=1)
            penalties.append(smooth + self.sparsity * scores.sum(dim=1))
        top, penalty, violent = torch.cat(tops), torch.cat(penalties), labels.float()
        hinge, pairs = (1 - top[:, None] + top).relu(), violent[:, None] * (1 - violent)
        return ((hinge + penalty[:, None]) * pairs).sum() / pairs.sum().clamp(min=1)
