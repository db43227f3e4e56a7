"""The custom call's handler on CUDA: a Python callback that queues kernels on XLA's stream."""

import ctypes

import numpy as np

from pyramid_env.jax_env.call import CALL, read_call
from pyramid_env.jax_env.ffi import answer_metadata_query, create_error, get_stream
from pyramid_env.support.errors import PyramidError


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
def handle_cuda_call(frame_address: int) -> int:
    """Returns 0, or an error that JAX raises. No data leaves the device."""
    try:
        if not answer_metadata_query(frame_address):
            _launch_frame(frame_address)
    except BaseException as error:  # ctypes would print it, and return an arbitrary pointer
        message = ctypes.create_string_buffer(f"{type(error).__name__}: {error}".encode())
        return create_error(frame_address, ctypes.addressof(message))
    return 0


def _launch_frame(frame_address: int) -> None:
    from pyramid_env.jax_env.cuda_kernels import launch_call  # needs the `cuda` extra

    call = np.zeros(1, CALL)[0]
    read_call(frame_address, call)
    if (stream := get_stream(frame_address)) == -1:
        raise PyramidError("XLA gave the custom call no CUDA stream")
    launch_call(call, stream)
