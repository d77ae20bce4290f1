"""Standard output and standard error, whose failure must not stop the other outputs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

import typer


class GuardedStream:
    """Records the first error in place of raising it. Later writes are still attempted."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def _attempt(self, operation: Callable[[], object]) -> None:
        try:
            operation()
        except OSError as error:
            self.error = self.error or error

    def write(self, text: str) -> int:
        self._attempt(lambda: self.stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self.stream.flush)


@contextmanager
def guard_standard_streams() -> Iterator[GuardedStream]:
    """Yields standard output. If either stream fails, the block runs on and the exit code is 1."""
    stdout: Any = GuardedStream(sys.stdout)
    stderr: Any = GuardedStream(sys.stderr)
    try:
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield stdout
    except OSError as error:
        if error is not stdout.error:
            raise
    finally:
        stdout.flush()
        if stdout.error:
            cause = str(stdout.error.strerror).lower()
            print(f"Standard output is incomplete: {cause}.", file=stderr)
        for guarded in (stdout, stderr):
            if guarded.error:  # Python would flush it at exit, and change the exit code to 120
                with suppress(OSError):
                    guarded.stream.close()
    if stdout.error or stderr.error:
        raise typer.Exit(1)
