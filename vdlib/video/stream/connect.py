"""Open an RTSP URL, a camera or a byte stream with FFmpeg; describe errors without the URL."""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import av.device
import certifi
from av.container import InputContainer
from av.video.stream import VideoStream

from vdlib.addresses import escaped, expand_variables, is_address, without_secrets
from vdlib.errors import VideoError
from vdlib.video.limits import refusal, refuse_if_too_large
from vdlib.video.open import DECODER_OPTIONS, main_stream

STALL_S = 5
PLAYLIST_STALL_S = 30  # a playlist comes a segment at a time
OPEN_S = 15
WRONG_PASSWORD = "the user name or password is wrong or missing"
NO_ANSWER = "it does not answer"
NO_CAMERA = "there is no such camera"
NOT_FOUND = "it is not found on the server"
FORBIDDEN = "the server forbids access"
REJECTED = "the server turns the request down"
SERVER_ERROR = "the server reports an error"
NOT_VIDEO = "what it sends is not a video that can be read"
REFUSED = "the connection is refused"
CLOSED = "the connection was closed"

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_RTSP = {
    "protocol_whitelist": "tcp,tls,rtp,udp",
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "timeout": str(STALL_S * 1_000_000),
    "tls_verify": "1",  # FFmpeg would otherwise send the password to any server
}
# Nothing is decoded while opening: that takes seconds, and knows no limit on a frame's size.
_QUICK = {
    "codec_whitelist": "none",
    "analyzeduration": "100000",
    "fpsprobesize": "0",
    "fflags": "-genpts",
}
_CAUSES: dict[type[Exception], str] = {
    av.error.HTTPUnauthorizedError: WRONG_PASSWORD,
    av.error.HTTPForbiddenError: FORBIDDEN,
    av.error.HTTPNotFoundError: NOT_FOUND,
    av.error.HTTPClientError: REJECTED,
    av.error.HTTPServerError: SERVER_ERROR,
    av.error.InvalidDataError: NOT_VIDEO,
    av.error.ExitError: NO_ANSWER,
    av.error.EOFError: CLOSED,
    ConnectionRefusedError: REFUSED,
    ConnectionError: CLOSED,
    TimeoutError: NO_ANSWER,
}


def resolve_url(address: str) -> str:
    """The URL to connect to, with its variables expanded. Never show it."""
    url = escaped(expand_variables(address))
    if (scheme := url.partition("://")[0]) not in _SCHEMES:
        cause = f"{scheme}:// is not supported; give a path, or one of {', '.join(_SCHEMES)}"
        raise failure(address, cause)
    return url


def is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def get_ca_file() -> str:
    return os.environ.get("SSL_CERT_FILE") or certifi.where()


def failure(source: str, cause: str) -> VideoError:
    """Raise it outside any `except`: FFmpeg's error, which would be chained, holds the address."""
    return refusal(without_secrets(source), cause)


def cause_of(error: av.FFmpegError, source: str) -> str:
    if not is_address(source):
        if error.errno in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
            return NO_CAMERA
        return f"the camera cannot be used ({str(error.strerror).lower()})"
    if error.errno == errno.EIO:
        if resolve_url(source).startswith("rtsps:"):
            return "its certificate is not trusted (see SSL_CERT_FILE), or it cannot be reached"
        return "the host is unknown, or the connection broke"
    known = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    return next(known, str(error.strerror).lower())


def open_rtsp(url: str) -> InputContainer:
    return av.open(url, "r", container_options=_RTSP | _QUICK | {"ca_file": get_ca_file()})


def open_bytes(file: Any, demuxer: str | None = None) -> InputContainer:
    """No protocol is allowed, so the content cannot make FFmpeg open a file or a connection."""
    return av.open(file, "r", demuxer, container_options=_QUICK | {"protocol_whitelist": "none"})


def select_video_stream(container: InputContainer) -> VideoStream:
    """The main stream, with its decoder configured. Raises VideoError if it cannot be decoded."""
    if (stream := main_stream(container)) is None:
        raise VideoError("there is no video stream")
    if stream.cctx is None:
        raise VideoError("its video codec is not supported")
    refuse_if_too_large("", stream.cctx.width, stream.cctx.height)
    stream.cctx.options = dict(DECODER_OPTIONS)
    return stream


def iterate_packets(container: InputContainer, stop: threading.Event) -> Iterator[av.Packet]:
    """Of all streams, or sound with no picture would keep the thread from ever stopping."""
    while not stop.is_set():
        try:
            for packet in container.demux():
                if stop.is_set():
                    break
                yield packet
        except BlockingIOError:  # a camera on macOS has no frame yet
            stop.wait(0.005)
            continue
        except IndexError:  # PyAV, at the end, trips on a stream begun midway
            pass
        return


def _camera_names(driver: str) -> dict[str, str]:
    """What FFmpeg calls each camera, and what people do."""
    with suppress(av.FFmpegError, OSError, ValueError):
        devices = av.device.enumerate_input_devices(driver)
        return {d.name: d.description for d in devices if "audio" not in d.media_types[:1]}
    return {}


def camera_input(source: str, platform: str = sys.platform) -> tuple[str, str, dict[str, str]]:
    """The driver, its name for the camera, and its options."""
    name = source.removeprefix("camera:")
    if platform == "darwin":  # its default rate, 29.97, is one that few cameras have
        return "avfoundation", f"{name}:none", {"framerate": "30"}
    if platform == "win32":
        if name.isdecimal():
            if int(name) >= len(names := list(_camera_names("dshow"))):
                raise failure(source, NO_CAMERA)
            name = names[int(name)]
        return "dshow", f"video={name}", {}
    if name.isdecimal():
        return "v4l2", f"/dev/video{int(name)}", {}
    if Path(name).is_relative_to("/dev"):
        return "v4l2", name, {}
    for device, description in sorted(_camera_names("v4l2").items()):
        if name.casefold() in description.casefold():
            return "v4l2", device, {}
    raise failure(source, NO_CAMERA)


def open_camera(source: str) -> InputContainer:
    driver, name, options = camera_input(source)
    try:
        av.ContainerFormat(driver, "r")
    except ValueError:
        raise failure(source, f"this build of FFmpeg has no {driver}, which cameras need") from None
    return av.open(name, "r", driver, container_options=_QUICK | options)
