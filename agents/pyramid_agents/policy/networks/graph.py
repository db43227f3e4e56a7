"""A position as arrays of fixed shape: a graph of its cards, and its legal moves.

A node describes where its card lies, and never its rank. Sets of cards are bitmasks, and a card's
slot is its card index. Stored weights depend on the meaning and the order of the features.
"""

from typing import Annotated, Protocol

import numpy as np

from pyramid_agents.policy.decoding import MAX_LEGAL_MOVES
from pyramid_env.board import ACTION_COUNT, COVERS, DRAW, PYRAMID_COORDINATES, Board
from pyramid_env.core import (
    CARDS_MASK,
    decode_removal,
    get_cards_after,
    get_cards_before,
    get_covering_cards,
    get_kings,
    get_live_actions,
    get_recycles_left,
    get_waste,
)
from pyramid_env.solver.bounds.matching import get_possible_partners
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_highest_bit,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Int8, Record, make_dtype

UNIT = 24  # the int8 feature value that represents 1.0
CARD_SLOTS = 56  # 52 rounded up to a multiple of 8, which a GPU's matrix units need
RANK_SLOTS = 14  # ranks that pair with each other are in slots 2k and 2k + 1
NO_ACTION = ACTION_COUNT  # in an unused move slot
# In the talon, a card's cover is the next card, which a draw puts on top of it.
EDGE_TYPES = ("self", "covers", "covered", "partners", "same_rank")

_ROW_BY_CARD = np.array([row for row, _ in PYRAMID_COORDINATES])
_DIRECTLY_COVERED = (COVERS >> np.arange(len(COVERS))[:, None] & 1) @ (1 << np.arange(len(COVERS)))


class Node(Record, Protocol):
    """One card's features, in `UNIT`s. From `recycles` on, all cards of a game have the same."""

    pyramid: Int8
    waste: Int8
    stock: Int8
    hidden: Int8
    king: Int8
    row: Int8
    cover_count: Annotated[np.ndarray, np.int8, 2]  # one-hot: 0 or 1
    waste_depth: Annotated[np.ndarray, np.int8, 3]  # one-hot: the top card, the second, the third
    stock_depth: Annotated[np.ndarray, np.int8, 3]
    draw_distance: Annotated[np.ndarray, np.int8, 8]  # ramps: fraction of a pass until it is on top
    talon_offset: Annotated[np.ndarray, np.int8, 4]  # ramps: its index as a fraction of the talon
    appearances: Annotated[np.ndarray, np.int8, 3]  # it will be on top at least 1, 2, 3 more times
    # One-hot, for this pass and the next: it is the last card of a draw, or the one before.
    draw_offset: Annotated[np.ndarray, np.int8, (2, 2)]
    recycles: Annotated[np.ndarray, np.int8, 4]  # at least 1, 2, 3 are left; unlimited
    waste_fraction: Annotated[np.ndarray, np.int8, 4]  # ramps
    talon_size: Int8
    hidden_count: Int8
    stock_playable: Int8
    clear_all: Int8
    overlap: Int8
    draw: Int8


NODE = make_dtype(Node)


@compile_kernel
def write_actions(boards: np.ndarray, positions: np.ndarray, actions: np.ndarray) -> None:
    """Fill `actions`, int64 (games, MAX_LEGAL_MOVES), in ascending order, then `NO_ACTION`."""
    for game in range(len(boards)):
        legal = get_live_actions(boards[game], positions[game]) or 1 << DRAW
        for slot in range(MAX_LEGAL_MOVES):
            actions[game, slot] = count_trailing_zeros(legal) if legal else NO_ACTION
            legal ^= get_lowest_bit(legal)


@compile_kernel
def write_graphs(
    boards: np.ndarray,
    positions: np.ndarray,
    hidden: np.ndarray,
    unknown_ranks: np.ndarray,
    actions: np.ndarray,
    nodes: np.ndarray,
    edges: np.ndarray,
    move_cards: np.ndarray,
) -> None:
    """Fill the last three arrays, which start as zeros.

    Args:
        nodes: `NODE` (games, CARD_SLOTS).
        edges: int64 (games, CARD_SLOTS, EDGE_TYPES), each card's neighbours.
        move_cards: int64 (games, MAX_LEGAL_MOVES, 2), the cards that each of `actions` removes.
    """
    for game in range(len(boards)):
        board, position = boards[game], positions[game]
        cards = remaining = position & CARDS_MASK & ~unknown_ranks[game]
        while remaining:
            index = count_trailing_zeros(remaining)
            remaining ^= get_lowest_bit(remaining)
            _write_edges(board, cards, hidden[game], index, edges[game, index])
            _write_node(board, position, hidden[game], index, nodes[game, index])
        for slot, action in enumerate(actions[game]):
            removed = decode_removal(board, position, action) if action < DRAW else 0
            move_cards[game, slot, 0] = get_lowest_bit(removed)
            move_cards[game, slot, 1] = get_highest_bit(removed)


