"""A cache beside each state, which spares the next step from validating it again.

Validating a state and finding its legal actions is half of `step_state`'s time. A cache is an int64
(4,) array: three bitmasks of the episode, and a checksum of them, the state and the settings. If
the checksum differs, the state did not come from these kernels, and `step_state` validates it.
"""

from typing import Any

import numpy as np

from pyramid_env.board import DRAW
from pyramid_env.envs.episode import Episode, step_episode
from pyramid_env.envs.states import (
    STATE_WORDS,
    pack_position,
    step_state,
    unpack_deal,
    unpack_position,
)
from pyramid_env.support.jit import compile_inline

CACHE_WORDS = 4
_CHECKSUM = 3  # a word index
_MULTIPLIER, _SHIFT = np.uint64(0xD6E8FEB86659FD93), np.uint64(29)


@compile_inline
def _absorb_word(checksum: Any, word: int) -> Any:
    """A bijection of each argument, so a change to any one word always changes the checksum."""
    product = (np.uint64(checksum) ^ np.uint64(word)) * _MULTIPLIER
    return np.int64(product ^ product >> _SHIFT)


@compile_inline
def _compute_checksum(settings: int, state: np.ndarray, cache: np.ndarray) -> int:
    checksum = _absorb_word(-1, settings)
    for word in range(STATE_WORDS - 1, -1, -1):  # the position is last: a step has just written it
        checksum = _absorb_word(checksum, state[word])
    for word in range(_CHECKSUM):
        checksum = _absorb_word(checksum, cache[word])
    return checksum


@compile_inline
def write_cache(
    episode: Episode, settings: int, state: np.ndarray, cache: np.ndarray, is_valid: bool
) -> None:
    """Fill `cache` for `state`, which is unpacked in `episode`. An invalid state's is zeros."""
    cache[0] = episode.legal_actions
    cache[1] = episode.free_cards if is_valid else 0
    cache[2] = episode.removable_mask if is_valid else 0
    cache[_CHECKSUM] = _compute_checksum(settings, state, cache) if is_valid else 0


@compile_inline
def step_cached_state(
    episode: Episode, settings: int, state: np.ndarray, cache: np.ndarray, action: Any
) -> tuple[float, bool]:
    """As `step_state`, for any `state` and `cache`. Call `write_cache` after it."""
    if cache[_CHECKSUM] != _compute_checksum(settings, state, cache):
        return step_state(episode, state, action)
    unpack_deal(episode.board, state)
    unpack_position(episode, state)
    episode.legal_actions, episode.free_cards, episode.removable_mask = cache[0], cache[1], cache[2]
    reward = 0.0
    if not episode.terminated and 0 <= action <= DRAW:
        reward, _ = step_episode(episode, action)
        pack_position(episode, state)
    return reward, True
