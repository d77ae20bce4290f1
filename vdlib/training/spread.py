"""The part of a backbone that trains, run as fast as its device allows."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from vdlib.models.compiled import FRAMES_TO_COMPILE, Graph
from vdlib.models.lowered import Lowered
from vdlib.models.trunk import traced
from vdlib.runtime import Runtime, on_rows

# A share of the rows is this small, whatever the number of cores, so that all sum alike.
_SHARE_VALUES, _SHARE_ROWS = 700_000, 16


class _OnCores(torch.autograd.Function):
    """Takes each share there and back on one core, and adds up the gradients in order."""

    @staticmethod
    def forward(
        ctx: Any,
        run: Callable[[Tensor], Tensor],
        each: Callable[..., Any],
        shares: Sequence[Tensor],
        again: bool,
        *weights: Tensor,
    ) -> Tensor:
        def there(share: Tensor) -> Tensor:
            with torch.set_grad_enabled(bool(weights) and not again):
                return run(share)

        outputs = list(each(there, shares))
        ctx.state = run, each, shares, again, weights, outputs
        return torch.cat(outputs)

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        (run, each, shares, again, weights, outputs), ctx.state = ctx.state, None

        def back(share: Tensor, output: Tensor, own: Tensor) -> Sequence[Tensor]:
            output = run(share) if again else output
            return torch.autograd.grad(output, weights, own, materialize_grads=True)

        gradients = each(back, shares, outputs, given.split(list(map(len, shares))))
        total = [own.clone() for own in next(gradients)]
        for own in gradients:
            torch._foreach_add_(total, own)
        return None, None, None, None, *total


class Spread:
    """For a CPU, within `one_thread`: a core for each few rows beats splitting every operation.

    `top` must treat each row by itself, and draw nothing at random.
    """

    def __init__(self, top: nn.Module, runtime: Runtime) -> None:
        graph = traced(top)
        self.top, self.runtime, self.lowered = top, runtime, graph and Lowered(graph)
        self.pool = ThreadPoolExecutor(runtime.workers)

    def __call__(self, rows: Tensor) -> Tensor:
        network: Any = self.top
        weights = self.lowered.weights() if self.lowered else list(self.top.parameters())
        if self.lowered:
            network = partial(self.lowered, weights)
        return _OnCores.apply(
            partial(on_rows, network, runtime=self.runtime),
            self.pool.map,
            rows.split(min(_SHARE_ROWS, max(1, _SHARE_VALUES // rows[0].numel()))),
            _is_long(rows, self.runtime),
            *(weight for weight in weights if weight.requires_grad and torch.is_grad_enabled()),
        )


class Whole:
    """For a GPU, and for a backbone that learns its batch's statistics or draws dropout masks."""

    def __init__(self, top: nn.Module, runtime: Runtime, frames: int) -> None:
        """`frames` is the most that one run takes through it."""
        self.top, self.runtime = top, runtime
        self.graph = Graph(top) if runtime.cuda and frames >= FRAMES_TO_COMPILE["training"] else top

    def __call__(self, rows: Tensor) -> Tensor:
        if _is_long(rows, self.runtime) and not any(m.training for m in self.top.modules()):
            chunks = rows.split(max(1, self.runtime.frames_at_once // 4))
            again = partial(checkpoint, on_rows, self.top, use_reentrant=False)
            return torch.cat([again(chunk, self.runtime) for chunk in chunks])
        # Each stage that thaws would be compiled for anew.
        thawed = all(weight.requires_grad for weight in self.top.parameters())
        return on_rows(self.graph if thawed else self.top, rows, self.runtime)


def _is_long(rows: Tensor, runtime: Runtime) -> bool:
    """A long clip's activations are made again on the way back, so that few are held at once."""
    return len(rows) > runtime.frames_at_once * (1 if runtime.cuda else 2)
