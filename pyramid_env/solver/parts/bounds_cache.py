"""A cache of lower and upper bounds on the fewest cards that a relaxation can leave."""

from pyramid_env.solver.parts.table import (
    WAYS,
    Table,
    get_bucket,
    get_value,
    has_key,
    insert_entry,
    set_entry,
)
from pyramid_env.support.jit import compile_inline

UNBOUNDED = 63  # more cards than any deck has


@compile_inline
def get_bounds(cache: Table, key: int) -> tuple[int, int]:
    bucket = get_bucket(cache, key)
    for way in range(WAYS):
        if has_key(cache, bucket, way, key):
            return get_value(cache, bucket, way) & UNBOUNDED, get_value(cache, bucket, way) >> 6
    return 0, UNBOUNDED


@compile_inline
def store_bounds(cache: Table, key: int, lower: int, upper: int) -> None:
    """Intersect the cached bounds of `key` with `lower` and `upper`. Each is packed in 6 bits."""
    bucket = get_bucket(cache, key)
    for way in range(WAYS):
        if has_key(cache, bucket, way, key):
            cached = get_value(cache, bucket, way)
            lower, upper = max(lower, cached & UNBOUNDED), min(upper, cached >> 6)
            set_entry(cache, bucket, way, key, lower | upper << 6)
            return
    insert_entry(cache, key, lower | upper << 6)
