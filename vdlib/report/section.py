"""What a part of the report is made of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from vdlib.report.figure import Figure
from vdlib.report.table import Table
from vdlib.report.templating import templates
from vdlib.text import printable


def _prose(text: str) -> Markup:
    """Set `names` apart, since a model may be called "mean" or "frozen"."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


TEMPLATES = templates({"printable": printable, "prose": _prose}, keep_trailing_newline=True)


@dataclass(frozen=True)
class Gallery:
    """Figures that fold away together."""

    title: str
    figures: Sequence[Figure]
    note: str
    folded: bool


Block = str | Table | Figure | Gallery  # a string is a paragraph, with `names` in backticks
Blocks = Iterator[Block]
