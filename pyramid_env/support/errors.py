"""The exceptions for invalid input, and shared validators."""

import operator
import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class PyramidError(ValueError):
    """Invalid input. The message names the cause, and no state has been changed."""


class IllegalMove(PyramidError):
    """A move that the rules do not allow in the current position."""


class MissingExtra(PyramidError, ImportError):
    """A feature whose optional dependencies are not installed."""


def format_value(value: object) -> str:
    """The repr of `value` for an error message, truncated to a bounded length."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    return reprlib.repr(value)


def validate_integer(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int from `low` to `high` inclusive. Booleans and floats are rejected."""
    try:
        if not isinstance(value, bool | np.bool_) and low <= operator.index(value) <= high:
            return operator.index(value)
    except TypeError:
        pass
    raise PyramidError(f"{name} must be an integer from {low} to {high}, not {format_value(value)}")


def validate_boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise PyramidError(f"{name} must be true or false, not {format_value(value)}")
    return bool(value)


def convert_to_array(values: Any) -> np.ndarray:
    """`values` as an array. A ragged list gives an object array, which fails any dtype check."""
    try:
        return np.asarray(values)
    except TypeError, ValueError:
        return np.empty(0, object)


def validate_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise PyramidError(
            f"unknown {name} {format_value(value)}: choose from {', '.join(choices)}"
        )
    return value


def validate_format(name: str, value: Any, supported: Collection[int]) -> int:
    """The format number `value` of the stored file that `name` describes, such as "run.json"."""
    if type(value) is int and value in supported:
        return value
    advice = ": upgrade pyramid-env" if type(value) is int and value > max(supported) else ""
    raise PyramidError(
        f"{name} has format {format_value(value)}, and this version reads format "
        f"{' or '.join(map(str, supported))}{advice}"
    )


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, to raise `MissingExtra` if one is not installed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed: in the project directory, run pip install ".[{extra}]"'
        ) from error
