"""From a clip's frames to a network's pixels in ONNX operators, as `Detector.prepare` goes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from vdlib.detector.export.choice import chosen_frames
from vdlib.detector.export.graph import Value, constant, op, unless
from vdlib.detector.regions import Region, in_pixels
from vdlib.models.plan import Preparation


def _mask(regions: Sequence[Region], size: Value, side_px: int) -> Value:
    """As `mask_of`. `size` is read only for regions in pixels."""
    edges = constant(np.array(regions, np.float64))
    if any(counted := [in_pixels(region) for region in regions]):
        size = op("Reshape", size, [2], name="source_size should be a height and a width")
        size = unless(size < 1, "source_size should be above 0", size)
        edges = edges / op("Where", np.c_[counted], size[[1, 0, 1, 0]].to(np.float64), 1.0)
    edges = op("Transpose", edges * float(side_px)).unsqueeze(2)
    starts, ends, line = edges[:2], edges[2:], constant(np.arange(side_px, dtype=np.float64))
    starts = unless(starts >= float(side_px), "an ignored region lies outside source_size", starts)
    inside = (line >= op("Floor", starts) - 1.0) & (line < op("Ceil", ends) + 1.0)
    return (inside[1].unsqueeze(2) & inside[0].unsqueeze(1)).to(np.int64).sum(0) > 0


def _masked(pictures: Value, mask: Value) -> Value:
    kept = op("Not", mask).to(np.float64).unsqueeze(2)
    count = kept.sum(0, 1)
    count = unless(count < 1.0, "the ignored regions cover the whole picture", count)
    means = op("Round", (pictures.to(np.float64) * kept).sum(1, 2) / count).to(np.float32)
    return op("Where", mask.unsqueeze(2), means.unsqueeze(1, 2), pictures)


def _resize_weights(before_px: int, after_px: int) -> NDArray[np.float32]:
    """Before x after, rounded to 15 bits as torch rounds them for uint8."""
    each = torch.eye(before_px, dtype=torch.float64)[None, None]
    weights = interpolate(each, (before_px, after_px), mode="bilinear", antialias=True)[0, 0]
    bits = max(own for own in range(23) if weights.max() * 2**own + 0.5 < 2**15)
    return ((weights * 2**bits + 0.5).floor() / 2**bits).float().numpy()


def _resized(pixels: Value, before_px: int, after_px: int) -> Value:
    """As `views.resize` to the last bit, which ONNX's own operator is not: across, then down."""
    if before_px == after_px:
        return pixels
    weights, half = _resize_weights(before_px, after_px), np.float32(0.5)
    across = op("Floor", op("MatMul", pixels, weights) + half)
    return op("Floor", op("MatMul", weights.T, across) + half)


def prepared(
    frames: Value, times_s: Value, size: Value, preparation: Preparation, ignore: Sequence[Region]
) -> Value:
    """Time x RGB x size x size, float32 in 0..255, from `frames` of `decode_size_px` square."""
    count, side_px = op("Shape", frames, end=1), preparation.decode_size_px
    times_s = op("Reshape", times_s, count, name="times_s should hold one time for each frame")
    times_s = unless(count < 1, "frames should hold at least one frame", times_s)
    pictures = frames[chosen_frames(times_s, preparation)].to(np.float32)
    if ignore:
        pictures = _masked(pictures, _mask(ignore, size, side_px))
    return _resized(op("Transpose", pictures, perm=[0, 3, 1, 2]), side_px, preparation.size_px)
