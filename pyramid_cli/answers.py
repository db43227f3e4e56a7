"""The solver's answers for many deals, as text or JSON."""

import json
from collections.abc import Iterable, Iterator
from functools import cache, partial

from pyramid_env.cards import Card
from pyramid_env.deals.position import assign_suits
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.rules import Rules
from pyramid_env.solver.batch import solve_chunk
from pyramid_env.solver.goals import Goal
from pyramid_env.solver.reasons.explanation import explain_loss
from pyramid_env.solver.solution import Solution, resolve_game
from pyramid_env.support.parallel import Executor

_format_move = cache(Move.__str__)  # there are only a few thousand moves


def format_answers(
    batches: Iterable[list[Game] | list[int]],
    rules: Rules,
    goal: Goal,
    time_limit: float | None,
    as_json: bool,
    executor: Executor,
) -> Iterator[list[str]]:
    """For each batch of deals, its answers as text or as lines of JSON. Workers format them."""
    return executor.map(partial(_format_batch, rules, goal, time_limit, as_json), batches)


def _format_batch(
    rules: Rules, goal: Goal, time_limit: float | None, as_json: bool, deals: list[Game] | list[int]
) -> list[str]:
    solutions = solve_chunk(goal, time_limit, [resolve_game(deal, rules) for deal in deals])
    return [
        _format_json(solution, goal) if as_json else _format_text(solution, time_limit)
        for solution in solutions
    ]


def _format_json(solution: Solution, goal: Goal) -> str:
    start = solution.start
    answer: dict[str, object] = (
        {"deal": str(start.deal)} if start.from_deal else {"position": start.as_text()}
    )
    answer |= {"winnable": solution.winnable, "cleared": solution.cleared}
    if goal.is_challenge:
        key, value = ("removed", solution.removed) if goal.rank else ("score", solution.score)
        answer[key] = None if solution.winnable is None else value
    answer["moves"] = list(map(_format_move, solution.moves))
    if start.deal.seed is not None:
        answer["seed"] = start.deal.seed
    return json.dumps(answer)


def _format_text(solution: Solution, time_limit: float | None) -> str:
    start, deal = solution.start, solution.deal
    title = "Deal" if deal.seed is None else f"Seed {deal.seed}"
    lines = [f"{title}: {deal}" if start.from_deal else start.as_text()]
    if deal.seed is None and deal.cards == assign_suits(Card(rank, "") for rank in deal.ranks):
        lines.append("Cards typed with no suit were given ♣, ♦, ♥ and ♠ in turn.")
    headline, *steps = str(solution).splitlines()
    lines.append(headline)
    if solution.winnable is False:
        lines.append(str(explain_loss(solution.start, time_limit)))
    return "\n".join([*lines, *steps, ""])
