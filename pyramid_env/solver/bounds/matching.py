"""Hall's marriage condition: every card that must be removed needs a distinct partner.

Two pyramid cards cannot pair if one covers the other, even transitively, since the covering card
must be removed before the other is free. `overlap` exempts a card and its direct cover. So if k
cards of one rank have fewer than k possible partners in total, the game is lost.

`cards` is the bitmask of remaining cards. A position works too, since the cursor is ignored.
"""

from typing import Any

import numpy as np

from pyramid_env.board import COVERED_BY, COVERING, COVERS, Board
from pyramid_env.core import get_partners
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel

_ADJACENT = COVERS | (COVERS >> np.arange(len(COVERS))[:, None] & 1) @ (1 << np.arange(len(COVERS)))
# By `overlap` and pyramid card index, the cards that it can never pair with.
_UNPAIRABLE = np.array([COVERING | COVERED_BY, (COVERING | COVERED_BY) & ~_ADJACENT])


@compile_inline
def get_possible_partners(board: Board, cards: int, card_index: int) -> int:
    """The remaining cards that could ever pair with the one at `card_index`."""
    partners = cards & get_partners(board, card_index)
    if board.pyramid >> card_index & 1:
        partners &= ~(_UNPAIRABLE[np.int64(board.overlap), card_index] & board.pyramid)
    return partners


@compile_kernel
def find_hall_violator(board: Board, cards: int, rank: int, required: int) -> int:
    """A smallest set of `required` cards of `rank` with too few partners; 0 if there is none."""
    candidates = cards & required & board.of_rank[rank] if rank != board.target else 0
    smallest = 0
    subset = candidates
    while subset:
        partners, rest = 0, subset
        while rest:
            partners |= get_possible_partners(board, cards, count_trailing_zeros(rest))
            rest ^= get_lowest_bit(rest)
        size = count_set_bits(subset)
        if count_set_bits(partners) < size and (smallest == 0 or size <= count_set_bits(smallest)):
            smallest = subset
        subset = subset - 1 & candidates  # enumerates the subsets in descending order
    return smallest


@compile_inline
def can_match_rank(board: Board, cards: int, rank: int) -> bool:
    """Whether Hall's condition holds for `rank` and its partner rank.

    Removing a pair can change the result only for the pair's own ranks.
    """
    return can_match_ranks(board, cards, board.of_rank[rank], board.goal)


@compile_inline
def can_match_ranks(board: Board, cards: int, unchecked: int, required: int) -> bool:
    """Hall's condition for the `required` cards, in the ranks of `unchecked` and their partners."""
    while unchecked:
        rank: Any = np.int64(board.ranks[count_trailing_zeros(unchecked)])
        other = board.target - rank
        violator = find_hall_violator(board, cards, rank, required)
        if violator | find_hall_violator(board, cards, other, required):
            return False
        unchecked &= ~(board.of_rank[rank] | board.of_rank[other])
    return True


@compile_kernel
def can_match_all(board: Board, cards: int) -> bool:
    """Whether Hall's condition holds for every rank."""
    return can_match_ranks(board, cards, cards & board.goal, board.goal)
