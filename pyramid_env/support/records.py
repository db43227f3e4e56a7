"""Typed NumPy records: one class gives mypy the fields and NumPy the dtype.

An `int`, `float` or `bool` field is an int64, a float64 or a bool, and a record class is nested.
Any other field is `Annotated[python_type, dtype]` or `Annotated[np.ndarray, dtype, shape]`.
"""

from typing import Annotated, Any, Protocol, Self

import numpy as np

Int8 = Annotated[int, np.int8]
Int32 = Annotated[int, np.int32]
_SCALAR_DTYPES = {int: np.int64, float: np.float64, bool: np.bool_}


class Record(Protocol):
    """An `np.void`. Compiled code reads a field as `record.name`, Python as `record["name"]`."""

    def __getitem__(self, name: str) -> Any: ...
    def __setitem__(self, name: str, value: Any) -> None: ...
    def copy(self) -> Self: ...
    def tobytes(self) -> bytes: ...


def make_dtype(record_type: type) -> np.dtype:
    """The aligned dtype with the annotated fields of `record_type`, in their order."""
    fields: list[Any] = []
    for name, hint in record_type.__annotations__.items():
        layout = getattr(hint, "__metadata__", ()) or [_SCALAR_DTYPES.get(hint) or make_dtype(hint)]
        fields.append((name, *layout))
    return np.dtype(fields, align=True)
