"""Stateless randomness: an RNG state derived from what an agent observes."""

from pyramid_env.board import Board
from pyramid_env.core import get_recycle_count, get_waste
from pyramid_env.deals.shuffle import mix_bits
from pyramid_env.support.bits import count_set_bits
from pyramid_env.support.jit import compile_inline


@compile_inline
def derive_rng_state(board: Board, position: int, seed: int) -> int:
    """An RNG state for `seed` and `position`, independent of the batch and the worker."""
    waste_size = count_set_bits(get_waste(board, position))
    rng_state = mix_bits(seed) ^ waste_size << 8 ^ get_recycle_count(position)
    for rank in range(1, board.target + 1):
        rng_state = mix_bits(rng_state) ^ position & board.of_rank[rank]
    return mix_bits(rng_state)
