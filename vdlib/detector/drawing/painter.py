"""One frame as it is shown: a panel with the score, and under it the picture with its heat."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from vdlib.detector.drawing.curve import Curve
from vdlib.detector.drawing.heat import Grid
from vdlib.detector.windows import Picture
from vdlib.explain.pictures import RAMP

_MIN_WIDTH_PX = 256  # what the panel's words need
_BACK, _TRACK, _INK, _MUTED = (20, 24, 31), (40, 46, 57), (240, 243, 247), (150, 160, 175)
_ALERT = (255, 122, 69)
_FLOOR = 0.15  # a map is this warm nearly everywhere, which would only tint the picture
_OPACITY = 0.6
_DIMMED = 0.3


def _palette() -> bytes:
    """The colour and opacity of each of 256 levels."""
    levels = np.linspace(0, 1, 256)
    colours = [np.interp(levels, np.linspace(0, 1, len(RAMP)), channel) for channel in RAMP.T]
    opacity = np.interp(levels, (_FLOOR, 0.5, 1), (0, 0.75 * _OPACITY, _OPACITY))
    return np.stack([*colours, 255 * opacity], axis=1).astype(np.uint8).tobytes()


_PALETTE = _palette()


def add_heat(picture: Picture, grid: Grid) -> None:
    """Colour a picture in place, working only on the part that is warm."""
    height, width = picture.shape[:2]
    # Smooth at a small size first, since a bicubic enlargement to the full one is slow.
    smooth = np.asarray(Image.fromarray(grid).resize((64, 64), Image.Resampling.BICUBIC))
    levels = Image.fromarray(np.where(smooth > _FLOOR / 2, 255 * smooth.clip(0, 1), 0).astype("u1"))
    levels = levels.resize((width, height), Image.Resampling.BILINEAR)
    if box := levels.getbbox():
        part, levels = picture[box[1] : box[3], box[0] : box[2]], levels.crop(box)
        levels.putpalette(_PALETTE, "RGBA")
        colours, image = levels.convert("RGBA"), Image.fromarray(part)
        image.paste(colours, mask=colours)
        part[:] = np.asarray(image)


@dataclass
class Painter:
    """Draws pictures of one even `size` (height, width). The strip spans `span_s`.

    The panel lies above the picture: there it hides nothing, and no player's controls hide it.
    """

    size: tuple[int, int]
    mask: NDArray[np.bool_]
    curve: Curve
    threshold: float
    span_s: tuple[float, float]
    stamp: Callable[[float], str]  # a time as it is to read
    _latest: tuple[object, Picture] | None = field(default=None, repr=False)

    @property
    def width_px(self) -> int:
        return max(self.size[1], _MIN_WIDTH_PX)

    @property
    def _unit_px(self) -> int:
        """The height of the letters."""
        return max(12, round(self.width_px / 42))

    @property
    def panel_px(self) -> int:
        return 2 * round(1.6 * self._unit_px)

    @property
    def _strip(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom."""
        unit = self._unit_px
        return unit // 2, round(1.6 * unit), self.width_px - unit // 2, self.panel_px - unit // 4

    @cached_property
    def _font(self) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
        return ImageFont.load_default(self._unit_px)

    @cached_property
    def _ignored(self) -> list[tuple[slice, slice]]:
        """The mask as rectangles, which are far quicker to dim than its pixels."""
        mask = np.asarray(Image.fromarray(self.mask).resize(self.size[::-1]))
        tops = [0, *np.flatnonzero((mask[1:] != mask[:-1]).any(axis=1)) + 1]
        return [
            (slice(top, bottom), slice(left, right))
            for top, bottom in zip(tops, [*tops[1:], len(mask)], strict=True)
            for left, right in np.flatnonzero(np.diff(mask[top], 1, 0, False, False)).reshape(-1, 2)
        ]

    @cached_property
    def _backdrop(self) -> Image.Image:
        left, top, right, bottom = self._strip
        draw = ImageDraw.Draw(image := Image.new("RGB", (self.width_px, self.panel_px), _BACK))
        for x, peak in enumerate(self.curve.peaks(*self.span_s, right - left), left):
            if not np.isnan(peak):
                draw.line((x, top, x, bottom), _TRACK)
                colour = _ALERT if peak >= self.threshold else _MUTED
                draw.line((x, round(bottom - peak * (bottom - top)), x, bottom), colour)
        level = round(bottom - self.threshold * (bottom - top))
        for x in range(left, right - 3, 8):
            draw.line((x, level, x + 3, level), _INK)
        return image

    def words(self, time_s: float) -> tuple[str, str]:
        """The score, and how it stands to the threshold."""
        if (score := self.curve.at(time_s)) is None:
            return "" if self.curve.only_events else "Not looked at", ""
        verdict = "Flagged" if score >= self.threshold else "Score"
        verdict = "Peak" if self.curve.only_events else verdict
        return f"{verdict} {score:.2f}", f"threshold {self.threshold:.2f}"

    def _panel(self, time_s: float) -> Picture:
        texts = score, threshold, stamp = *self.words(time_s), self.stamp(time_s)
        if self._latest is None or self._latest[0] != texts:  # letters are slow to draw
            draw, font = ImageDraw.Draw(image := self._backdrop.copy()), self._font
            left, _, right, _ = self._strip
            unit, colour = self._unit_px, _ALERT if score.startswith(("Flagged", "Peak")) else _INK
            draw.text((left, unit // 5), score, colour, font)
            draw.text((left + 6.8 * unit, unit // 5), threshold, _MUTED, font)
            draw.text((right - draw.textlength(stamp, font), unit // 5), stamp, _INK, font)
            self._latest = texts, np.asarray(image)
        return self._latest[1]

    def paint(self, time_s: float, picture: Picture, grid: Grid | None) -> Picture:
        (height, width), (left, top, right, bottom) = self.size, self._strip
        frame = np.zeros((self.panel_px + height, self.width_px, 3), np.uint8)
        frame[: self.panel_px] = self._panel(time_s)
        x = round(float(np.interp(time_s, self.span_s, (left, right))))
        frame[top - 1 : bottom + 2, x - 1 : x + 1] = _INK
        margin = (self.width_px - width) // 2
        shown = frame[self.panel_px :, margin : margin + width]
        shown[:] = picture
        if grid is not None:
            add_heat(shown, grid)
        for region in self._ignored:
            shown[region] = picture[region] * np.float32(_DIMMED)
        return frame
