"""`solve` and its result, `Solution`."""

import time
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import groupby

from pyramid_env.cards import format_rank
from pyramid_env.core import apply_action, compute_score, count_cleared
from pyramid_env.deals.deal import Deal, DealLike
from pyramid_env.game import Game
from pyramid_env.moves import Move, decode_moves
from pyramid_env.rules import Rules
from pyramid_env.solver.goals import Goal
from pyramid_env.solver.search.metrics import RankMetric
from pyramid_env.solver.search.optimizer import LineOptimizer
from pyramid_env.solver.search.searcher import get_thread_searcher, validate_time_limit
from pyramid_env.support.errors import PyramidError


@dataclass(frozen=True)
class Solution:
    """The result of `solve`. `str()` gives numbered steps to follow with real cards.

    Attributes:
        start: a copy of the game that was solved.
        goal, enough: the arguments of `solve`.
        winnable: None if the time limit expired before the goal was decided.
        actions: the line from `start`, as the environment's actions. It is empty for a lost game
            under `win` and `shortest`.
    """

    start: Game
    goal: str
    winnable: bool | None
    actions: tuple[int, ...]
    enough: int | None = None

    @property
    def deal(self) -> Deal:
        return self.start.deal

    @property
    def rules(self) -> Rules:
        return self.start.rules

    @cached_property
    def moves(self) -> list[Move]:
        """The line from `start`."""
        return decode_moves(self.deal, self.start.board, self.start.position, self.actions)

    @property
    def cleared(self) -> int:
        """The number of cards that a win requires and that are removed at the line's end."""
        if self.winnable and not self._goal.is_challenge:
            return self.rules.cards_to_clear
        return count_cleared(self.start.board, self._final_position)

    @property
    def score(self) -> int:
        """The score at the line's end, including the points made before `start`."""
        return compute_score(self.start.board, self._final_position)

    @property
    def removed(self) -> int | None:
        """Under `rank=...`, the number of cards of that rank removed at the line's end."""
        rank = self._goal.rank
        metric = RankMetric(self.start.board, rank)
        return metric.compute_value(self._final_position) if rank else None

    @property
    def headline(self) -> str:
        """The answer in a sentence or two."""
        moves = f"{len(self.actions)} move{'' if len(self.actions) == 1 else 's'}"
        if self.winnable is None:
            return "Unknown: the time limit came first."
        if self._goal.is_challenge:
            verdict = "Winnable" if self.winnable else "Not winnable"
            return f"{verdict}. {self._achievement} in {moves}, and no fewer."
        if self.winnable:
            return f"Winnable in {moves}{', and no fewer' if self.goal == 'shortest' else ''}."
        if self.goal == "most-cards":
            fraction = f"{self.cleared} of {self.rules.cards_to_clear} cards"
            return f"Not winnable. At most {fraction} can be cleared, here in {moves}."
        return "Not winnable."

    @property
    def _achievement(self) -> str:
        if self.removed is None:
            value, description = self.score, "points can be scored"
        else:
            value = self.removed
            description = f"of the four {format_rank(self._goal.rank)}s can be removed"
        if self.enough is None:
            return f"At most {value:,} {description},"
        if value < self.enough:
            return f"{self.enough:,} is out of reach: at most {value:,} {description},"
        return f"{self.enough:,} {description}"

    @cached_property
    def _goal(self) -> Goal:
        return Goal.parse(self.goal, self.enough)

    @cached_property
    def _final_position(self) -> int:
        return reduce(partial(apply_action, self.start.board), self.actions, self.start.position)

    def __str__(self) -> str:
        steps = (f"{number:3}. {step}" for number, step in enumerate(group_moves(self.moves), 1))
        return "\n".join([self.headline, *steps])

    def __repr__(self) -> str:
        return f"<Solution: {self.headline}>"

    def _repr_html_(self) -> str:
        from pyramid_env.render.notebook import render_solution_html

        return render_solution_html(self)


def group_moves(moves: list[Move]) -> list[str]:
    """The names of `moves`, with each run of draws as one entry."""
    steps = []
    for name, run in groupby(move.name for move in moves):
        count = len(list(run))
        steps.append(name if count == 1 else f"{name} {count} times")
    return steps


def resolve_game(deal_or_game: DealLike | Game, rules: Rules | str | None = None) -> Game:
    """A copy of the game or a new one, with every card known. `rules` defaults to classic."""
    resolved_rules = "classic" if rules is None else rules
    if isinstance(deal_or_game, str):
        game = Game.parse(deal_or_game, resolved_rules)
    elif not isinstance(deal_or_game, Game):
        game = Game(Deal.resolve(deal_or_game, resolved_rules), resolved_rules)
    elif rules is None or Rules.parse(rules) == deal_or_game.rules:
        game = deal_or_game.copy()
    else:
        raise PyramidError(
            f"rules={Rules.parse(rules)} differs from the game's {deal_or_game.rules}: "
            "leave the rules out, or pass game.deal"
        )
    game.require_known_order()
    return game


def solve(
    deal_or_game: DealLike | Game,
    rules: Rules | str | None = None,
    goal: str = "win",
    time_limit: float | None = None,
    enough: int | None = None,
) -> Solution:
    """Solve a deal, or a game from its current position, with every card visible.

    Args:
        deal_or_game: a seed, a `Deal`, the text of a deal or a position, or a `Game`, which is not
            modified.
        rules: defaults to the game's rules, or classic.
        goal: `win` for any winning line, `shortest` for one with the fewest moves, or `most-cards`
            for one that clears the most cards. The challenges are `score` and `rank=A` (or any
            rank): the most points or cards, in the fewest moves.
        time_limit: the seconds after which `winnable` is None.
        enough: for a challenge, return the shortest line that reaches this value, if any does.
    """
    parsed_goal, seconds = Goal.parse(goal, enough), validate_time_limit(time_limit)
    game, searcher = resolve_game(deal_or_game, rules), get_thread_searcher()
    searcher.invalidate_tables()
    optimizer = LineOptimizer(searcher, game.board, game.position, time.monotonic() + seconds)
    try:
        winnable, actions = parsed_goal.find_best_line(optimizer)
    except TimeoutError:
        return Solution(game, parsed_goal.name, None, (), parsed_goal.enough)
    return Solution(game, parsed_goal.name, winnable, tuple(actions), parsed_goal.enough)
