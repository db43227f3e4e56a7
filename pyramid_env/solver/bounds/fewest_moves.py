"""Bounds under a move budget: the minimum number of removals, and the reachable talon cards."""

from pyramid_env.board import Board
from pyramid_env.core import get_kings, get_partners, get_recycles_left, get_stock, get_waste
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_highest_bit,
    get_lowest_bit,
)
from pyramid_env.support.jit import compile_inline, compile_kernel


@compile_kernel
def count_min_removals(board: Board, cards: int) -> int:
    """A lower bound on the moves that remove `cards`: a pair has one card of each partner rank."""
    half_moves = 2 * count_set_bits(cards & get_kings(board))
    for rank in range(1, board.target):
        own, others = cards & board.of_rank[rank], cards & board.of_rank[board.target - rank]
        if own == others:  # the rank pairs with itself, and an odd card costs a full move
            half_moves += count_set_bits(own) + count_set_bits(own) % 2
        else:
            half_moves += max(count_set_bits(own), count_set_bits(others))
    return half_moves >> 1


@compile_kernel
def get_unreachable_cards(board: Board, position: int, moves: int, required: int) -> int:
    """The talon cards that no line can play if it removes the `required` cards within `moves`.

    A card is reached by removing the waste cards above it, or by advancing through the stock. Each
    card on the way costs a move of the slack, unless that move is one of the minimum removals.
    """
    pyramid = position & board.pyramid & required
    slack = moves - count_min_removals(board, pyramid)
    reachable = _get_reachable_waste(board, position, pyramid, slack)
    reachable |= _get_reachable_by_draws(board, position, pyramid, slack)
    return position & board.talon & ~reachable


@compile_inline
def _get_reachable_waste(board: Board, position: int, pyramid: int, slack: int) -> int:
    pile, reached = get_waste(board, position), 0
    others = position & board.pyramid & ~pyramid
    while pile:
        card = get_highest_bit(pile)
        partner, is_required = _find_pyramid_partner(board, pyramid, card)
        slack -= not is_required
        partner = partner or others & get_partners(board, count_trailing_zeros(card))
        if slack < 0 or not (partner or board.stock_playable or card & get_kings(board)):
            break
        pyramid &= ~partner
        pile ^= card
        reached |= card
    return reached


@compile_inline
def _get_reachable_by_draws(board: Board, position: int, pyramid: int, slack: int) -> int:
    pyramid = pyramid if board.stock_playable else 0  # partners whose removal replaces a draw
    upcoming, reached = get_stock(board, position), 0
    card_budget = slack * board.draw
    for _ in range(2 if get_recycles_left(board, position) else 1):
        while upcoming:
            card = get_lowest_bit(upcoming)
            partner, is_required = _find_pyramid_partner(board, pyramid, card)
            card_budget -= not is_required
            if card_budget < 0:
                return reached
            pyramid ^= partner
            upcoming ^= card
            reached |= card
        upcoming = get_waste(board, position)
        card_budget -= board.draw  # the recycle
    return reached


@compile_inline
def _find_pyramid_partner(board: Board, pyramid: int, card: int) -> tuple[int, bool]:
    """A talon card's partner in `pyramid`, and whether the pair lowers `count_min_removals`."""
    rank = board.ranks[count_trailing_zeros(card)]
    own, others = pyramid & board.of_rank[rank], pyramid & board.of_rank[board.target - rank]
    if own == others:
        return get_lowest_bit(others), count_set_bits(own) & 1 == 1
    return get_lowest_bit(others), count_set_bits(others) > count_set_bits(own)
