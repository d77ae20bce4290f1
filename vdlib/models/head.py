"""The temporal head: from each frame's features to a clip's two logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from vdlib.models.registry import ModelSpec
from vdlib.params import MAX_FRAMES, HeadParams


def sinusoids(length: int, width: int) -> Tensor:
    """The positional encoding of Vaswani et al., length x width."""
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]


class Head(nn.Module):
    position: Tensor

    def __init__(self, features: int, spec: ModelSpec, params: HeadParams) -> None:
        super().__init__()
        width, dropout = params.width, params.dropout
        self.spec = spec
        self.projection = nn.Sequential(
            nn.Linear(features, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(dropout)
        )
        self.register_buffer("position", sinusoids(MAX_FRAMES, width), persistent=False)
        if spec.encoder == "transformer":
            sizes = (width, params.attention_heads, params.feedforward)
            self.transformer = nn.Sequential(
                *(
                    nn.TransformerEncoderLayer(
                        *sizes, dropout, "gelu", batch_first=True, norm_first=True
                    )
                    for _ in range(params.layers)
                )
            )
        if spec.encoder == "gru":
            self.gru = nn.GRU(width, width, batch_first=True)
        if spec.encoder == "lstm":
            self.lstm = nn.LSTM(width, width, batch_first=True)
        if spec.pooling in ("attention", "gate"):
            self.attention = nn.Linear(width, 1)
        self.classifier = nn.Sequential(
            nn.LayerNorm(width), nn.Dropout(dropout), nn.Linear(width, 2)
        )

    def encode(self, features: Tensor) -> Tensor:
        """From clips x time x features to clips x time x width."""
        frames = self.projection(features)
        if self.spec.position:
            frames = frames + self.position[: frames.shape[1]]
        if self.spec.encoder == "transformer":
            return self.transformer(frames)
        if self.spec.encoder in ("gru", "lstm"):
            return self.get_submodule(self.spec.encoder)(frames)[0]
        return frames

    def _weights(self, frames: Tensor) -> Tensor:
        if self.spec.pooling == "mean":
            return torch.full_like(frames[..., :1], 1 / frames.shape[1])
        scores = self.attention(frames)
        # Gates are sigmoids, scaled to add up to 1.
        return (logsigmoid(scores) if self.spec.pooling == "gate" else scores).softmax(dim=1)

    def frame_weights(self, features: Tensor) -> Tensor | None:
        """Each step's share in the pooling, clips x time. A last state has no such shares."""
        return None if self.spec.pooling == "last" else self._weights(self.encode(features))[..., 0]

    def forward(self, features: Tensor) -> Tensor:
        """From clips x time x features to clips x 2."""
        frames = self.encode(features)
        if self.spec.pooling == "last":
            return self.classifier(frames[:, -1])
        return self.classifier((self._weights(frames) * frames).sum(dim=1))


class LinearHead(nn.Linear):
    """The mean over time, and one layer."""

    def __init__(self, features: int) -> None:
        super().__init__(features, 2)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.mean(dim=1))


def apply_head(head: nn.Module, clips: Sequence[Tensor]) -> Tensor:
    """Clips x 2. Clips of unequal length go one by one, so that there is no padding to see."""
    if len({len(clip) for clip in clips}) == 1:
        return head(torch.stack(list(clips)))
    return torch.cat([head(clip[None]) for clip in clips])


def violence_score(logits: Tensor) -> Tensor:
    """The probability of violence, in float64 so that confident scores stay apart."""
    return logits.double().softmax(dim=-1)[..., 1]
