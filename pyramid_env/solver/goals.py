"""The goals that `solve` accepts, and the searches that answer each."""

import math
from typing import NamedTuple

from pyramid_env.cards import RANKS, format_rank, parse_card
from pyramid_env.solver.parts.objective import ObjectiveSpec
from pyramid_env.solver.search.metrics import ClearedMetric, RankMetric, ScoreMetric
from pyramid_env.solver.search.optimizer import LineOptimizer
from pyramid_env.support.errors import PyramidError, format_value, validate_choice, validate_integer

GOALS = ("win", "shortest", "most-cards", "score", "rank=A")
_MAX_ENOUGH = 1_000_000


class Goal(NamedTuple):
    """A validated goal.

    Attributes:
        name: one of `GOALS`, with any rank in place of A.
        rank: that rank; 0 for the other goals.
        enough: the value at which a challenge may stop.
    """

    name: str
    rank: int = 0
    enough: int | None = None

    @classmethod
    def parse(cls, name: str, enough: int | None = None) -> Goal:
        if isinstance(name, str) and name.startswith("rank="):
            card = parse_card(name.removeprefix("rank="))
            if card is None or card.suit:
                raise PyramidError(f"goal={format_value(name)} needs a rank: A, 2 to 10, J, Q or K")
            goal = cls(f"rank={RANKS[card.rank - 1]}", card.rank)
        else:
            goal = cls(validate_choice("goal", name, GOALS))
        if enough is None:
            return goal
        if not goal.is_challenge:
            raise PyramidError(f"enough applies only to the goals score and rank=..., not {name}")
        return goal._replace(enough=validate_integer("enough", enough, 0, _MAX_ENOUGH))

    @property
    def is_challenge(self) -> bool:
        return self.name == "score" or self.rank > 0

    def find_best_line(self, optimizer: LineOptimizer) -> tuple[bool, list[int]]:
        """Whether the game can be won, and the actions of this goal's line."""
        board = optimizer.board
        if self.rank > board["target"]:
            top_rank = format_rank(board["target"])
            raise PyramidError(f"{self.name} is not in this deck, whose top rank is {top_rank}")
        win = ObjectiveSpec(int(board["goal"]))
        line = optimizer.find_line(win)
        winnable = line is not None
        if self.is_challenge:
            metric = RankMetric(board, self.rank) if self.rank else ScoreMetric(board)
            enough = math.inf if self.enough is None else self.enough
            best, line = optimizer.maximize_metric(metric, enough)
            line = optimizer.shorten_line(line, metric.list_objectives(int(min(best, enough))))
        elif self.name == "shortest" and line:
            line = optimizer.shorten_line(line, [win])
        elif self.name == "most-cards" and not winnable:
            _, line = optimizer.maximize_metric(ClearedMetric(board))
        return winnable, line or []
