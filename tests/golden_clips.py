"""Inputs of the golden tests: the released run, and lossless clips drawn in integers."""

import tarfile
from hashlib import shake_128
from pathlib import Path

import av
import numpy as np

RELEASED = Path(__file__).parent / "released"
# name: height, width, frames per second, duration in seconds, figure speed in pixels per second
CLIPS = {
    "static": (120, 160, 10, 2, 0),
    "slow": (120, 160, 25, 2, 20),
    "fast": (120, 160, 30, 2, 150),
    "portrait": (320, 180, 15, 2, 90),
    "low_rate": (144, 256, 5, 2, 60),
    "long": (180, 320, 12, 5, 220),
}


def make_texture(seed, height, width, cell_px):
    shape = -(-height // cell_px), -(-width // cell_px)
    cells = np.frombuffer(shake_128(seed.encode()).digest(shape[0] * shape[1]), np.uint8)
    return cells.reshape(shape).repeat(cell_px, 0).repeat(cell_px, 1)[:height, :width]


def reflect(position, limit):
    return abs((position + limit) % (2 * limit) - limit)


def draw_luma(name, frame_index):
    """Two textured figures that move to and fro on a textured background."""
    height, width, fps, _, speed = CLIPS[name]
    luma = 70 + make_texture(name, height, width, 12) // 3
    distance = speed * frame_index // fps
    for figure in (1, 2):
        sprite = 20 + make_texture(f"{name} {figure}", height // 3, width // 10, 5) // 4 * 3
        top = height // 4 + reflect(distance // figure, height // 6)
        left = width // 5 * figure + reflect(distance * figure, width // 4)
        luma[top : top + len(sprite), left : left + sprite.shape[1]] = sprite
    return luma


def write_clip(name, directory):
    height, width, fps, duration_s, _ = CLIPS[name]
    chroma = 112 + make_texture(f"{name} chroma", height // 2, width, 8) // 8
    with av.open(str(path := directory / f"{name}.mp4"), "w") as output:
        options = {"qp": "0", "preset": "ultrafast"}
        stream = output.add_stream("libx264", fps, options, width=width, height=height)
        for frame_index in range(fps * duration_s):
            planes = np.concatenate([draw_luma(name, frame_index), chroma])
            output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        output.mux(stream.encode(None))
    return path


def extract_run(directory):
    with tarfile.open(RELEASED / "study.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory
