"""The device and precision that networks run with, and torch set up for them."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import joblib
import torch
from torch import Tensor

from vdlib.errors import InputError
from vdlib.parallel import worker_count
from vdlib.params import RuntimeParams
from vdlib.progress import say

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


@dataclass(frozen=True)
class Runtime:
    """Where backbones run. Heads are too small to gain from 16 bits, and stay in fp32."""

    device: torch.device
    precision: str
    workers: int

    def __str__(self) -> str:
        workers = f"{self.workers} worker{'s' * (self.workers > 1)}"
        name = torch.cuda.get_device_name() if self.cuda else workers
        return f"device: {self.device.type} ({name}), precision: {self.precision}"

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def loaders(self) -> int:
        """Threads that prepare input. More than four only queue for a GPU."""
        return min(self.workers, 4) if self.cuda else self.workers

    @property
    def frames_at_once(self) -> int:
        """The most frames to take through a backbone together, which bounds memory."""
        return 256 if self.cuda else 64

    def to_fp32(self) -> Self:
        """Return this runtime in the precision in which a finished model is scored."""
        return replace(self, precision="fp32")

    def send(self, values: Tensor) -> Tensor:
        """Start copying to the device from pinned memory, without waiting for it."""
        return values.pin_memory().to(self.device, non_blocking=True) if self.cuda else values

    def autocast(self) -> torch.autocast:
        """The context in which a backbone runs."""
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, _DTYPES[self.precision] if mixed else None, mixed)


def on_rows(network: Callable[[Tensor], Tensor], rows: Tensor, runtime: Runtime) -> Tensor:
    """Apply part of a backbone in the run's precision."""
    with runtime.autocast():
        return network(rows).float()


def _keep_freed_memory() -> None:
    """By default glibc unmaps every large tensor, and page faults then cost more than the sums."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        # The arenas that threads would get are unmapped whatever the two settings above say.
        mallopt(_M_ARENA_MAX, 1)


def precision_of(params: RuntimeParams, cuda: bool, scoring: bool) -> str:
    if scoring:
        return "fp32"  # rounding to 16 bits can move a score across the threshold
    if params.precision != "auto":
        return params.precision
    if cuda:
        return "fp16"  # as fast as bf16, three bits finer, and on every card
    # Without these instructions, bf16 is far slower than fp32.
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def start_runtime(params: RuntimeParams, scoring: bool = False) -> Runtime:
    """As `quiet_runtime`, and say what was chosen."""
    say(str(runtime := quiet_runtime(params, scoring)))
    return runtime


def quiet_runtime(params: RuntimeParams, scoring: bool) -> Runtime:
    """Resolve `auto`, and make this process's torch fast and repeatable.

    `scoring` is for a finished model, whose scores have to be the same wherever it runs.
    """
    cuda = params.device != "cpu" and torch.cuda.is_available()
    if params.device == "cuda" and not cuda:
        raise InputError(
            f"runtime.device = 'cuda', but torch {torch.__version__} finds no CUDA device. "
            "Set it to 'auto' or 'cpu', or install a CUDA build of torch (docs/install.md)."
        )
    precision = precision_of(params, cuda, scoring)
    if precision == "fp16" and not cuda:
        raise InputError(
            "runtime.precision = 'fp16': on a CPU it should be 'auto', 'fp32' or 'bf16'"
        )
    if cuda:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        # TF32 has fp16's mantissa, and would apply to heads and to motion estimation.
        torch.backends.cudnn.allow_tf32 = False
        # On CUDA the Transformer's inference fast path approximates GELU with tanh.
        torch.backends.mha.set_fastpath_enabled(False)
    _keep_freed_memory()
    # Not `workers`: the thread count decides the order of a gradient's sums, and so the result.
    torch.set_num_threads(min(joblib.cpu_count(), torch.get_num_threads()))
    return Runtime(torch.device("cuda" if cuda else "cpu"), precision, worker_count(params))


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch from splitting an operation over the cores, for work that is split already."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
