"""The files that a video consists of: itself, or the numbered pictures of a folder."""

import errno
import re
from pathlib import Path

from vdlib.digest import digest, file_digest

_PICTURES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}


def is_picture(file: Path) -> bool:
    return file.suffix.lower() in _PICTURES and not file.name.startswith(".")


def pictures_in(path: Path) -> list[Path]:
    """A folder's pictures, with 9.jpg before 10.jpg. Anything else has none."""
    files = path.iterdir() if path.is_dir() else ()
    pictures = filter(is_picture, files)
    return sorted(pictures, key=lambda f: (re.sub("[0-9]+", lambda n: n[0].zfill(20), f.name), f))


def files_of(path: Path) -> list[Path]:
    files = pictures_in(path) or [path]
    if any(file.exists() and not file.is_file() for file in files):  # a pipe would never end
        raise OSError(errno.EINVAL, "it is neither a file nor a folder of pictures", str(path))
    return files


def content_digest(path: Path) -> str:
    """A fingerprint of a video's bytes: for a file, its SHA-256."""
    digests = [file_digest(file) for file in files_of(path)]
    return digest(*digests) if path.is_dir() else digests[0]
