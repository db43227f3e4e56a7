"""Explain why a game is lost. Each cause is a relaxation that is also lost, and so a proof."""

import math
import time
from dataclasses import dataclass

import numpy as np

from pyramid_env.board import Board
from pyramid_env.cards import Card
from pyramid_env.core import CARDS_MASK, get_cursor, get_recycle_count, make_position
from pyramid_env.deals.deal import DealLike
from pyramid_env.game import Game
from pyramid_env.rules import Rules
from pyramid_env.solver.bounds.matching import can_match_all
from pyramid_env.solver.reasons.locks import (
    find_minimal_deadlock,
    find_smallest_lock,
    find_surplus_rank,
    list_scarce_partners,
)
from pyramid_env.solver.reasons.messages import (
    STOCK_TEXT,
    UNDECIDED_TEXT,
    describe_deadlock,
    describe_lock,
    describe_pass_limit,
    describe_surplus,
    list_cards,
)
from pyramid_env.solver.search.depth_first import LOST, UNKNOWN, WON, can_win_order_free
from pyramid_env.solver.search.searcher import get_thread_searcher, validate_time_limit
from pyramid_env.solver.solution import resolve_game

# A loss is attributed to the first of these that holds.
CAUSES = {
    "locked": "a card's partners lie under it or on top of it",
    "surplus": "stock cards outnumber their partners in the pyramid",
    "order": "the pairs can't be ordered, whatever the stock does",
    "stock": "the draws never bring the cards up in a useful order",
    "passes": "the passes run out",
    "undecided": "the time limit came before the cause was found",
}
MAX_PASSES = 9


@dataclass(frozen=True)
class Explanation:
    """Why a game cannot be won. `str()` gives the text for a player.

    Attributes:
        cause: a key of `CAUSES`.
        cards: the cards that lock each other. Under `locked` it is the smallest such set. Under
            `order` no card can be dropped from it, and it is empty in the rare `clear_all`
            position whose pyramid can be cleared, but not together with the stock.
        needy: those of `cards` that have too few partners. The rest are the partners.
        passes_needed: under `passes`, the lowest pass limit that would win; None if above nine.
    """

    cause: str
    text: str
    cards: tuple[Card, ...] = ()
    needy: tuple[Card, ...] = ()
    passes_needed: int | None = None

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Explanation: {self.text}>"


def explain(deal_or_game: DealLike | Game, rules: Rules | str | None = None) -> Explanation | None:
    """Why a deal, or a game from its current position, cannot be won; None if it can."""
    game = resolve_game(deal_or_game, rules)
    lost = get_thread_searcher().get_verdict(game.board, game.position) == LOST
    return explain_loss(game) if lost else None


def explain_loss(game: Game, time_limit: float | None = None) -> Explanation:
    """The explanation for a `game` that is known to be lost."""
    board, position = game.board, game.position
    deadline = time.monotonic() + validate_time_limit(time_limit)
    match cause := find_loss_cause(board, position, deadline):
        case "locked":
            lock = find_smallest_lock(board, position)
            needy = list_cards(game, lock.needy)
            cards = needy + list_cards(game, lock.blocked_partners)
            return Explanation(cause, describe_lock(game, lock), cards, needy)
        case "surplus":
            rank = find_surplus_rank(board, position)
            needy = tuple(card for card in game.waste + game.stock if card.rank == rank)
            pyramid = list_cards(game, position & int(board["pyramid"]))
            partners = tuple(card for card in pyramid if card.rank + rank == game.rules.target)
            text = describe_surplus(game, needy, partners)
            return Explanation(cause, text, needy + partners, needy)
        case "order":
            mask = find_minimal_deadlock(get_thread_searcher().search, board, position)
            deadlock = list_cards(game, mask)
            choices = {
                game.deal.cards[index]: list_cards(game, partners)
                for index, partners in list_scarce_partners(board, position, mask).items()
            }
            return Explanation(
                cause, describe_deadlock(deadlock, choices), deadlock, tuple(choices)
            )
        case "passes":
            allowed = int(board["passes"])
            needed, losing_limit = _find_min_passes(board, position, deadline)
            text = describe_pass_limit(allowed, needed, losing_limit)
            return Explanation(cause, text, passes_needed=needed)
    return Explanation(cause, STOCK_TEXT if cause == "stock" else UNDECIDED_TEXT)


def find_loss_cause(board: Board, position: int, deadline: float = math.inf) -> str:
    """The first of `CAUSES` that holds for a position that is known to be lost."""
    if not can_match_all(board, position):
        return "locked"
    if find_surplus_rank(board, position):
        return "surplus"
    if not can_win_order_free(get_thread_searcher().search, board, position):
        return "order"
    verdict = _decide_with_passes(0, board, position, deadline) if board["passes"] else LOST
    return {LOST: "stock", WON: "passes", UNKNOWN: "undecided"}[verdict]


def _find_min_passes(board: Board, position: int, deadline: float) -> tuple[int | None, int]:
    """The lowest winning pass limit, or None if none was found, and the highest losing one."""
    for passes in range(board["passes"] + 1, MAX_PASSES + 1):
        if (verdict := _decide_with_passes(passes, board, position, deadline)) != LOST:
            return passes if verdict == WON else None, passes - 1
    return None, MAX_PASSES


def _decide_with_passes(passes: int, board: Board, position: int, deadline: float) -> int:
    """The verdict with `board.passes` replaced by `passes`; 0 is unlimited."""
    modified = np.array([board])[0]
    modified["passes"] = passes
    if not passes:
        recycle_count = min(get_recycle_count(position), 1)
        position = make_position(position & CARDS_MASK, get_cursor(position), recycle_count)
    return get_thread_searcher().get_verdict(modified, position, deadline)
