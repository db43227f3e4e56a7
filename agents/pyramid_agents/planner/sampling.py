"""Monte Carlo evaluation of turns over shuffles of the unseen cards, with a racing algorithm.

Every turn is scored on the same shuffle: by replaying known plans, or else by the solver, whose
winning line becomes a new plan. A turn is eliminated when its possible gain on the leader is less
than the cost of the steps spent, so the time goes to the close decisions.
"""

from math import exp, sqrt
from typing import Protocol

import numpy as np

from pyramid_agents.planner.plans import add_plan, compute_slack, create_plan_pool, find_best_slack
from pyramid_agents.planner.workspace import InformationSet
from pyramid_env.board import Board, index_ranks
from pyramid_env.deals.shuffle import shuffle_array
from pyramid_env.solver.search.depth_first import LOST, UNKNOWN, WON, Search, search_verdict
from pyramid_env.solver.search.searcher import STEPS_PER_SLICE
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.parallel import check_cancelled
from pyramid_env.support.records import Record, make_dtype

MAX_EFFORT = 100_000
# Work is counted in search steps, since wall-clock time would make results nondeterministic.
_STEPS_PER_EFFORT = 1500
_STEPS_PER_SHUFFLE = 8
_SHORT_SEARCH, _LONG_SEARCH = 1000, 15_000
_MAX_UNDECIDED = 0.75  # above this fraction of shuffles, every search gets the long limit
# The cost of a search step, as a fraction of the leader's score. It is divided by the effort.
_STEP_COST = 8e-5
_MIN_SCORE = 0.3  # a floor on that score, or steps would be nearly free when a win is unlikely
_Z_SCORE = 2.2
_VARIANCE_PRIOR = 0.15  # added to the squared differences: turns that always tied may still differ

# A win scores at most 1. The solver knows the order, and finds wins that a player would miss, so
# wins with little slack and wins that took a long search are penalized.
_SLACK_PENALTY, _SLACK_SCALE, _ENOUGH_SLACK = 0.02, 0.3, 0.4  # slack is in passes
_SEARCH_PENALTY = 0.03
_UNDECIDED_SCORE = 0.3  # of a search that hit its step limit, on a winnable shuffle


class TurnStats(Record, Protocol):
    """A turn's totals over all shuffles and, from `verdict` on, its result on the current one."""

    position: int  # at the end of the turn
    active: bool  # False once it is eliminated
    samples: int
    wins: int
    losses: int  # the other samples hit the step limit
    total: float  # the sum of its scores
    verdict: int
    slack: float  # the passes left by the best plan
    steps: int  # taken by the solver
    score: float


TURN_STATS = make_dtype(TurnStats)


def select_best_turn(info: InformationSet, ends: list[int], rng_state: int, effort: int) -> int:
    """The best of `ends`. A turn is eliminated once it is unlikely to overtake the leader."""
    max_steps, step_cost = _STEPS_PER_EFFORT * effort, _STEP_COST / effort
    if info.board["passes"] == 1 and info.board["stock_playable"]:
        # Steps are slower here and more races are close, especially without `clear_all`.
        step_cost *= 2 if info.board["clear_all"] else 3.5
    stats = sample_turns(info, ends, rng_state, effort, max_steps, _SHORT_SEARCH, step_cost)
    # Ties go to the longest turn, which clears the most cards.
    survivors = stats[stats["active"]][::-1]
    return int(survivors["position"][survivors["total"].argmax()])


