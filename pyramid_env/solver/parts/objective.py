"""A search's objective: remove every required card, and leave few of the counted cards.

A win counts `board.goal` with `max_remaining=0`; `most-cards` raises that limit. A challenge counts
one rank or, for the score, all cards with kings doubled, so that every removal is worth 2.
"""

from typing import NamedTuple, Protocol

from pyramid_env.board import COVERED_BY
from pyramid_env.support.bits import count_set_bits, list_set_bits
from pyramid_env.support.jit import compile_inline
from pyramid_env.support.records import Record

UNLIMITED_MOVES = 1 << 20  # the move budget of a search that does not count moves


class SearchObjective(Record, Protocol):
    """The objective in compiled code. Every field is a bitmask of cards."""

    counted: int  # the pyramid, the whole deck, or one rank
    doubled: int  # the counted cards that count twice
    required: int  # pyramid cards that must be removed regardless of `max_remaining`
    tracked: int  # the counted cards and their partners if talon cards count, else 0


class ObjectiveSpec(NamedTuple):
    """The objective in Python: the bitmasks of `SearchObjective`, and two per-search values.

    Attributes:
        max_remaining: the highest `count_objective_cards` that the final position may have.
        retained: pyramid cards that will not be removed, and are excluded from the search.
    """

    counted: int
    doubled: int = 0
    required: int = 0
    max_remaining: int = 0
    retained: int = 0

    def split_by_final_pyramid(self, pyramid: int, position: int) -> list[ObjectiveSpec]:
        """Split into one case per set of pyramid cards that may remain at the end.

        The nesting relaxation then knows which pyramid cards are unavailable as partners.
        """
        cases = [self._replace(required=pyramid)]
        for index in list_set_bits(position & pyramid & ~self.required):
            cost = (self.counted >> index & 1) + (self.doubled >> index & 1)
            cases += [
                case._replace(
                    max_remaining=case.max_remaining - cost, retained=case.retained | 1 << index
                )
                for case in cases
                if case.max_remaining >= cost and not int(COVERED_BY[index]) & ~case.retained
            ]
        return cases


@compile_inline
def count_objective_cards(objective: SearchObjective, cards: int) -> int:
    return count_set_bits(cards & objective.counted) + count_set_bits(cards & objective.doubled)


@compile_inline
def get_required_cards(objective: SearchObjective, max_remaining: int) -> int:
    """The cards that every line must remove to leave at most `max_remaining`."""
    return objective.required if max_remaining else objective.required | objective.counted
