"""XLA's foreign function interface (FFI) for Numba, so that a handler needs no C++ compiler.

The structs mirror `xla/ffi/api/c_api.h`, which jaxlib ships, and `tests/env/jax_env/test_ffi.py`
compares them with it. A pointer is an int64 address.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target

from pyramid_env.support.code_cache import CodeCache
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.jit import compile_inline, compile_kernel

# The oldest API version with this layout. Later minor versions only append fields.
API_MAJOR, API_MINOR = 0, 4
METADATA_EXTENSION_TYPE, INTERNAL_ERROR_CODE = 1, 13
STRUCTS: dict[str, np.dtype] = {}  # by C name
_WORD = ir.IntType(64)
_define_intrinsic: Callable[[Any], Any] = extending.intrinsic(prefer_literal=True)


def _define_struct(name: str, fields: str, **field_types: Any) -> np.dtype:
    """The first fields of `XLA_FFI_<name>`. Those not in `field_types` are 8 bytes wide."""
    layout = [(field, field_types.get(field, "i8")) for field in ["struct_size", *fields.split()]]
    return STRUCTS.setdefault(f"XLA_FFI_{name}", np.dtype(layout, align=True))


_VERSION = _define_struct(
    "Api_Version",
    "extension_start major_version minor_version",
    major_version="i4",
    minor_version="i4",
)
_METADATA = _define_struct("Metadata", "api_version", api_version=_VERSION)
_EXTENSION = _define_struct("InternalExtension", "type next", type="i4")
_METADATA_EXTENSION = STRUCTS["XLA_FFI_Metadata_Extension"] = np.dtype(
    [("extension_base", _EXTENSION), ("metadata", "i8")], align=True
)
_SCALAR = STRUCTS["XLA_FFI_Scalar"] = np.dtype([("dtype", "i4"), ("value", "i8")], align=True)
BUFFER = _define_struct("Buffer", "extension_start dtype data rank dims", dtype="i4")
CALL_FRAME = _define_struct(
    "CallFrame",
    "extension_start api ctx stage args rets attrs future",
    stage="i4",
    args=_define_struct("Args", "extension_start size types args"),
    rets=_define_struct("Rets", "extension_start size types rets"),
    attrs=_define_struct("Attrs", "extension_start size types names attrs"),
)
_API = _define_struct(
    "Api",
    """extension_start api_version internal_api XLA_FFI_Error_Create XLA_FFI_Error_GetDetails
    XLA_FFI_Error_Destroy XLA_FFI_Handler_Register XLA_FFI_Stream_Get XLA_FFI_Type_Register
    XLA_FFI_InvokeContext_Get XLA_FFI_State_Set XLA_FFI_State_Get XLA_FFI_DeviceMemory_Allocate
    XLA_FFI_DeviceMemory_Free XLA_FFI_ThreadPool_Schedule XLA_FFI_ThreadPool_NumThreads
    XLA_FFI_Future_Create XLA_FFI_Future_SetAvailable""",
    api_version=_VERSION,
)
_CREATE_ERROR = _define_struct("Error_Create_Args", "extension_start message errc", errc="i4")
_DESTROY_ERROR = _define_struct("Error_Destroy_Args", "extension_start error")
_GET_STREAM = _define_struct("Stream_Get_Args", "extension_start ctx stream")
_SCHEDULE = _define_struct("ThreadPool_Schedule_Args", "extension_start ctx task data")
_COUNT_THREADS = _define_struct("ThreadPool_NumThreads_Args", "extension_start ctx num_threads")
_CREATE_FUTURE = _define_struct("Future_Create_Args", "extension_start future")
_COMPLETE_FUTURE = _define_struct("Future_SetAvailable_Args", "extension_start future")


def validate_api_version(include_directory: str) -> None:
    """Refuse a jaxlib whose header, under `include_directory`, has an incompatible version."""
    header = Path(include_directory, "xla/ffi/api/c_api.h").read_text("utf-8")
    major, minor = map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header))
    if major != API_MAJOR or minor < API_MINOR:
        raise PyramidError(
            f"jaxlib has XLA FFI version {major}.{minor}, and pyramid_env.jax_env needs "
            f"{API_MAJOR}.{API_MINOR} or a later {API_MAJOR}.x: install jax 0.12"
        )


def compile_callback(function: Any) -> CFunc:
    """Numba's `cfunc` for an int64 function of one int64, with the project's disk cache."""
    options = {"error_model": "numpy", "_nrt": False}
    callback: Any = CFunc(function, ((types.int64,), types.int64), {}, options)
    callback._cache = CodeCache(function)
    cpu_target.target_context.refresh()  # defines the symbols that cached code refers to
    callback.compile()
    return callback


# Numba has no pointer casts, stack allocation, indirect calls or atomics on a CPU.


@_define_intrinsic
def view_record(typing_context: Any, address: Any, dtype: Any) -> Any:
    """The record of `dtype` at `address`."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(dtype.dtype))

    return dtype.dtype(types.int64, dtype), generate_ir


