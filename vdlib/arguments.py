"""Validation of the public API's arguments. Imports no third-party library."""

import os
import re
import reprlib
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import wraps
from inspect import signature
from numbers import Real
from pathlib import Path
from typing import Any, cast

from vdlib.addresses import is_address
from vdlib.errors import InputError

type PathArgument = str | os.PathLike[str]
type SourceArgument = PathArgument | int
type Validator = Callable[[str, Any], Any]  # from a parameter's name and value to the value to use

_MAX_TEXT_LENGTH = 4096  # PATH_MAX on Linux, and FFmpeg's limit for a URL
# Excludes ":", "@", "/" and "=", one of which every URL, login and query string contains.
_DISPLAYABLE_REPR = re.compile(r"[\w .,;%'()\[\]+-]{1,60}")
_REPR = reprlib.Repr(maxstring=60, maxother=60)


def describe_value(value: object) -> str:
    """The type of `value`, and its repr if that is short and cannot be a URL or a login."""
    if value is None:
        return "None"
    type_name = type(value).__name__
    if isinstance(value, str | Real | tuple | list):
        text = _REPR.repr(value)
        # Abbreviation could have removed the characters that identify a login.
        if _DISPLAYABLE_REPR.fullmatch(text) and "..." not in text:
            return f"{type_name} {text}"
    if isinstance(value, str) and is_address(value):
        return "str with a URL"
    if isinstance(value, str | bytes | bytearray | tuple | list):
        return f"{type_name} of length {len(value)}"
    return type_name


def create_argument_error(name: str, expected: str, value: object) -> InputError:
    return InputError(f"{name} should be {expected}; got {describe_value(value)}")


@dataclass(frozen=True)
class ArgumentType:
    """`accepts` gets a value after `_normalize_value`. `description` follows "should be"."""

    description: str
    accepts: Callable[[Any], bool]

    def __call__(self, name: str, value: Any) -> Any:
        if not self.accepts(normalized := _normalize_value(value)):
            raise create_argument_error(name, self.description, value)
        return normalized


def _normalize_value(value: Any) -> Any:
    """Convert any `os.PathLike` to a `Path`, and a NumPy or torch scalar to a Python one."""
    if isinstance(value, os.PathLike) and not isinstance(value, Path | type):
        return Path(os.fsdecode(value))
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _is_path_or_url(value: object) -> bool:
    return isinstance(value, str | Path) and len(str(value)) <= _MAX_TEXT_LENGTH


def _is_path(value: Any) -> bool:
    return _is_path_or_url(value) and not is_address(value) and "\0" not in str(value)


def _is_number(value: object) -> bool:
    """The bound on integers excludes those that overflow in conversion to float or text."""
    if isinstance(value, int):
        return not isinstance(value, bool) and value.bit_length() < 64
    return isinstance(value, Real)


def _is_integer(value: object) -> bool:
    return isinstance(value, int) and _is_number(value)


def require_instance(*classes: type) -> ArgumentType:
    names = " or ".join(f"a {cls.__name__}" for cls in classes)
    return ArgumentType(names, lambda value: isinstance(value, classes))


def require_number(description: str, is_in_range: Callable[[float], bool]) -> ArgumentType:
    return ArgumentType(description, lambda value: _is_number(value) and is_in_range(value))


def require_choice(*choices: str) -> ArgumentType:
    return ArgumentType(
        f"one of {', '.join(choices)}", lambda value: isinstance(value, str) and value in choices
    )


def require_items(item_type: ArgumentType) -> Validator:
    """Accept one item or an iterable of items. An iterator is validated as it is consumed."""

    def validate_items(name: str, value: Any) -> Iterable[Any]:
        if item_type.accepts(value := _normalize_value(value)):
            return [value]
        if not isinstance(value, Iterable) or isinstance(
            value, str | bytes | bytearray | memoryview
        ):
            expected = f"{item_type.description}, or an iterable of those"
            raise create_argument_error(name, expected, value)
        items = (item_type(f"{name}[{index}]", item) for index, item in enumerate(value))
        return items if isinstance(value, Iterator) else list(items)

    return validate_items


PATH = ArgumentType("a local path (str or os.PathLike)", _is_path)
SOURCE = ArgumentType(
    "a path (str or os.PathLike), a URL (str) or a camera index (int)",
    lambda value: _is_path_or_url(value) or _is_integer(value),
)
ADDRESS = ArgumentType(
    "an address (str)", lambda value: isinstance(value, str) and _is_path_or_url(value)
)
INTEGER = ArgumentType("an int", _is_integer)
BOOLEAN = ArgumentType("True or False", lambda value: isinstance(value, int))
INDICES = ArgumentType(
    "a container of frame indices, such as a set or a range",
    lambda value: isinstance(value, Container) and not isinstance(value, str | bytes),
)


def validate_arguments[F: Callable[..., Any]](**validators: Validator) -> Callable[[F], F]:
    """Raise InputError at the call, even of a generator function, for a missing or unknown
    argument or one that its validator rejects. None is accepted where it is the default."""

    def decorate(function: F) -> F:
        function_signature = signature(function)
        parameters = function_signature.parameters
        defaults = {name: parameters[name].default for name in validators}
        parameter_list = ", ".join(name for name in parameters if name != "self")

        @wraps(function)
        def call_validated(*args: Any, **kwargs: Any) -> Any:
            try:
                bound = function_signature.bind(*args, **kwargs)
            except TypeError as error:
                raise InputError(
                    f"{function.__qualname__}: {error!s:.100}; its parameters are {parameter_list}"
                ) from None
            for name, value in bound.arguments.items():
                if name in validators and not (value is None and defaults[name] is None):
                    bound.arguments[name] = validators[name](name, value)
            return function(*bound.args, **bound.kwargs)

        return cast(F, call_validated)

    return decorate
