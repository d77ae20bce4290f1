"""The small picture of a frame that decoding keeps for the audit."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE_PX = 32
UNTRIMMED_STEP = 5  # an untrimmed video keeps one thumbnail for this many frames


def thumbnail(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From height x width x RGB to a small grey square."""
    grey = Image.fromarray(picture).convert("L")
    return np.asarray(grey.resize((SIDE_PX, SIDE_PX), Image.Resampling.BOX))
