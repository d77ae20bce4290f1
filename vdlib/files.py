"""Files and folders that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

DRAFT_PREFIX = ".partial-"


@contextmanager
def atomic(path: Path, insist: bool = False) -> Iterator[Path]:
    """Yield a name to write a file or folder under; it is renamed to `path` on success.

    Unless it is to `insist`, it gives way to a `path` that cannot be replaced.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
        draft = Path(folder, "draft")
        yield draft
        try:
            draft.replace(path)
        except OSError:
            # Another run got there first: a full folder, or on Windows an open file, stays.
            if insist or not path.exists():
                raise
