"""A file that a user has named, written whole or refused in a line."""

import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from vdlib.errors import InputError
from vdlib.files import atomic

_SIGNATURE_SEARCH_BYTES = 32_768
_DISK_FULL = errno.ENOSPC, errno.EDQUOT


class OutputType(NamedTuple):
    """The existing files that an output may replace."""

    description: str
    matches: Callable[[Path], bool]


def _match_signature(signature: bytes) -> Callable[[Path], bool]:
    def has_signature(path: Path) -> bool:
        with path.open("rb") as file:
            return signature in file.read(_SIGNATURE_SEARCH_BYTES)

    return has_signature


CHECKPOINT = OutputType("a vdlib checkpoint", _match_signature(b'{"__metadata__":{"vdlib":'))
# The protobuf field `producer_name`.
ONNX_EXPORT = OutputType("a model that vdlib exported", _match_signature(b"\x12\x05vdlib"))
REVIEW_PAGE = OutputType(
    "a review page", _match_signature('<p class="note">Violence detection · written '.encode())
)


def _refusal(path: Path, cause: str | None) -> InputError:
    return InputError(f"Cannot write {path}: {str(cause).lower()}.")


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def check_writable(
    path: Path, inputs: Iterable[Path] = (), replaces: OutputType | None = None
) -> None:
    """Reject a directory, one of `inputs`, a file of another type, and an unwritable location.

    A full disk is reported by the write itself, so that it prevents no other output.
    """
    try:
        if path.is_dir():
            raise _refusal(path, "it is a folder")
        if path.exists() and any(own.exists() and path.samefile(own) for own in inputs):
            raise _refusal(path, "it is the file that is being read")
        if replaces and has_content(path) and not replaces.matches(path):
            raise InputError(
                f"{path} exists and is not {replaces.description}; delete it or choose another name"
            )
        TemporaryFile(dir=next(filter(Path.exists, path.absolute().parents), path.parent)).close()
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise _refusal(path, error.strerror) from error


@contextmanager
def writing(
    path: Path, inputs: Iterable[Path] = (), replaces: OutputType | None = None
) -> Iterator[Path]:
    """As `atomic`, after `check_writable`."""
    check_writable(path, inputs, replaces)
    try:
        with atomic(path, insist=True) as draft:
            yield draft
    except OSError as error:
        raise _refusal(path, error.strerror) from error


def append_lines(path: Path, text: str) -> None:
    """Append `text` on a new line. If that fails, the file keeps its previous content."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b", buffering=0) as file:
            size = file.tell()
            file.seek(max(0, size - 1))
            data = (b"" if file.read(1) in b"\r\n" else b"\n") + text.encode()
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise _refusal(path, error.strerror) from error
