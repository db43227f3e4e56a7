"""The search behind every goal: is an objective reachable, optionally within a move budget?"""

from typing import Annotated, Any, Protocol

import numpy as np

from pyramid_env.board import Board, get_pyramid_size
from pyramid_env.core import CARDS_MASK, get_kings, get_partner_mask, is_won
from pyramid_env.deals.shuffle import mix_bits
from pyramid_env.solver.bounds.buried_cards import get_blocked_first_group, get_buried_cards
from pyramid_env.solver.bounds.fewest_moves import count_min_removals, get_unreachable_cards
from pyramid_env.solver.bounds.nesting import can_nest, is_nesting_applicable
from pyramid_env.solver.bounds.order_free import can_reach_order_free
from pyramid_env.solver.parts.objective import (
    UNLIMITED_MOVES,
    SearchObjective,
    count_objective_cards,
    get_required_cards,
)
from pyramid_env.solver.parts.stack import (
    Stack,
    get_current_step,
    is_exhausted,
    move_step_first,
    push_level,
    replace_step,
    reset_stack,
    skip_step,
)
from pyramid_env.solver.parts.steps import push_steps, remove_free_kings, remove_talon_kings
from pyramid_env.solver.parts.table import Table, clear_table, make_table_dtype
from pyramid_env.solver.search.dominance import has_failed, record_failure
from pyramid_env.support.bits import count_set_bits, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record, make_dtype

WON, LOST, UNKNOWN = 1, 0, -1
# Numba gives each int literal its own type, and would compile the callees again for each.
ZERO: Any = np.int64(0)
ANY_MOVES: Any = np.int64(UNLIMITED_MOVES)
_APEX = 1

# Table capacities in buckets: 128 MB for failures, and 35 MB in total for the relaxations.
MAX_FAILURE_BUCKETS, _MAX_BOUND_BUCKETS = 1 << 21, 1 << 18


