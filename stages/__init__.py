"""What every stage script shares. Stages run as modules, so a queued run uses its own code."""

import errno
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vdlib.startup import resume_garbage_collection, suspend_garbage_collection

suspend_garbage_collection()
# Idle OpenMP threads otherwise spin so long that two runs at once each train seven times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_UPDATE_CHECK", "1")


def _quiet_on_interrupt(kind: type[BaseException], *details: Any) -> None:
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, *details)


sys.excepthook = _quiet_on_interrupt

try:
    from vdlib.errors import InputError, describe_out_of_memory
    from vdlib.params import load_params
except ModuleNotFoundError as missing:
    sys.exit(
        f"Error: {sys.executable}, the first python on PATH, lacks {missing.name}. "
        "Run `make`, or activate the project's environment before `dvc`."
    )

# A temporary or queued run works in a copy, and finds raw data and the store in the original.
PROJECT = Path(os.environ.get("DVC_ROOT", ".")).absolute()
DATA, METRICS = Path("data"), Path("metrics")


def _leave_room_for_dvc(since: float) -> None:
    """DVC next copies the outputs, and if it fills the disk it breaks its own lock files."""
    places = "*.*", "deploy/*", "explain/*", "models/*/*", "report/*.*", "report/*/*", "scores/*"
    stats = [path.stat() for place in places for path in DATA.glob(place) if path.is_file()]
    if shutil.disk_usage(".").free < 2e6 + sum(s.st_size for s in stats if s.st_mtime >= since):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def run(stage: Callable[..., None]) -> None:
    """Call `stage` with the parameters and the command's arguments."""
    resume_garbage_collection()
    start = time.time()
    try:
        stage(load_params(Path("params.yaml")), *sys.argv[1:])
        _leave_room_for_dvc(start)
    except Exception as error:
        if message := describe_out_of_memory(error):
            sys.exit(f"Error: {message}")
        if not isinstance(error, InputError | OSError):
            raise
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            sys.exit(
                "Error: the disk is full. For room, lower store.frames_gb and then run `vd prune`. "
                "The next `dvc repro` goes on from where this one stopped."
            )
        sys.exit(f"Error: {error}")
