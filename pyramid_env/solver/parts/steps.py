"""Move generation. A *step* is a macro move: draw until a card is playable, then remove it.

A draw only advances the cursor, so every line of play is a sequence of steps. Only the earliest
opportunity for each removal is generated: drawing on from it reaches the result of any later one.

With grouped draws every opportunity in this pass and the next is a step, since a removal regroups
the later cards. Passes after those show the same cards.
"""

from pyramid_env.board import Board
from pyramid_env.core import (
    CARDS_MASK,
    apply_draw,
    count_draws_ahead,
    get_cards_after,
    get_cards_before,
    get_covering_cards,
    get_free_cards,
    get_kings,
    get_overlap_cards,
    get_partner_mask,
    get_partners,
    get_recycle_count,
    get_recycles_left,
    get_stock,
    get_stock_top,
    get_talon_tops,
    get_waste,
    get_waste_top,
    make_position,
)
from pyramid_env.solver.parts.objective import SearchObjective
from pyramid_env.solver.parts.stack import Stack, push_step
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_bit_length,
    get_highest_bit,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.jit import compile_inline, compile_kernel


@compile_inline
def remove_free_kings(board: Board, position: int, among: int = CARDS_MASK) -> int:
    """Remove the free pyramid kings in `among`. A king is no card's partner, so this is safe.

    The caller excludes a king that would end a challenge and, when moves are counted, one that the
    objective does not require.
    """
    while position & board.pyramid & get_kings(board) & among:
        free = get_free_cards(board, position) & get_kings(board) & among
        if not free:
            break
        position ^= free
    return position


@compile_inline
def remove_talon_kings(board: Board, position: int) -> int:
    """With `board.draw == 1`, treat every reachable talon king as already removed.

    Removing one when it turns up uses no pass and blocks nothing. It does cost a move, and with
    grouped draws it would regroup the stock.
    """
    if board.draw > 1:
        return position
    if get_recycles_left(board, position):
        return position & ~(board.talon & get_kings(board))
    buried = get_mask_below(get_bit_length(get_waste(board, position) & ~get_kings(board)))
    return position & ~(board.talon & get_kings(board) & ~buried)


@compile_inline
def push_steps(
    stack: Stack,
    board: Board,
    objective: SearchObjective,
    position: int,
    budget: int,
    move_cost: int,
) -> None:
    """Push every step from `position`, best first. A move subtracts `move_cost` from `budget`."""
    free = get_free_cards(board, position)
    # The kings that were not forced.
    _push_removals(stack, position, free & get_kings(board), budget - move_cost)
    # Pyramid pairs need no draw, so they come first, unless the talon cards that they leave count.
    if not objective.tracked:
        push_pyramid_pairs(stack, board, position, free, budget - move_cost)
    if board.draw == 1:
        _push_single_draws(stack, board, position, free, budget, move_cost)
    else:
        push_grouped_draws(stack, board, position, free, budget, move_cost)
    if objective.tracked:
        push_pyramid_pairs(stack, board, position, free, budget - move_cost)


@compile_kernel
def push_pyramid_pairs(stack: Stack, board: Board, position: int, free: int, budget: int) -> None:
    """Push the pairs of two pyramid cards. They need no draw, so the cursor stays."""
    cards = get_overlap_cards(board, position)
    while cards:
        cover = get_covering_cards(board, position, count_trailing_zeros(cards))
        push_step(stack, position ^ get_lowest_bit(cards) ^ cover, budget)
        cards ^= get_lowest_bit(cards)
    while free:
        card = get_lowest_bit(free)
        free ^= card
        partners = free & get_partners(board, count_trailing_zeros(card))
        _push_removals(stack, position ^ card, partners, budget)


@compile_inline
def _push_removals(stack: Stack, position: int, cards: int, budget: int) -> None:
    """Push the removal of each of `cards`: a king, or the partner of a card already removed."""
    while cards:
        push_step(stack, position ^ get_lowest_bit(cards), budget)
        cards ^= get_lowest_bit(cards)


@compile_inline
def _get_adjacent_pair_starts(board: Board, talon: int) -> int:
    """The talon cards whose successor in the talon is their partner."""
    seconds = 0
    for rank in range(1, board.target):
        # Adding the complement carries each shifted bit across the gaps to the next remaining card.
        following = ((talon & board.of_rank[rank]) << 1) + ~talon & talon
        seconds |= following & board.of_rank[board.target - rank]
    firsts = 0
    while seconds:
        firsts |= get_highest_bit(get_cards_before(talon, get_lowest_bit(seconds)))
        seconds ^= get_lowest_bit(seconds)
    return firsts


@compile_kernel
def _push_single_draws(
    stack: Stack, board: Board, position: int, free: int, budget: int, move_cost: int
) -> None:
    """Push the removals of talon cards for `board.draw == 1`, in draw order."""
    talon, top = position & board.talon, get_waste_top(board, position)
    pair_starts = _get_adjacent_pair_starts(board, talon) if board.stock_playable else 0
    removable = talon & (get_partner_mask(board, free) | get_kings(board)) | pair_starts
    stock, recycle_count = get_stock(board, position), get_recycle_count(position)
    cards = removable & (top | stock)
    removable ^= cards
    while True:
        while cards:
            card = get_lowest_bit(cards)
            cards ^= card
            skipped = get_cards_before(stock, card)
            draws = count_set_bits(skipped) + (card & stock != 0)
            index = count_trailing_zeros(card)
            after = make_position(position & CARDS_MASK ^ card, index, recycle_count)
            if board.stock_playable:
                # Removing a king costs one move, as drawing it does, and keeps the waste's top.
                after &= ~(skipped & get_kings(board))
            # A face-up stock card needs no draw, unless it pairs with its successor.
            budget_after = budget - move_cost * (draws + 1 - (board.stock_playable and draws > 0))
            if card & get_kings(board):
                push_step(stack, after, budget_after)
            _push_removals(stack, after, free & get_partners(board, index), budget_after)
            if card & pair_starts:
                successor = get_lowest_bit(get_cards_after(talon, card))
                push_step(stack, after ^ successor, budget - move_cost * (draws + 1))
        if not removable or not get_recycles_left(board, position):
            return
        budget -= move_cost * (count_set_bits(stock) + 1)
        if board.stock_playable:
            position &= ~(stock & get_kings(board))
        cards, removable, stock = removable, 0, position & board.talon
        recycle_count += board.passes > 0


@compile_kernel
def push_grouped_draws(
    stack: Stack, board: Board, position: int, free: int, budget: int, move_cost: int
) -> None:
    """Push the removals of talon cards for `board.draw > 1`, in this pass and the next."""
    removable = get_partner_mask(board, free) | get_kings(board)
    for _ in range(1 + count_draws_ahead(board, position)):
        budget -= move_cost
        tops = get_talon_tops(board, position)
        if board.stock_playable and get_stock_top(board, position) & get_partner_mask(
            board, get_lowest_bit(tops)
        ):
            push_step(stack, position ^ tops, budget)
        tops &= removable
        while tops:
            card = get_lowest_bit(tops)
            tops ^= card
            if card & get_kings(board):
                push_step(stack, position ^ card, budget)
            partners = free & get_partners(board, count_trailing_zeros(card))
            _push_removals(stack, position ^ card, partners, budget)
        position = apply_draw(board, position)