@_define_intrinsic
def view_array(typing_context: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """The contiguous array at `address`. `shape` is a tuple. `numba.carray` needs `_nrt=True`."""
    array_type = types.Array(dtype.dtype, len(shape), "C")

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        sizes = cgutils.unpack_tuple(builder, args[1])
        strides = [_WORD(context.get_abi_sizeof(context.get_data_type(dtype.dtype)))]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.inttoptr(args[0], array.data.type)
        context.populate_array(
            array, data=data, shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return array_type(types.int64, types.UniTuple(types.int64, len(shape)), dtype), generate_ir


@_define_intrinsic
def allocate_on_stack(typing_context: Any, dtype: Any) -> Any:
    """The address of a zeroed record of `dtype`, which is valid until the caller returns."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.ArrayType(_WORD, -(-dtype.dtype.size // 8))
        return builder.ptrtoint(cgutils.alloca_once(builder, words, zfill=True), _WORD)

    return types.int64(dtype), generate_ir


@_define_intrinsic
def get_function_address(typing_context: Any, name: Any) -> Any:
    """The address of the C function `name`, a literal. It is resolved when the code is loaded."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(_WORD, [_WORD])
        function = cgutils.get_or_insert_function(builder.module, function_type, name.literal_value)
        return builder.ptrtoint(function, _WORD)

    return types.int64(name), generate_ir


@_define_intrinsic
def call_function(typing_context: Any, address: Any, argument: Any) -> Any:
    """Call the C function at `address`, which takes one word and returns one word or nothing."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer_type = ir.FunctionType(_WORD, [_WORD]).as_pointer()
        return builder.call(builder.inttoptr(args[0], pointer_type), args[1:])

    return types.int64(types.int64, types.int64), generate_ir


@_define_intrinsic
def add_atomically(typing_context: Any, address: Any, value: Any) -> Any:
    """Add `value` to the int64 at `address`, and return its previous value."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], _WORD.as_pointer())
        return builder.atomic_rmw("add", pointer, args[1], "acq_rel")

    return types.int64(types.int64, types.int64), generate_ir


@compile_inline
def read_word(address: int, index: int) -> int:
    return view_array(address + 8 * index, (1,), np.int64)[0]


@compile_inline
def read_attribute(frame_address: int) -> int:
    """The value of the call's first attribute, an int64 scalar."""
    scalar = read_word(view_record(frame_address, CALL_FRAME).attrs.attrs, 0)
    return read_word(view_record(scalar, _SCALAR).value, 0)


@compile_inline
def answer_metadata_query(frame_address: int) -> bool:
    """Whether this call asks for the handler's API version, which XLA checks at registration."""
    address = view_record(frame_address, CALL_FRAME).extension_start
    if not address or view_record(address, _EXTENSION).type != METADATA_EXTENSION_TYPE:
        return False
    metadata = view_record(view_record(address, _METADATA_EXTENSION).metadata, _METADATA)
    metadata.api_version.major_version, metadata.api_version.minor_version = API_MAJOR, API_MINOR
    return True


@compile_inline
def _view_args(address: int, dtype: np.dtype) -> Any:
    """An API function's argument struct, with its `struct_size` set."""
    args = view_array(address, (1,), dtype)
    args[0].struct_size = args.itemsize
    return args[0]


@compile_inline
def _view_api(frame_address: int) -> Any:
    return view_record(view_record(frame_address, CALL_FRAME).api, _API)


@compile_inline
def _call_api(frame_address: int, function_address: int, args_address: int) -> bool:
    """Call an API function, and return whether it succeeded. Its error is freed."""
    error, address = (
        call_function(function_address, args_address),
        allocate_on_stack(_DESTROY_ERROR),
    )
    if error:
        _view_args(address, _DESTROY_ERROR).error = error
        call_function(_view_api(frame_address).XLA_FFI_Error_Destroy, address)
    return error == 0


@compile_kernel
def create_error(frame_address: int, message_address: int) -> int:
    """An error for a handler to return, with a copy of the C string at `message_address`."""
    address = allocate_on_stack(_CREATE_ERROR)
    args = _view_args(address, _CREATE_ERROR)
    args.message, args.errc = message_address, INTERNAL_ERROR_CODE
    return call_function(_view_api(frame_address).XLA_FFI_Error_Create, address)


@compile_kernel
def get_stream(frame_address: int) -> int:
    """The handle of the call's CUDA stream, or -1 if it has none."""
    address = allocate_on_stack(_GET_STREAM)
    args = _view_args(address, _GET_STREAM)
    args.ctx = view_record(frame_address, CALL_FRAME).ctx
    has_stream = _call_api(frame_address, _view_api(frame_address).XLA_FFI_Stream_Get, address)
    return args.stream if has_stream else -1


@compile_inline
def count_threads(frame_address: int) -> int:
    """The size of XLA's thread pool, or 0 if the call has none."""
    address, count_address = allocate_on_stack(_COUNT_THREADS), allocate_on_stack(_SCALAR)
    args = _view_args(address, _COUNT_THREADS)
    args.ctx, args.num_threads = view_record(frame_address, CALL_FRAME).ctx, count_address
    _call_api(frame_address, _view_api(frame_address).XLA_FFI_ThreadPool_NumThreads, address)
    return read_word(count_address, 0)


@compile_inline
def schedule_task(frame_address: int, task_address: int, data_address: int) -> bool:
    """Queue the C function at `task_address` on XLA's thread pool. Returns whether it is queued."""
    address = allocate_on_stack(_SCHEDULE)
    args = _view_args(address, _SCHEDULE)
    args.ctx = view_record(frame_address, CALL_FRAME).ctx
    args.task, args.data = task_address, data_address
    return _call_api(frame_address, _view_api(frame_address).XLA_FFI_ThreadPool_Schedule, address)


@compile_inline
def defer_completion(frame_address: int) -> int:
    """Make XLA wait for `complete_future` before it reads the results. Returns the future."""
    address = allocate_on_stack(_CREATE_FUTURE)
    args = _view_args(address, _CREATE_FUTURE)
    _call_api(frame_address, _view_api(frame_address).XLA_FFI_Future_Create, address)
    view_record(frame_address, CALL_FRAME).future = args.future
    return args.future


@compile_inline
def complete_future(api_address: int, future: int) -> None:
    address = allocate_on_stack(_COMPLETE_FUTURE)
    _view_args(address, _COMPLETE_FUTURE).future = future
    call_function(view_record(api_address, _API).XLA_FFI_Future_SetAvailable, address)
