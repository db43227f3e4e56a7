"""The facts of a batch of positions, as one int8 row per game. `UNIT` represents 1.0.

A row holds the action mask, the position's facts, and each legal move's facts in action order.
"""

import math

import numpy as np

from pyramid_agents.policy.decoding import MAX_LEGAL_MOVES, DecodedObservation
from pyramid_agents.policy.facts.forecast import get_pair_chance
from pyramid_agents.policy.facts.names import (
    CHANGE_FACTS,
    CLOCK_RECORD,
    MOVE_FACTS,
    MOVE_RECORD,
    POSITION_FACTS,
    SUMMARY_RECORD,
    CardFacts,
    ClockFacts,
    MoveFacts,
)
from pyramid_agents.policy.facts.pairings import find_pairings
from pyramid_agents.policy.facts.summary import (
    WORKSPACE,
    Workspace,
    convert_to_passes,
    write_summary,
)
from pyramid_agents.policy.facts.timetable import PASS
from pyramid_env.board import ACTION_COUNT, COVERED_BY, DRAW, Board
from pyramid_env.core import (
    apply_action,
    decode_removal,
    get_free_cards,
    get_kings,
    get_live_actions,
    get_playable_cards,
    get_stock,
    get_waste,
)
from pyramid_env.observation import write_mask
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_bit_length,
    get_lowest_bit,
)
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.jit import compile_inline, compile_kernel

UNIT = 32

_SUMMARY_SIZE, _MOVE_SIZE = len(CHANGE_FACTS), len(MOVE_FACTS)
_MOVES_OFFSET = ACTION_COUNT + len(POSITION_FACTS)
# Scratch space that is written by field name, and read as flat floats.
_SCRATCH = np.dtype([("summary", SUMMARY_RECORD), ("clock", CLOCK_RECORD), ("move", MOVE_RECORD)])
_CLOCK_END = len(POSITION_FACTS)


def compute_fact_rows(decoded: DecodedObservation) -> np.ndarray:
    """The int8 (games, row size) rows of a batch."""
    boards, positions, hidden, unknown = decoded
    if unknown.any():
        raise PyramidError('the facts need the memory view or the open view, not view="table"')
    rows = np.zeros((len(boards), _MOVES_OFFSET + MAX_LEGAL_MOVES * _MOVE_SIZE), np.int8)
    workspace, scratch = np.zeros(1, WORKSPACE)[0], np.zeros(2, _SCRATCH)
    flat = scratch.view(np.float64).reshape(2, -1)
    _fill_rows(boards, positions, hidden, workspace, scratch, flat, rows)
    return rows


def get_position_facts(rows: np.ndarray) -> np.ndarray:
    """An int8 (games, len(POSITION_FACTS)) view of `rows`."""
    return rows[:, ACTION_COUNT:_MOVES_OFFSET]


def is_hopeless(rows: np.ndarray) -> np.ndarray:
    """bool (games,): whether the facts prove each game lost."""
    return get_position_facts(rows)[:, list(POSITION_FACTS).index("hopeless")] != 0


