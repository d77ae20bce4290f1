"""Grey videos with a lamp, and a model that takes its light for violence: the truth is known."""

from contextlib import chdir

import numpy as np

from tests.study import small_params
from tests.test_explain import save_untrained
from vdlib import load_detector
from vdlib.video import write_video

FPS = 10
LAMP = slice(30, 90), slice(200, 280)  # in a picture of 240 by 320
_NETWORK = """
import torch
from torch import nn

class Lamp(nn.Module):
    def __init__(self):
        super().__init__()
        self.light = nn.Conv2d(3, 1, 8, 8)
        nn.init.constant_(self.light.weight, 1 / 192)
        nn.init.constant_(self.light.bias, -60 / 255)

    def forward(self, clips):
        light = self.light(clips.flatten(0, 1)).flatten(1).amax(dim=1)
        odds = 10 * light.view(len(clips), -1).mean(dim=1) - 3
        return torch.stack([-odds, odds], dim=1) / 2

def network():
    return Lamp()
"""


def own_detector(folder, name, code):
    (folder / "networks").mkdir()
    (folder / f"networks/{name}.py").write_text(code)
    with chdir(folder):
        return load_detector(save_untrained(name, small_params(), folder), device="cpu")


def lamp_detector(folder):
    return own_detector(folder, "lamp", _NETWORK)


def lamp_video(path, duration_s, lit):
    """`lit` gives the lamp's level, up to 255, from one second to another."""
    frames = np.full((duration_s * FPS, 240, 320, 3), 60, np.uint8)
    frames[:, 100:130] = 40  # so that it is not blank
    for (start_s, end_s), level in lit.items():
        frames[start_s * FPS : end_s * FPS, *LAMP] = level
    write_video(path, frames, FPS)
    return path


def warmth(pictures):
    """How far red is above blue: 0 for grey."""
    return pictures[..., 0].astype(np.int16) - pictures[..., 2]


def played(video):
    """Play a browser's video until its time has advanced. Returns its width and duration."""
    return tuple(
        video.evaluate("""async video => {
            await video.play();
            const from = video.currentTime;
            await new Promise((done, fail) => {
                video.ontimeupdate = () => video.currentTime > from + 0.2 && done();
                setTimeout(fail, 20000, "it does not advance");
            });
            return [video.videoWidth, video.duration];
        }""")
    )
