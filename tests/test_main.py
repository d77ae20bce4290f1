"""The entry point of `vd`: its version, its errors, and secrets in its outputs."""

import subprocess
import sys

import psutil
import pytest
import torch

from tests.cameras import FPS, web_server, write_video
from vdlib import __version__
from vdlib.cli.main import main


def run_main(*arguments):
    with pytest.raises(SystemExit) as caught:
        main(list(map(str, arguments)))
    return caught.value.code


def test_version_is_printed(capsys):
    assert run_main("--version") == 0
    assert capsys.readouterr().out == f"vdlib {__version__}\n"


def raise_gpu_error():
    raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2.00 GiB")


@pytest.mark.parametrize(
    "allocate", [lambda: bytearray(1 << 60), lambda: torch.empty(1 << 58), raise_gpu_error]
)
def test_running_out_of_memory_is_a_one_line_error(monkeypatch, allocate):
    monkeypatch.setattr("vdlib.cli.main.app", lambda *_, **__: allocate())
    message = run_main("scan")
    assert message.startswith("Error: ") and "out of memory" in message and "\n" not in message


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot change its command line")
def test_secrets_are_absent_from_the_process_list_and_from_tracebacks():
    script = (
        "import sys, vdlib.cli.main as cli\n"
        "def fail(*_, **__):\n"
        "    print('started', flush=True)\n"
        "    sys.stdin.read()\n"
        "    raise RuntimeError(sys.argv[2])\n"
        "cli.app = fail\n"
        "cli.main()"
    )
    url = "rtsp://admin:{0}@127.0.0.1/door?sid={0}"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-c", script, "scan", url.format("hunter2")]
    with psutil.Popen(command, text=True, **pipes) as process:
        process.stdout.readline()
        command_line = " ".join(process.cmdline()).strip()
        _, stderr = process.communicate()
    assert command_line == f"vd scan {url.format('***')}"
    assert f"RuntimeError: {url.format('***')}" in stderr and "hunter2" not in stderr


def test_no_output_of_a_scan_contains_a_secret(tmp_path, monkeypatch, capfd):
    path_token, output_directory = "9f8e7d6c5b4a", tmp_path / "output"
    secrets = ["hunter2", "sessionvalue", "variablevalue", path_token]
    write_video(tmp_path / f"{path_token}.mp4", range(2 * FPS))
    write_video(tmp_path / "variablevalue.mp4", range(100, 100 + 2 * FPS))
    monkeypatch.setenv("VD_NAME", "variablevalue")
    output_directory.mkdir()
    with web_server(tmp_path) as server:
        server.login = "admin:hunter2"
        names = [
            f"{path_token}.mp4?sid=sessionvalue",
            "${VD_NAME}.mp4",
            f"{path_token}/${{VD_NAME}}",
        ]
        sources = [f"http://{server.login}@{server.host}/{name}" for name in names]
        outputs = {"csv": "a.csv", "report": "a.html", "clips": "clips", "subtitles": "subtitles"}
        options = [f"--{name}={output_directory / path}" for name, path in outputs.items()]
        assert run_main("scan", *sources, *options, "--no-resume", "--threshold=0.0001") == 1
    paths = [path for path in output_directory.rglob("*") if path.is_file()]
    assert {path.suffix for path in paths} == {
        ".clips",
        ".csv",
        ".html",
        ".mp4",
        ".sources",
        ".srt",
    }
    text = f"{capfd.readouterr()} {paths} {[path.read_bytes() for path in paths]}"
    assert "${VD_NAME}.mp4" in text
    assert [secret for secret in secrets if secret in text] == []
