"""The templates of both pages, in which every value is escaped and a missing one is an error."""

from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def templates(filters: Mapping[str, Callable[..., Any]], **options: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader("vdlib.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **options,
    )
    environment.filters.update(filters)
    return environment