class Search(Record, Protocol):
    """The state of a resumable search, with its transposition tables."""

    board: Board  # the deal that the tables are valid for
    objective: SearchObjective
    max_remaining: int  # the highest `count_objective_cards` that the final position may have
    attempt: int  # the restart number; from 1 on it perturbs the step order
    retained: int  # bitmask of pyramid cards that stay, and are excluded from the stack's positions
    move_cost: int  # what a move subtracts from the budget: 1 if moves are counted, else 0
    forced_kings: int  # bitmask of the kings that are removed without branching
    steps: int  # the number of steps tried, over all searches
    final_position: int  # the position at the end of the last successful search
    stack: Stack
    relaxation_stack: Stack  # for the relaxations, which always run to completion
    order_free: Annotated[Table, make_table_dtype(_MAX_BOUND_BUCKETS)]
    nesting: Annotated[Table, make_table_dtype(_MAX_BOUND_BUCKETS)]
    prefix: Annotated[Table, make_table_dtype(_MAX_BOUND_BUCKETS // 16)]
    prefix_nesting: Annotated[Table, make_table_dtype(_MAX_BOUND_BUCKETS // 8)]
    failures: Annotated[Table, make_table_dtype(MAX_FAILURE_BUCKETS)]


SEARCH = make_dtype(Search)


@compile_kernel
def start_search(
    search: Search,
    board: Board,
    position: int,
    counted: int,
    doubled: int,
    required: int,
    max_remaining: int,
    retained: int,
    moves: int,
    attempt: int,
) -> None:
    """Initialize a search, keeping those tables of the previous one that are still valid."""
    previous, objective = search.board, search.objective
    masks = objective.counted, objective.doubled, objective.required
    same_rules = _get_relaxation_rules(previous) == _get_relaxation_rules(board)
    same_pyramid = same_rules and masks == (counted, doubled, required)
    same_deal = previous.passes == board.passes and previous.draw == board.draw
    for index in range(len(board.ranks)):
        if previous.ranks[index] != board.ranks[index]:
            same_deal = False
            same_pyramid &= index >= get_pyramid_size(board) and counted == board.goal
    if not same_pyramid:
        clear_table(search.order_free)
    if not (same_pyramid and same_deal):
        clear_table(search.nesting)
        if not search.failures.tag:
            clear_table(search.failures)
    objective.counted, objective.doubled, objective.required = counted, doubled, required
    counts_talon, card = counted & board.talon, get_lowest_bit(counted)
    objective.tracked = counted | get_partner_mask(board, card) if counts_talon else 0
    search.board, search.move_cost = board, moves != UNLIMITED_MOVES
    search.max_remaining = max_remaining
    search.forced_kings = _get_forced_kings(search)
    search.retained, search.attempt = retained, attempt
    reset_stack(search.stack, position & ~retained, moves)


@compile_inline
def _get_relaxation_rules(board: Board) -> tuple[int, int, bool, bool, bool]:
    """The rules that the order-free relaxation depends on."""
    return board.rows, board.target, board.overlap, board.clear_all, board.stock_playable


@compile_inline
def _get_forced_kings(search: Search) -> int:
    """The kings that are always safe to remove as soon as they are playable."""
    board, objective = search.board, search.objective
    required = get_required_cards(objective, search.max_remaining)
    forced = required & board.pyramid if search.move_cost else CARDS_MASK
    if objective.counted & board.talon & ~board.goal:  # a win would leave counted cards unplayed
        forced &= ~(_APEX | (board.talon if objective.counted & get_kings(board) else 0))
    return forced & get_kings(board)


@compile_kernel
def advance_search(search: Search, max_steps: int) -> int:
    """Continue for at most `max_steps` steps. After WON, the stack holds the line."""
    board, objective, stack = search.board, search.objective, search.stack
    limit = search.steps + max_steps
    while search.steps < limit:
        if is_exhausted(stack):
            if stack.depth == 0:
                return LOST
            stack.depth -= 1
            position, moves = get_current_step(stack, stack.depth)
            record_failure(search.failures, board, *_strip_buried_cards(search, position), moves)
            skip_step(stack)
            continue
        search.steps += 1
        position, moves = _remove_forced_kings(search)
        if (
            moves >= 0
            and count_objective_cards(objective, position) <= search.max_remaining
            and not position & objective.required
        ):
            search.final_position = position | search.retained
            return WON
        if is_won(board, position | search.retained) or _can_prune(search, position, moves):
            skip_step(stack)
        else:
            push_level(stack)
            push_steps(stack, board, objective, position, moves, search.move_cost)
            if search.attempt:
                _perturb_step_order(stack, search.attempt, position)
    return UNKNOWN


@compile_inline
def _perturb_step_order(stack: Stack, attempt: int, position: int) -> None:
    """Try a random step first: at every position in odd attempts, and at 1 in 4 in even ones."""
    random_bits = mix_bits(position ^ mix_bits(attempt)) & CARDS_MASK
    if attempt & 1 or random_bits & 3 == 0:
        move_step_first(stack, random_bits >> 2)


@compile_inline
def _remove_forced_kings(search: Search) -> tuple[int, int]:
    """Apply the forced king removals to the current step, and return its position and budget."""
    initial, moves = get_current_step(search.stack, search.stack.depth)
    position = remove_free_kings(search.board, initial, search.forced_kings)
    moves -= search.move_cost * count_set_bits(initial ^ position)
    if search.forced_kings & search.board.talon:
        position = remove_talon_kings(search.board, position)
    replace_step(search.stack, position, moves)
    return position, moves


@compile_inline
def _strip_buried_cards(search: Search, position: int) -> tuple[int, int]:
    """(position, max_remaining) without the buried cards, so that more table keys coincide."""
    buried = get_buried_cards(search.board, position)
    return position ^ buried, search.max_remaining - count_objective_cards(search.objective, buried)


@compile_inline
def _can_prune(search: Search, position: int, moves: int) -> bool:
    board, objective = search.board, search.objective
    required = position & get_required_cards(objective, search.max_remaining)
    if search.move_cost:
        # A removal reduces the excess by at most 2.
        excess = count_objective_cards(objective, position) - search.max_remaining
        if excess > 2 * moves or count_min_removals(board, required) > moves:
            return True
    stripped, stripped_limit = _strip_buried_cards(search, position)
    usable = stripped & ~get_blocked_first_group(board, position)
    if search.move_cost:
        usable &= ~get_unreachable_cards(board, position, moves, required)
    max_remaining = search.max_remaining - count_objective_cards(objective, position & ~usable)
    if max_remaining < 0 or not can_reach_order_free(
        search.order_free, search.relaxation_stack, board, objective, usable, max_remaining
    ):
        return True
    if has_failed(search.failures, board, stripped, stripped_limit, moves):
        return True
    if is_nesting_applicable(board, position, objective.counted):
        stack = search.relaxation_stack
        return not can_nest(search.nesting, stack, board, usable, max_remaining, ZERO)
    return False


@compile_inline
def _start_win_search(search: Search, board: Board, position: int) -> None:
    start_search(search, board, position, board.goal, ZERO, ZERO, ZERO, ZERO, ANY_MOVES, ZERO)


@compile_kernel
def search_verdict(search: Search, board: Board, position: int, max_steps: int) -> int:
    """WON, LOST, or UNKNOWN after `max_steps` steps, from where `advance_search` can resume."""
    _start_win_search(search, board, position)
    return advance_search(search, ZERO + max_steps)


@compile_kernel
def can_win_order_free(search: Search, board: Board, position: int) -> bool:
    """Whether `position` could be won if every talon card were always playable."""
    _start_win_search(search, board, position)
    cache, stack = search.order_free, search.relaxation_stack
    return can_reach_order_free(cache, stack, board, search.objective, position, ZERO)
