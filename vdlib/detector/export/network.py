"""A network traced to an ONNX graph, from `pixels` to `logits`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from copy import copy
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import opset18
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vdlib.detector.scorer import Scorer
from vdlib.models.mil import MilHead
from vdlib.models.onnx_runtime import open_session

OPSET = 18  # the first that resizes without aliasing
_CLAMPS = (Tensor.clamp, Tensor.clamp_, Tensor.clip, torch.clamp, torch.clip)


def _averaged(features: Tensor, segments: int) -> Tensor:
    """`MilHead`'s averaging of steps into segments, with no branch on their number."""
    steps = features.shape[1]
    count: Any = torch.sym_min(steps, segments)
    segment, step = torch.arange(count)[:, None], torch.arange(steps)
    members = ((step + 1) * count > segment * steps) & (step * count < (segment + 1) * steps)
    return members.float() / members.float().sum(dim=1, keepdim=True) @ features


class _Detours(TorchFunctionMode):
    """Calls that the exporter gets wrong, put another way."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # It gives a 3D convolution that has no bias one of the wrong shape.
        if func is torch.conv3d and len(args) > 2 and args[2] is None:
            args = [*args[:2], torch.zeros(len(args[1])), *args[3:]]
        # It fails on bounds of two types, as in `clamp(0.5, 2)`.
        if func in _CLAMPS and args and args[0].is_floating_point():
            args = [float(own) if type(own) is int else own for own in args]
            kwargs = {name: float(own) if type(own) is int else own for name, own in kwargs.items()}
        return func(*args, **kwargs)


class _OneClip(nn.Module):
    """From time x RGB x size x size, in 0..255, to two logits."""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__()
        self.backbone, self.head = nn.Sequential(*scorer.parts), scorer.network.head
        self.whole_clips, self.segments = scorer.network.backbone.whole_clips, 0
        if isinstance(self.head, MilHead) and scorer.card.preparation.window_s:
            self.segments, self.head = self.head.segments, copy(self.head)
            self.head._segments = lambda features: features  # type: ignore[method-assign]

    def forward(self, pixels: Tensor) -> Tensor:
        with _Detours():
            rows = self.backbone((pixels[None] if self.whole_clips else pixels) / 255)
            features = rows if self.whole_clips else rows[None]
            return self.head(_averaged(features, self.segments) if self.segments else features)[0]


def _solve(matrix: Any, right: Any, left: bool = True) -> Any:
    """Gauss-Jordan, as ONNX has no solver. `motion`'s matrices are damped and need no pivoting."""
    op: Any = opset18
    size, rows = matrix.shape[-1], op.Concat(matrix, right, axis=-1)
    for index, unit in enumerate(np.eye(size, dtype=np.float32)):
        place = op.Constant(value_ints=[index])
        row, column = op.Gather(rows, place, axis=-2), op.Gather(rows, place, axis=-1)
        row = op.Div(row, op.Gather(row, place, axis=-1))
        column = op.Sub(column, op.Constant(value=onnx.numpy_helper.from_array(unit[:, None])))
        rows = op.Sub(rows, op.Mul(column, row))
    return op.Gather(
        rows, op.Constant(value_ints=list(range(size, size + right.shape[-1]))), axis=-1
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter prints, warns and logs, and none of it is for a user to act on."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            yield
    finally:
        logging.disable(before)


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With constants folded, in a small part of the time that the exporter's optimiser takes."""
    with TemporaryDirectory(prefix="vd-") as folder:
        open_session(model.SerializeToString(), path := Path(folder, "folded.onnx"))
        return onnx.load(path)


def network_graph(scorer: Scorer) -> onnx.GraphProto:
    """Of a scorer on the CPU."""
    preparation, side_px = scorer.card.preparation, scorer.card.preparation.size_px
    varies = bool(preparation.fps or preparation.window_s)
    pixels = torch.zeros(3 if varies else preparation.frames, 3, side_px, side_px)
    solver: dict[Any, Any] = {torch.ops.aten.linalg_solve.default: _solve}
    with _quietly():
        program = torch.onnx.export(
            _OneClip(scorer).eval(),
            (pixels,),
            input_names=["pixels"],
            output_names=["logits"],
            opset_version=OPSET,
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},) if varies else None,
            custom_translation_table=solver if scorer.card.spec.head == "motion" else None,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        graph = _folded(program.model_proto).graph
    # The exporter notes on each node the stack of files that made it.
    for part in (*graph.node, *graph.initializer):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    return graph
