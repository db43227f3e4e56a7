"""The custom call's handler on a CPU. It is machine code, and never takes the GIL.

A large batch is a job whose chunks XLA's thread pool shares. No worker waits for another, which
could deadlock the pool: the last one to exit frees the job and completes the call's future.
"""

from functools import cache
from typing import Any, Protocol

import numpy as np
from llvmlite import binding

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.episode import EPISODE, write_observation
from pyramid_env.envs.states import (
    STATE_WORDS,
    configure_episode,
    create_state,
    sample_state,
)
from pyramid_env.jax_env.call import (
    CALL,
    INIT,
    SAMPLE,
    STEP_AND_RESET,
    Call,
    read_call,
    read_key,
    sample_training_seed,
)
from pyramid_env.jax_env.ffi import (
    CALL_FRAME,
    add_atomically,
    allocate_on_stack,
    answer_metadata_query,
    call_function,
    compile_callback,
    complete_future,
    count_threads,
    defer_completion,
    get_function_address,
    schedule_task,
    view_array,
    view_record,
)
from pyramid_env.jax_env.step_cache import CACHE_WORDS, step_cached_state, write_cache
from pyramid_env.support.jit import compile_kernel
from pyramid_env.support.records import Record, make_dtype

CHUNK_SIZE = 128  # games
MIN_GAMES_PER_THREAD = 512
_WORKER_SYMBOL = "pyramid_env_run_worker"


class _Job(Record, Protocol):
    next_game: int  # atomic: the start of the first unclaimed chunk
    worker_count: int  # atomic: the workers that have not exited
    api: int
    future: int
    call: Call


_JOB = make_dtype(_Job)
_JOB_SIZE = _JOB.itemsize
_NEXT_GAME_OFFSET, _WORKER_COUNT_OFFSET = 0, 8


@compile_kernel
def _run_games(call: Call, start: int, stop: int) -> None:
    count, operation, settings = call.game_count, call.operation, call.settings
    source_rows = view_array(call.source_rows, (count, call.row_size), np.int16)
    actions = view_array(call.actions, (count,), np.int32)
    keys = view_array(call.keys, (2 * count,), np.uint32)
    states = view_array(call.states, (count, STATE_WORDS), np.int64)
    caches = view_array(call.caches, (count, CACHE_WORDS), np.int64)
    rows = view_array(call.rows, (count, call.row_size), np.int16)
    masks = view_array(call.masks, (count, ACTION_COUNT), np.int8)
    rewards = view_array(call.rewards, (count,), np.float32)
    terminated = view_array(call.terminated, (count,), np.bool_)
    episode = view_record(allocate_on_stack(EPISODE), EPISODE)
    configure_episode(episode, settings)
    for game in range(start, stop):
        state, cache, row, reward, is_valid = states[game], caches[game], rows[game], 0.0, True
        if operation == INIT:
            create_state(episode, sample_training_seed(read_key(keys, game)), state)
        elif operation == SAMPLE:
            is_valid = sample_state(episode, source_rows[game], row, read_key(keys, game), state)
        else:
            action = np.int64(actions[game])
            reward, is_valid = step_cached_state(episode, settings, state, cache, action)
        rewards[game], terminated[game] = reward, episode.terminated
        if operation == STEP_AND_RESET and episode.terminated:
            create_state(episode, sample_training_seed(read_key(keys, game)), state)
            is_valid = True
        write_cache(episode, settings, state, cache, is_valid)
        write_observation(episode, row, masks[game])


def _run_worker(job_address: int) -> int:
    job = view_record(job_address, _JOB)
    count = job.call.game_count
    while True:
        start = add_atomically(job_address + _NEXT_GAME_OFFSET, CHUNK_SIZE)
        if start >= count:
            break
        _run_games(job.call, start, min(start + CHUNK_SIZE, count))
    if add_atomically(job_address + _WORKER_COUNT_OFFSET, -1) == 1:
        api, future = job.api, job.future
        call_function(get_function_address("free"), job_address)
        complete_future(api, future)
    return 0


def _handle_call(frame_address: int) -> int:
    if answer_metadata_query(frame_address):
        return 0
    call = view_record(allocate_on_stack(CALL), CALL)
    read_call(frame_address, call)
    worker_count, job_address = call.game_count // MIN_GAMES_PER_THREAD, 0
    if worker_count > 1:
        worker_count = min(worker_count, count_threads(frame_address))
    if worker_count > 1:
        job_address = call_function(get_function_address("malloc"), _JOB_SIZE)
    if not job_address:
        _run_games(call, 0, call.game_count)
        return 0
    job = view_record(job_address, _JOB)
    job.next_game, job.worker_count = 0, worker_count
    job.api = view_record(frame_address, CALL_FRAME).api
    job.future = defer_completion(frame_address)
    read_call(frame_address, job.call)
    worker_address = get_function_address(_WORKER_SYMBOL)
    for _ in range(worker_count - 1):
        if not schedule_task(frame_address, worker_address, job_address):
            add_atomically(job_address + _WORKER_COUNT_OFFSET, -1)
    return call_function(worker_address, job_address)


@cache
def compile_cpu_handler() -> tuple[Any, Any]:
    """The handler and its worker, as Numba `cfunc`s. The cache keeps their code loaded."""
    worker = compile_callback(_run_worker)
    binding.add_symbol(_WORKER_SYMBOL, worker.address)
    return compile_callback(_handle_call), worker
