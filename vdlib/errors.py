"""The errors that are shown to a user without a traceback."""

import errno
import re

# torch and ONNX Runtime have no exception class for these, and are too slow to import here.
_GPU_ALLOCATION_FAILURE = re.compile(r"CUDA (error: )?out of memory|CU\w+_STATUS_ALLOC\w*_FAILED")
_CPU_ALLOCATION_FAILURE = re.compile(
    r"DefaultCPUAllocator: |Failed to allocate memory for requested buffer|std::bad_alloc"
    r"|bad allocation|Cannot allocate memory"
)
_CPU_MEMORY_ADVICE = "Free some memory or, in a study, lower runtime.workers."


class InputError(Exception):
    """A parameter, file or dataset cannot be used. The message says which, and what to do."""


class _WithCause(Exception):
    """`cause` is the message less the file's path."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message


class VideoError(_WithCause, InputError):
    """A file cannot be read or written as a video."""


class VideoWarning(_WithCause, UserWarning):
    """A video was read, but part of it is missing or damaged."""


def describe_out_of_memory(error: BaseException) -> str | None:
    """Return a one-line message if `error` or its `__cause__` is an allocation failure."""
    class_name = type(error).__name__
    # Other classes' messages can quote a file name, which must not be matched.
    is_native = isinstance(error, RuntimeError) or type(error).__module__.startswith("onnxruntime")
    message = str(error) if is_native else ""
    if (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or _CPU_ALLOCATION_FAILURE.search(message)
    ):
        return f"out of memory. {_CPU_MEMORY_ADVICE}"
    if class_name == "OutOfMemoryError" or _GPU_ALLOCATION_FAILURE.search(message):
        return (
            "the GPU is out of memory. Free some, or set runtime.device to cpu "
            "(`--device cpu` in `vd scan`)."
        )
    # joblib lists the workers' exit codes except on Windows. Linux's OOM killer sends SIGKILL.
    if class_name == "TerminatedWorkerError" and ("SIGKILL" in message or "{" not in message):
        return f"a worker process was killed, probably out of memory. {_CPU_MEMORY_ADVICE}"
    return describe_out_of_memory(error.__cause__) if error.__cause__ else None
