"""The solver's labels for a batch of games, on several threads."""

import numpy as np

from pyramid_env.board import ACTION_COUNT
from pyramid_env.solver.labels import compute_action_verdicts, label_winning_actions
from pyramid_env.support.parallel import map_shards

MIN_GAMES_PER_THREAD = 16  # a label takes 10 to 40 µs, and waking a thread about 50
MAX_GAMES_PER_THREAD = 1024  # in one call: Ctrl-C takes effect between calls


def compute_winning_actions(
    boards: np.ndarray, positions: np.ndarray, effort: int | None, jobs: int
) -> np.ndarray:
    """bool (games, 46): the legal actions after which each game can be won.

    With an integer `effort`, an action that is undecided after that many search steps is True.
    """

    def label_shard(boards: np.ndarray, positions: np.ndarray, labels: np.ndarray) -> None:
        if effort is None:
            labels[:] = label_winning_actions(boards, positions)
        else:
            labels[:] = compute_action_verdicts(boards, positions, effort) != 0

    labels = np.empty((len(boards), ACTION_COUNT), np.bool_)
    block_size = jobs * MAX_GAMES_PER_THREAD
    for start in range(0, len(boards), block_size):
        block = [array[start : start + block_size] for array in (boards, positions, labels)]
        map_shards(label_shard, block, max(1, min(jobs, len(block[0]) // MIN_GAMES_PER_THREAD)))
    return labels


def compute_winnable(boards: np.ndarray, positions: np.ndarray, jobs: int) -> np.ndarray:
    """bool (games,): whether each game can still be won, or has been."""
    is_won = positions & boards["goal"] == 0
    return is_won | compute_winning_actions(boards, positions, None, jobs).any(axis=1)
