"""Garbage collection around a command's imports.

Importing torch creates a million permanent objects, and traversing them costs a second at start-up
and another at exit. Freezing them avoids both. Triton's must stay collectable, or its extension
reports them as leaks on standard error at exit.
"""

import gc
import sys
from contextlib import suppress


class _FreezeBeforeTriton:
    """An import finder that finds nothing, and freezes what was imported before Triton."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "triton" and name not in sys.modules:
            gc.freeze()


def suspend_garbage_collection() -> None:
    gc.disable()
    sys.meta_path.insert(0, _FreezeBeforeTriton)


def resume_garbage_collection() -> None:
    with suppress(ValueError):
        sys.meta_path.remove(_FreezeBeforeTriton)
    if "triton" not in sys.modules:
        gc.freeze()
    gc.enable()
