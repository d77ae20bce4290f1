"""A detector as one ONNX file: from a clip's frames and their times to its score and verdict."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper
from scipy.special import logit

from vdlib.clips.views import resize
from vdlib.detector.export.graph import named, nodes_of, op
from vdlib.detector.export.network import OPSET, network_graph
from vdlib.detector.export.pixels import prepared
from vdlib.detector.regions import in_pixels
from vdlib.detector.scorer import Scorer
from vdlib.detector.windows import Window
from vdlib.detector.writing import ONNX_EXPORT, writing
from vdlib.errors import InputError
from vdlib.models.onnx_runtime import open_session
from vdlib.runtime import Runtime

if TYPE_CHECKING:
    from vdlib.detector.api import Detector

_IR_VERSION = 8  # the oldest that has this opset, so that older runtimes open the file
_TOLERANCE = 0.04  # in log odds, where a confident score hides nothing; at most 0.01 of a score
_CERTAIN = 1e-12  # nearer to 0 or 1 than this, a score has too few digits left to compare


def _model(detector: "Detector") -> onnx.ModelProto:
    card, tensor = detector.card, helper.make_tensor_value_info
    # The size is fixed because FFmpeg scales before it converts to RGB. No resize of RGB frames
    # reproduces those pixels, and the difference changes scores.
    size_px = card.preparation.decode_size_px
    inputs = [
        tensor("frames", TensorProto.UINT8, ["time", size_px, size_px, 3]),
        tensor("times_s", TensorProto.DOUBLE, ["time"]),
        tensor("source_size", TensorProto.INT64, [2]),
    ]
    frames, times_s, size = (named(own.name) for own in inputs)
    pixels = prepared(frames, times_s, size, card.preparation, detector.ignore)
    network = network_graph(detector.scorer)
    score = op("Softmax", named("logits").to(np.float64))[1]
    verdict = {"score": score, "violent": score >= float(detector.threshold)}
    graph = helper.make_graph(
        [*nodes_of({"pixels": pixels}, "prepare"), *network.node, *nodes_of(verdict, "decide")],
        card.model,
        # Frames that were scaled no longer tell what a region's pixels were counted in.
        inputs if any(map(in_pixels, detector.ignore)) else inputs[:2],
        [tensor("score", TensorProto.DOUBLE, []), tensor("violent", TensorProto.BOOL, [])],
        network.initializer,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="vdlib"
    )
    about = {
        "model": card.model,
        "window_s": card.window_s,
        "threshold": detector.threshold,
        "decode_size_px": size_px,
        "ignore": [list(region) for region in detector.ignore],
    }
    helper.set_model_props(model, {name: str(value) for name, value in about.items()})
    onnx.checker.check_model(model)
    return model


def _moving_clip(count: int, side_px: int) -> NDArray[np.uint8]:
    """A square that swings across a scene, seen by a camera that pans."""
    random, part_px = np.random.default_rng(count), side_px // 3
    scene, square = (
        resize(random.integers(40, 256, (1, 12, 12, 3), np.uint8), size_px)[0].permute(1, 2, 0)
        for size_px in (side_px, part_px)
    )
    frames = np.stack([np.roll(scene.numpy(), index // 2, axis=1) for index in range(count)])
    for index, frame in enumerate(frames):
        top, left = (round(part_px * (1 + np.sin(index / pace))) for pace in (9, 4))
        frame[top : top + part_px, left : left + part_px] = square.numpy()
    return frames


def _trials(detector: "Detector") -> Iterator[tuple[NDArray[np.uint8], NDArray[np.float64]]]:
    """Two lengths, since a trace can fix a length that should be free."""
    for count, duration_s in ((48, detector.window_s), (5, detector.window_s / 8)):
        times_s = np.arange(count) * duration_s / count
        yield _moving_clip(count, detector.card.preparation.decode_size_px), times_s


def _trial_mask(detector: "Detector") -> tuple[tuple[int, int], NDArray[np.bool_]]:
    """A size in which every region lies, and its mask."""
    side_px = 2 * ceil(max(map(max, detector.ignore), default=1))
    return (side_px, side_px), detector.mask((side_px, side_px))


def _check_size_rejection(session: Any, inputs: dict[str, Any]) -> None:
    """Raise ValueError if `session` accepts `inputs` with frames of another size."""
    frame_count, size_px = inputs["frames"].shape[:2]
    for height, width in ((size_px, size_px + 1), (size_px // 2, 2 * size_px), (360, 640)):
        frames = np.zeros((frame_count, height, width, 3), np.uint8)
        try:
            session.run(["score"], inputs | {"frames": frames})
        except Exception:  # ONNX Runtime's exceptions have no common base class
            continue
        raise ValueError(f"in ONNX it accepts frames of {width}x{height} pixels")


def _check(model: bytes, detector: "Detector") -> None:
    session, (size, mask) = open_session(model), _trial_mask(detector)
    for frames, times_s in _trials(detector):
        given = {"frames": frames, "times_s": times_s, "source_size": np.array(size)}
        inputs = {node.name: given[node.name] for node in session.get_inputs()}
        score = session.run(["score"], inputs)
        _check_size_rejection(session, inputs)
        window = Window((0, times_s[-1]), list(zip(times_s, frames, strict=True)))
        expected_score = detector.score(window, mask).score
        assert expected_score is not None  # every trial has several frames
        scores = [float(score[0]), expected_score]
        exported, own = logit(np.clip(scores, _CERTAIN, 1 - _CERTAIN))
        if not abs(exported - own) <= _TOLERANCE:
            raise ValueError(
                f"in ONNX it gives a trial clip {scores[0]:.4g}, and in vdlib {scores[1]:.4g}"
            )


def _cause(error: BaseException) -> str:
    """The exporter wraps what went wrong in pages of advice for its own developers."""
    while error.__cause__:
        error = error.__cause__
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300].rstrip(". ")


def _checked_model(detector: "Detector") -> bytes:
    try:
        _check(model := _model(detector).SerializeToString(), detector)
    except Exception as error:  # tracing runs a model's own code, and fails in many ways
        raise InputError(
            f"{detector.card.model} cannot be exported: {_cause(error)}. ONNX needs a network "
            "whose steps are all ONNX operators, and do not depend on its input's values or on "
            "earlier calls. Change the network, or use it with `vd scan` or from Python"
        ) from error
    return model


def export_onnx(detector: "Detector", path: Path) -> None:
    """Write the file, once it has given the detector's scores in ONNX Runtime."""
    if detector.card.preparation.keyframes:
        raise InputError(
            f"{detector.card.model} cannot be exported: it chooses its frames by clustering, for "
            "which ONNX has no operators. Export all_frames_cbam, which is the same kind of "
            "network on every frame, or use this one with `vd scan` or from Python"
        )
    _trial_mask(detector)  # refuses regions that cover everything
    if detector.scorer.runtime.cuda:  # the file is fp32, and is held to fp32
        runtime = Runtime(torch.device("cpu"), "fp32", 1)
        detector = replace(detector, scorer=Scorer.load(detector.path, runtime))
    with writing(path, [detector.path], ONNX_EXPORT) as draft:
        draft.write_bytes(_checked_model(detector))
