"""ONNX graphs written as arithmetic, for the steps whose sizes depend on the input."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper


def _operator(kind: str) -> Callable[["Value", Any], "Value"]:
    return lambda left, right: op(kind, left, right)


@dataclass(frozen=True, eq=False)
class Value:
    """The last output of an operator. ONNX converts no types: 2 is int64, and 2.0 is float64."""

    kind: str | None  # None for a tensor that exists already, under `name`
    inputs: tuple["Value | None", ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__ = __floordiv__ = _operator("Div")  # which rounds integers towards 0
    __lt__, __gt__, __ge__ = _operator("Less"), _operator("Greater"), _operator("GreaterOrEqual")
    __and__ = _operator("And")

    def __getitem__(self, index: Any) -> "Value":
        """Along the first axis."""
        if isinstance(index, slice):
            return op("Slice", self, [index.start or 0], [index.stop or np.iinfo(np.int64).max])
        return op("Gather", self, index)

    def to(self, dtype: type) -> "Value":
        return op("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def unsqueeze(self, *axes: int) -> "Value":
        return op("Unsqueeze", self, axes)

    def sum(self, *axes: int) -> "Value":
        return op("ReduceSum", self, axes, keepdims=0)


def named(name: str) -> Value:
    return Value(None, name=name)


def constant(values: Any) -> Value:
    return Value("Constant", attributes={"value": numpy_helper.from_array(np.asarray(values))})


def op(kind: str, *inputs: Any, name: str = "", **attributes: Any) -> Value:
    """An input is a `Value`, anything that NumPy makes an array of, or None to leave it out."""
    values = (own if own is None or isinstance(own, Value) else constant(own) for own in inputs)
    return Value(kind, tuple(values), attributes, name)


def unless(faults: Value, message: str, value: Value) -> Value:
    """`value`, or a failed run if any of `faults` holds. ONNX cannot raise, but names the node."""
    count = op("ReduceSum", faults.to(np.int64), keepdims=0)
    return op("Gather", value.unsqueeze(0), count, name=message)


def nodes_of(outputs: Mapping[str, Value], prefix: str) -> list[NodeProto]:
    """The nodes that compute the named outputs, in an order in which they can run."""
    nodes: list[NodeProto] = []
    names: dict[Value | None, str] = {None: ""}

    def visit(value: Value | None) -> str:
        if value is not None and value not in names:
            if value.kind is None:
                return value.name
            inputs = list(map(visit, value.inputs))
            names[value] = own = f"{prefix}/{value.kind}_{len(nodes)}"
            made = [f"{own}_values", own] if value.kind == "TopK" else [own]
            nodes.append(
                helper.make_node(value.kind, inputs, made, value.name or own, **value.attributes)
            )
        return names[value]

    for name, value in outputs.items():
        nodes.append(helper.make_node("Identity", [visit(value)], [name], f"{prefix}/{name}"))
    return nodes
