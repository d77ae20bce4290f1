"""Distinguish a generated token in a URL from a name that a person or a recorder chose."""

import re
from urllib.parse import unquote

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_GROUPED_KEY = re.compile(r"(?<![^\W_])(?:[^\W_]{4,5}-){3,}[^\W_]{4,5}(?![^\W_])")
_HEXADECIMAL = re.compile(r"(?=(?:\d*[a-f]){2})(?=.*\d)[0-9a-f]{8,}", re.IGNORECASE)
_TIMESTAMP = re.compile(
    r"(?<!\d)(?:(?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[T_]?[0-2]\d[0-5]\d(?:\d{2,5})?|T\d\d)?Z?"
    r"|[0-2]\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d|1\d{9}(?:\d{3})?)(?!\d)"
    r"|\d\dh\d\dm\d\ds"
)
_VIDEO_TERM = re.compile(
    r"(?<![A-Za-z0-9])(?:[hHxX]26[456]|m3u8|mp4|m4[sv]|mjpe?g|\d{3,4}(?:[pP]\d{0,2}|x\d{3,4}))"
)
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]+")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{6})(?!.*q[^u])[a-z]{3,14}", re.IGNORECASE)
_ABBREVIATIONS = {
    *("ch", "chn", "id", "ip", "hd", "sd", "av"),
    *("nvr", "dvr", "cctv", "rtsp", "http", "hls"),
}

_MIN_TOKEN_LENGTH = 8
_LONG_RUN_LENGTH = 16
_MAX_NUMBER_LENGTH = 8


def _count_non_words(pieces: list[str]) -> int:
    return sum(
        not (piece.isdigit() or _WORD.fullmatch(piece) or piece.lower() in _ABBREVIATIONS)
        for piece in pieces
    )


def _is_opaque_run(run: str) -> bool:
    """`run` consists of ASCII letters and digits."""
    pieces = _PIECE.findall(run)
    numbers = [piece for piece in pieces if piece.isdigit()]
    if _HEXADECIMAL.fullmatch(run) or any(len(n) > _MAX_NUMBER_LENGTH for n in numbers):
        return True
    if len(run) >= _LONG_RUN_LENGTH:  # readable only as CamelCase words with one short number
        is_camel_case = any(map(str.istitle, pieces[1:])) and not _count_non_words(pieces)
        return not is_camel_case or len(numbers) > 1 or len("".join(numbers)) > 3
    # A single abbreviation before a number, as in IMG0001, is a name.
    is_numbered_name = re.fullmatch(r"[A-Za-z]{1,5}\d+", run)
    return len(run) >= _MIN_TOKEN_LENGTH and not is_numbered_name and _count_non_words(pieces) > 0


def is_opaque(text: str) -> bool:
    """Whether a path segment or a query value looks generated, and so may be a credential."""
    text = unquote(text)
    if _UUID.search(text):
        return True
    text = _VIDEO_TERM.sub(" ", _TIMESTAMP.sub(" ", text))
    runs = _ALPHANUMERIC_RUN.findall(text)
    if any(map(_is_opaque_run, runs)):
        return True
    if (key := _GROUPED_KEY.search(text)) and _count_non_words(_PIECE.findall(key[0])):
        return True
    # Separators split a base64url token into short runs that change case or class often.
    mixed_runs = [pieces for run in runs if len(pieces := _PIECE.findall(run)) > 2]
    return len("".join(runs)) >= _MIN_TOKEN_LENGTH and sum(map(_count_non_words, mixed_runs)) > 2
