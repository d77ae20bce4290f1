"""Every HTTP request of a source. FFmpeg makes none, and only demuxes the response bodies.

It uses urllib, which tolerates cameras' malformed headers and logs no URL.
"""

import socket
import ssl
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from http.cookiejar import CookieJar
from string import punctuation
from typing import Any
from urllib.error import URLError
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit
from urllib.request import (
    AbstractHTTPHandler,
    HTTPCookieProcessor,
    OpenerDirector,
    ProxyHandler,
    Request,
)

from vdlib import __version__
from vdlib.errors import VideoError
from vdlib.video.stream import connect
from vdlib.video.stream.http_auth import Credentials

CHUNK_BYTES = 1 << 16
TRUNCATED = "the download was cut short"

_DEFAULT_PORTS = {"http": 80, "https": 443}
_MAX_REDIRECTS = 10
_REDIRECT_STATUSES = {301, 302, 303, 307, 308}
_TRANSIENT_CLIENT_STATUSES = {408, 425, 429}
_STATUS_CAUSES = {401: connect.WRONG_PASSWORD, 403: connect.FORBIDDEN, 404: connect.NOT_FOUND}

Origin = tuple[str, str | None, int]


class HttpError(VideoError):
    """A request failed. The message never contains the URL."""


class TransientHttpError(HttpError):
    """The same request may succeed later."""


class UnreachableError(TransientHttpError):
    """No verified connection to the server was established."""


class _Connection(HTTPConnection):
    """Applies `timeout` to reads only, so that an unreachable host fails sooner."""

    def connect(self) -> None:
        read_timeout_s, self.timeout = self.timeout, connect.STALL_S
        try:
            super().connect()
        except OSError as error:
            raise UnreachableError(_describe_error(error)) from None
        self.sock.settimeout(read_timeout_s)


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Handler(AbstractHTTPHandler):
    http_request = https_request = AbstractHTTPHandler.do_request_

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        # Not create_default_context: its strict X.509 profile rejects most cameras' certificates.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            context.load_verify_locations(ca_file := connect.get_ca_file())
        except OSError:
            raise HttpError(f"SSL_CERT_FILE is {ca_file}: should be a PEM file") from None
        return context

    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Connection, request)

    def https_open(self, request: Request) -> HTTPResponse:
        connection_factory: Any = partial(_TlsConnection, context=self._tls_context)
        return self.do_open(connection_factory, request)


def _describe_error(error: BaseException) -> str:
    match error:
        case URLError(reason=BaseException() as reason):
            return _describe_error(reason)
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted (see SSL_CERT_FILE): {_get_tls_reason(error)}"
        case socket.gaierror():
            return "the host is unknown"
        case TimeoutError():
            return connect.NO_ANSWER
        case ConnectionRefusedError():
            return connect.REFUSED
        case ConnectionError() | ssl.SSLEOFError():
            return connect.CLOSED
        case ssl.SSLError():
            return "the TLS connection failed"
        case OSError(strerror=str() as description):
            return description.lower()
    return "the response is not valid HTTP"


def _get_tls_reason(error: ssl.SSLCertVerificationError) -> str:
    """OpenSSL's reason without the host name, which may come from a variable."""
    return error.verify_message.partition(",")[0]


def _create_status_error(status: int) -> HttpError:
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _TRANSIENT_CLIENT_STATUSES:
        return TransientHttpError(f"{connect.SERVER_ERROR} (HTTP {status})")
    return HttpError(_STATUS_CAUSES.get(status, f"{connect.REJECTED} (HTTP {status})"))


