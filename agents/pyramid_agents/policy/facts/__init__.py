"""Hand-crafted features ("facts") of a position and its moves, computed from the observation.

They are counts and estimates over the visible cards, now and one move ahead.
"""

from typing import NamedTuple

from pyramid_agents.policy.decoding import decode_observations
from pyramid_agents.policy.facts.names import MOVE_FACTS, POSITION_FACTS
from pyramid_agents.policy.facts.rows import (
    UNIT,
    compute_fact_rows,
    get_move_slots,
    get_position_facts,
)
from pyramid_env.game import Game
from pyramid_env.moves import Move

__all__ = ["MOVE_FACTS", "POSITION_FACTS", "Facts", "facts_of"]


class Facts(NamedTuple):
    """The network's input. `POSITION_FACTS` and `MOVE_FACTS` describe each name."""

    position: dict[str, float]
    moves: dict[Move, dict[str, float]]


def facts_of(game: Game, view: str = "memory") -> Facts:
    """The facts of what a player sees in `game`. They never use the solver.

    | facts | what they estimate |
    |---|---|
    | pairings | the ways to give each rank's pyramid cards distinct partners, without a deadlock |
    | cautious timetable | each card's earliest and latest removal, if a waste card has one chance |
    | hopeful timetable | the same, if it stays in reach while the cards on it have partners |
    | forecast | each card's likely removal time, averaged over the pairings |
    | each move | its kind, what it frees, how scarce its cards are, and how it changes the above |

    They assume single draws and time only the pyramid, so they are rough under `draw` above 1 and
    under `clear_all`. `POSITION_FACTS` and `MOVE_FACTS` describe each name.
    """
    rows = compute_fact_rows(decode_observations(game.as_batch(view)[0], game.rules)) / UNIT
    moves = zip(game.legal_moves(), get_move_slots(rows)[0].tolist(), strict=False)
    return Facts(
        dict(zip(POSITION_FACTS, get_position_facts(rows)[0].tolist(), strict=True)),
        {move: dict(zip(MOVE_FACTS, values, strict=True)) for move, values in moves},
    )
