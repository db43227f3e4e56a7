"""A set-associative transposition table that doubles up to a limit, then evicts old entries.

It starts at a few kilobytes, so clearing it is cheap and an easy deal fits in the CPU cache. Every
entry can be recomputed, so eviction costs time and never changes a result.
"""

from typing import Any, Protocol

import numpy as np

from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record, make_dtype

WAYS = 4  # entries per bucket
_INITIAL_BUCKETS = 64
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _TableHeader(Record, Protocol):
    bucket_count: int  # the number in use, a power of two
    max_buckets: int  # the growth limit: a power of two, at most the capacity
    insert_count: int  # insertions since the table was cleared
    tag: int  # if not 0, high key bits that identify a deal in a table shared by several


class Table(_TableHeader, Protocol):
    slots: np.ndarray  # int64 (capacity, 2 * WAYS): a bucket's keys (0 is empty), then its values


def make_table_dtype(capacity: int) -> np.dtype:
    """The dtype of a `Table` with `capacity` buckets of 64 bytes each."""
    return np.dtype([*make_dtype(_TableHeader).descr, ("slots", np.int64, (capacity, 2 * WAYS))])


@compile_kernel
def clear_table(table: Table) -> None:
    table.bucket_count = min(_INITIAL_BUCKETS, table.max_buckets)
    table.insert_count = 0
    for bucket in range(table.bucket_count):
        for way in range(WAYS):
            table.slots[bucket, way] = 0


def is_full(table: Table) -> bool:
    return table["insert_count"] > 2 * table["max_buckets"]


@compile_inline
def get_bucket(table: Table, key: int) -> int:
    # The product overflows, which is defined only for unsigned integers.
    hashed: Any = np.uint64(np.int64(key ^ key >> 29)) * _HASH_MULTIPLIER
    bucket: Any = np.int64(hashed >> np.uint64(40)) & table.bucket_count - 1
    return bucket


@compile_inline
def has_key(table: Table, bucket: int, way: int, key: int) -> bool:
    return table.slots[bucket, way] == key


@compile_inline
def get_value(table: Table, bucket: int, way: int) -> int:
    return table.slots[bucket, WAYS + way]


@compile_inline
def set_entry(table: Table, bucket: int, way: int, key: int, value: int) -> None:
    table.slots[bucket, way] = key
    table.slots[bucket, WAYS + way] = value


@compile_kernel
def insert_entry(table: Table, key: int, value: int) -> None:
    """Insert an entry at the front of its bucket, evicting the oldest."""
    table.insert_count += 1
    if table.insert_count > table.bucket_count and table.bucket_count < table.max_buckets:
        _grow_table(table)
    bucket = get_bucket(table, key)
    for way in range(WAYS):
        displaced = table.slots[bucket, way], get_value(table, bucket, way)
        set_entry(table, bucket, way, key, value)
        key, value = displaced


@compile_kernel
def _grow_table(table: Table) -> None:
    """Rehash in place: each entry stays in its bucket or moves up by the old bucket count."""
    half = table.bucket_count
    table.bucket_count *= 2
    for bucket in range(half):
        stayed = moved = 0
        for way in range(WAYS):
            key, value = table.slots[bucket, way], get_value(table, bucket, way)
            table.slots[bucket, way] = table.slots[bucket + half, way] = 0
            if get_bucket(table, key) == bucket:
                set_entry(table, bucket, stayed, key, value)
                stayed += 1
            else:
                set_entry(table, bucket + half, moved, key, value)
                moved += 1
