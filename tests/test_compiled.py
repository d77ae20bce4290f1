"""The faster ways to run a network, each held to what the network itself gives."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from functorch.compile import make_boxed_func
from torch import fx, nn
from torch._dynamo.backends.common import aot_autograd

from tests.study import DEVICES, small_params
from vdlib.models import compiled as compiling
from vdlib.models.backbone import Backbone, pretrained_backbone
from vdlib.models.cbam import add_cbam
from vdlib.models.compiled import Graph, compiled
from vdlib.models.network import build_backbone
from vdlib.models.plan import plan_of
from vdlib.models.trunk import cut, frozen
from vdlib.params import BackboneParams
from vdlib.runtime import Runtime, on_rows, one_thread, start_runtime
from vdlib.training.spread import Spread, Whole

CPU = Runtime(torch.device("cpu"), "fp32", 1)
B0, RESNET = "efficientnet_b0.ra_in1k", "resnet18.tv_in1k"
MOBILE, VIT = "mobilenetv3_small_100.lamb_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def backbone_of(name, lighting=False):
    return pretrained_backbone(BackboneParams(name=name, size_px=64), lighting)


def pixels(count, side=64):
    torch.manual_seed(0)
    smooth = nn.functional.interpolate(torch.rand(count, 3, 8, 8), side, mode="bilinear")
    return smooth.contiguous(memory_format=torch.channels_last)


def gradients(network, top, rows):
    weights = [weight for weight in top.parameters() if weight.requires_grad]
    with one_thread():
        return torch.autograd.grad(network(rows).square().mean(), weights)


def assert_same_gradients(ours, theirs, share=2e-3):
    scale = max(own.norm() for own in theirs)
    for one, other in zip(ours, theirs, strict=True):
        assert (one - other).norm() <= share * other.norm() + 1e-6 * scale


@pytest.mark.parametrize(("name", "lighting"), [(B0, False), (RESNET, True), (MOBILE, False)])
def test_every_part_of_a_backbone_gives_the_same_in_onnx_runtime(name, lighting):
    backbone, rows = backbone_of(name, lighting), pixels(20)
    whole, trunk, top = (compiled(part, CPU) for part in (backbone, *cut(backbone, 1)))
    assert not any(list(part.parameters()) for part in (whole, trunk, top))  # so none is eager
    for given in (rows, pixels(1, side=97)):
        torch.testing.assert_close(whole(given), backbone(given), atol=2e-4, rtol=1e-3)
    torch.testing.assert_close(top(trunk(rows)), backbone(rows), atol=2e-4, rtol=1e-3)


def test_a_network_with_other_layers_or_in_bf16_stays_as_it_is():
    transformer, network = frozen(backbone_of(VIT)), frozen(backbone_of(B0))
    torch.testing.assert_close(compiled(transformer, CPU)(pixels(2)), transformer(pixels(2)))
    assert compiled(network, replace(CPU, precision="bf16")) is network
    for odd in (
        nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"),
        nn.MaxPool2d(3, 2, 0, 1, False, True),
    ):
        graph = fx.symbolic_trace(nn.Sequential(nn.Conv2d(3, 3, 1), odd))
        assert compiled(graph, CPU) is graph


def test_pictures_in_which_nothing_moves_skip_the_network_and_change_nothing():
    stack = build_backbone(plan_of("motion", small_params()), weights=True)
    fast, seen = compiled(stack, CPU), []
    fast.network.register_forward_pre_hook(lambda _, given: seen.append(len(*given)))
    clip = pixels(1).repeat(8, 1, 1, 1)
    assert not fast(clip[None])[..., :-1].any() and not seen
    clip[1, :, 20:28, 20:28] = 1
    torch.testing.assert_close(fast(clip[None]), stack(clip[None]), atol=2e-3, rtol=1e-3)
    assert seen == [1, 1] and not stack.top.sparing


@pytest.mark.parametrize("name", [B0, MOBILE, VIT])
def test_spread_rows_give_the_backbones_own_gradients(name):
    backbone, rows = backbone_of(name).requires_grad_(True), pixels(18)
    expected = gradients(backbone, backbone, rows)
    assert_same_gradients(gradients(Spread(backbone, CPU), backbone, rows), expected)


@pytest.mark.parametrize("side", [33, 50])
def test_odd_sizes_strides_and_attention_gates_get_their_gradients(side):
    gated = Backbone(BackboneParams(name=RESNET, size_px=side))
    add_cbam(gated.net, 16, 7)
    for backbone in (backbone_of(B0), gated):
        backbone.requires_grad_(True)
        ours, theirs = (
            gradients(own, backbone, pixels(3, side)) for own in (Spread(backbone, CPU), backbone)
        )
        assert_same_gradients(ours, theirs)


def test_the_number_of_cores_changes_no_bit_of_a_gradient_and_frozen_layers_get_none():
    backbone = backbone_of(B0)
    for weight in backbone.top_stages(1)[0]:
        weight.requires_grad_(True)
    trunk, top = cut(backbone, 2)
    rows = trunk(pixels(50))
    one, three = (gradients(Spread(top, replace(CPU, workers=n)), top, rows) for n in (1, 3))
    assert all(map(torch.equal, one, three))
    assert_same_gradients(one, gradients(top, top, rows))


def test_spread_rows_train_in_bf16():
    backbone, bf16 = backbone_of(MOBILE).requires_grad_(True), replace(CPU, precision="bf16")
    ours, exact = (
        torch.cat([own.flatten() for own in gradients(network, backbone, pixels(2))])
        for network in (Spread(backbone, bf16), backbone)
    )
    assert ours.dtype == torch.float32 and 0.5 < torch.cosine_similarity(ours, exact, 0) < 0.99999


def test_a_graph_is_compiled_for_one_shape_and_the_rest_runs_eagerly(monkeypatch):
    shapes, real = [], torch.compile

    def backend(graph, inputs):
        return lambda *given: shapes.append(len(given[-1])) or graph(*given)

    monkeypatch.setattr(
        torch, "compile", lambda net, **options: real(net, backend=backend, **options)
    )
    graph = Graph(nn.Sequential(nn.Tanh()))
    for count in (4, 3, 4):
        torch.testing.assert_close(graph(rows := torch.rand(count, 2)), rows.tanh())
    assert shapes == [4, 4]


def test_where_compiling_fails_the_network_runs_eagerly_and_says_so_once(monkeypatch, capsys):
    def backend(graph, inputs):
        raise RuntimeError("no compiler")

    real = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda net, **options: real(net, backend=backend, **options)
    )
    graph, rows = Graph(nn.Sequential(nn.Sigmoid())), torch.rand(2, 2)
    assert torch.equal(graph(rows), rows.sigmoid()) and torch.equal(graph(rows), rows.sigmoid())
    assert capsys.readouterr().err.count("cannot be compiled") == 1


def test_a_way_back_that_cannot_be_compiled_is_taken_eagerly(monkeypatch):
    def fail(graph, inputs):
        raise RuntimeError("no compiler")

    backend = aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(graph), bw_compiler=fail)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    graph, rows = Graph(nn.Linear(2, 1)), torch.rand(3, 2)
    graph(rows).sum().backward()
    assert graph.failed and torch.allclose(graph.network.weight.grad, rows.sum(dim=0))


@pytest.mark.parametrize("device", DEVICES[1:])
def test_compiled_cuda_graphs_give_the_eager_results(device, monkeypatch):
    monkeypatch.setattr(compiling, "FRAMES_TO_COMPILE", {"inference": 0})
    runtime = start_runtime(small_params(device).runtime)
    backbone, rows = backbone_of(RESNET).to("cuda"), pixels(8).cuda()
    graph, expected = compiled(backbone, runtime), on_rows(backbone, rows, runtime)
    with torch.inference_mode():
        torch.testing.assert_close(on_rows(graph, rows, runtime), expected, atol=0.05, rtol=0.05)
    backbone.requires_grad_(True)
    fast, eager = (Whole(backbone, runtime, frames) for frames in (10**9, 0))
    assert_same_gradients(*(gradients(own, backbone, rows) for own in (fast, eager)), share=0.1)
    assert not (graph.failed or fast.graph.failed)
