"""Users' text, such as a file's name, kept as text on a terminal and in a spreadsheet."""

import re
from pathlib import Path

from vdlib.addresses import is_address, without_secrets

_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """A name without the control characters that terminals obey, and XML and TeX refuse."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def csv_text(text: str) -> str:
    """A spreadsheet takes what follows an apostrophe as text, and not as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def short_name(source: str) -> str:
    """What to name a file after: the last part of a source, less its ending and any secret."""
    if is_address(source):
        path = re.split(r"[?#;]", without_secrets(source))[0]
        source = re.sub(r"[^\w./-]+", "_", re.sub(r"/\*\*\*", "/video", path)).strip("_")
    return Path(source).stem or "video"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
