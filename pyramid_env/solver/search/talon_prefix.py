"""The nesting relaxation, tightened by drawing a prefix of the talon in its real groups.

A removal regroups only the cards after it, so the prefix plays independently of the rest. A prefix
card is removed either during the prefix's own draws, or from the waste after all later prefix cards
are gone. The latter can be deferred to the end, since it regroups nothing. So this enumerates every
play of the prefix alone, and leaves the waste removals and the rest to `can_nest`.
"""

from pyramid_env.board import Board
from pyramid_env.core import CARDS_MASK
from pyramid_env.solver.bounds.nesting import can_nest, get_canonical_cards
from pyramid_env.solver.parts.objective import count_objective_cards
from pyramid_env.solver.parts.stack import (
    get_current_step,
    is_exhausted,
    push_level,
    reset_stack,
    skip_step,
)
from pyramid_env.solver.parts.steps import push_grouped_draws
from pyramid_env.solver.parts.table import clear_table
from pyramid_env.solver.search.depth_first import ANY_MOVES, ZERO, Search
from pyramid_env.solver.search.dominance import has_failed, record_failure
from pyramid_env.support.bits import get_highest_bit, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel


@compile_kernel
def prove_prefix_lost(search: Search, start: int, prefix: int, max_steps: int) -> bool:
    """Whether `max_steps` steps prove the current search lost. This overwrites `search.stack`."""
    board, stack, suffix = search.board, search.stack, start & search.board.talon & ~prefix
    clear_table(search.prefix)
    clear_table(search.prefix_nesting)
    pyramid = get_canonical_cards(board, start) & board.pyramid
    reset_stack(stack, start & ~(suffix | board.pyramid) | pyramid, ZERO)
    for _ in range(max_steps):
        if is_exhausted(stack):
            if stack.depth == 0:
                return True
            stack.depth -= 1
            position = get_current_step(stack, stack.depth)[0]
            record_failure(search.prefix, board, position, ZERO, ANY_MOVES)
            skip_step(stack)
            continue
        position = get_current_step(stack, stack.depth)[0]
        if position & prefix and has_failed(search.prefix, board, position, ZERO, ANY_MOVES):
            skip_step(stack)
        elif _can_finish(search, position & CARDS_MASK | suffix, prefix):
            break
        else:
            push_level(stack)
            free = _pick_rank_representatives(board, position)
            push_grouped_draws(stack, board, position, free, ZERO, ZERO)
    return False


@compile_inline
def _can_finish(search: Search, cards: int, prefix: int) -> bool:
    """Whether the objective is met by removing the prefix from the top down to some card."""
    max_remaining, cache = search.max_remaining, search.prefix_nesting
    while max_remaining >= 0:
        if can_nest(cache, search.relaxation_stack, search.board, cards, max_remaining, prefix):
            return True
        if not cards & prefix:
            break
        max_remaining -= count_objective_cards(search.objective, get_lowest_bit(cards & prefix))
        cards ^= get_lowest_bit(cards & prefix)
    return False


@compile_inline
def _pick_rank_representatives(board: Board, position: int) -> int:
    """One pyramid card per rank. All are free here, so cards of a rank are interchangeable."""
    cards = 0
    for rank in range(1, board.target):
        cards |= get_highest_bit(position & board.pyramid & board.of_rank[rank])
    return cards
