"""Compile the project's Numba kernels as CUDA device functions, from the same source."""

import dis
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from pyramid_env.support import bits, code_cache, vectors
from pyramid_env.support.errors import require_extra

with require_extra("cuda"):
    import numba_cuda  # noqa: F401 (it replaces Numba's own, older `numba.cuda`)

cuda: Any = import_module("numba.cuda")  # mypy would read the types of its simulator

MIN_BLOCK_COUNT = 128  # numba-cuda warns at every launch of a smaller grid

# numba-cuda 0.30 overloads this alias at its first compilation, and NumPy 2.5 has removed it.
vars(np).setdefault("row_stack", np.vstack)


def _count_set_bits(word: int) -> Any:
    return np.int64(cuda.popc(np.int64(word)))


def _count_trailing_zeros(word: int) -> Any:
    return np.int64(cuda.clz(cuda.brev(np.uint64(word))))


def _get_bit_length(word: int) -> Any:
    return 64 - np.int64(cuda.clz(np.int64(word)))


def _copy_masked(out: np.ndarray, values: np.ndarray, mask: int, size: int) -> None:
    for start in range(0, size, 8):  # the inner loop is unrolled, and needs no 64-bit shift
        chunk = mask >> start & 255
        for lane in range(8):
            if start + lane < size:
                index = np.uint64(start + lane)
                out[index] = values[index] * (chunk >> lane & 1)


def _gather_bytes(
    out: np.ndarray, offset: int, values: np.ndarray, start: int, order: int, hidden: int, fill: int
) -> None:
    # Unlike the CPU's, this writes no zeros after the last entry: `write_row` has zeroed the row.
    hidden &= 255
    for lane in range(8):
        index = order >> 8 * lane & 15
        if index < 8:
            value = fill if hidden >> index & 1 else values[np.uint64(start + index)]
            out[np.uint64(offset + lane)] = value


# The functions that are hand-written LLVM on a CPU.
_INTRINSICS: dict[Any, Callable[..., Any]] = {
    bits.count_set_bits: _count_set_bits,
    bits.count_trailing_zeros: _count_trailing_zeros,
    bits.get_bit_length: _get_bit_length,
    vectors.copy_masked: _copy_masked,
    vectors.gather_bytes: _gather_bytes,
}


def replace_callees(function: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a Python function that calls `convert(kernel)` in place of each global kernel."""
    namespace = dict(function.__globals__)
    for instruction in dis.get_instructions(function):
        if instruction.opname == "LOAD_GLOBAL":
            value = function.__globals__.get(instruction.argval)
            if is_jitted(value) or any(value is intrinsic for intrinsic in _INTRINSICS):
                namespace[instruction.argval] = convert(value)
    return FunctionType(
        function.__code__, namespace, function.__name__, function.__defaults__, function.__closure__
    )


@cache
def compile_for_cuda(kernel: Any) -> Any:
    """A `compile_kernel` or `compile_inline` function as a device function, with its callees."""
    function = _INTRINSICS.get(kernel) or replace_callees(kernel.py_func, compile_for_cuda)
    return cuda.jit(function, device=True, forceinline=True)


def compile_cuda_kernel(function: Any, signature: tuple[Any, ...], variant: object = "") -> Any:
    """Compile a CUDA kernel that calls the project's kernels, or load it from Numba's cache.

    `variant` identifies the values in the function's closure.
    """
    kernel = replace_callees(function, compile_for_cuda)
    # Numba's cache misses edits to callees in other files, so the name includes their hash.
    digest = code_cache.hash_sources(function.__module__)[:16]
    kernel.__qualname__ = f"{function.__name__}_{variant}_{digest}"
    return cuda.jit(signature, cache=True)(kernel)


def launch_kernel(kernel: Any, block_count: int, block_size: int, stream: int, *args: int) -> None:
    """Queue `kernel` on the stream with that handle. It may get more than `block_count` blocks."""
    _configure_launch(kernel, max(block_count, MIN_BLOCK_COUNT), block_size, stream)(*args)


@lru_cache(maxsize=64)
def _configure_launch(kernel: Any, block_count: int, block_size: int, stream: int) -> Any:
    return kernel[block_count, block_size, cuda.external_stream(stream) if stream else 0]
