"""The order-free relaxation: every talon card is playable at all times.

Every real line is valid in it, so a position that fails here fails in the real game. Its state
space is small (the remaining pyramid and a count per rank), and its cached results hold for every
order of the stock.
"""

from typing import Any

import numpy as np

from pyramid_env.board import Board
from pyramid_env.core import CARDS_MASK, get_free_cards, get_partners
from pyramid_env.solver.bounds.matching import can_match_ranks
from pyramid_env.solver.parts.bounds_cache import UNBOUNDED, get_bounds, store_bounds
from pyramid_env.solver.parts.objective import (
    SearchObjective,
    count_objective_cards,
    get_required_cards,
)
from pyramid_env.solver.parts.stack import (
    Stack,
    get_current_step,
    is_exhausted,
    push_level,
    push_step,
    replace_step,
    reset_stack,
    skip_step,
)
from pyramid_env.solver.parts.steps import push_pyramid_pairs
from pyramid_env.solver.parts.table import Table
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel


@compile_inline
def can_reach_order_free(
    cache: Table,
    stack: Stack,
    board: Board,
    objective: SearchObjective,
    position: int,
    max_remaining: int,
) -> bool:
    """Whether the relaxation can reach `objective`, leaving at most `max_remaining`."""
    key = _make_key(board, objective, position)
    lower, upper = get_bounds(cache, key)
    if lower <= max_remaining < upper:
        cards = position & CARDS_MASK
        lower, upper = _search_bounds(cache, stack, board, objective, cards, max_remaining)
        store_bounds(cache, key, lower, upper)
    return upper <= max_remaining


@compile_kernel
def _search_bounds(
    cache: Table,
    stack: Stack,
    board: Board,
    objective: SearchObjective,
    start: int,
    max_remaining: int,
) -> tuple[int, int]:
    """Bounds on the fewest remaining cards, tight enough to compare with `max_remaining`."""
    reset_stack(stack, start, max_remaining)
    required = get_required_cards(objective, max_remaining)
    while True:
        if is_exhausted(stack):
            if stack.depth == 0:
                return max_remaining + 1, UNBOUNDED
            stack.depth -= 1
            cards = get_current_step(stack, stack.depth)[0]
            store_bounds(cache, _make_key(board, objective, cards), max_remaining + 1, UNBOUNDED)
            skip_step(stack)
            continue
        cards = get_current_step(stack, stack.depth)[0]
        changed = cards ^ get_current_step(stack, stack.depth - 1)[0] if stack.depth else cards
        uncontested = _get_uncontested_cards(board, cards)
        cards = _remove_uncontested(board, cards, uncontested)
        replace_step(stack, cards, max_remaining)
        lower, upper = get_bounds(cache, _make_key(board, objective, cards))
        if lower <= max_remaining < upper:
            lower, upper = _bound_remaining(board, objective, cards)
        if upper <= max_remaining:
            for depth in range(stack.depth):
                cards = get_current_step(stack, depth)[0]
                store_bounds(cache, _make_key(board, objective, cards), 0, upper)
            return 0, upper
        unchecked = changed & ~uncontested if required else 0
        if lower > max_remaining or not can_match_ranks(board, cards, unchecked, required):
            skip_step(stack)
        else:
            push_level(stack)
            _push_pairs(stack, board, cards, max_remaining)


@compile_inline
def _get_uncontested_cards(board: Board, cards: int) -> int:
    """The kings, and the rank pairs whose pyramid cards all have a partner in the talon.

    They do not compete for partners, so each can be removed as soon as it is free.
    """
    pyramid, talon = cards & board.pyramid, cards & board.talon
    contested = 0
    for rank in range(1, board.target):
        own, others = board.of_rank[rank], board.of_rank[board.target - rank]
        is_contested = count_set_bits(pyramid & own) > count_set_bits(talon & others)
        contested |= own | others if is_contested else 0
    return ~contested


@compile_inline
def _remove_uncontested(board: Board, cards: int, uncontested: int) -> int:
    free = get_free_cards(board, cards) & uncontested
    while free:
        partners = cards & board.talon & get_partners(board, count_trailing_zeros(free))
        cards ^= get_lowest_bit(free) | get_lowest_bit(partners)
        free = free & cards or get_free_cards(board, cards) & uncontested
    return cards


@compile_inline
def _push_pairs(stack: Stack, board: Board, cards: int, max_remaining: int) -> None:
    free = get_free_cards(board, cards)
    push_pyramid_pairs(stack, board, cards, free, max_remaining)
    while free:
        partners = cards & board.talon & get_partners(board, count_trailing_zeros(free))
        partner = get_lowest_bit(partners)
        if partner:
            push_step(stack, cards ^ get_lowest_bit(free) ^ partner, max_remaining)
        free ^= get_lowest_bit(free)


@compile_kernel
def _bound_remaining(board: Board, objective: SearchObjective, cards: int) -> tuple[int, int]:
    """A lower bound on the counted cards left, and their count if the pyramid stays as it is."""
    lower, upper = 0, count_objective_cards(objective, cards & board.pyramid)
    for rank in range(1, board.target if objective.tracked else 0):
        own, others = cards & board.of_rank[rank], cards & board.of_rank[board.target - rank]
        if not own & objective.counted:
            continue
        if board.stock_playable:
            lower += _count_unpaired(own, others)
            upper += _count_unpaired(own & board.talon, others & board.talon)
        else:  # talon cards can pair only with pyramid cards
            surplus = count_set_bits(own & board.talon) - count_set_bits(others & board.pyramid)
            lower += max(_count_unpaired(own, others), surplus)
            upper += count_set_bits(own & board.talon)
    return lower, UNBOUNDED if cards & objective.required else upper


@compile_inline
def _count_unpaired(own: int, others: int) -> int:
    """The number of `own` cards that are left after each is matched with one of `others`."""
    if own == others:
        return count_set_bits(own) & 1
    return max(0, count_set_bits(own) - count_set_bits(others))


@compile_inline
def _make_key(board: Board, objective: SearchObjective, cards: int) -> int:
    """The pyramid bitmask and each rank's talon count, capped at the number usable. Never 0."""
    pyramid, talon = cards & board.pyramid, cards & board.talon
    key = pyramid
    for rank in range(1, 13):
        partners = board.of_rank[abs(board.target - rank)]
        usable = count_set_bits((pyramid | objective.tracked) & partners)
        count: Any = np.int64(min(count_set_bits(talon & board.of_rank[rank]), usable))
        key |= count << 25 + 3 * rank
    return ~key
