"""Ground-truth labels for batches of positions: which are winnable, and after which actions.

`boards` is a `BOARD` array and `positions` an int64 array, both of shape (N,).
"""

import threading

import numpy as np

from pyramid_env.board import ACTION_COUNT, BOARD
from pyramid_env.core import CARDS_MASK, apply_action, get_live_actions
from pyramid_env.solver.parts.table import clear_table
from pyramid_env.solver.search.depth_first import UNKNOWN, WON, Search, search_verdict
from pyramid_env.solver.search.searcher import STEPS_PER_SLICE, Searcher, get_thread_searcher
from pyramid_env.support.bits import count_trailing_zeros, get_lowest_bit
from pyramid_env.support.errors import validate_integer
from pyramid_env.support.jit import compile_kernel
from pyramid_env.support.parallel import check_cancelled

MAX_EFFORT = 10**9
_FIRST_PASS_STEPS = 32  # enough to decide most games
_MAX_DEALS = 2047  # a tag must fit in the key bits above the cards
_PACKED = np.dtype([(name, BOARD[name]) for name in BOARD.names or ()])  # without padding bytes


class _HardDealCache(threading.local):
    """A few deals take most of the work and recur at every move, so their failures are cached."""

    def __init__(self) -> None:
        self.searcher: Searcher | None = None
        self._tags: dict[bytes, int] = {}

    def label_actions(self, boards: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Like `label_winning_actions`, for at most `_MAX_DEALS` games."""
        searcher = self.searcher = self.searcher or Searcher()
        if len(self._tags) + len(boards) > _MAX_DEALS:
            clear_table(searcher.failures)
            self._tags.clear()
        deals = boards.astype(_PACKED).view(f"V{_PACKED.itemsize}").tolist()
        numbers = [self._tags.setdefault(deal, len(self._tags) + 1) for deal in deals]
        tags = np.array(numbers, np.int64) << CARDS_MASK.bit_length()
        verdicts = _compute_verdicts(searcher, boards, positions, tags, STEPS_PER_SLICE)
        for game, action in np.argwhere(verdicts == UNKNOWN).tolist():
            searcher.failures["tag"] = tags[game]
            after = apply_action(boards[game], int(positions[game]), action)
            verdicts[game, action] = searcher.get_verdict(boards[game], after)
        return verdicts == WON


_hard_deal_cache = _HardDealCache()


def label_winnable_positions(boards: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """bool (N,): whether each game can still be won, or has been."""
    return label_winning_actions(boards, positions).any(axis=1) | (positions & boards["goal"] == 0)


def label_winning_actions(boards: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """bool (N, 46): the legal actions that keep each game winnable; all False once it is over."""
    verdicts = compute_action_verdicts(boards, positions, _FIRST_PASS_STEPS)
    winning, hard = verdicts == WON, np.flatnonzero((verdicts == UNKNOWN).any(axis=1))
    for start in range(0, len(hard), _MAX_DEALS):
        games = hard[start : start + _MAX_DEALS]
        winning[games] = _hard_deal_cache.label_actions(boards[games], positions[games])
    return winning


def compute_action_verdicts(boards: np.ndarray, positions: np.ndarray, effort: int) -> np.ndarray:
    """int8 (N, 46): 1 if the action keeps a win, 0 if it loses or is illegal, and -1 if unknown.

    Each search stops after `effort` steps. A row depends only on its own game and `effort`.
    """
    effort = validate_integer("effort", effort, 1, MAX_EFFORT)
    tags = np.zeros(len(boards), np.int64)
    return _compute_verdicts(get_thread_searcher(), boards, positions, tags, effort)


def _compute_verdicts(
    searcher: Searcher, boards: np.ndarray, positions: np.ndarray, tags: np.ndarray, max_steps: int
) -> np.ndarray:
    # A view would recompile the kernel.
    boards, positions = boards.copy(), positions.astype(np.int64)
    verdicts, start = np.zeros((len(boards), ACTION_COUNT), np.int8), 0
    while start < len(boards):
        check_cancelled()
        start = _label_games(searcher.search, boards, positions, tags, max_steps, start, verdicts)
    return verdicts


@compile_kernel
def _label_games(
    search: Search,
    boards: np.ndarray,
    positions: np.ndarray,
    tags: np.ndarray,
    max_steps: int,
    start: int,
    verdicts: np.ndarray,
) -> int:
    """Label games from `start` on for a few milliseconds, and return the index to resume at."""
    step_limit = search.steps + 4 * STEPS_PER_SLICE
    for game in range(start, len(boards)):
        board, position, search.failures.tag = boards[game], positions[game], tags[game]
        if not tags[game]:  # stale entries would change how far `max_steps` gets
            clear_table(search.failures)
        actions = get_live_actions(board, position)
        while actions:
            action = count_trailing_zeros(actions)
            after = apply_action(board, position, action)
            verdicts[game, action] = search_verdict(search, board, after, max_steps)
            actions ^= get_lowest_bit(actions)
        if search.steps > step_limit:
            return game + 1
    return len(boards)
