"""The one custom call behind every function of the JAX environment.

Its attribute is `operation << OPERATION_SHIFT | settings`. All buffers have the same leading axes.

| operation | operands |
|---|---|
| INIT | keys, uint32 (2,) |
| SAMPLE | rows, int16 (row size,), and keys |
| STEP | states, uint8 (64,), caches, uint8 (32,), and actions, int32 () |
| STEP_AND_RESET | states, caches, actions and keys |

The results are the states, caches, rows, masks, rewards and `terminated`. A step updates the first
two in place.
"""

from typing import Protocol

import numpy as np

from pyramid_env.deals.shuffle import TRAINING_SEEDS, mix_bits, sample_below
from pyramid_env.jax_env.ffi import BUFFER, CALL_FRAME, read_attribute, read_word, view_record
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record, make_dtype

TARGET_NAME = "pyramid_env_call"
INIT, SAMPLE, STEP, STEP_AND_RESET = range(4)
OPERATION_SHIFT = 20
_FIRST_SEED, _SEED_COUNT = TRAINING_SEEDS.start, TRAINING_SEEDS.stop - TRAINING_SEEDS.start


class Call(Record, Protocol):
    """One record of `CALL`: a decoded call frame. From `source_rows` on, fields are addresses."""

    operation: int
    settings: int
    game_count: int
    row_size: int
    source_rows: int  # an operand that the operation lacks is another's address, and is not read
    actions: int
    keys: int
    states: int
    caches: int
    rows: int
    masks: int
    rewards: int
    terminated: int


CALL = make_dtype(Call)


@compile_inline
def _get_buffer_address(buffers: int, index: int) -> int:
    return view_record(read_word(buffers, index), BUFFER).data


@compile_kernel
def read_call(frame_address: int, call: Call) -> None:
    frame, attribute = view_record(frame_address, CALL_FRAME), read_attribute(frame_address)
    call.operation, call.settings = divmod(attribute, 1 << OPERATION_SHIFT)
    operands, last, results = frame.args.args, frame.args.size - 1, frame.rets.rets
    call.source_rows = _get_buffer_address(operands, 0)
    call.actions = _get_buffer_address(operands, min(2, last))
    call.keys = _get_buffer_address(operands, last)
    call.states, call.caches = _get_buffer_address(results, 0), _get_buffer_address(results, 1)
    call.rows, call.masks = _get_buffer_address(results, 2), _get_buffer_address(results, 3)
    call.rewards, call.terminated = _get_buffer_address(results, 4), _get_buffer_address(results, 5)
    rows = view_record(read_word(results, 2), BUFFER)
    call.game_count, call.row_size = 1, read_word(rows.dims, rows.rank - 1)
    for axis in range(rows.rank - 1):
        call.game_count *= read_word(rows.dims, axis)


@compile_inline
def read_key(keys: np.ndarray, game: int) -> int:
    """A game's two uint32 `keys` as one word."""
    return np.int64(keys[2 * game]) << 32 | np.int64(keys[2 * game + 1])  # type: ignore[return-value]


@compile_inline
def sample_training_seed(key: int) -> int:
    return _FIRST_SEED + sample_below(mix_bits(key), _SEED_COUNT)[1]
