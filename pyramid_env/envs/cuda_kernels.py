"""The two CUDA kernels of the vector environment. Both call the CPU's kernels as device functions.

`step_games` has one thread for each game. A deal takes several times as long as a step and would
stall its warp, so `deal_games` gathers the games that need one into full warps afterwards.

Arguments are flat pointers. Games are stored field by field, as `records[field * stride + game]`,
and a block writes its observations to shared memory first, so that global accesses are coalesced.
`stride` is the number of games, rounded up to a multiple of `BLOCK_SIZE`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from pyramid_env.board import ACTION_COUNT, DRAW
from pyramid_env.core import count_cleared, get_free_cards, is_won
from pyramid_env.envs.episode import (
    EPISODE,
    FINISHED,
    ILLEGAL,
    LIMIT_REACHED,
    TERMINATED,
    Episode,
    sample_seed,
    step_episode,
    write_observation,
)
from pyramid_env.envs.states import (
    METADATA,
    POSITION,
    RANK_PLANES,
    STATE_WORDS,
    configure_episode,
    create_state,
    pack_position,
    unpack_deal,
    unpack_position,
)
from pyramid_env.support.cuda import cuda
from pyramid_env.support.jit import compile_inline

BLOCK_SIZE, WARP_SIZE = 64, 32
MAX_SEGMENT_SIZE = 4096  # the games that one warp of `deal_games` scans

# The fields of `records`, after the state's words. PROGRESS is `step_count << 8 | last outcome`.
LEGAL_ACTIONS, REMOVABLE_MASK, PROGRESS, STREAM, SEED, FIELD_COUNT = range(
    STATE_WORDS, STATE_WORDS + 6
)
FLAG_COUNT = 7  # the rows of `flags`: see `step_games`
NEXT_STEP, SAME_STEP, DISABLED, OBSERVE = range(4)  # the autoreset modes, and a step with no action
INVALID_ACTION = 63  # never in a bitmask of legal actions

# An episode with no history takes a quarter less shared memory.
SCRATCH_EPISODE = np.dtype(
    [(name, EPISODE[name]) for name in EPISODE.names or () if name != "history"]
    + [("history", np.uint32, 1)],
    align=True,
)
_INTEGERS, _BOOLEANS = types.CPointer(types.int64), types.CPointer(types.uint8)
_SCALARS = [types.int64] * 5
SIGNATURES = (  # of `step_games` and `deal_games`
    (*_SCALARS, *[_INTEGERS] * 7, types.CPointer(types.float64), _BOOLEANS),
    (
        *_SCALARS,
        _INTEGERS,
        _INTEGERS,
        _BOOLEANS,
        types.CPointer(types.int16),
        types.CPointer(types.int8),
    ),
)


@compile_inline
def _load_game(episode: Episode, state: np.ndarray, records: Any, stride: int, game: int) -> None:
    for word in (
        POSITION,
        METADATA,
        RANK_PLANES,
        RANK_PLANES + 1,
        RANK_PLANES + 2,
        RANK_PLANES + 3,
    ):
        state[word] = records[word * stride + game]
    episode.legal_actions = records[LEGAL_ACTIONS * stride + game]
    episode.removable_mask = records[REMOVABLE_MASK * stride + game]
    unpack_deal(episode.board, state)
    unpack_position(episode, state)
    episode.free_cards = get_free_cards(episode.board, episode.position)


@compile_inline
def _store_game(episode: Episode, state: np.ndarray, records: Any, stride: int, game: int) -> None:
    pack_position(episode, state)
    records[POSITION * stride + game] = state[POSITION]
    records[METADATA * stride + game] = state[METADATA]
    records[LEGAL_ACTIONS * stride + game] = episode.legal_actions
    records[REMOVABLE_MASK * stride + game] = episode.removable_mask


@compile_inline
def widen_bytes(word: Any) -> int:
    """Four int8 in the low half of a word, as four int16."""
    word = (word | word << 16) & 0x0000FFFF0000FFFF
    return (word | word << 8) & 0x00FF00FF00FF00FF


def make_kernels(row_size: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """`step_games` and `deal_games`, as Python functions for `compile_cuda_kernel`."""
    row_words, mask_words = BLOCK_SIZE * row_size // 4, BLOCK_SIZE * ACTION_COUNT // 8

    def step_games(
        game_count: int,
        stride: int,
        settings: int,
        step_limit: int,
        mode: int,
        records: Any,
        actions: Any,
        rows: Any,
        masks: Any,
        final_rows: Any,
        final_masks: Any,
        results: Any,
        rewards: Any,
        flags: Any,
    ) -> None:
        """The rows and masks are viewed as int64. The final ones are written under SAME_STEP.

        The rows of `results` are the cleared cards and the seed. Those of `flags` are terminated,
        truncated, finished, won, illegal, illegal in the final info, and whether a deal is needed.
        """
        episodes = cuda.shared.array(BLOCK_SIZE, SCRATCH_EPISODE, alignment=8)
        row_tile = cuda.shared.array(row_words, np.uint32)  # int8 rows
        mask_tile = cuda.shared.array(mask_words, np.int64)
        state = cuda.local.array(STATE_WORDS, np.int64)
        thread, block = cuda.threadIdx.x, cuda.blockIdx.x
        game = block * BLOCK_SIZE + thread
        if block * BLOCK_SIZE >= game_count:
            return
        if game < game_count:
            episode, progress = episodes[thread], records[PROGRESS * stride + game]
            action, seed = actions[game], records[SEED * stride + game]
            configure_episode(episode, settings)
            _load_game(episode, state, records, stride, game)
            reward, outcome, was_finished = 0.0, 0, progress & FINISHED != 0
            if mode != OBSERVE and not was_finished:
                episode["step_count"], episode["step_limit"] = progress >> 8, step_limit
                action = action if 0 <= action <= DRAW else INVALID_ACTION
                reward, outcome = step_episode(episode, action)
                _store_game(episode, state, records, stride, game)
                records[PROGRESS * stride + game] = (progress >> 8) + 1 << 8 | outcome
            finished, illegal = outcome & FINISHED != 0, outcome & ILLEGAL != 0
            if mode == DISABLED and was_finished:
                outcome = progress
            board, position = episode["board"], episode["position"]
            rewards[game] = reward
            results[game] = count_cleared(board, position) if finished else 0
            results[stride + game] = seed if finished else 0
            flags[game] = outcome & TERMINATED != 0
            flags[stride + game] = outcome & LIMIT_REACHED != 0
            flags[2 * stride + game] = finished
            flags[3 * stride + game] = finished and is_won(board, position)
            flags[4 * stride + game] = illegal and not (finished and mode == SAME_STEP)
            flags[5 * stride + game] = illegal and finished
            flags[6 * stride + game] = was_finished if mode == NEXT_STEP else finished
            row = row_tile.view(np.int8)[thread * row_size :][:row_size]
            mask = mask_tile.view(np.int8)[thread * ACTION_COUNT :]
            write_observation(episode, row, mask)
        cuda.syncthreads()
        for index in range(thread, row_words, BLOCK_SIZE):
            word = widen_bytes(np.int64(row_tile[index]))
            rows[block * row_words + index] = word
            if mode == SAME_STEP:
                final_rows[block * row_words + index] = word
        for index in range(thread, mask_words, BLOCK_SIZE):
            masks[block * mask_words + index] = mask_tile[index]
            if mode == SAME_STEP:
                final_masks[block * mask_words + index] = mask_tile[index]

    def deal_games(
        game_count: int,
        stride: int,
        settings: int,
        segment_size: int,
        has_seeds: int,
        records: Any,
        pool: Any,
        needs_deal: Any,
        rows: Any,
        masks: Any,
    ) -> None:
        """Deal the games in `needs_deal` from their streams or, if `has_seeds`, their SEED."""
        episodes = cuda.shared.array(WARP_SIZE, SCRATCH_EPISODE, alignment=8)
        row_tile = cuda.shared.array((WARP_SIZE, row_size), np.int8)
        mask_tile = cuda.shared.array((WARP_SIZE, ACTION_COUNT), np.int8)
        queue = cuda.shared.array(MAX_SEGMENT_SIZE, np.int16)
        queue_size = cuda.shared.array(1, np.int32)
        state = cuda.local.array(STATE_WORDS, np.int64)
        thread, start = cuda.threadIdx.x, cuda.blockIdx.x * segment_size
        queue_size[0] = 0
        cuda.syncthreads()
        for offset in range(thread, min(segment_size, game_count - start), WARP_SIZE):
            if needs_deal[start + offset]:
                queue[cuda.atomic.add(queue_size, 0, 1)] = offset
        cuda.syncthreads()
        episode, row, mask = episodes[thread], row_tile[thread], mask_tile[thread]
        configure_episode(episode, settings)
        for index in range(thread, queue_size[0], WARP_SIZE):
            game = start + np.int64(queue[index])
            if not has_seeds:
                episode["stream"] = records[STREAM * stride + game]
                sample_seed(episode, pool)
                records[STREAM * stride + game] = episode["stream"]
                records[SEED * stride + game] = episode["seed"]
            create_state(episode, records[SEED * stride + game], state)
            for word in range(STATE_WORDS):
                records[word * stride + game] = state[word]
            _store_game(episode, state, records, stride, game)
            records[PROGRESS * stride + game] = 0
            write_observation(episode, row, mask)
            for column in range(row_size):
                rows[game * row_size + column] = row[column]
            for column in range(ACTION_COUNT):
                masks[game * ACTION_COUNT + column] = mask[column]

    return step_games, deal_games
