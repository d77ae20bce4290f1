"""A traced convolutional network as an ONNX model.

torch's exporter takes longer than a short job does, so the few layers that these networks consist
of are written out directly.
"""

import operator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

from timm.layers import BatchNormAct2d
from torch import Tensor, fx, nn
from torch.nn.modules.utils import _pair

from vdlib.models.backbone import Normalise

_OPSET, _IR_VERSION = 18, 9
_PLAIN = {nn.ReLU: "Relu", nn.Sigmoid: "Sigmoid", nn.Hardswish: "HardSwish"}
_BINARY = {operator.add: "Add", operator.mul: "Mul"}


class UnknownLayerError(Exception):
    """The network has a layer that is not written out here."""


@cache
def _messages() -> Any:
    """ONNX's message types alone. The package around them takes over half a second to import."""
    package: Any = find_spec("onnx")
    spec: Any = PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


class _Writer:
    """Adds nodes to a model. Each method returns the name of its result."""

    def __init__(self) -> None:
        self.model = _messages().ModelProto(ir_version=_IR_VERSION)
        self.model.opset_import.add(version=_OPSET)
        self.graph = self.model.graph

    def constant(self, values: Tensor) -> str:
        own = self.graph.initializer.add(name=f"weight{len(self.graph.initializer)}")
        own.dims.extend(values.shape)
        own.data_type, own.raw_data = own.FLOAT, values.detach().numpy().tobytes()
        return own.name

    def node(self, kind: str, *inputs: str | Tensor, **attributes: Any) -> str:
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        node = self.graph.node.add(op_type=kind, input=names, output=[f"n{len(self.graph.node)}"])
        for name, value in attributes.items():
            if isinstance(value, tuple):
                node.attribute.add(name=name, type="INTS", ints=value)
            elif isinstance(value, float):
                node.attribute.add(name=name, type="FLOAT", f=value)
            else:
                node.attribute.add(name=name, type="INT", i=value)
        return node.output[0]

    def layer(self, layer: Any, maps: str) -> str:
        kind = type(layer)
        if kind in (nn.Identity, nn.Dropout):
            return maps
        if kind in _PLAIN:
            return self.node(_PLAIN[kind], maps)
        if kind is Normalise:  # less its evening of the light, which the caller does
            return self.node("Div", self.node("Sub", maps, layer.mean), layer.sd)
        if kind is nn.SiLU:
            return self.node("Mul", maps, self.node("Sigmoid", maps))
        if kind is nn.Hardsigmoid:
            return self.node("HardSigmoid", maps, alpha=1 / 6)
        if is_plain_convolution(layer):
            weights = [own for own in (layer.weight, layer.bias) if own is not None]
            return self.node("Conv", maps, *weights, group=layer.groups, **_window(layer))
        if kind in (nn.BatchNorm2d, BatchNormAct2d) and layer.affine:
            values = layer.weight, layer.bias, layer.running_mean, layer.running_var
            maps = self.node("BatchNormalization", maps, *values, epsilon=layer.eps)
            return self.layer(layer.act, maps) if kind is BatchNormAct2d else maps
        if kind is nn.MaxPool2d and not layer.ceil_mode:
            return self.node("MaxPool", maps, **_window(layer))
        if kind is nn.AdaptiveAvgPool2d and layer.output_size == 1:
            return self.node("GlobalAveragePool", maps)
        if kind is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1):
            return self.node("Flatten", maps)
        raise UnknownLayerError(kind.__name__)

    def step(self, network: nn.Module, node: fx.Node, names: dict[fx.Node, str]) -> str:
        inputs = [names[own] for own in node.args if isinstance(own, fx.Node)]
        others = node.args[len(inputs) :], node.kwargs
        if node.op == "call_module" and len(node.args) == 1:
            return self.layer(network.get_submodule(str(node.target)), *inputs)
        if node.target in _BINARY and others == ((), {}):
            return self.node(_BINARY[node.target], *inputs)
        if is_mean_over_places(node):
            return self.node("GlobalAveragePool", *inputs)
        raise UnknownLayerError(str(node.target))


def is_plain_convolution(layer: nn.Module) -> bool:
    """Whether it is torch's own, padded with a number of zeros."""
    return (
        type(layer) is nn.Conv2d
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )


def is_mean_over_places(node: fx.Node) -> bool:
    return (node.target, node.args[1:], node.kwargs) == ("mean", ((2, 3),), {"keepdim": True})


def _window(layer: Any) -> dict[str, tuple[int, ...]]:
    return {
        "kernel_shape": _pair(layer.kernel_size),
        "strides": _pair(layer.stride),
        "dilations": _pair(layer.dilation),
        "pads": _pair(layer.padding) * 2,
    }


def onnx_model(network: fx.GraphModule) -> bytes:
    """Its input is `maps`, of any number and size."""
    nodes = list(network.graph.nodes)
    writer, names = _Writer(), {nodes[0]: "maps"}
    for node in nodes[1:-1]:
        names[node] = writer.step(network, node, names)
    given = writer.graph.input.add(name="maps").type.tensor_type
    made = writer.graph.output.add(name=names[nodes[-1].all_input_nodes[0]]).type.tensor_type
    given.elem_type = made.elem_type = _messages().TensorProto.FLOAT
    for axis in ("rows", "channels", "height", "width"):
        given.shape.dim.add(dim_param=axis)
    first: Any = next(own for own in network.modules() if isinstance(own, nn.Conv2d))
    given.shape.dim[1].dim_value = first.in_channels
    return writer.model.SerializeToString()
