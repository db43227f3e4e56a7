"""Why an agent lost the games that could have been won."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from pyramid_agents import Played, chances
from pyramid_env.board import DRAW, Board, create_boards
from pyramid_env.core import (
    apply_action,
    decode_removal,
    get_initial_position,
    get_stock,
    get_unseen_cards,
)
from pyramid_env.deals.shuffle import deal_seed
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.solver.bounds.matching import can_match_all
from pyramid_env.solver.judge import find_first_losing_move
from pyramid_env.solver.search.depth_first import LOST, WON, Search, can_win_order_free
from pyramid_env.solver.search.searcher import get_thread_searcher, validate_time_limit
from pyramid_env.support.bits import count_set_bits
from pyramid_env.support.jit import compile_kernel

# Stored results hold indices into these three tuples, so only append to them.
KINDS = ("pyramid pair", "pyramid + waste or stock", "stock + waste", "king", "draw")
CAUSES = (
    *("left a card no partner", "left no order of pairs", "mistimed the stock"),
    *("drew on to the step limit", "chose masked actions", "unknown: the time limit came first"),
)
FAULTS = ("bad play", "bad luck", "too close to call", "not weighed")
_KING, _DRAW = 3, 4
_MISTIMED, _STALLED, _MASKED, _UNKNOWN = 2, 3, 4, 5
_BAD_PLAY, _BAD_LUCK, _TOO_CLOSE, _NOT_WEIGHED = range(4)
_EFFORTS = (100, 600)  # for `chances`: the second only if the first is inconclusive
_MIN_CHANCE_RATIO = 0.95  # to the best move's estimate; a smaller gap is within sampling noise
MAX_EXAMPLES = 4

# `move` counts all legal moves from 0, and `pass` counts from 1. A field that doesn't apply is -1.
BLUNDER = np.dtype(
    [("move", "i2"), ("pass", "i2"), ("kind", "i1"), ("cause", "i1"), ("fault", "i1")]
)


@dataclass(frozen=True, eq=False)
class Blunders:
    """One agent's losses on the deals that count towards the bound.

    Attributes:
        table: `BLUNDER` (deals,). Its `kind`, `cause` and `fault` index `KINDS`, `CAUSES`
            and `FAULTS`.
        examples: the actions of the first few of those games, by seed.
        bets: for the first few losing moves that depended on unseen cards, the actions up to and
            including that move, by seed. They are not stored.
    """

    table: np.ndarray
    examples: dict[int, list[int]]
    bets: dict[int, list[int]] = field(default_factory=dict)

    @property
    def losses(self) -> np.ndarray:
        """The rows of the games that count towards the bound and weren't won."""
        return self.table[self.table["cause"] >= 0]

    @property
    def losing_moves(self) -> np.ndarray:
        """The rows of the games that one move lost."""
        return self.table[self.table["move"] >= 0]

    @property
    def by_cause(self) -> dict[str, int]:
        """How many losses each of `CAUSES` explains. With the wins, they add up to the bound."""
        return _count_by_name(self.losses["cause"], CAUSES)

    @property
    def by_fault(self) -> dict[str, int]:
        """The same losses, by `FAULTS`."""
        return _count_by_name(self.losses["fault"], FAULTS)

    @classmethod
    def concatenate_batches(cls, batches: Sequence[Blunders], bets: int) -> Blunders:
        return cls(
            np.concatenate([part.table for part in batches]),
            dict(
                islice(chain.from_iterable(part.examples.items() for part in batches), MAX_EXAMPLES)
            ),
            dict(islice(chain.from_iterable(part.bets.items() for part in batches), bets)),
        )


def _count_by_name(indices: np.ndarray, names: Sequence[str]) -> dict[str, int]:
    return dict(zip(names, np.bincount(indices, minlength=len(names)).tolist(), strict=True))


