"""Sources that are no files: addresses and cameras, and their names without the secrets."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from vdlib.errors import VideoError
from vdlib.opaque import is_opaque

_HIDDEN = "***"
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_CAMERA = re.compile(r"[0-9]{1,2}|camera:.+|/dev/video[0-9]+|/dev/v4l/.+")
# Also as mistyped, and as it is left by being taken for a path.
_SCHEME = re.compile(r"[a-z][a-z0-9+]{1,30}:[/\\]+|\b(?:rtsp|http)s?;?//", re.IGNORECASE)
_NEXT_ADDRESS = re.compile(r"(?<=[\s'\"(])(?=[a-z][a-z0-9+]+://)", re.IGNORECASE)

_HOST_END = r"(?=[/\\?#\s'\",)]|[:.](?:\s|$)|$)"
_NUMBERED = r"(?:\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:.]+\]|localhost)(?::\d+)?"
_DOTTED = r"[\w-]+(?:\.[\w-]+)+"
_NUMBERED_HOST = re.compile(_NUMBERED + _HOST_END, re.IGNORECASE)
_SURE_HOST = re.compile(rf"(?:{_NUMBERED}|[\w.-]+:\d+){_HOST_END}", re.IGNORECASE)
_LIKELY_HOST = re.compile(rf"(?:{_DOTTED}:\d+|[\w.-]+|{_VARIABLE.pattern}){_HOST_END}")
_WITHOUT_SCHEME = re.compile(
    rf"(?<![^\s'\"])(?::?//)?"
    rf"(?=[\w.-]{{2,}}:[^\s/\\].*@(?:{_NUMBERED}|{_DOTTED}/|[\w.-]+:\d+(?:/|$)))",
    re.IGNORECASE,
)
_WITHOUT_SCHEME_OR_LOGIN = re.compile(
    rf"(?<![^\s'\"])(?={_VARIABLE.pattern}[/?]|(?:{_NUMBERED}|{_DOTTED}|[\w.-]+:\d+)/\S*\?[\w-]+=)"
)
# Punctuation that follows a URL in a sentence.
_URL_END = r"[:,.;'\")]*(?:\s|$)"
# A value may hold anything, so it runs to the next setting. Some recorders join those with "_".
_SECRET_SETTING = re.compile(
    r"(?:(?:pas|pw|psw|token|secret|key|auth|sig|credential)[a-z0-9_-]{0,20}|[?&]p)(?:=|%3D)"
    rf"(?!\*\*\*{_URL_END})(.+?)(?=[&;][\w.-]+=|_channel=|$)",
    re.IGNORECASE | re.DOTALL,
)
_PARAMETER = re.compile(r"[?&;#]([^\s?&;#=/]*)=(.*?)(?=[&;][\w.%\[\]-]+=|$)", re.DOTALL)
_BARE_PARAMETER = re.compile(rf"[?&#](?![^\s?&;#=/]*=(?!=|{_URL_END}))(\S+?)(?=[&#]|{_URL_END})")
_MASKED_VALUE = re.compile(rf"\*\*\*{_URL_END}")
_SHORT_VALUE = re.compile(rf"([\w.-]{{1,16}}?)(?=[?&#]|;[\w.-]+=|{_URL_END})")
_PUBLIC_PARAMETERS = {
    *("channel", "chn", "ch", "camera", "subtype", "stream", "profile"),
    *("resolution", "fps", "videocodec", "action"),
}
_PATH = re.compile(r"[/\\](?:(?![:,'\")]\s)[^?#])*")
_PATH_SEGMENT = re.compile(
    r"(?<=[/\\;&])([^/\\;&]+?)(?:\.(?:ts|[a-z][a-z0-9]{2,4}))?(?=[/\\;&]|[:,.'\")]*$)"
)
_SECRET_DIRECTORIES = {"token", "key", "apikey", "secret", "auth", "session", "sig"}


def is_address(source: str | Path) -> bool:
    """Whether it is a URL. One may start with a ${VARIABLE}, unless a file has that name."""
    if not isinstance(source, str):
        return False
    if (variable := _VARIABLE.match(source)) and not os.path.lexists(source):
        value = os.environ.get(variable[1])
        # An unset or empty variable counts, so that the error names it.
        return not value or bool(_ADDRESS.match(value.strip() + source[variable.end() :]))
    return bool(_ADDRESS.match(source))


def is_camera(source: str | Path) -> bool:
    """A file or folder that is called 0 comes before camera 0."""
    path = Path(source)
    return bool(_CAMERA.fullmatch(str(source))) and not (path.is_file() or path.is_dir())


def _login_end(rest: str) -> int | None:
    """The place of the @ that ends the login, in what follows a scheme.

    People paste passwords unescaped, so any @ may be the one. In doubt it is the last, which
    hides the most.
    """
    if _NUMBERED_HOST.match(rest):
        return None
    signs = [sign.start() for sign in re.finditer("@", rest)]
    settings = [
        range(*found.span(1))
        for found in _SECRET_SETTING.finditer(rest)
        if re.search(r"[/?]", rest[: found.start(1)])
    ]
    if sure := [at for at in signs if _SURE_HOST.match(rest, at + 1)]:
        return sure[-1]
    if _LIKELY_HOST.match(rest):
        return None
    free = [at for at in signs if not any(at in setting for setting in settings)]
    return max(free if free or re.match(r"[\w-]+:\d+[/?]", rest) else signs, default=None)


def _find_secret_parameters(rest: str, start: int) -> Iterator[tuple[int, int]]:
    """The spans of query, fragment and `;` values from index `start`, except the public ones."""
    index = start
    while parameter := _PARAMETER.search(rest, index):
        name, index = parameter[1], parameter.start(2)
        if is_opaque(name):
            yield parameter.span(1)
        value = _SHORT_VALUE.match(rest, index)
        is_public = name.lower() in _PUBLIC_PARAMETERS and value and not is_opaque(value[1])
        if parameter[2] and not is_public and not _MASKED_VALUE.match(rest, index):
            yield parameter.span(2)
            index = parameter.end()
    if query := re.compile(r"[?#]").search(rest, start):
        yield from (match.span(1) for match in _BARE_PARAMETER.finditer(rest, query.start()))


def _find_secret_segments(rest: str, start: int) -> Iterator[tuple[int, int]]:
    """The spans of opaque path segments from index `start`, without their file extensions."""
    if not (path := _PATH.search(rest, start)):
        return
    previous_segment = ""
    for segment in _PATH_SEGMENT.finditer(rest, *path.span()):
        if previous_segment in _SECRET_DIRECTORIES or is_opaque(_VARIABLE.sub(" ", segment[1])):
            yield segment.span(1)
        previous_segment = segment[0].lower()


def _starred(text: str) -> str:
    patterns = _SCHEME, _WITHOUT_SCHEME, _WITHOUT_SCHEME_OR_LOGIN
    if not (scheme := next(filter(None, (pattern.search(text) for pattern in patterns)), None)):
        return text
    before, rest = text[: scheme.end()], text[scheme.end() :]
    # Found before the login is cut off, in case that cut falls inside one of them.
    spans = [found.span(1) for found in _SECRET_SETTING.finditer(rest)]
    if (at := _login_end(rest)) is not None:
        spans = [span for span in spans if span[0] > at or re.search(r"[/?]", rest[: span[0]])]
        spans += [found.span(1) for found in _SECRET_SETTING.finditer(rest, at)]
        spans.append((rest.find(":", 0, at) + 1, at))  # a user with no password may be a token
    spans += [*_find_secret_parameters(rest, at or 0), *_find_secret_segments(rest, at or 0)]
    shown_from = 0
    for start, end in sorted(spans):
        if start >= shown_from:
            before += rest[shown_from:start] + _HIDDEN
        shown_from = max(shown_from, end)
    return before + rest[shown_from:]


def without_secrets(text: str) -> str:
    """Text that is, or holds, an address, with its password and tokens starred out."""
    # Masking can change how an ambiguous URL parses, so it is repeated to a fixed point.
    while (masked := "".join(map(_starred, _NEXT_ADDRESS.split(text)))) != text:
        text = masked
    return text


def expand_variables(address: str) -> str:
    """Replace each ${VARIABLE} by its value, percent-encoded as its URL component requires.

    A variable in the scheme or host, or in place of a whole query parameter, is inserted verbatim.
    """
    authority_start = scheme.end() if (scheme := _ADDRESS.match(address)) else 0
    login_end = _login_end(address[authority_start:]) if scheme else None
    host_start = authority_start + (0 if login_end is None else login_end + 1)

    def encode_value(variable: re.Match[str]) -> str:
        name, prefix = variable[1], address[host_start : variable.start()]
        if (value := os.environ.get(name)) is None:
            raise VideoError(f"the environment variable {name} is not set")
        if variable.start() == 0 and not value:
            raise VideoError(f"the environment variable {name} is empty")
        if variable.start() < host_start:
            safe = ":"  # one variable may hold user:password
        elif not re.search(r"[/?]", prefix) or prefix.endswith(("?", "&")):
            return value.strip()
        else:
            safe = "" if "?" in prefix else "/!$&'()*+,;=:"
        return quote(value, safe, errors="surrogateescape")

    return _VARIABLE.sub(encode_value, address)


def escaped(address: str) -> str:
    """The address as FFmpeg needs it, with the login that `without_secrets` would hide.

    Otherwise part of a password with a slash in it is looked up as a host.
    """
    scheme, _, rest = address.partition("://")
    login = ""
    if (at := _login_end(rest)) is not None:
        login = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", rest[:at])
        login, rest = quote(login, safe="%:", errors="surrogateescape") + "@", rest[at + 1 :]
    rest = re.sub(r"[\x00-\x20]", lambda blank: quote(blank[0]), rest.strip())
    return f"{scheme.lower()}://{login}{rest}"


def name_sources(sources: Iterable[str]) -> dict[str, str]:
    """A distinct name without secrets for each source. Two may differ only in what is masked."""
    counts, names = Counter[str](), {}
    for source in sources:
        counts[name := without_secrets(source)] += 1
        names[source] = name if counts[name] == 1 else f"{name} ({counts[name]})"
    return names
