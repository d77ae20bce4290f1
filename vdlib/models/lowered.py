"""A traced backbone rewritten to train quickly on a CPU, with the same gradients."""

from collections.abc import Sequence
from operator import getitem
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, fx, nn
from torch.nn.functional import conv2d

from vdlib.models.onnx_graph import is_mean_over_places, is_plain_convolution
from vdlib.models.trunk import norms_after_convolutions

_Layout = tuple[tuple[int, int], tuple[int, int], tuple[int, int], int]  # as conv2d takes them


def _table(maps: Tensor) -> Tensor:
    """Places x channels, with no copy of maps that are laid out channels last."""
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


class _Convolution(torch.autograd.Function):
    """For the two kinds that have no fast kernel of their own in a single thread."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, layout: _Layout) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.layout = stride, padding, dilation, groups = layout
        return torch.mkldnn_convolution(maps, weight, bias, padding, stride, dilation, groups)

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        (maps, weight), (stride, padding, _, groups) = ctx.saved_tensors, ctx.layout
        given, to_maps = given.contiguous(memory_format=torch.channels_last), None
        table, (height, width) = _table(given), weight.shape[2:]
        if groups == 1:  # pointwise, which is a product of matrices
            to_weight = (table.T @ _table(maps)).view_as(weight)
            if ctx.needs_input_grad[0]:
                rows, _, *sides = maps.shape
                to_maps = (table @ weight.flatten(1)).view(rows, *sides, -1).permute(0, 3, 1, 2)
        else:  # depthwise, where a kernel's gradient is its input convolved with its output's
            to_weight = sum(
                conv2d(own[None], kernel[:, None], None, 1, padding, stride, groups)
                for own, kernel in zip(maps, given, strict=True)
            )[0, :, None, :height, :width]  # type: ignore[index]
            if ctx.needs_input_grad[0]:
                to_maps = torch.ops.aten.convolution_backward(
                    given, maps, weight, None, *ctx.layout[:3], False, (0, 0), groups,
                    (True, False, False),
                )[0]  # fmt: skip
        return to_maps, to_weight, table.sum(dim=0), None


def _convolve(maps: Tensor, weight: Tensor, bias: Tensor | None, layout: _Layout) -> Tensor:
    _, inputs, height, width = weight.shape
    pointwise = (height, width) == (1, 1) and layout == ((1, 1), (0, 0), (1, 1), 1)
    depthwise = inputs == 1 < layout[3] == len(weight) and height > 3 and layout[2] == (1, 1)
    fp32 = torch.backends.mkldnn.is_available() and not torch.is_autocast_enabled("cpu")
    if (pointwise or depthwise) and fp32 and bias is not None and maps.shape[2] > 1:
        return _Convolution.apply(maps, weight, bias, layout)
    return conv2d(maps, weight, bias, *layout)


def _mean(maps: Tensor) -> Tensor:
    """The gradient of torch's own is written out in full, and in the other layout."""
    return maps.sum(dim=(2, 3), keepdim=True) / (maps.shape[2] * maps.shape[3])


def _folded(convolution: Any, norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift = -norm.running_mean if convolution.bias is None else convolution.bias - norm.running_mean
    return convolution.weight * scale[:, None, None, None], norm.bias + shift * scale


class Lowered:
    """Batch norms keep their statistics, so each is part of the convolution before it.

    `weights` works those out once for a step, and a call takes them beside the rows.
    """

    def __init__(self, network: fx.GraphModule) -> None:
        graph, values, folded_norms = fx.Graph(), dict[fx.Node, Any](), set[fx.Node]()
        weights, norms = graph.placeholder("weights"), norms_after_convolutions(network)
        self._pairs: list[tuple[nn.Module, nn.Module]] = []
        for node in network.graph.nodes:
            layer: Any = node.op == "call_module" and network.get_submodule(node.target)
            if node in norms and is_plain_convolution(layer):
                norm = network.get_submodule(str(norms[node].target))
                folded_norms.add(norms[node])
                own = [
                    graph.call_function(getitem, (weights, 2 * len(self._pairs) + n))
                    for n in (0, 1)
                ]
                layout = layer.stride, layer.padding, layer.dilation, layer.groups
                values[node] = graph.call_function(_convolve, (values[node.args[0]], *own, layout))
                self._pairs.append((layer, norm))
            elif node in folded_norms:
                values[node] = values[node.args[0]]
                if type(layer) is BatchNormAct2d and type(layer.act) is nn.SiLU:
                    # In place, it would first copy its input for the way back.
                    values[node] = graph.call_function(nn.functional.silu, (values[node],))
                elif type(layer) is BatchNormAct2d:
                    values[node] = graph.call_module(f"{node.target}.act", (values[node],))
            elif is_mean_over_places(node):
                values[node] = graph.call_function(_mean, (values[node.args[0]],))
            else:
                values[node] = graph.node_copy(node, values.__getitem__)
        self._run = fx.GraphModule(network, graph).forward
        folded = {
            id(own) for pair in self._pairs for part in pair for own in part.parameters(False)
        }
        self._others = [weight for weight in network.parameters() if id(weight) not in folded]

    def weights(self) -> list[Tensor]:
        """All that the result depends on, besides the rows."""
        return [own for pair in self._pairs for own in _folded(*pair)] + self._others

    def __call__(self, weights: Sequence[Tensor], rows: Tensor) -> Tensor:
        return self._run(weights, rows)
