"""Judge moves: which ones keep a game winnable, and which one lost it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from pyramid_env.board import Board
from pyramid_env.core import apply_action
from pyramid_env.deals.deal import Deal, DealLike
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.rules import Rules
from pyramid_env.solver.search.depth_first import LOST, WON
from pyramid_env.solver.search.searcher import Searcher, get_thread_searcher
from pyramid_env.solver.solution import Solution
from pyramid_env.support.errors import PyramidError, format_value


class Blunder(NamedTuple):
    """The move that turned a winnable game into a lost one.

    Attributes:
        index: its index in `game.moves`.
        move: the move itself.
        better: every move that would have kept the game winnable.
        line: a winning line from the position before it.
    """

    index: int  # type: ignore[assignment]
    move: Move
    better: list[Move]
    line: list[Move]


class Judge:
    """Judges games of one deal, from one thread at a time. Calls reuse earlier results."""

    def __init__(self, deal: DealLike, rules: Rules | str = "classic") -> None:
        self.rules = Rules.parse(rules)
        self.deal = Deal.resolve(deal, self.rules)
        self._searcher = Searcher()

    def winnable(self, game: Game) -> bool:
        """Whether `game` can still be won."""
        return self._searcher.get_verdict(self._get_board(game), game.position) == WON

    def winning_moves(self, game: Game) -> list[Move]:
        """The legal moves after which `game` can still be won."""
        board, get_verdict = self._get_board(game), self._searcher.get_verdict
        after = {m: apply_action(board, game.position, m.action) for m in game.legal_moves()}
        return [move for move, position in after.items() if get_verdict(board, position) == WON]

    def first_blunder(self, game: Game) -> Blunder | None:
        """The move that lost `game`. None if it can still be won, or never could."""
        board = self._get_board(game)
        index = find_first_losing_move(board, game.positions, searcher=self._searcher)
        if index is None:
            return None
        before = game.copy()
        while len(before.moves) > index:
            before.undo()
        better = self.winning_moves(before)
        self.winnable(before)
        line = Solution(before, "win", True, tuple(self._searcher.get_line(before.position)))
        return Blunder(index, game.moves[index], better, line.moves)

    def _get_board(self, game: Game) -> Board:
        if (_validate_game(game).deal, game.rules) != (self.deal, self.rules):
            raise PyramidError(
                "game's deal or rules differ from this judge's: use Judge(game.deal, game.rules)"
            )
        return game.board


def winning_moves(game: Game) -> list[Move]:
    """The legal moves after which `game` can still be won."""
    return Judge(_validate_game(game).deal, game.rules).winning_moves(game)


def first_blunder(game: Game) -> Blunder | None:
    """The move that lost `game`. None if it can still be won, or never could."""
    return Judge(_validate_game(game).deal, game.rules).first_blunder(game)


def _validate_game(game: Game) -> Game:
    if not isinstance(game, Game):
        raise PyramidError(f"game must be a Game, not {format_value(game)}: use Game(deal, rules)")
    game.require_known_order()
    return game


def find_first_losing_move(
    board: Board,
    positions: Sequence[int] | np.ndarray,
    deadline: float = math.inf,
    searcher: Searcher | None = None,
) -> int | None:
    """The index of the move that lost the game whose successive positions are `positions`.

    None if no move did, or `deadline` passed. A lost game stays lost, so bisection finds the move.
    A scan back from the end takes as many search steps, in ten times as many calls.
    """
    searcher = searcher or get_thread_searcher()
    get_verdict = cache(partial(searcher.get_verdict, board, deadline=deadline))
    first_lost = bisect_left(positions, True, key=lambda position: get_verdict(position) == LOST)
    if 0 < first_lost < len(positions) and get_verdict(positions[first_lost - 1]) == WON:
        return first_lost - 1
    return None
