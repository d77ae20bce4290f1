"""Figures as SVG, and the look that they share."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.axes import Axes

INK, MUTED, RULE = "#1c2430", "#5b6572", "#dfe3e8"
# Okabe and Ito's colours without the yellow, and a purple; they hold for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3a8c")
_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^D"
_STYLE: Any = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "vdlib",  # the same ids in every run
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "legend.frameon": False,
    "lines.markersize": 5,
}


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    svg: str
    note: str = ""

    @property
    def width_px(self) -> int:
        width, unit = re.findall(r'width="([\d.]+)(pt)?"', self.svg[:1000])[0]
        return round(float(width) * (4 / 3 if unit else 1))


@contextmanager
def house_style() -> Iterator[None]:
    """Draw with our settings, whatever the user's matplotlibrc says."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # Text stays text, so the browser finds a font for any letter that ours lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, columns: int, width_in: float, height_in: float) -> list[Axes]:
    """A grid of axes of this size each. Labels lie outside it, so long ones shrink nothing."""
    columns, gap_in = min(count, columns), 0.6
    rows = math.ceil(count / columns)
    size = (columns * (width_in + gap_in) - gap_in, rows * (height_in + gap_in) - gap_in)
    figure = matplotlib.figure.Figure(size)
    grid = figure.add_gridspec(
        rows, columns, left=0, right=1, bottom=0, top=1,
        wspace=gap_in / width_in, hspace=gap_in / height_in,
    )  # fmt: skip
    return [figure.add_subplot(grid[index]) for index in range(count)]


def panel(width_in: float = 3.4, height_in: float = 2.6, **settings: Any) -> Axes:
    (axes,) = panels(1, 1, width_in, height_in)
    axes.set(**settings)
    axes.grid()
    return axes


def panel_of_rows(names: Sequence[str], width_in: float = 2.9, **settings: Any) -> Axes:
    """Axes with a row for each name, the first on top."""
    axes = panel(width_in, 0.36 * len(names) + 0.2, ylim=(len(names) - 0.5, -0.5), **settings)
    axes.set_yticks(range(len(names)), names)
    axes.grid(False, axis="y")
    return axes


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour, dash and marker for each name; the last two change when the colours run out."""
    return {
        name: {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
            "marker": _MARKERS[index // len(COLOURS) % len(_MARKERS)],
        }
        for index, name in enumerate(names)
    }


def legend_below(axes: Axes, gap_in: float = 0.45) -> None:
    drop = gap_in / (axes.bbox.height / axes.figure.dpi)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -drop), ncols=2, columnspacing=1.2)


def to_svg(axes: Axes) -> str:
    """The whole figure that `axes` lie in."""
    out, figure = io.StringIO(), axes.figure
    assert isinstance(figure, matplotlib.figure.Figure)
    figure.savefig(out, format="svg", bbox_inches="tight", metadata={"Date": None})
    # DejaVu Sans comes with matplotlib, and is not on every reader's machine.
    return out.getvalue().replace("'DejaVu Sans', sans-serif", "'DejaVu Sans', Verdana, sans-serif")