def sample_turns(
    info: InformationSet,
    ends: list[int],
    rng_state: int,
    max_samples: int,
    max_steps: int,
    short_limit: int,
    step_cost: float = 0,
) -> np.ndarray:
    """A `TURN_STATS` for each of `ends`, over `max_samples` shared shuffles or `max_steps` steps.

    Args:
        short_limit: the solver's initial step limit for each verdict.
        step_cost: as a fraction of the leader's score. With 0, no turn is eliminated.
    """
    stats, pool = np.zeros(len(ends), TURN_STATS), create_plan_pool()
    stats["position"], stats["active"] = ends, True
    squares, ranks = np.zeros((len(ends), len(ends))), np.empty(info.hidden.bit_count(), np.int8)
    state, first_step = np.array([rng_state, 0, 0]), int(info.search["steps"])
    long_limit = max(short_limit, min(_LONG_SEARCH, max_steps // 8))
    limits = first_step, max_steps, max_samples, short_limit, long_limit
    arguments = info.search, info.board, info.hidden, pool, ranks, stats, squares, state
    while not _sample_shuffles(*arguments, *limits, float(step_cost)):
        check_cancelled()
    return stats


@compile_kernel
def _sample_shuffles(
    search: Search,
    board: Board,
    hidden: int,
    pool: np.ndarray,
    ranks: np.ndarray,
    stats: np.ndarray,
    squares: np.ndarray,
    state: np.ndarray,
    first_step: int,
    max_steps: int,
    max_samples: int,
    short_limit: int,
    long_limit: int,
    step_cost: float,
) -> bool:
    """Sample shuffles for a few milliseconds. Return True once sampling is finished.

    `state` is the RNG state, the shuffle count and the count of undecided shuffles. For each two
    turns, `squares` accumulates the squared differences between their scores.
    """
    slice_end = search.steps + STEPS_PER_SLICE
    while search.steps < slice_end:
        state[0] = _shuffle_hidden(board, hidden, ranks, state[0])
        state[1] += 1
        search.steps += _STEPS_PER_SHUFFLE
        limit = long_limit if state[2] > _MAX_UNDECIDED * state[1] else short_limit
        state[2] += _score_turns(search, board, pool, stats, limit, long_limit)
        for index, turn in enumerate(stats):
            for other in range(index if turn.active else 0):
                squares[index, other] += (turn.score - stats[other].score) ** 2
        spent = search.steps - first_step
        if state[1] == max_samples or spent >= max_steps:
            return True
        should_eliminate = step_cost != 0 and state[1] % 8 == 0
        if should_eliminate and _eliminate_turns(stats, squares, step_cost * spent) == 1:
            return True
    return False


@compile_inline
def _shuffle_hidden(board: Board, hidden: int, ranks: np.ndarray, rng_state: int) -> int:
    unread = hidden
    for index in range(count_set_bits(hidden)):
        ranks[index] = board.ranks[count_trailing_zeros(unread)]
        unread ^= get_lowest_bit(unread)
    rng_state = shuffle_array(ranks, rng_state)
    for rank in ranks:
        board.ranks[count_trailing_zeros(hidden)], hidden = rank, hidden ^ get_lowest_bit(hidden)
    index_ranks(board)
    return rng_state


@compile_inline
def _score_turns(
    search: Search,
    board: Board,
    pool: np.ndarray,
    stats: np.ndarray,
    short_limit: int,
    long_limit: int,
) -> bool:
    """Score each turn on the current shuffle, by replaying plans or else with the solver.

    A long search runs only if another turn has won. If none has, all are probably lost, and the
    result is whether any of them was left undecided.
    """
    any_won = has_new_plan = False
    for turn in stats:
        if turn.active:
            turn.slack = find_best_slack(search, board, turn.position, pool, _ENOUGH_SLACK)
            turn.steps = 0
            turn.verdict = WON if turn.slack > 0 else UNKNOWN
            any_won |= turn.verdict == WON
    for limit in short_limit, long_limit:
        # Longest turns first: their table entries shorten the searches of the others.
        for turn in stats[::-1]:
            if not turn.active or turn.verdict != UNKNOWN:
                continue
            if has_new_plan:
                turn.slack = compute_slack(board, turn.position, pool[-1], 0.0)
            if turn.slack > 0:
                turn.verdict = WON
                continue
            started = search.steps
            turn.verdict = search_verdict(search, board, turn.position, limit)
            turn.steps += search.steps - started
            if turn.verdict == WON:
                turn.slack = add_plan(search, turn.position, pool)
                any_won, has_new_plan = True, has_new_plan or turn.slack > 0
        if not any_won or short_limit == long_limit:
            break
    undecided = False
    for turn in stats:
        if turn.active:
            _add_score(turn, any_won)
            undecided |= turn.verdict == UNKNOWN
    return undecided and not any_won


@compile_inline
def _add_score(turn: TurnStats, any_won: bool) -> None:
    turn.score = _UNDECIDED_SCORE if any_won and turn.verdict == UNKNOWN else 0.0
    if turn.verdict == WON:
        low_slack, difficulty = exp(-turn.slack / _SLACK_SCALE), sqrt(turn.steps / _LONG_SEARCH)
        turn.score = 1 - _SLACK_PENALTY * low_slack - _SEARCH_PENALTY * difficulty
    turn.samples += 1
    turn.total += turn.score
    turn.wins += turn.verdict == WON
    turn.losses += turn.verdict == LOST


@compile_inline
def _eliminate_turns(stats: np.ndarray, squares: np.ndarray, min_gain: float) -> int:
    """Keep the leader and the turns that may beat it by `min_gain` of its score. Count them."""
    leader = -1
    for index, turn in enumerate(stats):
        if turn.active and (leader < 0 or turn.total >= stats[leader].total):
            leader = index
    best, active_count = stats[leader], 0
    for index, turn in enumerate(stats):
        deviation = sqrt(squares[max(index, leader), min(index, leader)] + _VARIANCE_PRIOR)
        max_gain = _Z_SCORE * deviation - (best.total - turn.total)
        threshold = min_gain * max(best.total, _MIN_SCORE * best.samples)
        turn.active &= index == leader or max_gain > threshold
        active_count += turn.active
    return active_count
