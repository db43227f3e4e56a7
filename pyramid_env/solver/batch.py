"""Solve many deals in parallel, on local threads or a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from functools import partial

import numpy as np

from pyramid_env.board import BOARD, create_boards
from pyramid_env.core import get_initial_position
from pyramid_env.deals.deal import DealLike
from pyramid_env.deals.shuffle import deal_seed, validate_seed
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.solver.goals import Goal
from pyramid_env.solver.reasons.explanation import MAX_PASSES
from pyramid_env.solver.search.batched import decide_positions
from pyramid_env.solver.search.depth_first import LOST, UNKNOWN, WON
from pyramid_env.solver.search.searcher import validate_time_limit
from pyramid_env.solver.solution import Solution, resolve_game, solve
from pyramid_env.support.errors import PyramidError, format_value
from pyramid_env.support.jit import compile_kernel
from pyramid_env.support.parallel import Executor, split_into_chunks

_SOLUTION_CHUNK_SIZE, _VERDICT_CHUNK_SIZE = 32, 256


def solve_many(
    deals: Iterable[DealLike | Game],
    rules: Rules | str | None = None,
    goal: str = "win",
    time_limit: float | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    enough: int | None = None,
) -> Iterator[Solution]:
    """`solve` each of `deals`, which are read lazily, and yield the solutions in order.

    `time_limit` is per deal. `jobs` defaults to all cores; `ray` is a cluster's address.
    """
    parsed_goal = Goal.parse(goal, enough)
    validate_time_limit(time_limit)
    rules = None if rules is None else Rules.parse(rules)
    games = (resolve_game(deal, rules) for deal in validate_iterable("deals", deals))
    # A stream gets chunks of 1, since its next deal may be slow to arrive.
    tasks = split_into_chunks(games, _SOLUTION_CHUNK_SIZE if isinstance(deals, Sized) else 1)
    solved = Executor(jobs, ray).map(partial(solve_chunk, parsed_goal, time_limit), tasks)
    return (solution for chunk in solved for solution in chunk)


def verdicts(
    seeds: Iterable[int],
    rules: Rules | str = "classic",
    time_limit: float | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> np.ndarray:
    """int8 (N,): 1 if a seed's deal is winnable, 0 if not, and -1 if `time_limit` expired.

    This builds no lines, so it is the fastest way to get many verdicts. `progress` is called with
    the number of newly finished deals.
    """
    task = partial(_decide_chunk, Rules.parse(rules), validate_time_limit(time_limit))
    return _map_seeds(task, seeds, Executor(jobs, ray), progress)


def winnable(
    seeds: Iterable[int], rules: Rules | str = "classic", jobs: int | None = None
) -> np.ndarray:
    """bool (N,): whether each seed's deal is winnable."""
    return verdicts(seeds, rules, jobs=jobs) != LOST


def fewest_passes(
    seeds: Iterable[int],
    rules: Rules | str = "classic",
    jobs: int | None = None,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> np.ndarray:
    """float64 (N,): the fewest passes, 1 to 9, that win each seed's deal, or infinity.

    It is exact, and so the same on every machine. `rules.passes` is ignored.
    """
    task = partial(_count_passes, Rules.parse(rules))
    return _map_seeds(task, seeds, Executor(jobs, ray), progress).astype(float)


def _map_seeds(
    task: Callable[[list[int]], np.ndarray],
    seeds: Iterable[int],
    executor: Executor,
    progress: Callable[[int], object] | None,
) -> np.ndarray:
    tasks = split_into_chunks(
        map(validate_seed, validate_iterable("seeds", seeds)), _VERDICT_CHUNK_SIZE
    )
    results = [np.empty(0, np.int8)]
    for chunk in executor.map(task, tasks):
        results.append(chunk)
        if progress:
            progress(len(chunk))
    return np.concatenate(results)


def validate_iterable(name: str, items: Iterable) -> Iterator:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise PyramidError(f"{name} must be a list or a range, not {format_value(items)}")
    return iter(items)


def solve_chunk(goal: Goal, time_limit: float | None, games: list[Game]) -> list[Solution]:
    """`solve` each game. The goal `win` runs as one batch, or threads would contend for the GIL."""
    if goal.name != "win" or len(games) < 2:
        return [solve(game, None, goal.name, time_limit, goal.enough) for game in games]
    boards = np.frombuffer(bytearray().join(game.board.tobytes() for game in games), BOARD)
    positions = np.array([game.position for game in games], np.int64)
    seconds = validate_time_limit(time_limit)
    results, lines = decide_positions(boards, positions, seconds, with_lines=True)
    return [
        Solution(game, goal.name, None if verdict == UNKNOWN else verdict == WON, tuple(line))
        for game, verdict, line in zip(games, results.tolist(), lines, strict=True)
    ]


def _decide_chunk(rules: Rules, seconds: float, seeds: list[int]) -> np.ndarray:
    return decide_positions(*_deal_boards(rules, seeds), seconds)[0]


def _count_passes(rules: Rules, seeds: list[int]) -> np.ndarray:
    boards, positions = _deal_boards(replace(rules, passes=None), seeds)
    results = np.full(len(seeds), np.inf)
    pending = np.flatnonzero(decide_positions(boards, positions)[0] == WON)
    for passes in range(1, MAX_PASSES + 1):
        boards["passes"] = passes
        won = decide_positions(boards[pending], positions[pending])[0] == WON
        results[pending[won]], pending = passes, pending[~won]
    return results


def _deal_boards(rules: Rules, seeds: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The boards and initial positions of the deals of `seeds`."""
    boards = create_boards(rules, len(seeds))
    _deal_all(boards, np.array(seeds, np.int64))
    return boards, np.full(len(seeds), get_initial_position(boards[0]))


@compile_kernel
def _deal_all(boards: np.ndarray, seeds: np.ndarray) -> None:
    for index in range(len(seeds)):
        deal_seed(boards[index], seeds[index])
