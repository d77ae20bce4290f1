"""The only importer of onnxruntime, whose official builds report their use unless told not to."""

import os
from pathlib import Path
from typing import Any

_ONLY_FATAL = 4  # what fails is raised as well


def open_session(model: bytes, simplified: Path | None = None, threads: int = 0) -> Any:
    """On the CPU; 0 threads is all. The model, its constants folded, goes to `simplified`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' own tracing ignores the variable
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ONLY_FATAL, threads
    if simplified:
        # Higher levels bring in operators that only this runtime, or this processor, has.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(simplified)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