def get_move_facts(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The legal moves in `rows`: their games (M,), actions (M,) and int8 facts (M, fact count)."""
    games, actions = rows[:, :ACTION_COUNT].nonzero()
    slots = np.arange(len(games)) - np.searchsorted(games, games)
    return games, actions, get_move_slots(rows)[games, slots]


def get_move_slots(rows: np.ndarray) -> np.ndarray:
    """An int8 (games, MAX_LEGAL_MOVES, len(MOVE_FACTS)) view, zero past a game's last move."""
    return rows[:, _MOVES_OFFSET:].reshape(len(rows), MAX_LEGAL_MOVES, _MOVE_SIZE)


@compile_kernel
def _fill_rows(
    boards: np.ndarray,
    positions: np.ndarray,
    hidden_masks: np.ndarray,
    work: Workspace,
    scratch: np.ndarray,
    flat: np.ndarray,
    rows: np.ndarray,
) -> None:
    current, successor = flat[0], flat[1]
    for game in range(len(boards)):
        board, position, hidden, row = boards[game], positions[game], hidden_masks[game], rows[game]
        actions = get_live_actions(board, position) or 1 << DRAW
        write_mask(actions, row)
        find_pairings(board, position, work.pairings)
        _fill_zeros(current)
        write_summary(board, position, hidden, work, scratch[0].summary)
        _describe_clock(count_set_bits(hidden), work, scratch[0].clock)
        _write_quantized(row[ACTION_COUNT:], current[:_CLOCK_END])

        rest = actions
        for move in range(count_set_bits(actions)):
            _fill_zeros(successor[_CLOCK_END:])
            _describe_move(board, position, count_trailing_zeros(rest), work, scratch[1].move)
            offset = _MOVES_OFFSET + move * _MOVE_SIZE + _SUMMARY_SIZE
            _write_quantized(row[offset:], successor[_CLOCK_END:])
            rest ^= get_lowest_bit(rest)
        # The draw comes first, since it reuses the position's pairings.
        for move in range(count_set_bits(actions) - 1, -1, -1):
            action = get_bit_length(actions) - 1
            actions ^= 1 << action
            after = apply_action(board, position, action)
            if action != DRAW:
                find_pairings(board, after, work.pairings)
            _fill_zeros(successor)
            write_summary(board, after, hidden, work, scratch[1].summary)
            # The square root resolves small changes and bounds large ones.
            for index in range(_SUMMARY_SIZE):
                change = successor[index] - current[index]
                successor[index] = math.copysign(2 * math.sqrt(abs(change)), change)
            _write_quantized(row[_MOVES_OFFSET + move * _MOVE_SIZE :], successor[:_SUMMARY_SIZE])


@compile_inline
def _fill_zeros(values: np.ndarray) -> None:
    for index in range(len(values)):
        values[index] = 0


@compile_inline
def _write_quantized(out: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(values)):
        out[index] = np.rint(min(max(values[index] * UNIT, -127.0), 127.0))


@compile_inline
def _describe_clock(unseen: int, work: Workspace, out: ClockFacts) -> None:
    now, end = work.table.now, work.table.end
    out.time_left, out.time_in_pass = convert_to_passes(end - now), now / PASS
    out.last_pass, out.last_two_passes = end < PASS, end < 2 * PASS
    out.any_unseen, out.unseen_cards = unseen > 0, unseen / 12


@compile_inline
def _describe_move(
    board: Board, position: int, action: int, work: Workspace, out: MoveFacts
) -> None:
    if action == DRAW:
        out.draw, out.recycle = get_stock(board, position) != 0, get_stock(board, position) == 0
        return
    cards = decode_removal(board, position, action)
    out.king = cards & get_kings(board) != 0
    out.from_pyramid = count_set_bits(cards & board.pyramid)
    out.from_waste = cards & get_waste(board, position) != 0
    out.from_stock = cards & get_stock(board, position) != 0
    freed = get_free_cards(board, position ^ cards) & ~get_free_cards(board, position)
    out.frees = count_set_bits(freed) / 2
    upper, lower = count_trailing_zeros(cards), get_bit_length(cards) - 1
    out.pair_chance = 2 * get_pair_chance(work.pairings, work.forecast, upper, cards)
    playable = get_playable_cards(board, position)
    _describe_card(board, position ^ cards, playable, upper, work, out.upper)
    _describe_card(board, position ^ cards, playable, lower, work, out.lower)


@compile_kernel
def _describe_card(
    board: Board, others: int, playable: int, index: int, work: Workspace, out: CardFacts
) -> None:
    rivals = others & board.of_rank[board.ranks[index]]
    out.rivals_in_pyramid = count_set_bits(rivals & board.pyramid) / 2
    out.rivals_in_talon = count_set_bits(rivals & board.talon) / 2
    out.playable_rivals = count_set_bits(rivals & playable) / 2
    out.pyramid_chance = get_pair_chance(work.pairings, work.forecast, index, board.pyramid)
    if board.pyramid >> index & 1:
        out.holds_up = count_set_bits(COVERED_BY[index]) / 8
        out.due = convert_to_passes(work.table.due[index] - work.table.now)
