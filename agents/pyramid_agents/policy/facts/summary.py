"""Summarize a position as `SummaryFacts`. `names.py` describes each field."""

import math
from typing import Protocol

from pyramid_agents.policy.facts.forecast import Forecast, compute_forecast, get_pair_chance
from pyramid_agents.policy.facts.names import SummaryFacts, TimeFacts
from pyramid_agents.policy.facts.pairings import Pairings, get_families, get_first_pair
from pyramid_agents.policy.facts.timetable import (
    NEVER,
    PASS,
    Timetable,
    compute_cautious_times,
    compute_hopeful_times,
)
from pyramid_env.board import Board
from pyramid_env.core import get_free_cards, get_waste_top
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_lowest_bit
from pyramid_env.support.jit import compile_inline, compile_kernel
from pyramid_env.support.records import Record, make_dtype


class Workspace(Record, Protocol):
    pairings: Pairings
    table: Timetable
    forecast: Forecast


WORKSPACE = make_dtype(Workspace)  # one per thread


@compile_inline
def convert_to_passes(time: int) -> float:
    return min(max(time, -PASS), 4 * PASS) / PASS


@compile_kernel
def write_summary(
    board: Board, position: int, hidden: int, work: Workspace, out: SummaryFacts
) -> None:
    """Fill the zeroed `out`. `work.pairings` must hold the pairings of `position`."""
    _write_order_facts(board, position, work, out)
    compute_cautious_times(board, position, hidden, work.pairings, work.table)
    _write_time_facts(board, position, hidden, work, out.cautious)
    compute_hopeful_times(board, position, hidden, work.pairings, work.table)
    _write_time_facts(board, position, hidden, work, out.hopeful)


@compile_inline
def _write_order_facts(board: Board, position: int, work: Workspace, out: SummaryFacts) -> None:
    pairings, count = work.pairings, 1.0
    for family in get_families(board):
        fewest_draws = 4
        for slot in range(pairings.counts[family]):
            pairing, draws = pairings.items[family, slot], 0
            while pairing:
                draws += board.talon >> get_first_pair(pairing)[1] & 1
                pairing >>= 12
            fewest_draws = min(fewest_draws, draws)
        count *= pairings.counts[family]
        out.draws_needed += fewest_draws / 6
    out.hopeless, out.pairings = count == 0, math.log(count + 0.01) / 6
    cards = position & board.pyramid
    out.pyramid_cards = count_set_bits(cards) / 14
    out.talon_cards = count_set_bits(position & board.talon) / 12
    out.free_cards = count_set_bits(get_free_cards(board, position)) / 4
    while cards:
        out.waiting += count_set_bits(pairings.before[count_trailing_zeros(cards)]) / 100
        cards ^= get_lowest_bit(cards)


@compile_kernel
def _write_time_facts(
    board: Board, position: int, hidden: int, work: Workspace, out: TimeFacts
) -> None:
    compute_forecast(board, position, work.pairings, work.table, work.forecast)
    _write_family_facts(board, work, out)
    _write_card_facts(board, position, work, out)
    # After a hypothetical draw, the top card could be any of the unseen cards.
    top = get_waste_top(board, position)
    tops = rest = hidden if top & hidden else top
    while rest:
        _write_top_facts(get_lowest_bit(rest), 1 / count_set_bits(tops), work, out)
        rest ^= get_lowest_bit(rest)


@compile_inline
def _write_family_facts(board: Board, work: Workspace, out: TimeFacts) -> None:
    timely_count = easy_count = 1.0
    min_weight, min_slack = 24.0, NEVER
    for family in get_families(board):
        timely, margin = 0, -NEVER
        for slot in range(work.pairings.counts[family]):
            timely += work.table.margin[family, slot] >= 0
            margin = max(margin, work.table.margin[family, slot])
        easy = work.forecast.weight_sums[family] + 0.01
        timely_count, easy_count = timely_count * (timely + 0.1), easy_count * easy
        min_weight, min_slack = min(min_weight, easy), min(min_slack, margin)
        out.margin += convert_to_passes(margin) / 6
        out.tight_families += (timely == 1) / 3
    out.late, out.least_margin = min_slack < 0, convert_to_passes(min_slack)
    out.timely_pairings, out.easy_pairings = math.log(timely_count) / 8, math.log(easy_count) / 8
    out.scarcest_family = math.log(min_weight) / 2


@compile_inline
def _write_card_facts(board: Board, position: int, work: Workspace, out: TimeFacts) -> None:
    table, likely = work.table, work.forecast.removed
    cards, free = position & board.pyramid, get_free_cards(board, position)
    out.apex_margin = convert_to_passes(table.end - (table.removed[0] if cards else table.now))
    out.likely_apex_margin = convert_to_passes(table.end - (likely[0] if cards else table.now))
    while cards:
        index = count_trailing_zeros(cards)
        cards ^= get_lowest_bit(cards)
        removed, due, partners = table.removed[index], table.due[index], table.partners[index]
        out.earliest_waits += convert_to_passes(removed - table.now) / 14
        out.likely_waits += convert_to_passes(likely[index] - table.now) / 14
        out.deadlines += convert_to_passes(table.end - due) / 14
        out.lateness += min(max(likely[index] - due + PASS // 2, 0), 2 * PASS) / PASS / 14
        out.ready_now += (removed == table.now) / 4
        out.ready_this_pass += (removed < PASS) / 14
        out.ready_next_pass += (removed < 2 * PASS) / 14
        out.urgent += (due - removed < PASS // 2) / 14
        out.one_partner += (count_set_bits(partners) == 1) / 6
        out.pyramid_partners_only += (partners != 0 and partners & board.talon == 0) / 6
        out.free_slack += convert_to_passes(due - removed) / 6 if free >> index & 1 else 0


@compile_inline
def _write_top_facts(top: int, likelihood: float, work: Workspace, out: TimeFacts) -> None:
    pairings, table, nearness = work.pairings, work.table, 0.0
    partners = pairings.partners[count_trailing_zeros(top)]
    while partners:
        index = count_trailing_zeros(partners)
        partners ^= get_lowest_bit(partners)
        chance = likelihood * get_pair_chance(pairings, work.forecast, index, top)
        out.top_wanted += chance
        if table.free[index] == table.now:
            out.top_wanted_now += chance
            nearness = max(nearness, 2 / (2 + count_set_bits(pairings.before[index])))
            wait = min(work.forecast.removed[index] - table.now + 4, PASS)
            out.top_saving += chance * wait / PASS
    out.top_nearness += likelihood * nearness
