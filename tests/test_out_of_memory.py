"""Allocation failures are raised by the libraries themselves, so a reworded message is noticed."""

import os
import signal
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper

from tests.study import ROOT
from vdlib.errors import InputError, describe_out_of_memory
from vdlib.models.own import blaming
from vdlib.parallel import in_processes

EXCESSIVE_LENGTH = 2**55


def allocate_in_onnx_runtime(use_arena):
    graph = helper.make_graph(
        [helper.make_node("ConstantOfShape", ["shape"], ["zeros"])],
        "allocate",
        [helper.make_tensor_value_info("shape", TensorProto.INT64, [1])],
        [helper.make_tensor_value_info("zeros", TensorProto.FLOAT, [None])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = use_arena
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session.run(None, {"shape": np.array([EXCESSIVE_LENGTH])})


def capture_error(function):
    try:
        function()
    except Exception as error:
        return error
    pytest.fail("no exception was raised")


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: np.empty(EXCESSIVE_LENGTH),
        lambda: torch.empty(EXCESSIVE_LENGTH),
        lambda: allocate_in_onnx_runtime(use_arena=True),
        lambda: allocate_in_onnx_runtime(use_arena=False),
    ],
    ids=["numpy", "torch", "onnx_arena", "onnx"],
)
def test_allocation_failure_is_described_even_when_wrapped(allocate):
    error = capture_error(allocate)
    message = describe_out_of_memory(error)
    assert message.startswith("out of memory") and "\n" not in message
    wrapper = InputError("model.safetensors is damaged")
    wrapper.__cause__ = error
    assert describe_out_of_memory(wrapper) == message


def test_allocation_failure_in_a_users_network_reaches_the_trainer(tmp_path):
    with pytest.raises(torch.OutOfMemoryError), blaming(tmp_path / "network.py"):
        raise torch.OutOfMemoryError


def test_stage_exits_with_one_line_and_no_traceback():
    code = "import stages; stages.run(lambda params: bytearray(2**55))"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: out of memory") and result.stderr.count("\n") == 1


def test_gpu_allocation_failure_names_the_gpu():
    assert "GPU is out of memory" in describe_out_of_memory(torch.OutOfMemoryError())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "is_described"), [("SIGKILL", True), ("SIGTERM", False)])
def test_only_a_worker_ended_by_sigkill_is_described(name, is_described):
    jobs = [(getattr(signal, name),)]
    error = capture_error(lambda: list(in_processes(lambda n: os.kill(os.getpid(), n), jobs, 2)))
    assert (describe_out_of_memory(error) is not None) == is_described


@pytest.mark.parametrize(
    "error",
    [RuntimeError("size mismatch"), InputError("std::bad_alloc.mp4"), FileNotFoundError(2, "x")],
)
def test_other_errors_are_not_described(error):
    assert describe_out_of_memory(error) is None
