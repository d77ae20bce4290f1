"""Fingerprints of files, settings and code, from which the store's keys are made."""

import hashlib
import inspect
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A fingerprint of values whose `repr` shows them whole."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


@cache
def code_digest(*code: Any) -> str:
    """A fingerprint of the source files that define these modules, classes or functions."""
    return digest([Path(inspect.getfile(part)).read_text("utf-8") for part in code])


@cache
def sources_digest(*patterns: str) -> str:
    """A fingerprint of the package's source files that match these glob patterns.

    `name/**/*.py` includes subpackages. A pattern without a match raises ValueError, since a
    fingerprint would otherwise stop covering code that has moved.
    """
    package_directory, sources = Path(__file__).parent, []
    for pattern in patterns:
        if not (paths := sorted(package_directory.glob(pattern))):
            raise ValueError(f"the pattern {pattern!r} matches no file in {package_directory}")
        sources.append([path.read_text("utf-8") for path in paths])
    return digest(sources)


def get_library_versions(*distributions: str) -> dict[str, str]:
    """The installed versions, from package metadata, so that no library is imported."""
    return {name: metadata.version(name) for name in distributions}