@compile_kernel
def write_rank_cards(boards: np.ndarray, rank_cards: np.ndarray) -> None:
    """Fill `rank_cards`, int64 zeros (games, RANK_SLOTS, 1), with each rank's cards but kings."""
    for game in range(len(boards)):
        target = boards[game].target
        for rank in range(1, target):
            slot = 2 * min(rank, target - rank) - 2 + (2 * rank > target)
            rank_cards[game, slot, 0] = boards[game].of_rank[rank]


@compile_inline
def _write_edges(board: Board, cards: int, hidden: int, index: int, out: np.ndarray) -> None:
    card = 1 << index
    out[0], out[3] = card, get_possible_partners(board, cards, index)
    out[4] = cards & board.of_rank[board.ranks[index]] ^ card
    if card & board.pyramid:
        out[1], out[2] = get_covering_cards(board, cards, index), cards & _DIRECTLY_COVERED[index]
    elif not card & hidden:  # a hidden card has no known index, and so no cover
        ordered = cards & board.talon & ~hidden
        out[1] = get_lowest_bit(get_cards_after(ordered, card))
        out[2] = get_highest_bit(get_cards_before(ordered, card))


@compile_inline
def _write_node(board: Board, position: int, hidden: int, index: int, out: Node) -> None:
    _write_game_features(board, position, hidden, out)
    out.king = UNIT * (get_kings(board) >> index & 1)
    if board.pyramid >> index & 1:
        out.pyramid, out.row = UNIT, _ROW_BY_CARD[index] * UNIT // 6
        _write_one_hot(out.cover_count, count_set_bits(get_covering_cards(board, position, index)))
    else:
        _write_talon_features(board, position, hidden, index, out)


@compile_inline
def _write_one_hot(out: np.ndarray, index: int) -> None:
    if 0 <= index < len(out):
        out[index] = UNIT


@compile_inline
def _write_ramps(out: np.ndarray, low: float, high: float) -> None:
    """Encode a value between `low` and `high`. Each entry rises over its own part of [0, 1]."""
    width = (high - low) * len(out) + 1
    for index in range(len(out)):
        out[index] = UNIT * min(max((high * len(out) - index) / width, 0.0), 1.0)


@compile_inline
def _write_game_features(board: Board, position: int, hidden: int, out: Node) -> None:
    talon_size = count_set_bits(position & board.talon)
    for index in range(3):
        out.recycles[index] = UNIT * (get_recycles_left(board, position) > index)
    out.recycles[3] = UNIT * (board.passes == 0)
    out.talon_size, out.hidden_count = talon_size, count_set_bits(hidden)
    waste_fraction = count_set_bits(get_waste(board, position)) / max(talon_size, 1)
    _write_ramps(out.waste_fraction, waste_fraction, waste_fraction)
    out.stock_playable, out.clear_all = UNIT * board.stock_playable, UNIT * board.clear_all
    out.overlap, out.draw = UNIT * board.overlap, UNIT * (board.draw - 1) // 2


@compile_inline
def _write_talon_features(board: Board, position: int, hidden: int, index: int, out: Node) -> None:
    talon, waste_size = position & board.talon, count_set_bits(get_waste(board, position))
    size = count_set_bits(talon)
    # The range of the waste's size when this card is on top of it.
    low = high = count_set_bits(talon & get_mask_below(index + 1))
    if hidden >> index & 1:
        low, high, out.hidden = size - count_set_bits(hidden) + 1, size, UNIT
    else:
        out.waste, out.stock = UNIT * (low <= waste_size), UNIT * (low > waste_size)
        _write_one_hot(out.waste_depth, waste_size - low)
        _write_one_hot(out.stock_depth, low - waste_size - 1)
        if board.draw > 1:
            if low > waste_size:
                _write_one_hot(out.draw_offset[0], min((waste_size - low) % board.draw, size - low))
            _write_one_hot(out.draw_offset[1], min(-low % board.draw, size - low))
    shift = (size + 1 if high < waste_size else 0) - waste_size
    _write_ramps(out.draw_distance, (low + shift) / (size + 1), (high + shift) / (size + 1))
    _write_ramps(out.talon_offset, low / size, high / size)
    for count in range(3):
        appearances = get_recycles_left(board, position) + (high >= waste_size)
        out.appearances[count] = UNIT * (appearances > count)
