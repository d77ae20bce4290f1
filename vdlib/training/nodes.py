"""Jobs that run a network, on a cluster."""

from collections.abc import Callable, Sequence
from typing import Any

from vdlib.cluster import cores_each, in_cluster, wants_gpus
from vdlib.params import RuntimeParams
from vdlib.progress import progress, say
from vdlib.runtime import precision_of


def on_nodes[T](
    function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], params: RuntimeParams, label: str
) -> list[T]:
    """`function(*job, its runtime's settings)` for each job, on a GPU or a share of the cores."""
    assert params.cluster
    gpu = wants_gpus(params.cluster, params.device)
    cores = cores_each(params.cluster, len(jobs), gpu)
    # Settled here, since nodes with other processors would each choose their own.
    precision = precision_of(params, gpu, scoring=False)
    own = params.model_copy(update={"workers": cores, "precision": precision, "cluster": None})
    say(f"{label}: {len(jobs)} jobs on the cluster's {'GPUs' if gpu else 'cores'}, in {precision}")
    done = in_cluster(params.cluster, function, [(*job, own) for job in jobs], gpu, cores)
    return list(progress(done, label, "job", len(jobs)))
