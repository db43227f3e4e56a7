"""The transposition table of failed positions, with dominance pruning.

If draws alone lead from position A to position B, then A can copy every line of B, so a failure of
A implies a failure of B. The key is therefore the cards, and the value the cursor and the budgets.
"""

from pyramid_env.board import Board
from pyramid_env.core import CARDS_MASK, get_recycle_count, get_waste
from pyramid_env.solver.parts.objective import UNLIMITED_MOVES
from pyramid_env.solver.parts.table import (
    WAYS,
    Table,
    get_bucket,
    get_value,
    has_key,
    insert_entry,
    set_entry,
)
from pyramid_env.support.bits import count_set_bits
from pyramid_env.support.jit import compile_inline


@compile_inline
def _pack_entry(board: Board, position: int, max_remaining: int, moves: int) -> int:
    """Pack the waste size, recycle count and `max_remaining`, one byte each, and then `moves`."""
    recycle_count = get_recycle_count(position) if board.passes else 0
    waste_size = count_set_bits(get_waste(board, position))
    return waste_size | recycle_count << 8 | max_remaining << 16 | moves << 24


@compile_inline
def _is_dominated(board: Board, cards: int, failed: int, entry: int) -> bool:
    """Whether the failure of the entry `failed` implies that of `entry`, for the same `cards`."""
    talon: int = count_set_bits(cards & board.talon)
    start, end = failed & 255, entry & 255
    recycles = (entry >> 8 & 255) - (failed >> 8 & 255) if board.passes else 1
    if recycles < 0 or entry >> 16 & 255 > failed >> 16 & 255:
        return False
    draws = _count_draws_between(board, talon, start, end)
    if draws < 0:
        if recycles == 0 or _count_draws_between(board, talon, 0, end) < 0:
            return False
        draws = _count_draws_between(board, talon, start, talon) + 1  # up to the recycle
        draws += _count_draws_between(board, talon, 0, end)
    return min((entry >> 24) + draws, UNLIMITED_MOVES) <= failed >> 24


@compile_inline
def _count_draws_between(board: Board, talon: int, start: int, end: int) -> int:
    """The draws that take the waste size from `start` to `end`; negative if impossible."""
    if board.draw == 1 or end < start:
        return end - start
    draws = (end - start + 1) // 2 if board.draw == 2 else (end - start + 2) // 3
    return draws if min(start + draws * board.draw, talon) == end else -1


@compile_inline
def has_failed(table: Table, board: Board, position: int, max_remaining: int, moves: int) -> bool:
    cards = position & CARDS_MASK | table.tag
    entry = _pack_entry(board, position, max_remaining, moves)
    bucket = get_bucket(table, cards)
    for way in range(WAYS):
        if has_key(table, bucket, way, cards) and _is_dominated(
            board, cards, get_value(table, bucket, way), entry
        ):
            return True
    return False


@compile_inline
def record_failure(
    table: Table, board: Board, position: int, max_remaining: int, moves: int
) -> None:
    cards = position & CARDS_MASK | table.tag
    entry = _pack_entry(board, position, max_remaining, moves)
    bucket = get_bucket(table, cards)
    for way in range(WAYS):
        if has_key(table, bucket, way, cards) and _is_dominated(
            board, cards, entry, get_value(table, bucket, way)
        ):
            set_entry(table, bucket, way, cards, entry)
            return
    insert_entry(table, cards, entry)
