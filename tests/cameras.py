"""Cameras on loopback: a real RTSP server with a publisher, and a web server."""

import base64
import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from unittest.mock import patch
from urllib.request import parse_http_list, parse_keqv_list

import av
import numpy as np
from PIL import Image

FPS = 20
DIGEST_CHALLENGE = 'Digest realm="camera", nonce="nonce1", qop="auth, auth-int"'
PASSWORD = "s3c@r3t!x"  # of the signs that trouble an address, mediamtx allows only @


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, limit_s=40):
    until_s = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < until_s, "waited in vain"
        time.sleep(0.02)
    return found


class Scene:
    """A plain picture with a sensor's noise. A test changes its brightness and size."""

    def __init__(self, level=20, size=(48, 64)):
        self.level, self.size, self.frozen = level, size, False
        self.repeats_noise = False

    def pictures(self, stop):
        """At FPS, with their numbers. None come while it is frozen."""
        zero_s = time.monotonic()
        for number in count():
            if stop.wait(max(0, zero_s + number / FPS - time.monotonic())):
                return
            if not self.frozen:
                rng = np.random.default_rng(0 if self.repeats_noise else number)
                columns = rng.permutation(np.resize([-10, 10], self.size[1]))
                noise = np.broadcast_to(columns[:, None], (*self.size, 3))
                yield number, (self.level + noise).clip(0, 255).astype(np.uint8)


def encode(output, pictures, size):
    options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(FPS // 2)}
    stream = output.add_stream("libx264", rate=FPS, options=options)
    stream.cctx.height, stream.cctx.width = size
    stream.cctx.thread_count, stream.cctx.time_base = 1, Fraction(1, FPS)
    for number, picture in pictures:
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts = number
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


def write_video(path, levels, **muxer_options):
    """One uniform frame for each brightness level."""
    frames = enumerate(np.full((48, 64, 3), level, np.uint8) for level in levels)
    with av.open(str(path), "w", container_options=muxer_options) as output:
        encode(output, frames, (48, 64))
    return path


class RtspServer:
    """mediamtx with nothing on but RTSP over TCP. Reading takes the password."""

    def __init__(self, folder, certificate=None):
        self.port, self.settings, self.process = free_port(), folder / "mediamtx.yml", None
        off = "rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"
        settings = dict.fromkeys(off, False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "admin", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(pem := str(folder / "own.pem"))
            settings |= {"rtspEncryption": "strict", "rtspsAddress": settings["rtspAddress"]}
            settings |= {"rtspServerKey": pem, "rtspServerCert": pem}
        self.settings.write_text(json.dumps(settings))

    def address(self, path="door", password=PASSWORD):
        return f"rtsp://admin:{password}@127.0.0.1:{self.port}/{path}"

    def start(self):
        def listening():
            assert self.process.poll() is None, "mediamtx stopped"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        self.process = subprocess.Popen(["mediamtx", self.settings], cwd=self.settings.parent)
        wait_for(listening)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def output(self, path="door"):
        address = f"rtsp://127.0.0.1:{self.port}/{path}"
        return av.open(address, "w", "rtsp", container_options={"rtsp_transport": "tcp"})

    @contextmanager
    def showing(self, scene):
        stop, sent = threading.Event(), threading.Event()

        def pictures():
            for picture in scene.pictures(stop):
                yield picture
                sent.set()

        def publish():
            with suppress(av.FFmpegError), self.output() as output:
                encode(output, pictures(), scene.size)

        thread = threading.Thread(target=publish, daemon=True)
        thread.start()
        try:
            wait_for(sent.is_set)
            yield scene
        finally:
            stop.set()
            thread.join()


class _Handler(SimpleHTTPRequestHandler):
    """Python's plain file server, and under a few names a camera."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, name = self.server, self.path.partition("?")[0][1:]
        server.requests.append(name)
        server.authorizations.append(self.headers["Authorization"])
        with suppress(OSError, av.FFmpegError):
            if server.login and not self.is_authorized():
                self.begin(401, {"WWW-Authenticate": server.challenge, "Content-Length": 0})
            elif server.queued_answers.get(name):
                self.send_answer(*server.queued_answers[name].pop(0))
            elif name in server.scenes:
                play = self.transport_stream if name.endswith(".ts") else self.mjpeg
                play(server.scenes[name])
            elif name in server.answers:
                self.send_answer(*server.answers[name])
            else:
                super().do_GET()

    def is_authorized(self):
        scheme, _, value = self.headers.get("Authorization", "").partition(" ")
        if not self.server.challenge.startswith(f"{scheme} "):
            return False
        if scheme == "Basic":
            return base64.b64decode(value).decode() == self.server.login

        def hash_fields(*fields):
            return hashlib.md5(":".join(fields).encode()).hexdigest()

        fields = parse_keqv_list(parse_http_list(value))
        username, _, password = self.server.login.partition(":")
        nonces = "nonce1", fields["nc"], fields["cnonce"], "auth"
        login_hash = hash_fields(username, "camera", password)
        return fields["response"] == hash_fields(login_hash, *nonces, hash_fields("GET", self.path))

    def send_answer(self, status, headers, body, delay_s=0):
        self.server.stop.wait(delay_s)
        self.begin(status, headers)
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def mjpeg(self, scene):
        self.begin(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        for _, picture in scene.pictures(self.server.stop):
            Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")

    def transport_stream(self, scene):
        self.begin(200, {"Content-Type": "video/mp2t"})
        with av.open(self.wfile, "w", "mpegts", container_options={"flush_packets": "1"}) as output:
            encode(output, scene.pictures(self.server.stop), scene.size)


@contextmanager
def web_server(folder, certificate=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder))
    if certificate:
        certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.scenes, server.answers, server.requests, server.login = {}, {}, [], ""
    server.queued_answers = {}  # by name; each is sent once, before the usual answer
    server.authorizations, server.challenge = [], 'Basic realm="camera"'
    server.stop, server.host = threading.Event(), f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        with patch.dict(os.environ, no_proxy="127.0.0.1"):
            yield server
    finally:
        server.stop.set()
        server.shutdown()
        server.server_close()
