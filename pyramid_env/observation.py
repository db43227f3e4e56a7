"""Encode a position as an observation, and decode an observation to a board and a position.

In compiled code an observation is one int16 *row*: pyramid, waste, stock, unseen, recycles.
"""

from collections.abc import Mapping
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from gymnasium import spaces

from pyramid_env.board import (
    ACTION_COUNT,
    DRAW,
    Board,
    create_boards,
    get_deck_size,
    get_pyramid_size,
    index_ranks,
)
from pyramid_env.core import (
    UNLIMITED,
    get_covered_masks,
    get_recycles_left,
    get_stock,
    get_talon_tops,
    get_unseen_cards,
    get_waste,
    make_position,
)
from pyramid_env.rules import Rules
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.errors import PyramidError, convert_to_array
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.vectors import (
    BACKWARD_SHUFFLES,
    FORWARD_SHUFFLES,
    copy_masked,
    gather_bytes,
)

type Observation = dict[str, np.ndarray]

VIEWS = ("memory", "table", "open")
MEMORY, TABLE, OPEN = range(3)
HIDDEN = 14  # the value of a card whose rank the player cannot see
_ALL_ACTIONS = np.ones(ACTION_COUNT, np.int8)


@cache
def get_column_slices(rules: Rules) -> dict[str, slice]:
    """The columns of a row that each key of the observation occupies."""
    sizes = (rules.pyramid_size, rules.stock_size, rules.stock_size, 13, 1)
    parts = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
    return dict(zip(("pyramid", "waste", "stock", "unseen", "recycles"), parts, strict=True))


def get_row_size(rules: Rules) -> int:
    return get_column_slices(rules)["recycles"].stop


def split_rows(rules: Rules, rows: np.ndarray) -> Observation:
    """Views of the int16 `rows`, of shape (..., row size), by observation key."""
    return {key: rows[..., part] for key, part in get_column_slices(rules).items()}


def make_observation_space(rules: Rules) -> spaces.Dict:
    values = {"unseen": 5, "recycles": UNLIMITED + 1}
    return spaces.Dict(
        {
            key: spaces.MultiDiscrete(
                np.full(part.stop - part.start, values.get(key, HIDDEN + 1)), dtype=np.int16
            )
            for key, part in get_column_slices(rules).items()
        }
    )


@compile_inline
def write_row(board: Board, position: int, view: int, row: np.ndarray) -> None:
    """Write the observation of `position` into `row`, an int16 array of shape (row size,).

    The parts are written from left to right, since each may overrun the next with zeros.
    """
    unseen = get_unseen_cards(board, position) if view == MEMORY else 0
    hidden = board.talon & ~get_talon_tops(board, position) if view == TABLE else unseen
    start, deck = get_pyramid_size(board), get_deck_size(board)
    for column in range(len(row)):
        row[column] = 0
    copy_masked(row, board.ranks, position & board.pyramid, 32)

    # Pack the talon eight card indices at a time: the waste reversed, the stock in order.
    last = start + (deck - start - 1 & -8)
    cards, column = get_waste(board, position), start
    for index in range(last, start - 1, -8):
        chunk = cards >> index & 255
        gather_bytes(
            row, column, board.ranks, index, BACKWARD_SHUFFLES[chunk], hidden >> index, HIDDEN
        )
        column += count_set_bits(chunk)
    cards, column = get_stock(board, position), deck
    for index in range(start, deck, 8):
        chunk = cards >> index & 255
        gather_bytes(
            row, column, board.ranks, index, FORWARD_SHUFFLES[chunk], hidden >> index, HIDDEN
        )
        column += count_set_bits(chunk)

    # Unsigned indices avoid Numba's check for a negative index.
    for rank in range(1, 14 if unseen else 0):
        row[np.uint64(len(row) - 15 + rank)] = count_set_bits(unseen & board.of_rank[rank])
    row[np.uint64(len(row) - 1)] = get_recycles_left(board, position)


@compile_inline
def write_mask(actions: int, mask: np.ndarray) -> None:
    """Expand the bitmask `actions` into the int8 (46,) `mask`. A finished game allows `DRAW`."""
    copy_masked(mask, _ALL_ACTIONS, actions or 1 << DRAW, ACTION_COUNT)


