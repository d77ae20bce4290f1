"""Between a video's path and its name in the tables, which is always printable UTF-8."""

import re
from pathlib import Path

# Control characters, bytes that are not UTF-8, and the backslash that marks them.
_NOT_TEXT = re.compile(r"[\x00-\x1f\\\udc80-\udcff]")
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})")


def as_text(text: str) -> str:
    return _NOT_TEXT.sub(lambda found: f"\\x{ord(found[0]) % 256:02x}", text)


def clip_name(path: Path, root: Path) -> str:
    """Relative to `root`, unless it lies elsewhere."""
    return as_text((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


def clip_path(name: str, root: Path) -> Path:
    def character(found: re.Match[str]) -> str:
        return bytes.fromhex(found[1]).decode(errors="surrogateescape")

    return root / _ESCAPE.sub(character, name)
