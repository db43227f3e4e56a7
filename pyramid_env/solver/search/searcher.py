"""The Python driver of the search. It runs in slices, so that Ctrl-C and deadlines can stop it."""

import math
import threading
import time
from numbers import Real

import numpy as np

from pyramid_env.board import Board
from pyramid_env.solver.bounds.nesting import is_nesting_applicable
from pyramid_env.solver.parts.objective import UNLIMITED_MOVES, ObjectiveSpec
from pyramid_env.solver.parts.table import clear_table, is_full
from pyramid_env.solver.search.depth_first import (
    LOST,
    MAX_FAILURE_BUCKETS,
    SEARCH,
    UNKNOWN,
    WON,
    advance_search,
    start_search,
)
from pyramid_env.solver.search.line import MAX_LINE_LENGTH, write_line
from pyramid_env.solver.search.talon_prefix import prove_prefix_lost
from pyramid_env.support.bits import list_set_bits
from pyramid_env.support.errors import PyramidError, format_value
from pyramid_env.support.parallel import check_cancelled

STEPS_PER_SLICE = 20_000  # between deadline checks: a few milliseconds
_ATTEMPTS_PER_EXTRA_SLICE = 8  # an attempt gets 1 + attempt // this many slices
_PREFIX_LENGTHS = {1: 8, 6: 14}  # by attempt, the length of the talon prefix to test after it
_PREFIX_STEPS = 20_000

_thread_state = threading.local()


class Searcher:
    """One search at a time. Its tables persist until the deal changes.

    Attributes:
        search: the `SEARCH` record. Its memory is committed only as the tables grow.
        failures: its largest table.
    """

    def __init__(self, max_buckets: int = MAX_FAILURE_BUCKETS) -> None:
        self.search = np.zeros(1, SEARCH)[0]
        for name in "failures", "order_free", "nesting", "prefix", "prefix_nesting":
            table = self.search[name]
            table["max_buckets"] = min(max_buckets, len(table["slots"]))
            clear_table(table)
        self.failures, self._objective = self.search["failures"], self.search["objective"]
        self._actions = np.empty(MAX_LINE_LENGTH, np.int8)
        # Solving an empty board loads the compiled code now, outside any time limit.
        self.get_verdict(self.search["board"], 0)
        self.get_line(0)

    def invalidate_tables(self) -> None:
        """Make the next search clear the tables, since old entries can change the line found."""
        self._objective["counted"] = 0

    def get_verdict(self, board: Board, position: int, deadline: float = math.inf) -> int:
        """WON, LOST, or UNKNOWN once `time.monotonic()` passes `deadline`."""
        return self.search_objective(board, position, ObjectiveSpec(int(board["goal"])), deadline)

    def search_objective(
        self,
        board: Board,
        position: int,
        objective: ObjectiveSpec,
        deadline: float,
        moves: int = UNLIMITED_MOVES,
    ) -> int:
        """Like `get_verdict`, for a line that reaches `objective` within `moves`.

        With grouped draws, a long search has often made a bad early choice, so it restarts in
        another step order at growing intervals. The failure table is kept, so a proof loses little.
        """
        cases, attempt = [objective], 0
        while cases:
            undecided = []
            for case in cases:
                verdict = self._run_attempt(board, position, case, moves, attempt, deadline)
                if verdict == WON or (verdict == UNKNOWN and time.monotonic() > deadline):
                    return verdict
                if verdict == UNKNOWN:
                    undecided.append(case)
            cases, attempt = undecided, attempt + 1
            can_split = cases and attempt == 1 and objective.max_remaining
            if can_split and is_nesting_applicable(board, position, objective.counted):
                cases = objective.split_by_final_pyramid(int(board["pyramid"]), position)
        return LOST

    def _run_attempt(
        self,
        board: Board,
        position: int,
        case: ObjectiveSpec,
        moves: int,
        attempt: int,
        deadline: float,
    ) -> int:
        start_search(self.search, board, position, *case, moves, attempt)
        slices, max_slices = 0, 1 + attempt // _ATTEMPTS_PER_EXTRA_SLICE
        # Restarts gain nothing with single draws, and a full table would evict the proofs.
        while slices < max_slices or board["draw"] == 1 or is_full(self.failures):
            slices += 1
            check_cancelled()
            if time.monotonic() > deadline:
                return UNKNOWN
            if (verdict := advance_search(self.search, STEPS_PER_SLICE)) != UNKNOWN:
                return verdict
        if attempt in _PREFIX_LENGTHS and is_nesting_applicable(board, position, case.counted):
            talon = list_set_bits(position & int(board["talon"]))
            prefix = sum(1 << index for index in talon[: _PREFIX_LENGTHS[attempt]])
            if prove_prefix_lost(self.search, position & ~case.retained, prefix, _PREFIX_STEPS):
                return LOST
        return UNKNOWN

    def get_line(self, position: int) -> list[int]:
        """The actions of the search from `position` that has just returned WON."""
        return self._actions[: write_line(self.search, position, self._actions)].tolist()


def get_thread_searcher() -> Searcher:
    """The calling thread's own searcher."""
    if not hasattr(_thread_state, "searcher"):
        _thread_state.searcher = Searcher()
    return _thread_state.searcher


def validate_time_limit(time_limit: float | None) -> float:
    """`time_limit` in seconds; infinite for None."""
    if time_limit is None:
        return math.inf
    if isinstance(time_limit, bool) or not isinstance(time_limit, Real) or not time_limit > 0:
        raise PyramidError(
            f"time_limit must be a number of seconds above 0, not {format_value(time_limit)}"
        )
    return float(time_limit)
