"""The expected removal time of each pyramid card.

The timetable gives every card its best partner. The forecast averages over the pairings of its
family instead, weighting those with more slack higher.
"""

from typing import Annotated, Protocol

import numpy as np

from pyramid_agents.policy.facts.pairings import Pairings, get_families, get_first_pair
from pyramid_agents.policy.facts.timetable import PASS, Timetable, get_next_time, get_uncover_time
from pyramid_env.board import Board
from pyramid_env.core import get_covering_cards
from pyramid_env.support.bits import (
    count_trailing_zeros,
    get_bit_length,
    get_highest_bit,
    get_lowest_bit,
)
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record


class Forecast(Record, Protocol):
    weights: Annotated[np.ndarray, np.float64, 24]  # of each pairing of the current family
    weight_sums: Annotated[np.ndarray, np.float64, 7]  # their sum, by family
    chance: Annotated[np.ndarray, np.float32, (28, 52)]  # of a pair, by (lower, higher) card index
    free: Annotated[np.ndarray, np.int64, 28]  # by card index, when it is expected to be free
    removed: Annotated[np.ndarray, np.int64, 28]  # and to be removed


@compile_inline
def _compute_weight(table: Timetable, pairing: int) -> float:
    """Near 1 if each pair of `pairing` has two passes of slack; near 0 if one is late."""
    weight = 1.0
    while pairing:
        slack = table.slack[get_first_pair(pairing)]
        weight *= 0.03 if slack < 0 else min(0.2 + slack * (0.4 / PASS), 1.0)
        pairing >>= 12
    return weight


@compile_inline
def get_pair_chance(pairings: Pairings, forecast: Forecast, index: int, cards: int) -> float:
    """The probability that the card at `index` is paired with one of `cards`."""
    chance, partners = 0.0, pairings.partners[index] & cards
    while partners:
        partner = count_trailing_zeros(partners)
        chance += forecast.chance[min(index, partner), max(index, partner)]
        partners ^= get_lowest_bit(partners)
    return chance


@compile_kernel
def compute_forecast(
    board: Board, position: int, pairings: Pairings, table: Timetable, forecast: Forecast
) -> None:
    rest = position & board.pyramid
    while rest:
        index = count_trailing_zeros(rest)
        rest ^= get_lowest_bit(rest)
        forecast.free[index], partners = table.free[index], pairings.partners[index]
        while partners:
            forecast.chance[index, count_trailing_zeros(partners)] = 0
            partners ^= get_lowest_bit(partners)
    _weight_pairings(board, pairings, table, forecast)
    for _ in range(2):  # the second sweep uses the times of partners higher in the pyramid
        rest = position & board.pyramid
        while rest:
            index = get_bit_length(rest) - 1
            rest ^= get_highest_bit(rest)
            covers = get_covering_cards(board, position, index)
            free = get_uncover_time(forecast.removed, covers, table.now)
            wait, partners = 0.5, pairings.partners[index]
            while partners:
                partner = count_trailing_zeros(partners)
                partners ^= get_lowest_bit(partners)
                in_talon = board.talon >> partner & 1
                time = get_next_time(table, partner, free) if in_talon else forecast.free[partner]
                chance = forecast.chance[min(index, partner), max(index, partner)]
                wait += chance * max(time - free, 0)
            forecast.free[index], forecast.removed[index] = free, free + int(wait)


@compile_inline
def _weight_pairings(
    board: Board, pairings: Pairings, table: Timetable, forecast: Forecast
) -> None:
    for family in get_families(board):
        total = 0.0
        for slot in range(pairings.counts[family]):
            forecast.weights[slot] = _compute_weight(table, pairings.items[family, slot])
            total += forecast.weights[slot]
        forecast.weight_sums[family] = total
        for slot in range(pairings.counts[family]):
            pairing = pairings.items[family, slot]
            while pairing:
                forecast.chance[get_first_pair(pairing)] += forecast.weights[slot] / total
                pairing >>= 12
