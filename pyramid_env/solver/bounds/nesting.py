"""The nesting relaxation: the talon keeps its order, and every pyramid card is free.

It applies when every card is counted. Two talon cards can pair only after all cards between them
are removed, so such pairs nest like brackets.

The search scans the talon once. Each card pairs with a pyramid card, opens a bracket, closes the
innermost one or, outside all brackets, is never removed. The waste holds the open brackets.
"""

from pyramid_env.board import Board
from pyramid_env.core import (
    CARDS_MASK,
    get_cards_after,
    get_initial_position,
    get_kings,
    get_partners,
    get_recycles_left,
    get_stock,
    get_waste,
    get_waste_top,
    make_position,
)
from pyramid_env.solver.bounds.fewest_moves import count_min_removals
from pyramid_env.solver.parts.bounds_cache import UNBOUNDED, get_bounds, store_bounds
from pyramid_env.solver.parts.stack import (
    Stack,
    get_current_step,
    is_exhausted,
    push_level,
    push_step,
    reset_stack,
    skip_step,
)
from pyramid_env.solver.parts.table import Table
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_highest_bit,
    get_lowest_bit,
)
from pyramid_env.support.jit import compile_inline, compile_kernel


@compile_inline
def is_nesting_applicable(board: Board, position: int, counted: int) -> bool:
    """Whether to try this relaxation. In the last pass, buried cards prune nearly as much."""
    counts_all = counted == get_initial_position(board)
    return board.stock_playable and counts_all and get_recycles_left(board, position) > 0


@compile_kernel
def can_nest(
    cache: Table, stack: Stack, board: Board, start: int, max_remaining: int, from_waste: int
) -> bool:
    """Whether the relaxation can remove all but `max_remaining` cards.

    The `from_waste` cards must be removed from the waste, so they neither close a bracket nor stay.
    """
    reset_stack(stack, get_canonical_cards(board, start), max_remaining)
    while True:
        if is_exhausted(stack):
            if stack.depth == 0:
                return False
            stack.depth -= 1
            position, max_remaining = get_current_step(stack, stack.depth)
            store_bounds(cache, ~position, max_remaining + 1, UNBOUNDED)
            skip_step(stack)
            continue
        position, max_remaining = get_current_step(stack, stack.depth)
        # Keys are complemented, because key 0 marks an empty slot.
        can_close = _can_close_brackets(board, position)
        lower, upper = get_bounds(cache, ~position) if can_close else (UNBOUNDED, UNBOUNDED)
        if lower <= max_remaining < upper:
            cards = position & CARDS_MASK
            lower = 2 * count_min_removals(board, cards) - count_set_bits(cards)  # unpairable cards
            upper = upper if position & board.talon else lower
        if upper <= max_remaining:
            for depth in range(stack.depth):
                position, max_remaining = get_current_step(stack, depth)
                store_bounds(cache, ~position, 0, max_remaining)
            return True
        if lower > max_remaining:
            skip_step(stack)
        else:
            push_level(stack)
            _push_next_card(stack, board, position, max_remaining, from_waste)


@compile_inline
def get_canonical_cards(board: Board, position: int) -> int:
    """The cards without kings, with each rank's pyramid cards moved to its lowest indices."""
    cards = position & board.talon & ~get_kings(board)
    for rank in range(1, board.target):
        rank_cards = board.of_rank[rank] & board.pyramid
        for _ in range(count_set_bits(position & rank_cards)):
            cards |= get_lowest_bit(rank_cards & ~cards)
    return cards


@compile_inline
def _can_close_brackets(board: Board, position: int) -> bool:
    """Whether the stock holds a partner for each open bracket, innermost first."""
    open_cards, stock = get_waste(board, position), get_stock(board, position)
    while open_cards:
        partners = get_partners(board, count_trailing_zeros(get_highest_bit(open_cards)))
        partner = get_lowest_bit(stock & partners)
        if not partner:
            return False
        open_cards ^= get_highest_bit(open_cards)
        stock = get_cards_after(stock, partner)
    return True


@compile_inline
def _push_next_card(
    stack: Stack, board: Board, position: int, max_remaining: int, from_waste: int
) -> None:
    index: int = count_trailing_zeros(get_stock(board, position))
    top, partners = get_waste_top(board, position), position & get_partners(board, index)
    drawn = make_position(position & CARDS_MASK, index + 1, 0)
    is_from_waste = from_waste >> index & 1
    closes = partners & top != 0 and not is_from_waste
    if closes:  # opening another bracket instead would pair the same cards
        push_step(stack, drawn ^ 1 << index ^ top, max_remaining)
    if partners & board.pyramid:
        partner = get_highest_bit(partners & board.pyramid)
        push_step(stack, drawn ^ 1 << index ^ partner, max_remaining)
    if not closes:
        push_step(stack, drawn, max_remaining)
    if max_remaining and not top and not is_from_waste:
        push_step(stack, drawn ^ 1 << index, max_remaining - 1)
