"""A *turn* is a sequence of moves that ends with the one that reveals the next unseen card.

No information arrives during a turn, so it is chosen as a whole. Evaluating single moves would
credit each with whichever continuation suits the sampled stock, which a player cannot know.
"""

import numpy as np

from pyramid_env.board import DRAW, Board
from pyramid_env.core import (
    CARDS_MASK,
    apply_action,
    get_forced_action,
    get_free_cards,
    get_kings,
    get_legal_actions,
    get_unseen_cards,
    get_waste,
    is_won,
)
from pyramid_env.solver.parts.steps import remove_free_kings
from pyramid_env.solver.search.depth_first import Search, can_win_order_free
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel

# A partial turn: its position, its first action, and the cards that were free before its latest run
# of pyramid pairs (0 if its last move was not such a pair).
TURN = np.dtype([("position", np.int64), ("action", np.int64), ("old_free", np.int64)])


@compile_inline
def is_draw_reversible(board: Board, position: int) -> bool:
    """Whether drawing through the whole stock leads back to this same position."""
    return not board.passes and count_set_bits(get_waste(board, position)) % board.draw == 0


@compile_kernel
def list_turns(
    search: Search, board: Board, start: int, hidden: int, queue: np.ndarray, ends: np.ndarray
) -> tuple[int, bool]:
    """Write the turns that might win into `ends`, shortest first. `queue` is scratch space.

    Returns their count, and whether the buffers held them all. If `start` is won or has just
    revealed one of the `hidden` cards, the only turn is the empty one.
    """
    start = remove_free_kings(board, start)
    if is_won(board, start) or hidden & ~get_unseen_cards(board, start):
        return _append_turn(ends, 0, start, DRAW, 0), True
    head, queued, count = 0, _append_turn(queue, 0, start, -1, 0), 0
    while head < queued:
        position, action, old_free = queue[head].position, queue[head].action, queue[head].old_free
        head += 1
        actions = _get_candidate_actions(board, position)
        while actions:
            after = apply_action(board, position, count_trailing_zeros(actions))
            first_action = count_trailing_zeros(actions) if action < 0 else action
            actions ^= get_lowest_bit(actions)
            cards = (position ^ after) & CARDS_MASK
            in_pyramid = cards != 0 and not cards & board.talon
            # A pyramid pair can be deferred until a card that it frees is needed.
            if old_free and not in_pyramid and not cards & board.pyramid & ~old_free:
                continue
            after = remove_free_kings(board, after)
            if is_won(board, after):
                return _append_turn(ends, 0, after, first_action, 0), True
            search.steps += 1
            if not can_win_order_free(search, board, after):
                continue
            if queued == len(queue) or count == len(ends):
                return _drop_premature_turns(board, ends, count), False
            if hidden & ~get_unseen_cards(board, after):
                count = _append_turn(ends, count, after, first_action, 0)
            else:
                free = (old_free or get_free_cards(board, position)) if in_pyramid else 0
                queued = _append_turn(queue, queued, after, first_action, free)
    return _drop_premature_turns(board, ends, count), True


@compile_inline
def _get_candidate_actions(board: Board, position: int) -> int:
    if is_draw_reversible(board, position):
        return 1 << DRAW
    actions = get_legal_actions(board, position)
    forced = get_forced_action(board, position, actions)
    return actions if forced < 0 else 1 << forced


@compile_inline
def _append_turn(turns: np.ndarray, length: int, position: int, action: int, old_free: int) -> int:
    """Append a turn unless it is a duplicate, and return the new length."""
    for index in range(length):
        if turns[index].position == position and turns[index].old_free == old_free:
            return length
    turn = turns[length]
    turn.position, turn.action, turn.old_free = position, action, old_free
    return length + 1


@compile_inline
def _drop_premature_turns(board: Board, ends: np.ndarray, length: int) -> int:
    """Drop each turn that is a shorter one plus a deferrable pyramid pair. Return the count."""
    for index in range(length - 1, 0, -1):
        for other in range(index):
            shorter = ends[other].position
            pair = (shorter ^ ends[index].position) & ~(get_kings(board) & shorter & board.pyramid)
            is_premature = count_set_bits(pair) == 2 and not pair & ~get_free_cards(board, shorter)
            ends[index].old_free |= is_premature  # reused as a flag
    count = 0
    for index in range(length):
        if not ends[index].old_free:
            ends[count] = ends[index]
            count += 1
    return count
