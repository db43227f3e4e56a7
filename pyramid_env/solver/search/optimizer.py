"""Optimize a line through a sequence of decision searches that share their tables.

Each search asks for a better line than the last. Finding one is cheap, so nearly all the work is
the final proof of optimality, which reuses every failure recorded before it.
"""

import math
from typing import NamedTuple

from pyramid_env.board import Board
from pyramid_env.solver.parts.objective import UNLIMITED_MOVES, ObjectiveSpec
from pyramid_env.solver.search.depth_first import UNKNOWN, WON
from pyramid_env.solver.search.metrics import Metric
from pyramid_env.solver.search.searcher import Searcher


class LineOptimizer(NamedTuple):
    """Searches from one position. Each raises `TimeoutError` once `deadline` has passed."""

    searcher: Searcher
    board: Board
    position: int
    deadline: float

    def find_line(self, objective: ObjectiveSpec, moves: int = UNLIMITED_MOVES) -> list[int] | None:
        """The actions of a line that reaches `objective` within `moves`; None if there is none."""
        searcher, board, position, deadline = self
        verdict = searcher.search_objective(board, position, objective, deadline, moves)
        if verdict == UNKNOWN:
            raise TimeoutError
        return self.searcher.get_line(self.position) if verdict == WON else None

    def shorten_line(self, line: list[int], objectives: list[ObjectiveSpec]) -> list[int]:
        """The shortest line to any of `objectives`, given a `line` to one of them."""
        for objective in objectives:
            while line and (shorter := self.find_line(objective, len(line) - 1)) is not None:
                line = shorter
        return line

    def maximize_metric(self, metric: Metric, enough: float = math.inf) -> tuple[int, list[int]]:
        """The maximum of `metric`, or a value of at least `enough`, and a line to it."""
        best, line = metric.compute_value(self.position), list[int]()
        failed = set[int]()  # required cards that fail for one value fail for any higher one
        while best < enough:
            objectives = [
                spec for spec in metric.list_objectives(best + 1) if spec.required not in failed
            ]
            if not objectives:
                break
            if (better := self.find_line(objectives[0])) is None:
                failed.add(objectives[0].required)
            else:
                best = metric.compute_value(int(self.searcher.search["final_position"]))
                line = better
        return best, line
