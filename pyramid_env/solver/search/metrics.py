"""The quantities that a line can maximize: cards cleared, points, or cards of one rank."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product
from math import ceil
from operator import or_

from pyramid_env.board import COVERING, ROW_MASKS, Board
from pyramid_env.core import (
    REMOVAL_POINTS,
    ROW_POINTS,
    compute_score,
    count_cleared,
    get_initial_position,
    get_kings,
)
from pyramid_env.solver.parts.objective import ObjectiveSpec
from pyramid_env.support.bits import list_set_bits


@dataclass
class Metric(ABC):
    board: Board

    @abstractmethod
    def compute_value(self, position: int) -> int:
        """The value of the metric at `position`."""

    @abstractmethod
    def list_objectives(self, value: int) -> list[ObjectiveSpec]:
        """A line attains at least `value` if and only if it reaches one of these objectives."""


class ClearedMetric(Metric):
    def compute_value(self, position: int) -> int:
        return count_cleared(self.board, position)

    def list_objectives(self, value: int) -> list[ObjectiveSpec]:
        goal = int(self.board["goal"])
        max_remaining = goal.bit_count() - value
        return [ObjectiveSpec(goal, max_remaining=max_remaining)] if max_remaining >= 0 else []


class ScoreMetric(Metric):
    def compute_value(self, position: int) -> int:
        return compute_score(self.board, position)

    def list_objectives(self, value: int) -> list[ObjectiveSpec]:
        """One objective per number of emptied bottom rows; removals supply the other points."""
        cards, doubled = get_initial_position(self.board), get_kings(self.board)
        rows = int(self.board["rows"])
        objectives = []
        for top in range(rows + 1):
            removals = max(0, ceil((value - sum(ROW_POINTS[top:rows])) / REMOVAL_POINTS))
            max_remaining = cards.bit_count() + doubled.bit_count() - 2 * removals
            if max_remaining >= 0:
                required = sum(ROW_MASKS[top:rows])
                objectives.append(ObjectiveSpec(cards, doubled, required, max_remaining))
        return objectives


@dataclass
class RankMetric(Metric):
    rank: int

    def compute_value(self, position: int) -> int:
        return (self._get_rank_cards(self.rank) & ~position).bit_count()

    def list_objectives(self, value: int) -> list[ObjectiveSpec]:
        """One objective per choice of cards and partners, which requires their covering cards."""
        cards = self._get_rank_cards(self.rank)
        partners = self._get_rank_cards(self.board["target"] - self.rank)
        sides = [combinations(list_set_bits(side), value) for side in {cards, partners} if side]
        choices = {self._get_required_cards(sum(indices, ())) for indices in product(*sides)}
        minimal = [mask for mask in choices if not any(mask != m == mask & m for m in choices)]
        minimal.sort(key=int.bit_count)
        return [ObjectiveSpec(cards, 0, required, 4 - value) for required in minimal]

    def _get_rank_cards(self, rank: int) -> int:
        return int(self.board["of_rank"][rank])

    def _get_required_cards(self, indices: tuple[int, ...]) -> int:
        """The pyramid cards among `indices`, and all cards that cover them."""
        pyramid = int(self.board["pyramid"])
        cones = (1 << index | int(COVERING[index]) for index in indices if pyramid >> index & 1)
        return reduce(or_, cones, 0) & pyramid