def join_rows(rules: Rules, observations: Mapping[str, np.ndarray]) -> np.ndarray:
    """Concatenate integer arrays of shape (games, width) into int16 (games, row size) rows."""
    parts: list[np.ndarray] = []
    for key, part in get_column_slices(rules).items():
        if not isinstance(observations, Mapping) or key not in observations:
            raise PyramidError(f"observations must be a dict of arrays, with the key {key!r}")
        values, width = convert_to_array(observations[key]), part.stop - part.start
        games = parts[0].shape[:1] if parts else values.shape[:1]
        if values.shape != (*games, width) or values.dtype.kind not in "iu":
            raise PyramidError(
                f"observations[{key!r}] must be integers of shape (games, {width}) under {rules}, "
                f"not {values.dtype} of shape {values.shape}"
            )
        parts.append(values)
    # A value too large for int16 must stay invalid.
    parts = [p if p.dtype == np.int16 else np.minimum(p, HIDDEN + 1).clip(-1) for p in parts]
    rows = np.empty((len(parts[0]), get_row_size(rules)), np.int16)
    return np.concatenate(parts, axis=1, out=rows, casting="unsafe")


def read_observations(
    rules: Rules, observations: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Decode a batch of `memory` or `open` observations to (games,) `BOARD` and int64 positions.

    Agents use this to apply the rules to an observation. The unseen cards are sorted by rank, so
    the result cannot depend on their true order.
    """
    rows = join_rows(rules, observations)
    boards = create_boards(rules, len(rows))
    return boards, decode_rows(rules, rows, boards)


def decode_rows(rules: Rules, rows: np.ndarray, boards: np.ndarray) -> np.ndarray:
    """Write the ranks of int16 `rows` into `boards`, which hold the rules. Returns positions."""
    positions = np.empty(len(rows), np.int64)
    _read_rows(rows, boards, positions, np.empty_like(rows))
    if len(rows) and positions.min() < 0:
        raise PyramidError(
            f"observation {positions.argmin()} of the batch is not a position under {rules} "
            'in the "memory" or "open" view'
        )
    return positions


@compile_kernel
def _read_rows(
    rows: np.ndarray, boards: np.ndarray, positions: np.ndarray, encoded_rows: np.ndarray
) -> None:
    for game in range(len(rows)):
        positions[game] = read_row(rows[game], boards[game], encoded_rows[game])


@compile_inline
def read_row(row: np.ndarray, board: Board, encoded: np.ndarray) -> int:
    """Decode `row` to `board`, whose ranks must be zero, and return the position.

    It is -1 unless encoding it again, into the scratch row `encoded`, reproduces `row`.
    """
    position = _decode_row(row, board)
    if position < 0:
        return -1
    view, mismatch = OPEN, 0
    for entry in row:
        view = MEMORY if entry == HIDDEN else view
    write_row(board, position, view, encoded)
    for column in range(len(row)):
        mismatch |= row[column] ^ encoded[column]
    return -1 if mismatch else position


@compile_kernel
def _decode_row(row: np.ndarray, board: Board) -> int:
    """Write the ranks in `row` to `board` and return the position, or -1 if `row` is invalid."""
    pyramid, deck, counts = get_pyramid_size(board), get_deck_size(board), len(row) - 15
    cards, cursor, hidden = 0, pyramid, 0
    talon_index = pyramid
    for column in range(counts + 1):
        # The talon fills its lowest card indices: the waste from its bottom, then the stock.
        in_waste = pyramid <= column < deck
        rank = row[deck - 1 - (column - pyramid) if in_waste else column]
        if rank == 0:
            continue
        if column >= pyramid and talon_index == deck:
            return -1
        card_index = column if column < pyramid else talon_index
        talon_index += column >= pyramid
        cursor += in_waste
        cards |= 1 << card_index
        if rank == HIDDEN and column >= deck:
            hidden |= 1 << card_index
        elif 0 < rank <= board.target:
            board.ranks[card_index] = rank
        else:
            return -1

    # Assign the missing ranks to the hidden cards first, then to the removed cards.
    index_ranks(board)
    recycles, first_pass = row[len(row) - 1], hidden != 0
    removed = get_mask_below(deck) & ~cards
    for rank in range(1, board.target + 1):
        unseen, missing = row[counts + rank], 4 - count_set_bits(board.of_rank[rank])
        if not 0 <= unseen <= min(
            missing, count_set_bits(hidden)
        ) or missing - unseen > count_set_bits(removed):
            return -1
        for index in range(missing):
            card = get_lowest_bit(hidden if index < unseen else removed)
            board.ranks[count_trailing_zeros(card)] = rank
            hidden &= ~card
            removed &= ~card
    index_ranks(board)

    recycle_count = board.passes - 1 - recycles if board.passes else int(not first_pass)
    left, right = get_covered_masks(board, cards)
    unsupported = (left | right) & ~cards
    if hidden or unsupported or recycles < 0 or recycle_count < 0 or (first_pass and recycle_count):
        return -1
    return make_position(cards, cursor, recycle_count)
