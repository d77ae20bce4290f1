"""A backbone cut in two: a frozen trunk, whose output can be cached, and the top that trains."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, cast

import torch
from timm.layers import BatchNormAct2d, Conv2dSame, get_notrace_functions, get_notrace_modules
from torch import fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from vdlib.models.backbone import Backbone, Normalise, to_channels_last
from vdlib.models.cbam import Cbam
from vdlib.models.stack import Stack
from vdlib.progress import say


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        whole = (Normalise, Cbam, nn.Conv2d, nn.BatchNorm2d, *get_notrace_modules())
        return isinstance(module, whole) or super().is_leaf_module(module, name)


def _trace(backbone: Backbone) -> list[fx.Node] | None:
    """The backbone's operations in order: the input, its normalisation, ..., the output."""
    try:
        return list(
            _Tracer(autowrap_functions=tuple(get_notrace_functions())).trace(backbone).nodes
        )
    except Exception:  # tracing runs a model's own code on stand-in values, and fails in many ways
        say(f"{backbone.params.name} cannot be traced, so it always runs whole, which is slower")
        return None


def _part(backbone: Backbone, nodes: Sequence[fx.Node]) -> fx.GraphModule:
    """The module from the first node's value to the last one's, sharing the backbone's weights."""
    graph = fx.Graph()
    values = {nodes[0]: graph.placeholder("values")}
    for node in nodes[1:]:
        values[node] = graph.node_copy(node, values.__getitem__)
    if nodes[-1].op != "output":
        graph.output(values[nodes[-1]])
    return fx.GraphModule(backbone, graph).eval()


def norms_after_convolutions(part: fx.GraphModule) -> dict[fx.Node, fx.Node]:
    """Each convolution whose only use is a batch norm, with that."""
    calls = [node for node in part.graph.nodes if node.op == "call_module"]
    uses = Counter(node.target for node in calls)
    kinds = {n: type(part.get_submodule(n.target)) for n in calls if uses[n.target] == 1}
    return {
        source: node
        for node, kind in kinds.items()
        if kind in (nn.BatchNorm2d, BatchNormAct2d)
        and kinds.get(source := node.args[0]) in (nn.Conv2d, Conv2dSame)
        and len(source.users) == 1
    }


def traced(network: nn.Module) -> fx.GraphModule | None:
    """A backbone or its top as a graph that shares its weights, if it can be had as one."""
    if isinstance(network, Backbone) and (nodes := _trace(network)):
        return _part(network, nodes)
    return network if isinstance(network, fx.GraphModule) else None


def _folded(part: fx.GraphModule) -> nn.Module:
    """A frozen copy, with each batch norm folded into the convolution before it."""
    part = deepcopy(part)
    for node in [node for node in part.graph.nodes if node.op == "call_module"]:
        # Without idle gates, a trunk is the same for every seed and for the model that has none.
        if isinstance(gate := part.get_submodule(node.target), Cbam) and gate.idle:
            node.replace_all_uses_with(node.args[0])
            part.graph.erase_node(node)
            part.delete_submodule(node.target)
    part.recompile()
    for nodes in norms_after_convolutions(part).items():
        names = [str(node.target) for node in nodes]
        convolution, norm = map(cast(Any, part).get_submodule, names)
        part.set_submodule(names[0], fuse_conv_bn_eval(convolution, norm))
        part.set_submodule(names[1], getattr(norm, "act", nn.Identity()))
    to_channels_last(part)
    return part.eval().requires_grad_(False)


def frozen(backbone: Backbone | Stack) -> nn.Module:
    """The whole backbone, made faster for a use that will not train it."""
    return _folded(graph) if (graph := traced(backbone)) else backbone


def cut(backbone: Backbone | Stack, stages: int | str) -> tuple[nn.Module | None, nn.Module]:
    """The trunk below the last `stages` stages, and the top, which shares the backbone's weights.

    The cut falls where a single tensor carries everything onwards. With no frozen layer before
    such a place there is no trunk, and the top is the backbone.
    """
    if isinstance(stages, str):
        return None, backbone
    if stages == 0:
        return frozen(backbone), nn.Identity()
    if isinstance(backbone, Stack):
        below, above = list(backbone.stages)[:-stages], list(backbone.stages)[-stages:]
        return nn.Sequential(*below) if below else None, nn.Sequential(*above, backbone.top)
    if not (nodes := _trace(backbone)):
        return None, backbone
    training = {id(weight) for stage in backbone.top_stages(stages) for weight in stage}
    names = [f"{name}." for name, weight in backbone.named_parameters() if id(weight) in training]
    place = {node: index for index, node in enumerate(nodes)}
    waist = reach = 0
    for index, node in enumerate(nodes):
        if node.op in ("call_module", "get_attr") and any(
            name.startswith(f"{node.target}.") for name in names
        ):
            break
        if reach <= index and node.users:
            waist = index
        reach = max([reach, *(place[user] for user in node.users)])
    if waist <= 1:
        return None, backbone
    return _folded(_part(backbone, nodes[: waist + 1])), _part(backbone, nodes[waist:])


@torch.no_grad()
def trunk_values(backbone: Backbone | Stack, stages: int | str, frames: int, size_px: int) -> float:
    """How many values the trunk gives for each frame."""
    if (trunk := cut(backbone, stages)[0]) is None:
        return 0
    if backbone.whole_clips:
        return trunk(torch.zeros(1, frames, 3, size_px, size_px)).numel() / frames
    return trunk(torch.zeros(1, 3, size_px, size_px)).numel()
