"""A hidden file beside an output, with the metadata for which the output's format has no field."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from vdlib.detector.writing import append_lines, has_content


class Sidecar[T]:
    """A mapping stored as JSON lines. The last line of a key wins, and None deletes the key."""

    def __init__(self, path: Path, value_type: type[T]) -> None:
        self._path, self._adapter = path, TypeAdapter(value_type)
        self.entries: dict[str, T] = {}
        for line in path.read_bytes().splitlines() if has_content(path) else []:
            with suppress(ValueError, TypeError):  # a line that a crash truncated
                key, value = json.loads(line)
                self._update(key, None if value is None else self._adapter.validate_python(value))

    def _update(self, key: str, value: T | None) -> None:
        if value is None:
            self.entries.pop(key, None)
        else:
            self.entries[key] = value

    def store(self, key: str, value: T | None) -> None:
        if self.entries.get(key) != value:
            plain = None if value is None else self._adapter.dump_python(value)
            append_lines(self._path, json.dumps([key, plain]) + "\n")
            self._update(key, value)
