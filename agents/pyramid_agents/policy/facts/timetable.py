"""Each pyramid card's earliest removal time and its deadline, given the order of the talon.

These are estimates: cards compete for partners only through a family's pairings, and an unseen card
turns up after its mean wait. Time is in 64ths of a pass, from the start of the current pass.
"""

from typing import Annotated, Protocol

import numpy as np

from pyramid_agents.policy.facts.pairings import (
    Pairings,
    add_partners,
    get_families,
    get_first_pair,
)
from pyramid_env.board import Board
from pyramid_env.core import get_covering_cards, get_kings, get_recycles_left, get_waste
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_bit_length,
    get_highest_bit,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record

PASS = 64
NEVER = 16 * PASS
_MAX_PASSES = 4  # the horizon; beyond it, time is not a constraint
_MAX_UNCOVER_DEPTH = 3  # the most waste cards that are removed to uncover one
_ByCard = Annotated[np.ndarray, np.int64, 64]


class Timetable(Record, Protocol):
    now: int
    end: int  # of the last pass
    # In each pass a talon card is playable from `opens` to `closes`, after a `wait`.
    opens: _ByCard
    closes: Annotated[np.ndarray, np.int64, (64, _MAX_PASSES)]
    wait: _ByCard
    free: _ByCard  # the earliest time that a pyramid card is free
    removed: _ByCard  # the earliest time that it is removed
    limit: _ByCard  # its deadline, set by the cards that it covers
    due: _ByCard  # that deadline, tightened by its partners' availability
    partner_free: _ByCard  # the earliest time that a talon card has a free partner
    partners: _ByCard  # bitmask of its partners in the pairings that meet their deadlines
    slack: Annotated[np.ndarray, np.int16, (28, 64)]  # by card and partner
    margin: Annotated[np.ndarray, np.int64, (7, 24)]  # by family and pairing, its minimum slack


@compile_kernel
def compute_cautious_times(
    board: Board, position: int, hidden: int, pairings: Pairings, table: Timetable
) -> None:
    """The cautious timetable: a talon card is playable once per pass, when it is drawn.

    The order of the `hidden` cards is unknown.
    """
    _compute_talon_windows(board, position, hidden, table)
    _compute_schedule(board, position, pairings, table)


@compile_kernel
def compute_hopeful_times(
    board: Board, position: int, hidden: int, pairings: Pairings, table: Timetable
) -> None:
    """Update a cautious timetable: a card stays playable while those above it have partners."""
    cards = rest = position & board.talon & ~hidden
    while rest:
        index = count_trailing_zeros(rest)
        rest ^= get_lowest_bit(rest)
        partner_free = 0 if get_kings(board) >> index & 1 else NEVER
        partners = pairings.partners[index]
        while partners:
            partner_free = min(partner_free, table.free[count_trailing_zeros(partners)])
            partners ^= get_lowest_bit(partners)
        table.partner_free[index] = partner_free
    while cards:
        index = count_trailing_zeros(cards)
        cards ^= get_lowest_bit(cards)
        rest, depth, cleared = cards, 0, 0
        while rest and depth < _MAX_UNCOVER_DEPTH and cleared < NEVER:
            cover = count_trailing_zeros(rest)
            rest ^= get_lowest_bit(rest)
            depth += not get_kings(board) >> cover & 1
            cleared = max(cleared, table.partner_free[cover])
            cover_time = table.closes[cover, 0]  # not yet extended: `cover` has a higher index
            for pass_index in range(_MAX_PASSES):
                if cleared <= pass_index * PASS + cover_time:
                    table.closes[index, pass_index] = cover_time
    _compute_schedule(board, position, pairings, table)


@compile_kernel
def _compute_schedule(board: Board, position: int, pairings: Pairings, table: Timetable) -> None:
    for index in range(52):
        table.partners[index] = pairings.partners[index]
    for _ in range(2):  # repeat once if some pairings miss their deadlines
        _propagate_times(board, position, table)
        _propagate_deadlines(board, position, table)
        if not _drop_late_pairings(board, position, pairings, table):
            break


@compile_inline
def _compute_talon_windows(board: Board, position: int, hidden: int, table: Timetable) -> None:
    cards = position & board.talon
    tick = ((PASS - 1) << 8) // max(count_set_bits(cards), 1)
    table.now = count_set_bits(get_waste(board, position)) * tick >> 8
    table.end = PASS * min(1 + get_recycles_left(board, position), _MAX_PASSES) - 1
    seen = count_set_bits(cards & ~hidden)
    for ordinal in range(1, count_set_bits(cards) + 1):
        index = count_trailing_zeros(cards)
        cards ^= get_lowest_bit(cards)
        if hidden >> index & 1:
            same_rank = hidden & board.of_rank[board.ranks[index]]
            table.opens[index], closes = seen * tick >> 8, PASS - 1
            window = PASS - table.opens[index]
            order = count_set_bits(same_rank & get_mask_below(index + 1))
            table.wait[index] = window * order // (count_set_bits(same_rank) + 1)
        else:
            table.opens[index] = (ordinal - board.stock_playable) * tick >> 8
            table.wait[index], closes = 0, ordinal * tick >> 8
        for pass_index in range(_MAX_PASSES):
            table.closes[index, pass_index] = closes


