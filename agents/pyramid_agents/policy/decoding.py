"""Decoding a batch of observations in any view into positions that the rules apply to."""

from typing import NamedTuple

import numpy as np

from pyramid_env.board import create_boards
from pyramid_env.core import get_talon_tops, get_unseen_cards
from pyramid_env.observation import (
    HIDDEN,
    MEMORY,
    OPEN,
    TABLE,
    Observation,
    decode_rows,
    get_column_slices,
    join_rows,
)
from pyramid_env.rules import Rules
from pyramid_env.support.jit import compile_kernel

# Nine playable cards make at most 16 pairs. The rest are a king or overlaps, and the draw.
MAX_LEGAL_MOVES = 20


class DecodedObservation(NamedTuple):
    """What a player knows of each game, from the observation alone. Each array is (games,).

    Attributes:
        boards, positions: `BOARD` records and int64 positions.
        hidden: bitmask of the cards whose order is unknown. They are sorted by rank.
        unknown_ranks: those of `hidden` whose ranks are placeholders, in the `table` view.
    """

    boards: np.ndarray
    positions: np.ndarray
    hidden: np.ndarray
    unknown_ranks: np.ndarray

    def select_games(self, games: np.ndarray) -> DecodedObservation:
        return DecodedObservation(*(values[games] for values in self))


def decode_observations(
    observations: Observation, rules: Rules, boards: np.ndarray | None = None
) -> DecodedObservation:
    """Decode a batch. `boards`, (games,) of `BOARD`, gives each game rules of its own."""
    rows = join_rows(rules, observations)
    views, rank_counts = np.empty(len(rows), np.int64), np.empty(HIDDEN + 1, np.int64)
    _detect_views(rows, get_column_slices(rules)["unseen"].start, views, rank_counts)
    boards = create_boards(rules, len(rows)) if boards is None else boards.copy()
    positions = decode_rows(rules, rows, boards)
    hidden = np.empty_like(positions)
    _find_hidden_cards(boards, positions, views, hidden)
    return DecodedObservation(boards, positions, hidden, hidden * (views == TABLE))


@compile_kernel
def _detect_views(
    rows: np.ndarray, card_columns: int, views: np.ndarray, rank_counts: np.ndarray
) -> None:
    """Write each row's view. A `table` row gets placeholder ranks, so that it decodes."""
    for game in range(len(rows)):
        row, unseen_count = rows[game], 0
        for rank in range(len(rank_counts)):
            rank_counts[rank] = 0
        for entry in row[:card_columns]:
            rank_counts[min(max(entry, 0), HIDDEN)] += 1
        for entry in row[card_columns:-1]:
            unseen_count += entry
        views[game] = OPEN if not rank_counts[HIDDEN] else MEMORY if unseen_count else TABLE
        rank = 1
        for column in range(card_columns if views[game] == TABLE else 0):
            if row[column] == HIDDEN:
                while rank < HIDDEN and rank_counts[rank] >= 4:
                    rank += 1
                row[column] = rank
                rank_counts[rank] += 1


@compile_kernel
def _find_hidden_cards(
    boards: np.ndarray, positions: np.ndarray, views: np.ndarray, hidden: np.ndarray
) -> None:
    for game in range(len(boards)):
        board, position = boards[game], positions[game]
        hidden[game] = get_unseen_cards(board, position) if views[game] == MEMORY else 0
        if views[game] == TABLE:
            hidden[game] = position & board.talon & ~get_talon_tops(board, position)
