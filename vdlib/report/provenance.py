"""The settings and versions that made the report."""

import json
import platform
import re
from collections.abc import Iterator, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from vdlib.report.inputs import Inputs
from vdlib.report.section import Blocks
from vdlib.report.table import Cell, Row, Table, plain

_PACKAGES = (
    "vdlib", "torch", "torchvision", "timm", "av", "dvc", "h5py", "numpy", "pandas", "scipy",
    "scikit-learn", "statsmodels", "pingouin", "matplotlib",
)  # fmt: skip
_PLAN = {
    "Selection": ("preparation", "selection"),
    "Most frames": ("preparation", "frames"),
    "Size (px)": ("preparation", "size_px"),
    "Most epochs": ("schedule", "epochs"),
    "Warm-up epochs": ("schedule", "warmup_epochs"),
    "Stages trained": ("schedule", "stages"),
    "Views": ("schedule", "views"),
}


def _value(value: Any) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return plain(value, "")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A report is passed on, and a dataset's URL may hold a token.
    return re.sub(r"(?<=://)[^/]*@", "", text)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[Row]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield {"Setting": prefix + name, "Value": _value(value)}


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def provenance(inputs: Inputs) -> Blocks:
    rows: list[Row] = [
        {"Model": model}
        | {label: _value(plan[block][key]) for label, (block, key) in _PLAN.items()}
        | ({"Stages trained": _value(0)} if plan["spec"]["frozen"] else {})
        | ({"Most frames": "one a window"} if plan["preparation"]["window_s"] else {})
        for model, plan in inputs.plans.items()
    ]
    yield Table("training", f"Input and schedule, in the {inputs.params.profile} profile", rows)
    yield Table("settings", "All settings", list(_flat(inputs.params.model_dump())), detail=True)
    rows = [{"Model": model} | row for model, plan in inputs.plans.items() for row in _flat(plan)]
    yield Table("plans", "The settings of each model", rows, detail=True)
    versions = {"Python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    rows = [{"Software": name, "Version": number} for name, number in versions.items()]
    yield Table("versions", "Versions", rows, "As installed when the report was written.")
