"""Enumerate the possible assignments of partners, independently of the stock's order.

A *family* is a rank and its partner rank, named by the lower. A *pairing* gives each of a family's
pyramid cards a distinct partner. It is one int: up to four pairs, each two 6-bit card indices.
"""

from typing import Annotated, Protocol

import numpy as np

from pyramid_env.board import COVERING, Board
from pyramid_env.core import get_covering_cards
from pyramid_env.solver.bounds.matching import get_possible_partners
from pyramid_env.support.bits import (
    count_trailing_zeros,
    get_bit_length,
    get_highest_bit,
    get_lowest_bit,
)
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record


class Pairings(Record, Protocol):
    items: Annotated[np.ndarray, np.int64, (7, 24)]  # each family's pairings
    counts: Annotated[np.ndarray, np.int64, 7]  # and their number
    # Bitmasks by card index:
    partners: Annotated[np.ndarray, np.int64, 64]  # its partners in those pairings
    before: Annotated[np.ndarray, np.int64, 64]  # the cards removed before it is free
    implied: Annotated[np.ndarray, np.int64, 64]  # the cards removed no later than it
    stack: Annotated[np.ndarray, np.int64, (16, 2)]  # the enumeration's stack


_ROUNDS = 3  # of constraint propagation; more almost never change the result


@compile_inline
def get_families(board: Board) -> range:
    return range(1, board.target // 2 + 1)


@compile_inline
def get_first_pair(pairing: int) -> tuple[int, int]:
    """The card indices of a pyramid card and its partner. Shift by 12 for the next pair."""
    return pairing & 63, pairing >> 6 & 63


@compile_kernel
def find_pairings(board: Board, cards: int, pairings: Pairings) -> None:
    """List the pairings of `cards`, except those whose pairs have a cyclic dependency."""
    for index in range(52):
        pairings.before[index] = COVERING[index] if board.pyramid >> index & 1 else 0
        pairings.before[index] &= cards & board.pyramid
    for family in get_families(board):
        _enumerate_pairings(board, cards, family, pairings)
    _update_partners(board, pairings)
    for _ in range(_ROUNDS):
        changed = _propagate_dependencies(board, cards, pairings)
        if not changed or not _drop_cyclic_pairings(board, pairings):
            break
        _update_partners(board, pairings)


@compile_inline
def _enumerate_pairings(board: Board, cards: int, family: int, pairings: Pairings) -> None:
    members = cards & (board.of_rank[family] | board.of_rank[board.target - family])
    pairings.stack[0, 0], pairings.stack[0, 1] = members, 0
    stack_size, count = 1, 0
    while stack_size:
        stack_size -= 1
        rest, pairing = pairings.stack[stack_size, 0], pairings.stack[stack_size, 1]
        if not rest & board.pyramid:
            pairings.items[family, count] = pairing
            count += not _has_cycle(pairings, pairing)
            continue
        index = count_trailing_zeros(rest)
        candidates = get_possible_partners(board, rest, index)
        while candidates:
            pairings.stack[stack_size, 0] = rest ^ 1 << index ^ get_lowest_bit(candidates)
            pair = count_trailing_zeros(candidates) << 6 | index
            pairings.stack[stack_size, 1] = pairing << 12 | pair
            stack_size += 1
            candidates ^= get_lowest_bit(candidates)
    pairings.counts[family] = count


@compile_kernel
def _has_cycle(pairings: Pairings, pairing: int) -> bool:
    """Whether `pairing` has two pairs that must each be removed before the other."""
    while pairing >> 12:
        first, second = get_first_pair(pairing)
        pairing = rest = pairing >> 12
        pair, before = 1 << first | 1 << second, pairings.before[first] | pairings.before[second]
        while rest:
            first, second = get_first_pair(rest)
            other_before = pairings.before[first] | pairings.before[second]
            if before & (1 << first | 1 << second) and pair & other_before:
                return True
            rest >>= 12
    return False


@compile_kernel
def _update_partners(board: Board, pairings: Pairings) -> None:
    for index in range(52):
        pairings.partners[index] = 0
    for family in get_families(board):
        for slot in range(pairings.counts[family]):
            add_partners(pairings.partners, pairings.items[family, slot])


@compile_inline
def add_partners(partners: np.ndarray, pairing: int) -> None:
    while pairing:
        first, second = get_first_pair(pairing)
        partners[first] |= 1 << second
        partners[second] |= 1 << first
        pairing >>= 12


@compile_inline
def _propagate_dependencies(board: Board, cards: int, pairings: Pairings) -> bool:
    """Extend `before` with the cards that every partner of a covering card depends on."""
    changed, rest = False, cards & board.pyramid
    while rest:
        index = get_bit_length(rest) - 1  # from the base up, so that covering cards come first
        rest ^= get_highest_bit(rest)
        before, covers = pairings.before[index], get_covering_cards(board, cards, index)
        if covers:
            before |= pairings.implied[count_trailing_zeros(covers)]
            before |= pairings.implied[get_bit_length(covers) - 1]
        if board.overlap:  # a card may be removed with its cover, so it can't precede itself
            before &= ~(1 << index)
        changed |= before != pairings.before[index]
        pairings.before[index] = before
        partners = pairings.partners[index]
        shared = -1 if partners else 0
        while partners:
            shared &= pairings.before[count_trailing_zeros(partners)] | get_lowest_bit(partners)
            partners ^= get_lowest_bit(partners)
        pairings.implied[index] = before | 1 << index | shared & board.pyramid
    return changed


@compile_inline
def _drop_cyclic_pairings(board: Board, pairings: Pairings) -> bool:
    dropped = False
    for family in get_families(board):
        count = 0
        for slot in range(pairings.counts[family]):
            pairing = rest = pairings.items[family, slot]
            is_cyclic = _has_cycle(pairings, pairing)
            while rest and not board.overlap:
                first, second = get_first_pair(rest)
                before = pairings.before[first] | pairings.before[second]
                is_cyclic |= before & (1 << first | 1 << second) != 0
                rest >>= 12
            pairings.items[family, count] = pairing
            count += not is_cyclic
        dropped |= count < pairings.counts[family]
        pairings.counts[family] = count
    return dropped
