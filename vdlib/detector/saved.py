"""A recording's window scores, written as they come, so that a scan goes on where it stopped."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from vdlib.detector.events import Scored
from vdlib.detector.results import Problem

_UNSOUND = "unsound"
_SCORED = TypeAdapter(Scored)


@dataclass(frozen=True)
class Ending:
    """What is known of a recording once it has been read through."""

    problems: list[Problem]  # those of decoding


@dataclass(frozen=True)
class Unsound:
    """A recording has proved damaged, so all of it has to be decoded to say where."""


@dataclass(frozen=True)
class Saved:
    """One JSON line for each window and one for the ending, each with its number.

    The numbers make it safe for two scans to add to one file, and to pass over a torn line.
    """

    path: Path

    def _text(self) -> list[bytes]:
        return self.path.read_bytes().splitlines() if os.access(self.path, os.R_OK) else []

    @property
    def unsound(self) -> bool:
        return _UNSOUND.encode() in self._text()

    def _lines(self) -> Iterator[tuple[int, Scored | Ending]]:
        for line in self._text():
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                if "window" in entry:
                    yield entry["n"], _SCORED.validate_python(entry["window"])
                else:
                    problems = [Problem(*problem) for problem in entry["problems"]]
                    yield entry["n"], Ending(problems)

    def read(self) -> list[Scored | Ending]:
        found, entries = dict(self._lines()), list[Scored | Ending]()
        while len(entries) in found:
            entries.append(found[len(entries)])
        return entries

    def add(self, number: int, entry: Scored | Ending | Unsound) -> None:
        line = _UNSOUND
        if isinstance(entry, Scored):
            line = json.dumps({"n": number, "window": entry})
        elif isinstance(entry, Ending):
            problems = list(map(astuple, entry.problems))
            line = json.dumps({"n": number, "problems": problems})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")