@compile_inline
def _get_window_end(table: Timetable, index: int, time: int) -> int:
    return table.closes[index, min(max(time >> 6, 0), _MAX_PASSES - 1)]


@compile_inline
def get_next_time(table: Timetable, index: int, time: int) -> int:
    """The first time from `time` on at which the talon card at `index` is playable."""
    opens, closes = table.opens[index], _get_window_end(table, index, time)
    start, phase = time & -PASS, max(time & PASS - 1, opens)
    if phase + table.wait[index] > closes:
        start, phase = start + PASS, opens - max(closes + 1 - phase, 0)
    return start + phase + table.wait[index]


@compile_inline
def _get_last_time(table: Timetable, index: int, time: int) -> int:
    opens = table.opens[index]
    start, phase = time & -PASS, min(time & PASS - 1, _get_window_end(table, index, time))
    if phase - table.wait[index] < opens:
        start -= PASS
        phase = _get_window_end(table, index, start) + max(phase + 1 - opens, 0)
    return start + phase - table.wait[index]


@compile_inline
def get_uncover_time(removed: np.ndarray, cards: int, now: int) -> int:
    """When the at most two covering `cards` have both been removed."""
    first, last = count_trailing_zeros(cards), get_bit_length(cards) - 1
    return max(removed[first], removed[last]) if cards else now


@compile_inline
def _get_pair_time(board: Board, position: int, table: Timetable, index: int, partner: int) -> int:
    """The earliest time at which the pyramid card at `index` can be removed with `partner`."""
    if not board.pyramid >> partner & 1:
        return get_next_time(table, partner, table.free[index])
    upper, lower = min(index, partner), max(index, partner)
    if board.overlap:
        others = get_covering_cards(board, position, upper) & ~(1 << lower)
        return max(get_uncover_time(table.removed, others, table.now), table.free[lower])
    return max(table.free[upper], table.free[lower])


@compile_inline
def _propagate_times(board: Board, position: int, table: Timetable) -> None:
    for index in range(28):
        table.free[index] = table.removed[index] = NEVER
    changed = True
    while changed:  # times only decrease, so this terminates
        changed, rest = False, position & board.pyramid
        while rest:
            index = get_bit_length(rest) - 1
            rest ^= get_highest_bit(rest)
            covers = get_covering_cards(board, position, index)
            free = get_uncover_time(table.removed, covers, table.now)
            changed |= free < table.free[index]
            table.free[index] = free
            removed = free if get_kings(board) >> index & 1 else NEVER
            partners = table.partners[index]
            while partners:
                partner = count_trailing_zeros(partners)
                removed = min(removed, _get_pair_time(board, position, table, index, partner))
                partners ^= get_lowest_bit(partners)
            changed |= removed < table.removed[index]
            table.removed[index] = removed


@compile_inline
def _propagate_deadlines(board: Board, position: int, table: Timetable) -> None:
    for index in range(28):
        table.limit[index] = table.end
    for _ in range(2):  # the second sweep uses the deadlines of partners lower in the pyramid
        rest = position & board.pyramid
        while rest:
            index = count_trailing_zeros(rest)
            rest ^= get_lowest_bit(rest)
            limit, partners = table.limit[index], table.partners[index]
            due = -NEVER if partners else limit
            while partners:
                partner = count_trailing_zeros(partners)
                partners ^= get_lowest_bit(partners)
                if board.pyramid >> partner & 1:
                    due = max(due, min(limit, table.limit[partner]))
                else:
                    due = max(due, _get_last_time(table, partner, limit))
            table.due[index] = due
            covers = get_covering_cards(board, position, index)
            while covers:
                cover = count_trailing_zeros(covers)
                table.limit[cover] = min(table.limit[cover], due)
                covers ^= get_lowest_bit(covers)


@compile_inline
def _drop_late_pairings(board: Board, position: int, pairings: Pairings, table: Timetable) -> bool:
    """Compute the slack, keep the partners of timely pairings, and return whether any changed."""
    rest, links = position & board.pyramid, 0
    while rest:
        index = count_trailing_zeros(rest)
        rest ^= get_lowest_bit(rest)
        links += count_set_bits(table.partners[index])
        partners = pairings.partners[index]
        while partners:
            partner = count_trailing_zeros(partners)
            partners ^= get_lowest_bit(partners)
            limit = table.limit[partner] if board.pyramid >> partner & 1 else table.end
            earliest = _get_pair_time(board, position, table, index, partner)
            table.slack[index, partner] = min(limit, table.limit[index]) - earliest
    for index in range(52):
        table.partners[index] = 0
    for family in get_families(board):
        best = -NEVER
        for slot in range(pairings.counts[family]):
            margin, pairing = table.end - table.now, pairings.items[family, slot]
            while pairing:
                margin = min(margin, table.slack[get_first_pair(pairing)])
                pairing >>= 12
            table.margin[family, slot] = margin
            best = max(best, margin)
        for slot in range(pairings.counts[family]):
            if table.margin[family, slot] >= 0 or best < 0:
                add_partners(table.partners, pairings.items[family, slot])
    for index in range(28):
        if (position & board.pyramid) >> index & 1:
            links -= count_set_bits(table.partners[index])
    return links != 0
