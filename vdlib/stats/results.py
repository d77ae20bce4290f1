"""The values that statistics are reported in, and the JSON files that hold them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DECIMALS = 4
# Metrics are of order 1, so a smaller difference between two of them is rounding.
NOISE = 1e-10


@dataclass(frozen=True)
class Undefined:
    """Stands in for a statistic that has no value."""

    reason: str


class PValue(float):
    """A float that is written to significant digits, so that a small one does not become 0."""


Value = float | Undefined
Result = dict[str, Any]


def difference(a: Value, b: Value) -> Value:
    """`a - b`, or the reason why one of them is undefined."""
    if isinstance(a, Undefined):
        return a
    return b if isinstance(b, Undefined) else a - b


def _plain(value: Any) -> Any:
    """`value` in JSON's own types, rounded."""
    if isinstance(value, Mapping):
        fields: Result = {}
        for key, raw in value.items():
            item = _plain(raw)
            if isinstance(item, Undefined):
                fields |= {str(key): None, f"{key}_reason": item.reason}
            else:
                fields[str(key)] = item
        return fields
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return Undefined("not a finite number")
    if isinstance(value, PValue):
        return float(f"{value:.{DECIMALS}g}")
    return round(value, DECIMALS) + 0.0  # adding 0.0 turns -0.0 into 0.0


def _layout(value: Any, indent: str = "") -> str:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    if not any(isinstance(item, dict | list) for item in items):
        return json.dumps(value)
    inner = indent + "  "
    lines = [_layout(item, inner) for item in items]
    opening, closing = "[]"
    if isinstance(value, dict):
        lines = [f"{json.dumps(key)}: {line}" for key, line in zip(value, lines, strict=True)]
        opening, closing = "{}"
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"


def json_text(result: Mapping[str, Any]) -> str:
    """An object of scalars takes one line; `"x": Undefined(r)` is `"x": null, "x_reason": r`."""
    return _layout(_plain(result)) + "\n"


def read_json(path: Path) -> Result:
    return json.loads(path.read_text("utf-8"))


def write_json(result: Mapping[str, Any], path: Path) -> None:
    """Write a result with the same bytes on every system."""
    text = json_text(result)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
