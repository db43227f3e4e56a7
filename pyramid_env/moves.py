"""Moves: actions decoded into the cards that they remove."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyramid_env.board import DRAW, Board
from pyramid_env.cards import Card
from pyramid_env.core import CARDS_MASK, apply_action, get_cursor
from pyramid_env.deals.deal import Deal
from pyramid_env.support.jit import compile_inline


class Move(NamedTuple):
    """One move, as made in one position.

    Attributes:
        kind: `draw`, `recycle`, `pair` or `king`.
        cards: the cards that it removes.
        action: the environment's action for it.
    """

    kind: str
    cards: tuple[Card, ...]
    action: int

    def __str__(self) -> str:
        """The text that `Game.play` takes: `draw`, `recycle`, `4c 9c` or `Kh`."""
        return " ".join(map(str, self.cards)) or self.kind

    def __repr__(self) -> str:
        return f"<Move {self}>"

    @property
    def name(self) -> str:
        """The display form: `4♣ + 9♣`."""
        return " + ".join(card.name for card in self.cards) or self.kind


_DRAW, _RECYCLE = Move("draw", (), DRAW), Move("recycle", (), DRAW)


def decode_moves(deal: Deal, board: Board, position: int, actions: Iterable[int]) -> list[Move]:
    """The moves of a line of legal actions that starts at `position`."""
    line = np.fromiter(actions, np.int64)
    moves, action_list = [], line.tolist()
    _apply_actions(board, position, line)
    for action, after in zip(action_list, line.tolist(), strict=True):
        before, position = position, after
        if action == DRAW:
            moves.append(_DRAW if get_cursor(position) else _RECYCLE)
        else:
            moves.append(_decode_removal(deal, (before ^ position) & CARDS_MASK, action))
    return moves


@compile_inline
def _apply_actions(board: Board, position: int, line: np.ndarray) -> None:
    """Replace each action in `line` with the position after it, in one compiled call."""
    for index in range(len(line)):
        line[index] = position = apply_action(board, position, line[index])


def _decode_removal(deal: Deal, mask: int, action: int) -> Move:
    first = deal.cards[(mask & -mask).bit_length() - 1]
    last = deal.cards[mask.bit_length() - 1]
    if first is last:
        return Move("king", (first,), action)
    return Move("pair", (first, last) if first < last else (last, first), action)