def find_blunders(
    played: Played, seeds: np.ndarray, verdicts: np.ndarray, time_limit: float | None, bets: int
) -> Blunders:
    """The cause of each loss, and its fault unless that requires `classify_fault`.

    Args:
        seeds: int64 (games,), the deals of `played`.
        verdicts: int8 (games,), the solver's.
        bets: the maximum number of entries in `Blunders.bets`.
    """
    blunders = Blunders(np.full(len(seeds), -1, BLUNDER), {})
    board, searcher = create_boards(played.rules, 1)[0], get_thread_searcher()
    seconds = validate_time_limit(time_limit)
    for game_index in np.flatnonzero((verdicts != LOST) & ~played.won).tolist():
        blunders.table[game_index] = (-1, -1, -1, _UNKNOWN, _NOT_WEIGHED)
        if verdicts[game_index] != WON:
            continue
        seed, actions = int(seeds[game_index]), played.get_history(game_index)
        deadline = time.monotonic() + seconds
        positions = np.empty(len(actions) + 1, np.int64)
        _replay_positions(board, seed, actions, positions)
        move_index = find_first_losing_move(board, positions.tolist(), deadline)
        if move_index is not None:
            pass_number, kind, cause = _describe_move(
                searcher.search, board, actions, positions, move_index
            )
            # The other causes hold for every order of the stock, so they were avoidable.
            is_bet = cause == _MISTIMED and played.setting.view != "open"
            is_bet = is_bet and get_unseen_cards(board, positions[move_index]) != 0
            blunders.table[game_index] = (
                move_index,
                pass_number,
                kind,
                cause,
                _NOT_WEIGHED if is_bet else _BAD_PLAY,
            )
            if is_bet and len(blunders.bets) < bets:
                blunders.bets[seed] = actions[: move_index + 1].tolist()
        elif searcher.get_verdict(board, positions[-1], deadline=deadline) == WON:
            is_masked = 2 * played.masked[game_index].sum() > len(
                played.masked[game_index]
            )  # most steps
            blunders.table[game_index] = (-1, -1, -1, _MASKED if is_masked else _STALLED, _BAD_PLAY)
        else:
            continue
        if len(blunders.examples) < MAX_EXAMPLES:
            blunders.examples[seed] = actions.tolist()
    return blunders


def classify_fault(rules: Rules, bet: tuple[int, list[int]]) -> int:
    """Which of `FAULTS` one of `Blunders.bets` was, given only the cards that had been seen."""
    game = Game(bet[0], rules)
    for action in bet[1]:
        game.play(action)
    move = game.undo()
    for effort in _EFFORTS:
        estimates = chances(game, effort=effort)
        if estimates.intervals[move][1] < estimates.intervals[estimates.best][0] - 1e-9:
            return _BAD_PLAY
        if estimates.exact:
            return _BAD_LUCK
    return (
        _BAD_LUCK if estimates[move] > _MIN_CHANCE_RATIO * estimates[estimates.best] else _TOO_CLOSE
    )


@compile_kernel
def _replay_positions(board: Board, seed: int, actions: np.ndarray, positions: np.ndarray) -> None:
    deal_seed(board, seed)
    positions[0] = get_initial_position(board)
    for move_index in range(len(actions)):
        positions[move_index + 1] = apply_action(board, positions[move_index], actions[move_index])


@compile_kernel
def _describe_move(
    search: Search, board: Board, actions: np.ndarray, positions: np.ndarray, move_index: int
) -> tuple[int, int, int]:
    """A losing move's pass, kind and cause. A recycle counts as a draw."""
    pass_number = 1
    for earlier_index in range(move_index):
        pass_number += actions[earlier_index] == DRAW and not get_stock(
            board, positions[earlier_index]
        )
    cards, next_position = (
        decode_removal(board, positions[move_index], actions[move_index]),
        positions[move_index + 1],
    )
    kind = _KING if cards else _DRAW
    if count_set_bits(cards) == 2:
        kind = count_set_bits(cards & board.talon)  # the first three KINDS
    # The CAUSES go from the weakest test that the position fails to the strongest.
    return (
        pass_number,
        kind,
        can_match_all(board, next_position) + can_win_order_free(search, board, next_position),
    )
