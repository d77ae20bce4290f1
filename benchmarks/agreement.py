"""How far `vd scan`, the Python call and the ONNX file are from a study's predictions.

    make weights
    cd build/weights && python ../../benchmarks/agreement.py

It takes the deployed checkpoint, and its validation and test clips that are one window long.
"""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from vdlib import load_detector, read_video
from vdlib.datasets.names import clip_path
from vdlib.models.onnx_runtime import open_session
from vdlib.params import load_params
from vdlib.tables import read_table

MODEL = Path("data/deploy/model.safetensors")


def main() -> None:
    params, detector = load_params(Path("params.yaml")), load_detector(MODEL)
    own = json.loads(MODEL.with_suffix(".json").read_bytes())
    rows = read_table(Path("data/predictions.csv")).merge(read_table(Path("data/frames.csv")))
    rows = rows.query(
        "model == @own['model'] and seed == @own['seed'] and fold == @own['fold'] "
        "and condition == 'clean' and duration_s < 1.45 * @own['window_s']",
        local_dict={"own": own},
    )
    paths = [clip_path(clip, params.root(params.dataset, Path())) for clip in rows["clip"]]
    command = ["vd", "scan", "--json", "--no-resume", "--model", MODEL, *paths]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    with TemporaryDirectory() as folder:
        detector.export(file := Path(folder, "model.onnx"))
        session = open_session(file.read_bytes())

    def exported(size: tuple[int, int]) -> list[float]:
        videos = (read_video(path, size) for path in paths)
        inputs = ({"frames": video.frames, "times_s": video.times_s} for video in videos)
        return [float(session.run(["score"], given)[0]) for given in inputs]

    scores = pd.DataFrame(
        {
            "vd scan": [json.loads(line)["score"] for line in lines],
            "Python": [scan.score for scan in detector.scan_all(paths)],
            "ONNX, scaled by PyAV": exported((detector.card.preparation.decode_size_px,) * 2),
        }
    )
    truth = rows["score"].to_numpy()
    gaps = scores.sub(truth, axis=0).abs()
    changed = scores.ge(detector.threshold).ne(truth >= detector.threshold, axis=0)
    figures = {"largest": gaps.max(), "median": gaps.median(), "over 0.02": np.sum(gaps > 0.02, 0)}
    print(f"{len(rows)} clips\n{pd.DataFrame(figures | {'verdicts changed': changed.sum()})}")


if __name__ == "__main__":
    main()
