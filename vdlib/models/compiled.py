"""The fastest way to run a network that does not train: ONNX Runtime, or a compiled CUDA graph."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, fx, nn

from vdlib.models.backbone import Backbone, Normalise, even_lighting
from vdlib.models.motion import Streams
from vdlib.models.onnx_graph import UnknownLayerError, onnx_model
from vdlib.models.onnx_runtime import open_session
from vdlib.models.trunk import frozen
from vdlib.progress import say
from vdlib.runtime import Runtime

_VALUES_AT_ONCE = 200_000  # of input, so that what is made of it stays in a core's cache
# Compiling for a GPU takes about a minute, in which an eager network gets through this many frames.
FRAMES_TO_COMPILE = {"inference": 200_000, "training": 25_000}


class _Session(nn.Module):
    """Runs on the calling thread alone, and may be called from many."""

    def __init__(self, network: fx.GraphModule) -> None:
        super().__init__()
        self.lighting = any(isinstance(m, Normalise) and m.lighting for m in network.modules())
        self.session = open_session(onnx_model(network), threads=1)

    def forward(self, rows: Tensor) -> Tensor:
        outputs = []
        for some in rows.split(max(1, _VALUES_AT_ONCE // rows[0].numel())):
            maps = even_lighting(some) if self.lighting else some
            outputs += self.session.run(None, {"maps": maps.contiguous().numpy()})
        return torch.cat(list(map(torch.from_numpy, outputs)))


def _in_sessions(network: nn.Module) -> nn.Module:
    if isinstance(network, Backbone):
        network = frozen(network)
    if isinstance(network, fx.GraphModule):
        try:
            return _Session(network)
        except UnknownLayerError:
            return network
    if isinstance(streams := getattr(network, "top", network), Streams):
        streams = deepcopy(streams, {id(streams.network): _in_sessions(streams.network)})
        streams.sparing = True
        return streams
    return network


class Graph(nn.Module):
    """`network` compiled for the shape that it first gets. Other shapes run eagerly."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.failed = network, False
        self._graphs: dict[bool, tuple[torch.Size, Callable[[Tensor], Tensor]]] = {}

    def forward(self, rows: Tensor) -> Tensor:
        try:
            if not self.failed:
                if (learning := torch.is_grad_enabled()) not in self._graphs:
                    graph: Any = torch.compile(self.network, dynamic=False)
                    weights = [own for own in self.network.parameters() if own.requires_grad]
                    if learning and weights:  # the way back is compiled only when it is first taken
                        torch.autograd.grad(graph(rows).sum(), weights, allow_unused=True)
                    self._graphs[learning] = rows.shape, graph
                shape, graph = self._graphs[learning]
                if rows.shape == shape:
                    return graph(rows)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # no Triton, no C compiler, an old card, or an odd layer
            say(f"The network cannot be compiled ({type(error).__name__}), so it runs eagerly.")
            self.failed = True
        return self.network(rows)


def compiled(network: nn.Module, runtime: Runtime, frames: int = 0) -> nn.Module:
    """A backbone, or part of one, for a job of `frames` that needs no gradients.

    The result gives what `network` does, to rounding, and may hold a copy of its present weights.
    """
    if runtime.cuda:
        return Graph(network) if frames >= FRAMES_TO_COMPILE["inference"] else network
    return _in_sessions(network) if runtime.precision == "fp32" else network
