"""The board: everything that is constant during a game, as one record for compiled code.

A *card index* is an index into the deal: the pyramid from the apex down, then the stock from its
top. A set of cards is a bitmask of card indices. The *talon* is the stock and the waste together.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import Annotated, Protocol

import numpy as np

from pyramid_env.rules import Rules
from pyramid_env.support.jit import compile_inline
from pyramid_env.support.records import Int8, Record, make_dtype


class Board(Record, Protocol):
    """One record of `BOARD`: a deal, and from `passes` on the fields of `Rules`."""

    pyramid: int  # bitmask of the cards dealt to the pyramid
    talon: int  # bitmask of the cards dealt to the stock
    goal: int  # bitmask of the cards that a win must remove
    of_rank: Annotated[np.ndarray, np.int64, 14]  # bitmask of each rank's cards; of_rank[0] is 0
    ranks: Annotated[np.ndarray, np.int8, 56]  # rank by card index; 0 past the end of the deck
    passes: Int8  # 0 is unlimited
    stock_playable: bool
    clear_all: bool
    overlap: bool
    draw: Int8
    target: Int8
    rows: Int8


BOARD = make_dtype(Board)

# (row, column) by card index in a 7-row pyramid. A smaller pyramid is a prefix of it.
PYRAMID_COORDINATES = [(row, column) for row in range(7) for column in range(row + 1)]


def _make_mask(flags: Sequence[bool]) -> int:
    return sum(1 << index for index, flag in enumerate(flags) if flag)


ROW_MASKS = tuple(_make_mask([row == r for r, _ in PYRAMID_COORDINATES]) for row in range(7))
# Pile k is the diagonal of the cards that are k-th from the left in their row.
PILE_MASKS = np.array(
    [_make_mask([column == c for _, c in PYRAMID_COORDINATES]) for column in range(7)]
)
PILE_OF = np.array([column for _, column in PYRAMID_COORDINATES])
WASTE, STOCK = 7, 8

# By card index, the bitmask of the two cards that directly cover it.
COVERS = np.array([3 << index + row + 1 for index, (row, _) in enumerate(PYRAMID_COORDINATES)])
# By card index, the cards that cover it directly or transitively. COVERED_BY is the inverse.
COVERING = np.array(
    [
        _make_mask([r > row and 0 <= c - col <= r - row for r, c in PYRAMID_COORDINATES])
        for row, col in PYRAMID_COORDINATES
    ]
)
COVERED_BY = np.array(
    [_make_mask(list(COVERING >> index & 1)) for index in range(len(PYRAMID_COORDINATES))]
)

ACTION_PILES = np.array(list(combinations_with_replacement(range(9), 2)))
DRAW = len(ACTION_PILES)
ACTION_COUNT = DRAW + 1
PILES_ACTION = np.zeros((9, 9), np.int64)
PILES_ACTION[tuple(ACTION_PILES.T)] = PILES_ACTION.T[tuple(ACTION_PILES.T)] = range(DRAW)


def create_boards(rules: Rules, count: int) -> np.ndarray:
    """A (count,) array of `BOARD` for `rules`, with all ranks zero."""
    return np.repeat(_get_template(rules), count)


def create_board(rules: Rules, ranks: Sequence[int]) -> Board:
    """The board for `rules` and `ranks`, which has `rules.deck_size` entries in deal order."""
    board = _get_template(rules).copy()[0]
    board["ranks"][: rules.deck_size] = ranks
    index_ranks(board)
    return board


@cache
def _get_template(rules: Rules) -> np.ndarray:
    boards = np.zeros(1, BOARD)
    for name, value in vars(rules).items():
        boards[name] = value or 0
    boards["pyramid"] = (1 << rules.pyramid_size) - 1
    boards["talon"] = (1 << rules.deck_size) - (1 << rules.pyramid_size)
    boards["goal"] = (1 << rules.cards_to_clear) - 1
    return boards


@compile_inline
def get_deck_size(board: Board) -> int:
    return 4 * board.target


@compile_inline
def get_pyramid_size(board: Board) -> int:
    return board.rows * (board.rows + 1) >> 1


@compile_inline
def index_ranks(board: Board) -> None:
    """Recompute `board.of_rank` from `board.ranks`. Call it after any change to the ranks."""
    for rank in range(14):
        board.of_rank[rank] = 0
    for index in range(get_deck_size(board)):
        board.of_rank[board.ranks[index]] |= 1 << index
