"""The difference between the ONNX file's scores and vdlib's, on real videos of many sizes.

    python benchmarks/export_sizes.py DIRECTORY...

It scores the first window of up to three MP4 files of each frame size, with the shipped model.
"""

import sys
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from vdlib import iter_frames, load_detector
from vdlib.detector.windows import Window
from vdlib.models.onnx_runtime import open_session
from vdlib.video import read_header

VIDEOS_PER_SIZE = 3


def main() -> None:
    paths_by_size = defaultdict(list)
    for directory in sys.argv[1:]:
        for path in sorted(Path(directory).rglob("*.mp4")):
            header = read_header(path)
            paths_by_size[header.height, header.width].append(path)
    detector = load_detector(device="cpu")
    with TemporaryDirectory() as directory:
        detector.export(model_path := Path(directory, "model.onnx"))
        session = open_session(model_path.read_bytes())
    size_px = detector.card.preparation.decode_size_px
    options = {"width": size_px, "height": size_px, "format": "rgb24"}
    differences = defaultdict(list)
    for source_size, paths in paths_by_size.items():
        for path in paths[:VIDEOS_PER_SIZE]:
            timed_frames = iter_frames(path, (size_px, size_px))
            window = list(takewhile(lambda item: item[0] < detector.window_s, timed_frames))
            mask = detector.mask(source_size)
            expected = detector.score(Window((0, detector.window_s), window), mask).score
            with av.open(path) as container:
                frames = [
                    frame for _, frame in zip(window, container.decode(video=0), strict=False)
                ]
            times_s = np.sort([frame.time for frame in frames])
            rgb_frames = [frame.reformat(format="rgb24") for frame in frames]
            for name, sources in {"scaled first": frames, "RGB first": rgb_frames}.items():
                pixels = np.stack([frame.to_ndarray(**options) for frame in sources])
                (score,) = session.run(["score"], {"frames": pixels, "times_s": times_s})
                differences[name].append(abs(score - expected))
    for name, values in differences.items():
        print(
            f"{name}: {len(values)} videos of {len(paths_by_size)} sizes, "
            f"largest difference {max(values):.2g}, median {np.median(values):.2g}"
        )


if __name__ == "__main__":
    main()
