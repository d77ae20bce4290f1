"""Downloads of pretrained weights from a mock hub on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
from huggingface_hub import constants, file_download, try_to_load_from_cache
from safetensors.torch import save

from vdlib.errors import InputError
from vdlib.models.backbone import pretrained_backbone
from vdlib.params import BackboneParams

PARAMS = BackboneParams(name="test_resnet.r160_in1k", size_px=32)


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(self.server.body).hexdigest())
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()

    def do_GET(self):
        server = self.server
        server.download_count += 1
        if server.failure == "forbidden":
            self.send_error(403)
            return
        self.do_HEAD()
        self.wfile.write(server.body[:1000] if server.failure else server.body)
        if server.failure == "timeout":
            self.rfile.read()  # until the client disconnects

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.weights = timm.create_model(PARAMS.name).state_dict()
        server.body, server.failure, server.download_count = save(server.weights), None, 0
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def assert_loads_served_weights(hub):
    assert torch.equal(
        pretrained_backbone(PARAMS).net.layer1[0].conv1.weight, hub.weights["layer1.0.conv1.weight"]
    )


@pytest.mark.parametrize("failure", ["disconnect", "timeout", "forbidden"])
def test_failed_download_is_an_input_error_and_the_next_call_recovers(hub, monkeypatch, failure):
    hub.failure = failure
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05 if failure == "timeout" else 60)
        with pytest.raises(InputError, match=r"cannot load the weights of test_resnet.*again"):
            pretrained_backbone(PARAMS)
    hub.failure = None
    assert_loads_served_weights(hub)


@pytest.mark.parametrize("size_bytes", [0, 100, 100_000])
def test_truncated_cached_file_is_downloaded_again_once(hub, size_bytes):
    pretrained_backbone(PARAMS)
    path = Path(try_to_load_from_cache(f"timm/{PARAMS.name}", "model.safetensors"))
    path.write_bytes(hub.body[:size_bytes])
    hub.failure = "disconnect"
    with pytest.raises(InputError, match="cannot load the weights"):
        pretrained_backbone(PARAMS)
    hub.failure, hub.download_count = None, 0
    assert_loads_served_weights(hub)
    assert_loads_served_weights(hub)
    assert hub.download_count == 1


def test_allocation_failure_is_not_reported_as_a_failed_download(hub, monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: torch.empty(2**55))
    with pytest.raises(RuntimeError, match="DefaultCPUAllocator"):
        pretrained_backbone(PARAMS)
