"""Ways to measure a piece of work: its time, its arithmetic and its memory."""

import os
import platform
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from vdlib.runtime import Runtime


def processor_name(runtime: Runtime) -> str:
    if runtime.cuda:
        return torch.cuda.get_device_name()
    # On Linux, platform.processor() gives no more than the architecture.
    if (info := Path("/proc/cpuinfo")).exists():
        for line in info.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def clock_ms(runtime: Runtime) -> float:
    """The time once the device has finished all that it was given."""
    if runtime.cuda:
        torch.cuda.synchronize()
    return 1000 * perf_counter()


def median_ms(work: Callable[[], object], repeats: int, runtime: Runtime) -> float:
    """The median time of `repeats` calls, after one that warms up."""
    times_ms = []
    for _ in range(1 + repeats):
        start_ms = clock_ms(runtime)
        work()
        times_ms.append(clock_ms(runtime) - start_ms)
    return median(times_ms[1:])


def count_flops[T](work: Callable[[], T], recurrent: bool = True) -> tuple[T, int]:
    """What `work` returns, and twice the multiply-adds of its convolutions and matrix products.

    The counter sees nothing inside fused kernels, so they are switched off. That of recurrent
    layers takes fast convolutions with it, and stays on for work that is not `recurrent`.
    """
    backends: Any = torch.backends
    before = backends.mha.get_fastpath_enabled(), backends.mkldnn.enabled, backends.cudnn.enabled

    def switch(transformer: bool, mkldnn: bool, cudnn: bool) -> None:
        backends.mha.set_fastpath_enabled(transformer)
        backends.mkldnn.enabled, backends.cudnn.enabled = mkldnn, cudnn

    switch(False, not recurrent, not recurrent)
    try:
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as count:
            return work(), count.get_total_flops()
    finally:
        switch(*before)


def peak_bytes(work: Callable[[], object], runtime: Runtime) -> int:
    """The most that the tensors made by `work` hold on the device at one time.

    The process's own size would not do: it keeps what it frees, so it remembers earlier work.
    """
    if runtime.cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs an error on finding no GPU
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work()
    events = profile.kineto_results.events()
    changes = [event for event in events if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in changes), initial=0))
