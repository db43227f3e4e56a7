"""The planner's per-thread buffers, and the information set that it searches."""

import threading
from typing import NamedTuple

import numpy as np

from pyramid_agents.planner.turns import TURN, list_turns
from pyramid_env.board import Board, index_ranks
from pyramid_env.core import CARDS_MASK
from pyramid_env.solver.parts.table import Table, clear_table, make_table_dtype
from pyramid_env.solver.search.searcher import get_thread_searcher
from pyramid_env.support.bits import count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_kernel

_MAX_BUCKETS = 1 << 20  # 64 MB, committed only as the table grows
_MAX_TURNS = 256  # per position, for an estimate; the shortest are listed first

_thread_state = threading.local()


class Workspace(NamedTuple):
    table: Table  # the transposition table of the exact search
    queue: np.ndarray  # of TURN
    ends: np.ndarray  # of TURN


def get_thread_workspace() -> Workspace:
    if not hasattr(_thread_state, "workspace"):
        table = np.zeros(1, make_table_dtype(_MAX_BUCKETS))[0]
        table["max_buckets"] = _MAX_BUCKETS
        _thread_state.workspace = Workspace(table, np.zeros(1 << 13, TURN), np.zeros(1 << 15, TURN))
    return _thread_state.workspace


class InformationSet:
    """What the player knows of a position. It is independent of the unseen cards' true order.

    Attributes:
        board: a copy, in which the ranks of the `hidden` cards are in arbitrary order.
        steps: the number of search steps taken since construction.
    """

    def __init__(self, board: Board, position: int, hidden: int) -> None:
        self.board, self.position, self.hidden = board.copy(), position, hidden
        self.search, self.workspace = get_thread_searcher().search, get_thread_workspace()
        _canonicalize_board(self.board, position, hidden)
        # Stale entries would change how far a search gets within its step limit.
        clear_table(self.search["failures"])
        clear_table(self.workspace.table)
        self._first_step = int(self.search["steps"])

    @property
    def steps(self) -> int:
        return int(self.search["steps"]) - self._first_step

    def get_turns(self) -> dict[int, int]:
        """The final position of each candidate turn, mapped to its first action."""
        return dict(self._generate_turns(self.position)[["position", "action"]].tolist())

    def list_turn_ends(self, position: int) -> list[int]:
        """The final positions of the turns that continue from `position`."""
        return self._generate_turns(position)["position"].tolist()

    def _generate_turns(self, position: int) -> np.ndarray:
        queue, ends = self.workspace.queue[: 4 * _MAX_TURNS], self.workspace.ends[:_MAX_TURNS]
        return ends[: list_turns(self.search, self.board, position, self.hidden, queue, ends)[0]]


@compile_kernel
def _canonicalize_board(board: Board, position: int, hidden: int) -> None:
    """Sort the hidden ranks, and pick one of the game and its mirror (each rank's partner)."""
    seen, side = position & CARDS_MASK & ~hidden, 0
    while seen and not side:
        side = 2 * board.ranks[count_trailing_zeros(seen)] % (2 * board.target) - board.target
        side *= side != -board.target  # a king is its own mirror
        seen ^= get_lowest_bit(seen)
    for index in range(4 * board.target):
        if side > 0 and board.ranks[index] != board.target:
            board.ranks[index] = board.target - board.ranks[index]
    index_ranks(board)
    unassigned = hidden
    for rank in range(1, board.target + 1):
        cards = hidden & board.of_rank[rank]
        while cards:
            board.ranks[count_trailing_zeros(unassigned)] = rank
            unassigned ^= get_lowest_bit(unassigned)
            cards ^= get_lowest_bit(cards)
    index_ranks(board)