@dataclass
class Response:
    """A successful response, whose body is read as it arrives."""

    url: str = field(repr=False)  # after redirects
    raw: HTTPResponse

    def __post_init__(self) -> None:
        # Some cameras declare the largest length that they can represent for an endless stream.
        length = self.raw.length
        is_finite = length is not None and length not in (2**31 - 1, 2**32 - 1) and length < 2**48
        self.length_bytes = length if is_finite else None
        self.is_multipart = self.raw.headers.get_content_type() == "multipart/x-mixed-replace"

    def read_chunk(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        """Return the bytes that are available, or b"" at the end of a complete body."""
        try:
            chunk = self.raw.read1(max_bytes)
        except TimeoutError:
            cause = connect.NO_ANSWER
        except (OSError, HTTPException, ValueError):
            cause = TRUNCATED if self.length_bytes else connect.CLOSED
        else:
            if chunk or not (self.length_bytes and self.raw.length):
                return chunk
            cause = TRUNCATED
        raise TransientHttpError(cause)

    def read_body(self, max_bytes: int) -> bytes:
        body = bytearray()
        while chunk := self.read_chunk():
            body += chunk
            if len(body) > max_bytes:
                raise HttpError(f"the response is larger than the limit of {max_bytes:,} bytes")
        return bytes(body)

    def close(self) -> None:
        self.raw.close()


def resolve_reference(base_url: str, reference: str) -> str:
    """The URL of a redirect or playlist entry. It may not leave HTTP, nor HTTPS once there."""
    schemes = ["https"] if base_url.startswith("https:") else list(_DEFAULT_PORTS)
    try:
        url = urlsplit(urljoin(base_url, reference.strip()))
    except ValueError:
        raise HttpError("the server refers to an invalid URL") from None
    if url.scheme not in schemes:
        raise HttpError(f"the server refers to a URL that is not {' or '.join(schemes)}")
    return url.geturl()


class HttpClient:
    """The cookies and credentials of one connection to a source. Use it from one thread at a time.

    Credentials are sent only to the origin of the URL that contained them, after its challenge.
    """

    def __init__(self, read_timeout_s: float) -> None:
        self._read_timeout_s = read_timeout_s
        self._credentials: dict[Origin, Credentials] = {}
        self._opener = OpenerDirector()  # build_opener would add handlers for file: and ftp:
        self._opener.addheaders = [("User-Agent", f"vdlib/{__version__}"), ("Accept", "*/*")]
        for handler in ProxyHandler(), HTTPCookieProcessor(CookieJar()), _Handler():
            self._opener.add_handler(handler)

    def open_url(self, url: str, headers: dict[str, str] | None = None) -> Response:
        """Send a GET request and follow its redirects. Raises HttpError unless it succeeds."""
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                raw = self._send_authenticated(urlsplit(url), headers or {})
            except (OSError, HTTPException) as error:
                raise TransientHttpError(_describe_error(error)) from None
            except ValueError:
                raise HttpError("the URL has an invalid host or port") from None
            if HTTPStatus.OK <= raw.status < HTTPStatus.MULTIPLE_CHOICES:
                return Response(url, raw)
            raw.close()
            if raw.status not in _REDIRECT_STATUSES or "Location" not in raw.headers:
                raise _create_status_error(raw.status)
            location = quote(raw.headers["Location"], punctuation, encoding="latin-1")
            url = resolve_reference(url, location)
        raise HttpError(f"the server redirects more than {_MAX_REDIRECTS} times")

    def download(self, url: str, max_bytes: int, byte_range: range | None = None) -> bytes:
        headers = {"Range": f"bytes={byte_range[0]}-{byte_range[-1]}"} if byte_range else {}
        with closing(self.open_url(url, headers)) as response:
            body = response.read_body(max_bytes)
        if byte_range and response.raw.status != HTTPStatus.PARTIAL_CONTENT:
            return body[byte_range.start : byte_range.stop]
        return body

    def _send_authenticated(self, url: SplitResult, headers: dict[str, str]) -> HTTPResponse:
        if not url.hostname:
            raise ValueError
        origin = url.scheme, url.hostname, url.port or _DEFAULT_PORTS[url.scheme]
        if url.username is not None and origin not in self._credentials:
            login = unquote_to_bytes(url.username), unquote_to_bytes(url.password or "")
            self._credentials[origin] = Credentials(*login)
        credentials = self._credentials.get(origin)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        target = quote(target, punctuation, errors="surrogateescape")

        def send_request() -> HTTPResponse:
            request = Request(f"{url.scheme}://{url.netloc.rpartition('@')[2]}{target}")
            authorization = credentials.create_headers(target) if credentials else {}
            request.headers = headers | authorization
            return self._opener.open(request, timeout=self._read_timeout_s)

        raw = send_request()
        challenges = raw.headers.get_all("WWW-Authenticate", [])
        is_unauthorized = raw.status == HTTPStatus.UNAUTHORIZED
        if is_unauthorized and credentials and credentials.accept_challenge(challenges):
            raw.close()
            return send_request()  # only once, since cameras lock accounts
        return raw
