"""The custom call's CUDA kernels. They follow `envs.cuda_kernels`, on XLA's unpadded buffers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.cuda_kernels import (
    BLOCK_SIZE,
    MAX_SEGMENT_SIZE,
    SCRATCH_EPISODE,
    WARP_SIZE,
    widen_bytes,
)
from pyramid_env.envs.episode import write_observation
from pyramid_env.envs.states import (
    STATE_WORDS,
    SUIT_PLANES,
    configure_episode,
    create_state,
    sample_state,
)
from pyramid_env.jax_env.call import (
    INIT,
    SAMPLE,
    STEP,
    STEP_AND_RESET,
    Call,
    read_key,
    sample_training_seed,
)
from pyramid_env.jax_env.step_cache import CACHE_WORDS, step_cached_state, write_cache
from pyramid_env.support.cuda import compile_cuda_kernel, cuda, launch_kernel

RESET_WARP_COUNT = 4096  # few enough that each warp finds several games to deal

# After three integers, each kernel takes these fields of `Call` as pointers to these types.
_POINTERS = (
    ("source_rows", types.int16),
    ("actions", types.int32),
    ("keys", types.uint32),
    ("states", types.int64),
    ("caches", types.int64),
    ("rows", types.int16),
    ("rows", types.int64),
    ("masks", types.int8),
    ("masks", types.int64),
    ("rewards", types.float32),
    ("terminated", types.uint8),
)
SIGNATURE = (*[types.int64] * 3, *[types.CPointer(dtype) for _, dtype in _POINTERS])


def make_kernel(operation: int, row_size: int) -> Callable[..., None]:
    """The Python function for `operation`. STEP_AND_RESET's only resets, and follows STEP's."""
    is_init, is_sample = operation == INIT, operation == SAMPLE
    row_word_count, mask_word_count = BLOCK_SIZE * row_size // 4, BLOCK_SIZE * ACTION_COUNT // 8

    def run_games(
        game_count: int,
        segment_size: int,
        settings: int,
        source_rows: Any,
        actions: Any,
        keys: Any,
        states: Any,
        caches: Any,
        rows: Any,
        row_words: Any,
        masks: Any,
        mask_words: Any,
        rewards: Any,
        terminated: Any,
    ) -> None:
        """One thread for each game. Observations pass through shared memory, to be coalesced."""
        episodes = cuda.shared.array(BLOCK_SIZE, SCRATCH_EPISODE, alignment=8)
        row_tile = cuda.shared.array(row_word_count, np.uint32)  # int8 rows
        mask_tile = cuda.shared.array(mask_word_count, np.int64)
        state = cuda.local.array(STATE_WORDS, np.int64)
        game_cache = cuda.local.array(CACHE_WORDS, np.int64)
        thread, block = cuda.threadIdx.x, cuda.blockIdx.x
        start = block * BLOCK_SIZE
        game, count = start + thread, min(BLOCK_SIZE, game_count - start)
        if count <= 0:
            return
        row_bytes, mask_bytes = row_tile.view(np.int8), mask_tile.view(np.int8)
        if thread < count:
            episode, row = episodes[thread], row_bytes[thread * row_size :][:row_size]
            reward, is_valid = 0.0, True
            configure_episode(episode, settings)
            if is_init:
                create_state(episode, sample_training_seed(read_key(keys, game)), state)
            elif is_sample:
                source_row = cuda.local.array(row_size, np.int16)
                for column in range(row_size):
                    source_row[column] = source_rows[game * row_size + column]
                is_valid = sample_state(episode, source_row, row, read_key(keys, game), state)
            else:
                for word in range(STATE_WORDS):
                    state[word] = states[game * STATE_WORDS + word]
                for word in range(CACHE_WORDS):
                    game_cache[word] = caches[game * CACHE_WORDS + word]
                action = np.int64(actions[game])
                reward, is_valid = step_cached_state(episode, settings, state, game_cache, action)
            write_cache(episode, settings, state, game_cache, is_valid)
            for word in range(CACHE_WORDS):
                caches[game * CACHE_WORDS + word] = game_cache[word]
            for word in range(STATE_WORDS):
                if is_init or is_sample or word < SUIT_PLANES or not is_valid:  # else unchanged
                    states[game * STATE_WORDS + word] = state[word]
            rewards[game], terminated[game] = reward, episode["terminated"]
            write_observation(episode, row, mask_bytes[thread * ACTION_COUNT :])
        cuda.syncthreads()
        if count == BLOCK_SIZE:
            for index in range(thread, row_word_count, BLOCK_SIZE):
                row_words[block * row_word_count + index] = widen_bytes(np.int64(row_tile[index]))
            for index in range(thread, mask_word_count, BLOCK_SIZE):
                mask_words[block * mask_word_count + index] = mask_tile[index]
        else:
            for index in range(thread, count * row_size, BLOCK_SIZE):
                rows[start * row_size + index] = row_bytes[index]
            for index in range(thread, count * ACTION_COUNT, BLOCK_SIZE):
                masks[start * ACTION_COUNT + index] = mask_bytes[index]

    def reset_games(
        game_count: int,
        segment_size: int,
        settings: int,
        source_rows: Any,
        actions: Any,
        keys: Any,
        states: Any,
        caches: Any,
        rows: Any,
        row_words: Any,
        masks: Any,
        mask_words: Any,
        rewards: Any,
        terminated: Any,
    ) -> None:
        """Each warp gathers the terminated games among `segment_size`, and deals them again."""
        episodes = cuda.shared.array(WARP_SIZE, SCRATCH_EPISODE, alignment=8)
        row_tile = cuda.shared.array((WARP_SIZE, row_size), np.int8)
        mask_tile = cuda.shared.array((WARP_SIZE, ACTION_COUNT), np.int8)
        queue = cuda.shared.array(MAX_SEGMENT_SIZE, np.int16)
        queue_size = cuda.shared.array(1, np.int32)
        state = cuda.local.array(STATE_WORDS, np.int64)
        game_cache = cuda.local.array(CACHE_WORDS, np.int64)
        thread, start = cuda.threadIdx.x, cuda.blockIdx.x * segment_size
        queue_size[0] = 0
        cuda.syncthreads()
        for offset in range(thread, min(segment_size, game_count - start), WARP_SIZE):
            if terminated[start + offset]:
                queue[cuda.atomic.add(queue_size, 0, 1)] = offset
        cuda.syncthreads()
        episode = episodes[thread]
        configure_episode(episode, settings)
        for first in range(0, queue_size[0], WARP_SIZE):
            count = min(WARP_SIZE, queue_size[0] - first)
            if thread < count:
                game = start + np.int64(queue[first + thread])
                create_state(episode, sample_training_seed(read_key(keys, game)), state)
                for word in range(STATE_WORDS):
                    states[game * STATE_WORDS + word] = state[word]
                write_cache(episode, settings, state, game_cache, True)
                for word in range(CACHE_WORDS):
                    caches[game * CACHE_WORDS + word] = game_cache[word]
                write_observation(episode, row_tile[thread], mask_tile[thread])
            cuda.syncthreads()
            for index in range(count):  # the whole warp copies each observation
                game = start + np.int64(queue[first + index])
                for column in range(thread, row_size, WARP_SIZE):
                    rows[game * row_size + column] = row_tile[index, column]
                for column in range(thread, ACTION_COUNT, WARP_SIZE):
                    masks[game * ACTION_COUNT + column] = mask_tile[index, column]
            cuda.syncthreads()

    return reset_games if operation == STEP_AND_RESET else run_games


@cache
def _compile_kernel(operation: int, row_size: int) -> Any:
    function = make_kernel(operation, row_size)
    return compile_cuda_kernel(function, SIGNATURE, variant=f"{operation}_{row_size}")


def launch_call(call: Call, stream: int) -> None:
    """Queue the kernels of `call` on the CUDA stream with that handle."""
    operation, game_count = int(call["operation"]), int(call["game_count"])
    arguments = [int(call[name]) for name in ["settings", *[name for name, _ in _POINTERS]]]
    launches = [(min(operation, STEP), BLOCK_SIZE, BLOCK_SIZE)]
    if operation == STEP_AND_RESET:
        segment_size = min(max(WARP_SIZE, -(-game_count // RESET_WARP_COUNT)), MAX_SEGMENT_SIZE)
        launches.append((operation, WARP_SIZE, segment_size))
    for kernel_operation, block_size, segment_size in launches:
        kernel = _compile_kernel(kernel_operation, int(call["row_size"]))
        block_count = -(-game_count // segment_size)
        launch_kernel(kernel, block_count, block_size, stream, game_count, segment_size, *arguments)
