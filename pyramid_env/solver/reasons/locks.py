"""Minimal sets of cards that lose a game in every order of the stock."""

from typing import NamedTuple

import numpy as np

from pyramid_env.board import Board
from pyramid_env.core import CARDS_MASK, get_initial_position
from pyramid_env.deals.shuffle import deal_seed
from pyramid_env.solver.bounds.matching import (
    can_match_all,
    find_hall_violator,
    get_possible_partners,
)
from pyramid_env.solver.search.depth_first import Search, can_win_order_free
from pyramid_env.support.bits import count_set_bits, list_set_bits
from pyramid_env.support.jit import compile_kernel


class Lock(NamedTuple):
    """A violation of Hall's condition: cards of one rank with too few partners, as bitmasks."""

    needy: int
    possible_partners: int  # the partners that any of them could pair with
    blocked_partners: int  # the other partners: each covers or is covered by every needy card


def find_smallest_lock(board: Board, position: int) -> Lock:
    """The violation of Hall's condition that involves the fewest cards. One must exist."""
    locks = []
    for rank in range(1, board["target"]):
        if needy := find_hall_violator(board, position, rank, board["goal"]):
            possible = 0
            for index in list_set_bits(needy):
                possible |= get_possible_partners(board, position, index)
            others = position & int(board["of_rank"][board["target"] - rank]) & ~needy
            locks.append(Lock(needy, possible, others & ~possible))
    return min(
        locks,
        key=lambda lock: ((lock.needy | lock.blocked_partners).bit_count(), lock.needy.bit_count()),
    )


@compile_kernel
def filter_unlocked_seeds(board: Board, seeds: np.ndarray) -> int:
    """Move the int64 `seeds` that meet Hall's condition to the front, and return their count."""
    count = 0
    for index in range(len(seeds)):
        deal_seed(board, seeds[index])
        seeds[count] = seeds[index]
        count += can_match_all(board, get_initial_position(board))
    return count


@compile_kernel
def find_surplus_rank(board: Board, position: int) -> int:
    """A rank whose talon cards must all be removed but outnumber their pyramid partners; else 0.

    With the stock face down only one talon card is playable at a time, so no two of them can pair.
    """
    for rank in range(1, board.target if board.clear_all and not board.stock_playable else 0):
        needy = position & board.talon & board.of_rank[rank]
        partners = position & board.pyramid & board.of_rank[board.target - rank]
        if count_set_bits(needy) > count_set_bits(partners):
            return rank
    return 0


def find_minimal_deadlock(search: Search, board: Board, position: int) -> int:
    """Pyramid cards that cannot all be removed even if no other card blocks, minimized greedily.

    It is 0 if the pyramid can be cleared and only the talon cannot.
    """

    def is_deadlocked(cards: int) -> bool:
        relaxed = _relax_board(board, position, cards)
        return relaxed is not None and not can_win_order_free(search, *relaxed)

    of_rank, target = board["of_rank"].tolist(), int(board["target"])
    deadlock = position & int(board["pyramid"]) & ~of_rank[target]
    if not is_deadlocked(deadlock):
        return 0
    rank_pairs = [of_rank[rank] | of_rank[target - rank] for rank in range(1, target // 2 + 1)]
    for cards in [*rank_pairs, *(1 << index for index in reversed(list_set_bits(deadlock)))]:
        if deadlock & cards and is_deadlocked(deadlock & ~cards):
            deadlock &= ~cards
    return deadlock


def list_scarce_partners(board: Board, position: int, deadlock: int) -> dict[int, int]:
    """By card index in `deadlock`, its possible partners, for the rarer rank of each pair."""
    of_rank, target = board["of_rank"].tolist(), int(board["target"])
    indices = []
    for rank in range(1, target // 2 + 1):
        sides = deadlock & of_rank[rank], deadlock & of_rank[target - rank]
        indices += list_set_bits(min(sides, key=int.bit_count))
    return {index: get_possible_partners(board, position, index) for index in indices}


def _relax_board(board: Board, position: int, cards: int) -> tuple[Board, int] | None:
    """A relaxation in which only `cards` need partners; None if it has more than 52 cards.

    Every other pyramid card becomes a king, and a copy of it is added to the talon. Any real win is
    valid there, with the copy substituted for the card.
    """
    ranks, target = board["ranks"].tolist(), int(board["target"])
    pyramid = list_set_bits(int(board["pyramid"]))
    relevant_ranks = {ranks[index] for index in list_set_bits(cards)}
    others = [ranks[index] for index in list_set_bits(position & CARDS_MASK & ~cards)]
    layout = [ranks[index] if cards >> index & 1 else target for index in pyramid]
    layout += [rank for rank in others if rank in relevant_ranks or target - rank in relevant_ranks]
    if len(layout) > CARDS_MASK.bit_length():
        return None
    relaxed = np.array([board])[0]
    relaxed["ranks"] = layout + [0] * (len(ranks) - len(layout))
    relaxed["of_rank"] = 0
    np.add.at(relaxed["of_rank"], layout, 1 << np.arange(len(layout)))
    relaxed["talon"] = (1 << len(layout)) - (1 << len(pyramid))
    relaxed["goal"], relaxed["clear_all"] = board["pyramid"], False
    return relaxed, position & int(board["pyramid"]) | int(relaxed["talon"])
