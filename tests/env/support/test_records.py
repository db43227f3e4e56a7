from typing import Annotated, Protocol

import numpy as np

from pyramid_env.support.records import Int8, Record, make_dtype


class Inner(Record, Protocol):
    flag: bool
    weight: float


class Outer(Record, Protocol):
    rank: Int8
    grid: Annotated[np.ndarray, np.int32, (2, 3)]
    inner: Inner
    total: int


def test_a_record_class_gives_the_aligned_dtype_of_its_fields_in_order():
    inner = np.dtype([("flag", "?"), ("weight", "f8")], align=True)
    fields = [("rank", "i1"), ("grid", "i4", (2, 3)), ("inner", inner), ("total", "i8")]
    assert make_dtype(Outer) == np.dtype(fields, align=True)
    assert make_dtype(Outer).isalignedstruct
