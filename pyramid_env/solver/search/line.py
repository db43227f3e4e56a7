"""Expand the steps of a successful search into the game's actions."""

import numpy as np

from pyramid_env.board import DRAW, Board
from pyramid_env.core import (
    CARDS_MASK,
    apply_draw,
    encode_removal,
    get_kings,
    get_playable_cards,
    get_recycle_count,
    get_waste,
    is_won,
)
from pyramid_env.solver.parts.stack import get_current_step
from pyramid_env.solver.search.depth_first import Search
from pyramid_env.support.bits import get_lowest_bit
from pyramid_env.support.jit import compile_inline

MAX_LINE_LENGTH = 53 * 110  # no step draws through more than two passes


@compile_inline
def write_line(search: Search, position: int, actions: np.ndarray) -> int:
    """Write the actions from `position` along the stack into `actions`, and return their count."""
    board, last, length = search.board, search.stack.depth, 0
    # Kings that are removed as soon as they are playable.
    eager = get_kings(board) & (CARDS_MASK if board.draw == 1 else board.pyramid)
    # The search drops these kings before they turn up. Only the last step waits for them.
    deferred = eager & search.forced_kings
    for depth in range(last + 1):
        step = get_current_step(search.stack, depth)[0] | search.retained
        while not is_won(board, position):
            pending = position & ~step & CARDS_MASK
            cards = get_lowest_bit(pending & eager & get_playable_cards(board, position))
            if not cards and not pending & (~deferred | search.objective.counted * (depth == last)):
                break
            if not cards and _should_remove_now(board, position, pending & ~eager, step):
                cards = pending & ~eager
            actions[length] = encode_removal(board, position, cards) if cards else DRAW
            position = position ^ cards if cards else apply_draw(board, position)
            length += 1
    return length


@compile_inline
def _should_remove_now(board: Board, position: int, cards: int, step: int) -> bool:
    """Whether to remove `cards` now on the way to the position `step`, rather than draw."""
    if cards & board.talon & ~get_playable_cards(board, position):
        return False
    if board.draw == 1 or not cards & board.talon:
        return True
    # The cursor at the removal determines how later draws are grouped.
    same_pass = not board.passes or get_recycle_count(position) == get_recycle_count(step)
    return same_pass and get_waste(board, position ^ cards) == get_waste(board, step)
