"""The CUDA handler without a GPU: XLA's CPU runtime calls it, and its kernels are emulated."""

from functools import partial

import jax
import numpy as np
import pytest

pytest.importorskip("numba_cuda", reason="numba-cuda is not installed")

from cuda_emulation import compile_to_ptx, emulate_kernel
from pyramid_env.jax_env import call, cuda_handler, cuda_kernels, make_env
from random_play import sample_rules


def launch_emulated_kernel(function, block_count, block_size, stream, *arguments):
    """Each pointer becomes an array of its buffer's exact size, so an overrun raises."""
    game_count, row_size = arguments[0], function.row_size
    game_bytes = [2 * row_size, 4, 8, 64, 32, 2 * row_size, 2 * row_size, 46, 46, 4, 1]
    arrays = []
    for address, pointer, size in zip(
        arguments[3:], cuda_kernels.SIGNATURE[3:], game_bytes, strict=True
    ):
        dtype = np.dtype(str(pointer.dtype))
        array_type = np.ctypeslib.as_ctypes_type(dtype) * (game_count * size // dtype.itemsize)
        arrays.append(np.frombuffer(array_type.from_address(address), dtype))
    emulate_kernel(function, block_count + 1, block_size, *arguments[:3], *arrays)


def make_emulated_kernel(operation, row_size):
    function = cuda_kernels.make_kernel(operation, row_size)
    function.row_size = row_size
    return function


@pytest.fixture
def select_cuda_handler(monkeypatch):
    def select_handler():
        handler = jax.ffi.pycapsule(cuda_handler.handle_cuda_call)
        jax.ffi.register_ffi_target("emulated_cuda_call", handler, "cpu")
        monkeypatch.setattr(call, "TARGET_NAME", "emulated_cuda_call")
        jax.clear_caches()

    with jax.default_device(jax.devices("cpu")[0]):
        yield select_handler
    jax.clear_caches()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_emulated_kernels_equal_the_cpu_handler(monkeypatch, select_cuda_handler, seed):
    env = make_env(sample_rules(seed), ("memory", "open")[seed], "cards", auto_play=True)

    def play_games(key):
        def step_once(state, key):
            action = jax.random.categorical(key, 5.0 * state.legal_action_mask)
            state = env.step_and_reset(state, action, key)
            return state, state

        state, states = jax.lax.scan(step_once, env.init(key), jax.random.split(key, 40))
        invalid = env.step(state.replace(data=~state.data), 45)
        return states, invalid, env.sample_state(states.observation[3], key)

    keys = jax.random.split(jax.random.key(seed), 11)  # a full block, and a partial one
    expected = jax.device_get(jax.vmap(play_games)(keys))
    assert expected[0].terminated.any()
    select_cuda_handler()
    monkeypatch.setattr(cuda_handler, "get_stream", lambda frame_address: 0)
    monkeypatch.setattr(cuda_kernels, "launch_kernel", launch_emulated_kernel)
    monkeypatch.setattr(cuda_kernels, "_compile_kernel", make_emulated_kernel)
    for name, value in {"BLOCK_SIZE": 8, "WARP_SIZE": 2, "RESET_WARP_COUNT": 2}.items():
        monkeypatch.setattr(cuda_kernels, name, value)
    actual = jax.device_get(jax.vmap(play_games)(keys))
    jax.tree.map(partial(np.testing.assert_array_equal, strict=True), actual, expected)


def test_an_error_in_the_handler_is_raised_by_jax(select_cuda_handler):
    env = make_env()  # registers the real handlers, under their own name
    select_cuda_handler()
    with pytest.raises(jax.errors.JaxRuntimeError, match="no CUDA stream"):
        jax.block_until_ready(env.init(jax.random.key(0)))


@pytest.mark.slow
@pytest.mark.parametrize("operation", range(4), ids=["init", "sample", "step", "reset"])
def test_the_kernels_compile_to_ptx(monkeypatch, operation):
    function = cuda_kernels.make_kernel(operation, 115)  # the longest row: rows=2 and target=13
    assert ".entry" in compile_to_ptx(monkeypatch, function, cuda_kernels.SIGNATURE)
