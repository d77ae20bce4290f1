"""A Ray cluster of two nodes on loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

from vdlib.cluster import RAY_ENV

# Ray reads the token once in a process, so all of this process's clusters share one.
_CALLER_ENV = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
_NODE_ENV = {
    "RAY_health_check_initial_delay_ms": "0",  # a killed node is missed in 1 s, not 20
    "RAY_health_check_period_ms": "200",
    "RAY_memory_monitor_refresh_ms": "0",  # other tests' memory must not get workers killed
    "RAY_enable_metrics_collection": "0",
}
# `ray start`, less the process that asks cloud metadata addresses. Options come on stdin, so that
# both nodes import at once; its end means that the tests were killed.
_START = """
import os, signal, sys
from ray._private import ray_constants, services
from ray._private.node import Node
from ray.scripts.scripts import start
Node.start_api_server = lambda *_, **__: None
ray_constants.ENABLE_RAY_CLUSTER = True  # to join, yet with no IP found by a route to 8.8.8.8
services.get_node_ip_address = lambda *_: "127.0.0.1"
start.main(input().split("\\t"), standalone_mode=False)
open(sys.argv[1], "w").close()
sys.stdin.read()
os.killpg(0, signal.SIGKILL)
"""
_OPTIONS = [
    "--node-ip-address=127.0.0.1",
    "--num-cpus=1",
    "--object-store-memory=80000000",
    "--min-worker-port=0",
    "--max-worker-port=0",
    "--dashboard-agent-listen-port=0",
    "--include-log-monitor=false",
    "--disable-usage-stats",
]


def wait_for(condition, what, timeout_s=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def _family(node):
    if node.poll() is not None:
        return []
    parent = psutil.Process(node.pid)
    return [parent, *parent.children(recursive=True)]


def _kill(node):
    for process in _family(node):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    node.communicate()


@dataclass
class Nodes:
    address: str
    head: subprocess.Popen
    second: subprocess.Popen

    def processes(self):
        return _family(self.head) + _family(self.second)

    def busy_workers(self):
        """The processes in the middle of a job, whose name Ray puts in their title."""
        busy = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                title = "".join(process.cmdline()[:1])
                if title.startswith("ray::") and "vdlib_job" in title:
                    busy.append(process)
        return busy

    def kill_worker(self):
        """Wait for a worker to be in the middle of a job, SIGKILL it and return its id."""
        worker = wait_for(self.busy_workers, "a job to start")[0]
        worker.kill()
        return worker.pid

    def kill_node(self):
        """SIGKILL every process of the second node."""
        if self.second.poll() is None:
            _kill(self.second)


@contextmanager
def two_nodes(tmp_path, gpus=0):
    """A head and a second node with one CPU each; the second declares `gpus` that it lacks.

    Meanwhile the cluster's token is in `os.environ`, for subprocesses to inherit.
    """
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _CALLER_ENV))
        # A socket's path holds 107 bytes, too few for one under tmp_path.
        temp = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        env = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "CUDA_VISIBLE"))}
        nodes = {}
        for name in ("head", "second"):
            nodes[name] = node = subprocess.Popen(
                [sys.executable, "-c", _START, temp / name],
                cwd=tmp_path,
                env=env | RAY_ENV | _CALLER_ENV | _NODE_ENV,
                stdin=subprocess.PIPE,
                stdout=stack.enter_context((tmp_path / f"{name}.log").open("w")),
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
            stack.callback(lambda node=node: node.poll() is None and _kill(node))

        def start(name, *options):
            node, options = nodes[name], [*_OPTIONS, f"--temp-dir={temp}", *options]
            print(*options, sep="\t", file=node.stdin, flush=True)
            wait_for(lambda: (temp / name).exists() or node.poll() is not None, f"the {name} node")
            assert node.poll() is None, (tmp_path / f"{name}.log").read_text()

        start(
            "head",
            "--head",
            "--port=0",
            "--num-gpus=0",
            "--include-dashboard=false",
            "--no-monitor",
        )
        address = (temp / "ray_current_cluster").read_text().strip()
        start("second", f"--address={address}", f"--num-gpus={gpus}")
        yield Nodes(address, **nodes)
