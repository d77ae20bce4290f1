"""Jobs on two Ray nodes. The tests share one cluster, and the last takes a node from it."""

import errno
import ipaddress
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

import vdlib
from tests.nodes import two_nodes, wait_for
from vdlib import cluster
from vdlib.cluster import cores_each, in_cluster, wants_gpus
from vdlib.errors import InputError, VideoError

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the extra: ray")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with two_nodes(tmp_path_factory.mktemp("nodes"), gpus=2) as started:
        handler, hook = signal.getsignal(signal.SIGTERM), sys.excepthook
        yield started
        if ray := sys.modules.get("ray"):
            ray.shutdown()
        signal.signal(signal.SIGTERM, handler)
        sys.excepthook = hook


def meet(folder, number, count):
    """Returns only once `count` jobs have started, with where it ran."""
    (folder / str(number)).touch()
    wait_for(lambda: len(list(folder.iterdir())) >= count, "the other jobs")
    node = sys.modules["ray"].get_runtime_context().get_node_id()
    return node, os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]


def stall_until(path):
    path.with_name(f"started-{os.getpid()}").touch()
    wait_for(path.exists, path)
    return os.getpid()


def run_script(code, folder, *args):
    command = [sys.executable, "-c", code, *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("address", ["", "head", "head:", "head:99999", "ray://127.0.0.1:10001"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT, auto or local"):
        wants_gpus(address, "auto")


def test_without_ray_the_extra_is_named(nodes, monkeypatch):
    monkeypatch.setattr(cluster, "_joined", [])
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r'pip install "\.\[ray\]"'):
        wants_gpus(nodes.address, "auto")


def test_an_address_where_nothing_listens_is_refused(nodes, monkeypatch):
    monkeypatch.setattr(cluster, "_joined", [])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Cannot use the cluster {address}: .*refused"):
            wants_gpus(address, "auto")


def test_jobs_are_drawn_lazily_and_results_come_in_order(nodes):
    drawn = itertools.count()
    with closing(in_cluster(nodes.address, pow, ((n, 2) for n in drawn))) as squares:
        assert list(itertools.islice(squares, 20)) == [n * n for n in range(20)]
    assert next(drawn) <= 20 + 2 * 64
    assert list(in_cluster(nodes.address, pow, [])) == []


def test_a_slow_job_leaves_the_other_node_working_in_one_process_without_gpus(nodes, tmp_path):
    jobs = [(tmp_path, n, 1 if n else 12) for n in range(12)]
    slow, *others = in_cluster(nodes.address, meet, jobs)
    assert {gpus for _, _, gpus in [slow, *others]} == {""}
    assert slow[0] != others[-1][0]
    assert len(set(others)) <= 2


def test_each_gpu_keeps_its_own_process(nodes, tmp_path):
    assert wants_gpus(nodes.address, "auto")
    places = set(in_cluster(nodes.address, meet, [(tmp_path, n, 2) for n in range(8)], gpu=True))
    assert sorted(gpus for _, _, gpus in places) == ["0", "1"]
    assert len({process for _, process, _ in places}) == 2


def test_a_job_runs_in_the_callers_folder_with_telemetry_off(nodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("note").write_text("here")
    assert list(in_cluster(nodes.address, Path.read_text, [(Path("note"),)])) == ["here"]
    names = [("HF_HUB_DISABLE_TELEMETRY",), ("ORT_DISABLE_TELEMETRY",), ("GOMP_SPINCOUNT",)]
    assert list(in_cluster(nodes.address, os.getenv, names)) == ["1", "1", "1000"]


def test_arrays_come_back_writable(nodes):
    (array,) = in_cluster(nodes.address, np.ones, [(100_000,)])
    array += 1
    assert array.sum() == 200_000


def test_an_exception_comes_back_as_itself_in_its_turn_and_is_not_retried(nodes, tmp_path):
    def read(bad):
        if bad:
            with (tmp_path / "runs").open("a") as runs:
                runs.write("x")
            raise VideoError("a.mp4: no frames", "no frames")
        return "fine"

    results = in_cluster(nodes.address, read, [(False,), (True,)])
    assert next(results) == "fine"
    with pytest.raises(VideoError) as caught:
        next(results)
    assert type(caught.value) is VideoError
    assert (str(caught.value), caught.value.cause) == ("a.mp4: no frames", "no frames")
    assert (tmp_path / "runs").read_text() == "x"
    with pytest.raises(FileNotFoundError) as missing:
        list(in_cluster(nodes.address, open, [(str(tmp_path / "no"),)]))
    assert (missing.value.errno, missing.value.filename) == (errno.ENOENT, str(tmp_path / "no"))


def test_a_node_without_the_folder_or_with_other_source_is_named(nodes, tmp_path, monkeypatch):
    node = f"The node {socket.gethostname()}"
    with monkeypatch.context() as patch, pytest.raises(InputError, match=f"{node} cannot open"):
        patch.setattr(Path, "cwd", lambda: tmp_path / "unshared")
        list(in_cluster(nodes.address, abs, [(1,)]))
    monkeypatch.setattr(cluster, "sources_digest", lambda _: "edited")
    with pytest.raises(InputError, match=f"{node} has other vdlib source"):
        list(in_cluster(nodes.address, abs, [(1,)]))


def test_closing_cancels_the_jobs_that_run(nodes, tmp_path):
    results = in_cluster(nodes.address, stall_until, [(tmp_path,), *[(tmp_path / "never",)] * 3])
    next(results)
    wait_for(lambda: list(tmp_path.glob("started-*")), "a job to start")
    results.close()
    wait_for(lambda: not nodes.busy_workers(), "the jobs to stop", timeout_s=60)


def test_every_listening_socket_is_on_loopback(nodes):
    assert wants_gpus(nodes.address, "auto")
    hosts = []
    for process in nodes.processes():
        with suppress(psutil.NoSuchProcess):
            hosts += [own.laddr.ip for own in process.net_connections() if not own.raddr]
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)


@pytest.mark.parametrize("gpu", [False, True])
def test_a_killed_workers_job_is_done_again(nodes, tmp_path, gpu, capfd):
    with ThreadPoolExecutor() as pool:
        jobs = [(tmp_path / "go",)]
        results = pool.submit(list, in_cluster(nodes.address, stall_until, jobs, gpu))
        wait_for(lambda: list(tmp_path.glob("started-*")), "the job to start")
        killed = nodes.kill_worker()
        (tmp_path / "go").touch()
        assert results.result() != [killed]
    assert (tmp_path / f"started-{killed}").exists()
    assert capfd.readouterr() == ("", "")


def test_a_job_that_kills_every_worker_is_given_up(nodes, monkeypatch):
    monkeypatch.setattr(cluster, "ATTEMPTS", 2)
    with pytest.raises(InputError, match="died 2 times while running job 1"):
        list(in_cluster(nodes.address, os._exit, [(1,)]))


def test_a_studys_own_vdlib_is_imported_and_nothing_is_printed(nodes, tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cluster.__file__).parent, tmp_path / "copy" / "vdlib", ignore=ignore)
    code = """
import json, sys
sys.path.insert(0, "copy")
from vdlib.cluster import in_cluster
def job():
    print("chatter"), print("chatter", file=sys.stderr)
    return sys.modules["vdlib"].__file__
print(json.dumps([*in_cluster(sys.argv[1], job, [()]), "torch" in sys.modules]))
"""
    done = run_script(code, tmp_path, nodes.address)
    assert done.stderr == ""
    assert json.loads(done.stdout) == [str(tmp_path / "copy" / "vdlib" / "__init__.py"), False]


def test_a_scan_on_the_nodes_is_the_scan_here_though_a_worker_is_killed(nodes, tmp_path):
    # Here, since every worker imports this module, and these import torch.
    from tests.awkward_videos import packet_spans
    from tests.study import small_params
    from tests.test_explain import save_untrained
    from tests.test_indexed import KINDS, film

    model, folder = save_untrained("gru", small_params(), tmp_path, weights=True), tmp_path / "day"
    folder.mkdir()
    data = bytearray(film(folder / "long.mp4", *KINDS["closed.mp4"], frames=3200).read_bytes())
    for start, size in packet_spans(bytes(data))[3100:3104]:
        data[start : start + size] = bytes(size)
    (folder / "damaged.mp4").write_bytes(data)
    film(folder / "short.avi", "mpeg4", {}, frames=60)
    (folder / "text.mp4").write_text("no video")
    expected = vdlib.load_detector(model, device="cpu").scan_all(folder)
    there = vdlib.load_detector(model, device="cpu", cluster=nodes.address)
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(nodes.kill_worker)
        assert there.scan_all(folder) == expected and killed.result()
    assert [bool(scan.problems) for scan in expected] == [True, False, False, True]
    stamps = iter([(folder / "short.avi", 1)])  # as if the nodes had another file there
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="avi that this"):
        patch.setattr("vdlib.detector.tasks._size", lambda _: next(stamps))
        there.scan(folder / "short.avi")
    assert len({moment.score for moment in expected[1].moments}) > 100


def test_a_job_gets_the_cores_that_no_other_needs(nodes):
    assert cores_each(nodes.address, 1, gpu=False) == cores_each(nodes.address, 9, gpu=True) == 1
    with pytest.raises(InputError, match="No living node"):
        list(in_cluster(nodes.address, abs, [(1,)], cores=3))


def test_a_dead_nodes_job_is_done_again_and_its_gpus_are_missed(nodes, tmp_path, capfd):
    with ThreadPoolExecutor() as pool:
        results = pool.submit(
            list, in_cluster(nodes.address, stall_until, [(tmp_path / "go",)] * 2)
        )
        wait_for(lambda: len(list(tmp_path.glob("started-*"))) == 2, "both jobs to start")
        nodes.kill_node()
        (tmp_path / "go").touch()
        assert len(results.result()) == 2
    with pytest.raises(InputError, match=r"No living node .* has a GPU"):
        list(in_cluster(nodes.address, abs, [(1,)], gpu=True))
    assert not wants_gpus(nodes.address, "auto")
    assert capfd.readouterr() == ("", "")
