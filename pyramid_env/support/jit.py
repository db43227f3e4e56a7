"""Decorators that compile with Numba, or run plain Python under `NUMBA_DISABLE_JIT=1`.

They use two private Numba names, `_nrt` and `_cache`. `benchmarks/plumbing.py` measures the gain,
`tests/env/support/test_jit.py` tests them, and `pyproject.toml` bounds the Numba version.
"""

from collections.abc import Callable
from typing import Any

import numba
from numba import extending

from pyramid_env.support import code_cache, interpreter

JIT_DISABLED = bool(vars(numba.config)["DISABLE_JIT"])


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call. It runs without the GIL and cannot allocate arrays.

    Callers pass in every array, so that cached code loads without Numba's compiler. Import its
    dependencies as `from pyramid_env.module import name`: the cache key follows those lines.
    """
    return _compile_function(function, nogil=True)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_kernel`, for a short function that is inlined into compiled callers.

    Called from Python it holds the GIL, since reacquiring it would take longer than the call.
    """
    return _compile_function(function, forceinline=True)


def define_intrinsic(python_fallback: Callable[..., Any]) -> Callable[[Any], Any]:
    """Numba's `intrinsic`, for hand-written LLVM. `python_fallback` replaces it without the JIT."""
    decorate: Any = extending.intrinsic
    return (lambda _: python_fallback) if JIT_DISABLED else decorate(prefer_literal=True)


def _compile_function(function: Any, **options: Any) -> Any:
    if JIT_DISABLED:
        return interpreter.wrap_interpreted(function)
    # Without the cfunc wrapper, LLVM has one copy fewer of each function to optimize.
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher: Any = numba.njit(function, **options)
    dispatcher._cache = code_cache.CodeCache(function)
    return dispatcher
