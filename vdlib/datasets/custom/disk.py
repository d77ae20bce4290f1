"""From paths as they were typed to the files that they mean."""

import os
import posixpath
import unicodedata
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from vdlib.datasets.custom.columns import names_video


def _fold(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold().strip()


@dataclass
class _Folder:
    path: Path
    names: set[str]
    alike: dict[str, list[str]]
    found: dict[str, Path] = field(default_factory=dict)

    def spelling(self, name: str) -> str:
        """As on disk, if just one name there differs from it only in case or normal form."""
        if name in self.names:
            return name
        alike = self.alike.get(_fold(name), [])
        return alike[0] if len(alike) == 1 else name


class Disk:
    """Lists each folder once, however many rows lead into it and however they spell it."""

    def __init__(self, root: Path) -> None:
        self._root, self._real_root = root, os.path.realpath(root)
        self._by_text: dict[str, _Folder] = {}
        self._by_real_path: dict[str, _Folder] = {}

    def _open(self, path: Path) -> _Folder:
        real = os.path.realpath(path)
        if not path.is_relative_to(self._root) and Path(real).is_relative_to(self._real_root):
            path = self._root / Path(real).relative_to(self._real_root)
        if real not in self._by_real_path:
            try:
                names = set(os.listdir(path))  # noqa: PTH208 (a Path for each would be slower)
            except OSError:  # the manifest names its files, with the cause
                names = set()
            alike: dict[str, list[str]] = {}
            for name in names:
                alike.setdefault(_fold(name), []).append(name)
            self._by_real_path[real] = _Folder(path, names, alike)
        return replace(self._by_real_path[real], path=path)  # shares `found` with its aliases

    def _folder(self, text: str) -> _Folder:
        if text not in self._by_text:
            for path in (*reversed(Path(text).parents), Path(text)):
                if path.as_posix() not in self._by_text:
                    spelt = self._root / path
                    if path.name:
                        above = self._by_text[path.parent.as_posix()]
                        spelt = above.path / above.spelling(path.name)
                    self._by_text[path.as_posix()] = self._open(spelt)
            self._by_text[text] = self._by_text[path.as_posix()]
        return self._by_text[text]

    def find(self, text: str) -> Path:
        """One and the same path for every spelling of a file. It need not exist."""
        above, name = posixpath.split(posixpath.normpath(text.replace("\\", "/")))
        folder = self._folder(above or ".")
        name = folder.spelling(name)
        if name not in folder.found:
            folder.found[name] = folder.path / name
        return folder.found[name]

    def passed_over(self) -> list[Path]:
        """The videos that lie beside found ones and were not asked for."""
        return sorted(
            found.with_name(name)
            for folder in self._by_real_path.values()
            for found in islice(folder.found.values(), 1)
            for name in folder.names - folder.found.keys()
            if names_video(name) and not name.startswith(".")
        )
