"""Seeds, and the shuffle that turns one into a deck. Changing it would change every result.

The deck starts as `Ac Ad Ah As 2c ...`, and gets a Fisher-Yates shuffle from its last card down.
The random numbers are the low 63 bits of SplitMix64, started from the mixed seed. A number that
would bias a choice is skipped.
"""

from typing import Any

import numpy as np

from pyramid_env.board import Board, get_deck_size, index_ranks
from pyramid_env.support.errors import validate_integer
from pyramid_env.support.jit import compile_inline, compile_kernel

MAX_SEED = 2**63 - 1
TEST_SEEDS = range(1_000_000)
VALIDATION_SEEDS = range(1_000_000, 2_000_000)
TRAINING_SEEDS = range(2**32, MAX_SEED + 1)

# SplitMix64's constants, as unsigned words, whose arithmetic wraps around.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)


def validate_seed(seed: Any) -> int:
    return validate_integer("a deal's seed", seed, 0, MAX_SEED)


@compile_inline
def mix_bits(word: Any) -> Any:
    """A bijective hash of a 64-bit word: SplitMix64's output function."""
    word = np.uint64(word)
    word = (word ^ word >> np.uint64(30)) * _FIRST_FACTOR
    word = (word ^ word >> np.uint64(27)) * _SECOND_FACTOR
    return np.int64(word ^ word >> np.uint64(31))


@compile_inline
def sample_below(state: Any, limit: int) -> tuple[int, int]:
    """The generator's next state, and a uniform integer from 0 to `limit` - 1."""
    while True:
        state = np.int64(np.uint64(state) + _GOLDEN_GAMMA)
        word = mix_bits(state) & MAX_SEED
        number = word % limit
        if word - number <= MAX_SEED - limit + 1:  # rejection sampling avoids modulo bias
            return state, number


@compile_kernel
def shuffle_array(items: np.ndarray, state: int) -> int:
    """Fisher-Yates shuffle of the 1-D `items`, in place. Returns the generator's next state."""
    for last in range(len(items) - 1, 0, -1):
        state, other = sample_below(state, last + 1)
        items[last], items[other] = items[other], items[last]
    return state


@compile_inline
def write_shuffled_deck(deck: np.ndarray, seed: int) -> None:
    """Fill `deck`, int8 (deck_size,), with deal `seed`. A card is 4 * (rank - 1) + suit."""
    for code in range(len(deck)):
        deck[code] = code
    shuffle_array(deck, mix_bits(seed))


@compile_kernel
def deal_seed(board: Board, seed: int) -> None:
    """Write the ranks of deal `seed` to `board`."""
    write_shuffled_deck(board.ranks[: get_deck_size(board)], seed)
    for index in range(get_deck_size(board)):
        board.ranks[index] = (board.ranks[index] >> 2) + 1
    index_ranks(board)
