"""One clip's resized frames, handed to a backbone a few at a time."""

from collections.abc import Iterator

from torch import Tensor

from vdlib.clips.views import View, treat
from vdlib.runtime import Runtime


def feed(pixels: Tensor, whole_clips: bool, runtime: Runtime) -> Iterator[Tensor]:
    """From uint8 frames to runs of them in 0..1, on the device. Short runs bound the memory."""
    for run in pixels.split(len(pixels) if whole_clips else runtime.frames_at_once // 4):
        yield treat(runtime.send(run), View(()))
