"""Plans: winning lines, abstracted from the order of the stock.

A plan records which pyramid cards pair with each other, and which of the others has priority for a
talon card. Replaying one takes a microsecond where a search can take a millisecond, and a few plans
win most winnable orders. A replay also gives the *slack*: the passes left at the win.
"""

from typing import Annotated, Protocol

import numpy as np

from pyramid_env.board import COVERS, Board, get_deck_size, get_pyramid_size
from pyramid_env.core import (
    apply_draw,
    get_cursor,
    get_free_cards,
    get_kings,
    get_partner_mask,
    get_partners,
    get_recycle_count,
    get_stock,
    get_talon_tops,
)
from pyramid_env.solver.parts.stack import get_current_step
from pyramid_env.solver.search.depth_first import Search
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record, make_dtype


class Plan(Record, Protocol):
    is_set: bool  # False for an empty slot of the pool
    pairs: Annotated[np.ndarray, np.int32, 28]  # by card index, its pyramid pair's bitmask, or 0
    order: Annotated[np.ndarray, np.int8, 28]  # by card index, the step that removed it


_POOL_SIZE = 12
_STEPS_PER_PLAN = 6  # the cost of one replay, in search steps


def create_plan_pool() -> np.ndarray:
    """An empty pool. Successful plans move to the front, and the last slot is scratch space."""
    return np.zeros(_POOL_SIZE + 1, make_dtype(Plan))


@compile_inline
def find_best_slack(
    search: Search, board: Board, position: int, pool: np.ndarray, enough: float
) -> float:
    """The highest slack of any plan, or the first to reach `enough`; 0 if no plan wins."""
    best, slot = 0.0, 0
    for index in range(_POOL_SIZE):
        if best >= enough or not pool[index].is_set:
            break
        search.steps += _STEPS_PER_PLAN
        slack = compute_slack(board, position, pool[index], best)
        if slack > best:
            best, slot = slack, index
    if slot:
        pool[_POOL_SIZE] = pool[slot]
        pool[slot] = pool[slot // 2]
        pool[slot // 2] = pool[_POOL_SIZE]
    return best


@compile_inline
def add_plan(search: Search, position: int, pool: np.ndarray) -> float:
    """Add the plan of the line just found to `pool` if its replay wins, and return its slack."""
    board = search.board
    if board.clear_all or not board.passes:  # plans cover only the pyramid, under a pass limit
        return 0.0
    _record_plan(search, position, pool[_POOL_SIZE])
    slack = compute_slack(board, position, pool[_POOL_SIZE], 0.0)
    if slack > 0:
        slot = 0
        while slot < _POOL_SIZE - 1 and pool[slot].is_set:
            slot += 1
        pool[slot] = pool[_POOL_SIZE]
    return slack


@compile_inline
def _record_plan(search: Search, position: int, plan: Plan) -> None:
    board, plan.is_set = search.board, True
    for index in range(len(plan.pairs)):
        plan.pairs[index] = plan.order[index] = 0
    for depth in range(search.stack.depth + 1):
        after = get_current_step(search.stack, depth)[0]
        cards = pair = (position ^ after) & board.pyramid & ~get_kings(board)
        while cards:
            index = count_trailing_zeros(cards)
            plan.pairs[index], plan.order[index] = pair * (count_set_bits(pair) == 2), depth
            cards ^= get_lowest_bit(cards)
        position = after


@compile_kernel
def compute_slack(board: Board, position: int, plan: Plan, minimum: float) -> float:
    """The passes left when `plan` has cleared the pyramid, or `minimum` if that is higher.

    The replay removes each talon card that it needs at the earliest opportunity.
    """
    per_card = 1 / (get_deck_size(board) - get_pyramid_size(board))
    while True:
        pass_fraction = max(0, get_cursor(position) - get_pyramid_size(board)) * per_card
        slack = board.passes - get_recycle_count(position) - pass_fraction
        if slack < minimum or not position & board.pyramid:
            return max(slack, minimum)
        free = get_free_cards(board, position)
        removed, waiting = _classify_free_cards(board, position, plan, free)
        if removed:
            position ^= removed
            continue
        removable = position & board.talon & (get_partner_mask(board, waiting) | get_kings(board))
        if not removable:
            return minimum
        while not get_talon_tops(board, position) & removable:
            is_last_pass = get_recycle_count(position) + 1 > board.passes - minimum
            if not get_stock(board, position) and is_last_pass:
                return minimum
            position = apply_draw(board, position)
        card = get_lowest_bit(get_talon_tops(board, position) & removable)
        partners = waiting & get_partners(board, count_trailing_zeros(card))
        position ^= card | _pick_earliest_card(plan, partners)


@compile_inline
def _classify_free_cards(board: Board, position: int, plan: Plan, free: int) -> tuple[int, int]:
    """The cards that `plan` removes now, and the free cards that wait for a talon partner."""
    removed, waiting = free & get_kings(board), 0
    cards = free ^ removed
    while cards:
        card, pair = get_lowest_bit(cards), int(plan.pairs[count_trailing_zeros(cards)])
        cards ^= card
        if not pair or pair & ~position:
            waiting |= card
        elif not pair & ~free or (
            board.overlap and COVERS[count_trailing_zeros(pair)] & position & board.pyramid == card
        ):
            removed |= pair
    return removed, waiting


@compile_inline
def _pick_earliest_card(plan: Plan, cards: int) -> int:
    best = get_lowest_bit(cards)
    while cards:
        if plan.order[count_trailing_zeros(cards)] < plan.order[count_trailing_zeros(best)]:
            best = get_lowest_bit(cards)
        cards ^= get_lowest_bit(cards)
    return best
