"""Run compiled functions as plain Python with Numba's semantics, for a debugger or coverage.

Numba widens every integer that it reads to 64 bits, overflows silently, and exposes record fields
as attributes. NumPy does none of these, so the arguments are wrapped to emulate them.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np


def wrap_interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(over="ignore"):
            kwargs = {name: _wrap_value(value) for name, value in kwargs.items()}
            return _unwrap_value(function(*map(_wrap_value, args), **kwargs))

    return call_function


class _Array(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        return _wrap_value(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value._record if isinstance(value, _Record) else value)


class _Record:
    _record: np.void

    def __init__(self, record: np.void) -> None:
        vars(self)["_record"] = record

    def __getitem__(self, name: str) -> Any:
        return _wrap_value(self._record[name])

    def __setitem__(self, name: str, value: Any) -> None:
        self._record[name] = _unwrap_value(value)

    __getattr__, __setattr__ = __getitem__, __setitem__

    def __repr__(self) -> str:
        return repr(self._record)


def _wrap_value(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.view(_Array)
    if isinstance(value, np.void):
        return _Record(value)
    if type(value) is int or (isinstance(value, np.integer) and value.itemsize < 8):
        return np.uint64(int(value) % 2**64).view(np.int64)
    return value


def _unwrap_value(value: Any) -> Any:
    """`value` as a compiled function would return it to Python."""
    if type(value) is tuple:
        return tuple(map(_unwrap_value, value))
    if isinstance(value, _Record):
        return value._record
    return value.item() if isinstance(value, np.number | np.bool_) else value
