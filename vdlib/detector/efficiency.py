"""What a saved model costs: its size, one forward pass, and the whole way from a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from vdlib.clips.sampling import at_most
from vdlib.detector.meters import clock_ms, count_flops, median_ms, peak_bytes, processor_name
from vdlib.detector.scorer import Scorer
from vdlib.explain.cam import Explainer, grad_cam_pp
from vdlib.explain.layer import NoMapError
from vdlib.progress import progress
from vdlib.runtime import Runtime
from vdlib.stats.results import Result, Undefined, Value

_MB = 1e6
TIMED_WINDOWS = 32


def timed_clips(splits: pd.DataFrame, count: int) -> list[str]:
    """At most `count` test clips, spread evenly over their names and so over class folders."""
    names = sorted(set(splits.query("split == 'test'")["clip"]))
    return [names[place] for place in at_most(range(len(names)), count)]


def _from_file(scorer: Scorer, path: Path) -> tuple[int, float, float, float]:
    """The frames that the network saw, and the milliseconds of decoding, selection and all."""
    runtime = scorer.runtime
    start, clip = clock_ms(runtime), scorer.decode(path)
    decoded, indices = clock_ms(runtime), scorer.choose(clip)
    chosen, pixels = clock_ms(runtime), scorer.pixels(clip, indices)
    read, _ = clock_ms(runtime), scorer.score(pixels)
    selection_ms = 0 if scorer.selector is None else chosen - decoded
    return len(indices), decoded - start + read - chosen, selection_ms, clock_ms(runtime) - start


def _pixels(scorer: Scorer, path: Path) -> Tensor:
    clip = scorer.decode(path)
    return scorer.pixels(clip, scorer.choose(clip))


def _flops(scorer: Scorer, pixels: Tensor) -> int:
    features, below = count_flops(lambda: scorer.features(pixels), recurrent=False)
    return below + count_flops(lambda: scorer.network.head(features))[1]


def _weight_bytes(scorer: Scorer) -> int:
    used = nn.ModuleList([*scorer.parts, scorer.network.head, scorer.selector or nn.Identity()])
    return sum(values.nbytes for values in (*used.parameters(), *used.buffers()))


def _explain_ms(scorer: Scorer, pixels: Tensor, repeats: int) -> Value:
    """The way back from the logit, and the map. The way forward is the decision's own."""
    try:
        trace = Explainer.of(scorer.network, scorer.card.preparation, scorer.runtime).trace(pixels)
        return median_ms(lambda: grad_cam_pp(*trace.back(1)), repeats, scorer.runtime)
    except NoMapError as error:
        return Undefined(str(error))


def model_costs(scorer: Scorer, files: Sequence[Path], repeats: int) -> Result:
    """Times from a file are means over `files`. The rest is of the one with the median frames."""
    scorer.score_file(files[0])  # warms up
    runs = np.array([_from_file(scorer, file) for file in files])
    _, decode_ms, selection_ms, total_ms = runs.mean(axis=0)
    typical = files[runs[:, 0].argsort(kind="stable")[len(files) // 2]]
    pixels = _pixels(scorer, typical)
    forward_ms = median_ms(lambda: scorer.score(pixels), repeats, scorer.runtime)
    working_bytes = peak_bytes(lambda: scorer.score_file(typical), scorer.runtime)
    parameters = sum(weight.numel() for weight in scorer.network.parameters())
    return {
        "parameters": parameters,
        "size_mb": parameters * torch.float32.itemsize / _MB,
        "frames_per_clip": len(pixels),
        "gflops": _flops(scorer, pixels) / 1e9,
        "forward_ms": forward_ms,
        "clips_per_s": 1000 / forward_ms,
        "frames_per_s": 1000 * len(pixels) / forward_ms,
        "ms_per_frame": forward_ms / len(pixels),
        "peak_memory_mb": (_weight_bytes(scorer) + working_bytes) / _MB,
        "decode_ms": decode_ms,
        "selection_ms": selection_ms,
        "file_to_score_ms": total_ms,
        "selection_share": selection_ms / total_ms,
        "explain_ms": _explain_ms(scorer, pixels, repeats),
    }


def efficiency(
    checkpoints: Mapping[str, Path],
    files: Sequence[Path],
    repeats: int,
    runtime: Runtime,
    window_s: float | None = None,
) -> Result:
    """The costs of each model on the same files, and what they were measured on.

    Untrimmed videos, which have a `window_s`, are timed over their first windows.
    """
    until_s = TIMED_WINDOWS * (window_s or np.inf)
    return {
        "device": runtime.device.type,
        "precision": runtime.precision,
        "threads": torch.get_num_threads(),
        "processor": processor_name(runtime),
        "models": {
            model: model_costs(Scorer.load(path, runtime, until_s), files, repeats)
            for model, path in progress(checkpoints.items(), "efficiency", "model")
        },
    }
