"""Detect a live camera that keeps sending one image.

A sensor's noise makes each key frame of a static scene new, so exact repeats show a frozen one.
"""

import zlib
from dataclasses import dataclass, field

import numpy as np
from cachetools import LRUCache

from vdlib.detector.quality import MOTION_LEVEL, crop_overlay_rows
from vdlib.detector.windows import Picture
from vdlib.video.stream.feed import LiveFrame

FROZEN = "the video is frozen"
MIN_FREEZE_S = 5.0

_MIN_FREEZE_WITHOUT_KEY_FRAME_S = 30.0  # between key frames, an encoder may omit all noise
_MAX_CHECKSUMS = 1000  # re-encoding one image gives a cycle of frames, as long as a GOP


@dataclass
class FreezeDetector:
    _checksums: LRUCache[int, bool] = field(default_factory=lambda: LRUCache(_MAX_CHECKSUMS))
    _reference: Picture | None = None  # the last new frame
    _since_s: float = 0.0
    _has_key_frame: bool = False

    def find_freeze_start(self, frame: LiveFrame) -> float | None:
        """Takes every frame in order. Returns since when the video is frozen, if it is."""
        pixels = np.ascontiguousarray(crop_overlay_rows(frame.picture))
        checksum = zlib.crc32(pixels.data)
        is_repeat = checksum in self._checksums and self._resembles_reference(pixels)
        self._checksums[checksum] = True
        if not is_repeat:
            self._reference, self._since_s, self._has_key_frame = pixels, frame.time_s, False
            return None
        self._has_key_frame |= frame.is_key_frame
        min_duration_s = MIN_FREEZE_S if self._has_key_frame else _MIN_FREEZE_WITHOUT_KEY_FRAME_S
        return self._since_s if frame.time_s - self._since_s >= min_duration_s else None

    def _resembles_reference(self, pixels: Picture) -> bool:
        """A clip that plays in a loop repeats its frames too, but moves."""
        assert self._reference is not None
        return bool(np.abs(pixels.astype(np.int16) - self._reference).max() <= MOTION_LEVEL)
