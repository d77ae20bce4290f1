"""Independent jobs spread over a Ray cluster's cores or GPUs. The only importer of ray."""

import logging
import os
import pickle
import re
import secrets
import socket
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from vdlib.digest import sources_digest
from vdlib.errors import InputError

ATTEMPTS = 4
RAY_ENV = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On Linux too: keeps to loopback, where Ray would find its own IP by a route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run` the folder is uploaded
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # cancelled jobs
}
_JOIN_ENV = {  # Ray's own patience is minutes, with a warning every few seconds
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": "4",
    "GCS_SERVER_REQUEST_TIMEOUT_SECONDS": "5",
}
_JOB_ENV = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "GOMP_SPINCOUNT": "1000"}
_LIBRARIES = ("av", "pillow", "timm", "torch")
_RESULTS_PER_SLOT = 64  # held behind a slow job, which bounds memory
_joined: list[str] = []


def _connect(address: str) -> Any:
    """The ray module, connected."""
    named = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", address)
    if address not in ("auto", "local") and not (named and 0 < int(named[2]) < 65536):
        raise InputError(f"A cluster's address is HOST:PORT, auto or local, not {address!r}.")
    if _joined and sys.modules["ray"].is_initialized():
        if _joined != [address]:
            raise InputError(f"Cannot use the cluster {address}: this process uses {_joined[0]}.")
        return sys.modules["ray"]
    # With a token of its own, a private Ray leaves none in the home folder.
    private = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    os.environ.update((private if address == "local" else _JOIN_ENV) | dict(os.environ) | RAY_ENV)
    try:
        import ray
        from ray._private import node, ray_constants, services, worker
    except ImportError:
        raise InputError('A cluster needs Ray. Install the extra: pip install ".[ray]"') from None
    ray_constants.ENABLE_RAY_CLUSTER = False  # in case ray was imported before RAY_ENV was set
    worker._worker_logs_enabled = False  # a node's death is otherwise told on stdout
    # Even with the dashboard and usage reports off, this process asks cloud metadata addresses.
    node.Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign, unused-ignore]
    try:
        if head := services.canonicalize_bootstrap_address(address):
            host, _, port = head.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
        ray.init(head or "local", log_to_driver=False, logging_level=logging.CRITICAL)
    except (OSError, RuntimeError, ValueError) as error:
        ray.shutdown()
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        advice = " Check that its head runs and that this machine has joined it with `ray start`."
        raise InputError(
            f"Cannot use the cluster {address}: {cause}.{advice * (address != 'local')}"
        ) from None
    _joined[:] = [address]
    return ray


def _remote_code(ray: Any, cores: int) -> tuple[Any, Any]:
    """The task and the actor. Nested, so they travel by value and can choose which vdlib loads."""
    folder, home = str(Path.cwd()), str(Path(__file__).parent.parent)
    sources = sources_digest("**/*.py")

    def libraries() -> str:
        """Those that decide pixels and scores. torch's builds for CPUs and GPUs are alike."""
        return ", ".join(f"{name} {version(name).partition('+')[0]}" for name in _LIBRARIES)

    ours = libraries()

    def vdlib_job(call: bytes, gpu: bool = False) -> bytes:
        from ray.cloudpickle import dumps

        os.environ.update(_JOB_ENV if gpu else _JOB_ENV | {"CUDA_VISIBLE_DEVICES": ""})
        if sys.path[0] != home:
            sys.path.insert(0, home)
        try:
            os.chdir(folder)
            from vdlib import digest

            same = digest.sources_digest("**/*.py") == sources
            fault = "" if same else f"has other vdlib source than {home}"
            if (theirs := libraries()) != ours:
                fault = f"has {theirs}, and this machine {ours}"
        except OSError as error:
            fault = f"cannot open {error.filename} ({error.strerror})"
        except ImportError:
            fault = f"has no vdlib, in {home} or installed"
        if fault:
            return dumps(("refused", f"The node {socket.gethostname()} {fault}.", ""))
        try:
            function, job = pickle.loads(call)
            return dumps(("returned", function(*job), ""))  # as bytes, or arrays come read-only
        except Exception as error:
            return dumps(("raised", error, traceback.format_exc()))

    class Gpu:
        """Keeps one GPU for life. A task's worker may be given another after CUDA has started."""

        def vdlib_job(self, call: bytes) -> bytes:
            return vdlib_job(call, gpu=True)

    spread = {"scheduling_strategy": "SPREAD"}
    fresh = {"env_vars": {"VDLIB_GPU_WORKER": "1"}}  # never a process that has seen no GPU
    return (
        ray.remote(num_cpus=cores, max_retries=0, name="vdlib_job", **spread)(vdlib_job),
        ray.remote(num_cpus=0, num_gpus=1, runtime_env=fresh, **spread)(Gpu),
    )


def _result(outcome: bytes) -> Any:
    kind, value, trace = pickle.loads(outcome)
    if kind == "refused":
        raise InputError(f"{value} Nodes must share the study's folder and code at the same paths.")
    if kind == "raised":
        raise value from RuntimeError(f"In the worker:\n{trace}")
    return value


def wants_gpus(address: str, device: str) -> bool:
    """Whether jobs for `device` (auto, cpu or cuda) run on the cluster's GPUs."""
    found = _connect(address).cluster_resources().get("GPU", 0) >= 1
    return found if device == "auto" else device == "cuda"


def cores_each(address: str, jobs: int, gpu: bool) -> int:
    """The cores that a job can have: its GPU's share, or as many as leave none of them idle."""
    nodes = [node["Resources"] for node in _connect(address).nodes() if node["Alive"]]
    if gpu:
        shares = [own.get("CPU", 0) // own["GPU"] for own in nodes if own.get("GPU")]
    else:
        shares = [own["CPU"] for own in nodes if own.get("CPU")]
        shares.append(sum(shares) // jobs)
    return max(1, int(min(shares, default=1)))


def in_cluster[T](
    address: str,
    function: Callable[..., T],
    jobs: Iterable[tuple[Any, ...]],
    gpu: bool = False,
    cores: int = 1,
) -> Iterator[T]:
    """Yield `function(*job)` in order, each job on `cores` or on one GPU, drawing jobs lazily.

    A job whose worker dies runs again, so it must be safe to repeat. GPUs are held until the
    generator ends or is closed.
    """
    ray = _connect(address)
    task, actor = _remote_code(ray, cores)
    resource = "GPU" if gpu else "CPU"
    calls = enumerate(ray.cloudpickle.dumps((function, job)) for job in jobs)
    unfinished: dict[int, bytes] = {}
    finished: dict[int, bytes] = {}
    running: dict[Any, tuple[int | None, Any]] = {}  # job and actor; no job while an actor starts
    idle: list[Any] = []
    deaths: Counter[int | None] = Counter()
    turn = 0
    try:
        while True:
            slots = int(ray.cluster_resources().get(resource, 0)) // (1 if gpu else cores)
            room = min(2 * slots, _RESULTS_PER_SLOT * slots - len(finished)) - len(unfinished)
            unfinished.update(islice(calls, max(room, 0)))
            waiting = sorted(unfinished.keys() - {number for number, _ in running.values()})
            for number in waiting[: len(idle) if gpu else None]:
                worker: Any = idle.pop() if gpu else None
                reply = (worker.vdlib_job if gpu else task).remote(unfinished[number])
                running[reply] = number, worker
            while gpu and len(running) + len(idle) < min(slots, len(unfinished)):
                worker = actor.remote()
                running[worker.__ray_ready__.remote()] = None, worker
            if turn in finished:
                yield _result(finished.pop(turn))
                turn += 1
            elif not slots:
                raise InputError(f"No living node of the cluster {address} has a {resource}.")
            elif not unfinished:
                return
            # The timeout lets nodes that join or leave be noticed.
            for reply in ray.wait(list(running), timeout=0 if turn in finished else 1)[0]:
                job, worker = running[reply]
                try:
                    outcome = ray.get(reply)
                except ray.exceptions.RayTaskError as error:  # an exception that cannot be pickled
                    raise error.cause from None
                except ray.exceptions.RayError as error:
                    deaths[job] += 1
                    if deaths[job] >= ATTEMPTS * (max(slots, 1) if job is None else 1):
                        what = "starting" if job is None else f"running job {job + 1}"
                        raise InputError(
                            f"Workers of the cluster {address} died {deaths[job]} times while "
                            f"{what} ({type(error).__name__}). Check the nodes' memory and logs."
                        ) from None
                    if gpu:
                        ray.kill(worker)
                else:
                    idle += [worker] * gpu
                    if job is not None:
                        finished[job] = outcome
                        del unfinished[job]
                del running[reply]
    finally:
        if ray.is_initialized():  # at exit, Ray may be gone before the generator is collected
            for worker in idle:
                ray.kill(worker)
            for reply, (_, worker) in running.items():
                ray.kill(worker) if gpu else ray.cancel(reply, force=True)
