"""Progress bars with the time left, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):
    def refresh(self, *arguments: Any, **options: Any) -> None:
        """After a line is written, tqdm would draw a bar that it then does not know to end."""
        bar: Any = self
        if not bar.disable and (now := bar._time()) >= bar.start_t + bar.delay:
            bar.last_print_t = now
            super().refresh(*arguments, **options)


def progress(
    items: Iterable[Any] | None, label: str, unit: str, total: int | None = None, show: bool = True
) -> "tqdm[Any]":
    """Wrap `items` in a bar, which appears only if the work lasts more than a second."""
    # A log file keeps every redraw, so it gets few.
    interval_s = 0.2 if sys.stderr.isatty() else 10.0
    return _Bar(
        items,
        label,
        total,
        unit=unit,
        mininterval=interval_s,
        delay=1,
        smoothing=0,
        disable=not show,
    )


def say(message: str) -> None:
    """Print a line without breaking a bar that is being drawn."""
    tqdm.write(message, file=sys.stderr)
