"""Talon cards that can never become the waste's top, because a card above them is unremovable.

The relaxations ignore the pass limit. Excluding these cards from them is what accounts for it.
"""

from pyramid_env.board import COVERING, Board
from pyramid_env.core import get_cards_before, get_kings, get_partners, get_recycles_left, get_waste
from pyramid_env.support.bits import count_trailing_zeros, get_highest_bit, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel


@compile_inline
def get_buried_cards(board: Board, position: int) -> int:
    """In the last pass, the unreachable waste cards. Deleting them changes no other card's play.

    So positions that differ only in these cards share a table entry.
    """
    if get_recycles_left(board, position):
        return 0
    return _get_unremovable_cards(board, position, get_waste(board, position))


@compile_inline
def get_blocked_first_group(board: Board, position: int) -> int:
    """The cards of the talon's first draw group that no recycle can make playable.

    Cards drawn together land as one pile. A removal regroups the later piles, but no card precedes
    the first, so its cards can only be removed from the top down.
    """
    if board.draw == 1 or board.stock_playable:
        return 0
    cards = get_waste(board, position) or position & board.talon
    pile = 0
    for _ in range(board.draw):
        pile |= get_lowest_bit(cards ^ pile)
    return _get_unremovable_cards(board, position, pile)


@compile_kernel
def _get_unremovable_cards(board: Board, position: int, pile: int) -> int:
    """The cards of `pile` that remain after optimistically removing it from the top down.

    Each card needs a distinct partner from outside the pile. Whichever partner it uses, some other
    cards must be out of play by then, so those are unavailable to the cards below.
    """
    unused = available = position & (~pile if board.stock_playable else board.pyramid)
    while pile:
        card = get_highest_bit(pile)
        if not card & get_kings(board):
            partners = get_partners(board, count_trailing_zeros(card))
            if not partners & unused or not partners & available:
                break
            unused ^= get_lowest_bit(partners & unused)
            available &= ~_get_consumed_cards(board, partners & available)
        pile ^= card
    return pile


@compile_inline
def _get_consumed_cards(board: Board, candidates: int) -> int:
    """The cards that have left the pyramid or the stock whichever of `candidates` is played."""
    consumed = -1
    while candidates:
        card = get_lowest_bit(candidates)
        candidates ^= card
        if card & board.pyramid:
            consumed &= card | board.pyramid & COVERING[count_trailing_zeros(card)]
        else:
            consumed &= card | get_cards_before(board.talon, card)
    return consumed
