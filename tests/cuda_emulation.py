"""Run CUDA kernels without a GPU: compile them to PTX, or run their Python on threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, SimpleNamespace

import numpy as np

from pyramid_env.support.cuda import compile_for_cuda, cuda, replace_callees

_THREADS = ThreadPoolExecutor(256)


def compile_to_ptx(monkeypatch, function, signature):
    # A device function asks the driver for the compute capability.
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: device)
    return cuda.compile_ptx(replace_callees(function, compile_for_cuda), signature, cc=(9, 0))[0]


def emulate_kernel(function, block_count, block_size, *args):
    """Run each block on `block_size` threads. Shared and local memory start as random bytes."""
    for block in range(block_count):
        _emulate_block(function, block, block_size, args)


def _emulate_block(function, block, block_size, args):
    barrier, lock, shared_arrays = threading.Barrier(block_size), threading.Lock(), []

    def allocate_array(shape, dtype):
        byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.frombuffer(bytearray(np.random.bytes(byte_count)), dtype).reshape(shape)

    def add_atomically(array, index, value):
        with lock:
            array[index] += value
            return array[index] - value

    def run_thread(thread):
        indices = iter(range(100))

        def get_shared_array(shape, dtype, alignment=None):
            with lock:
                if (index := next(indices)) == len(shared_arrays):
                    shared_arrays.append(allocate_array(shape, dtype))
                return shared_arrays[index]

        module = SimpleNamespace(
            threadIdx=SimpleNamespace(x=thread),
            blockIdx=SimpleNamespace(x=block),
            shared=SimpleNamespace(array=get_shared_array),
            local=SimpleNamespace(array=allocate_array),
            atomic=SimpleNamespace(add=add_atomically),
            syncthreads=barrier.wait,
        )
        namespace = function.__globals__ | {"cuda": module}
        try:
            FunctionType(function.__code__, namespace, closure=function.__closure__)(*args)
        except threading.BrokenBarrierError:
            pass  # another thread raises the cause
        except BaseException:
            barrier.abort()
            raise

    list(_THREADS.map(run_thread, range(block_size)))
