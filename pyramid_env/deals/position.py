"""A game in progress: whether its piles are reachable, and a deal that leads to them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pyramid_env.board import COVERING, COVERS
from pyramid_env.cards import DECK, SUITS, UNSEEN, Card
from pyramid_env.core import make_position
from pyramid_env.deals.tokenizer import GAP
from pyramid_env.rules import Rules
from pyramid_env.support.bits import list_set_bits
from pyramid_env.support.errors import PyramidError


class ParsedGame(NamedTuple):
    """A deal or a position that was read from text.

    Attributes:
        cards: the whole deck in deal order. Removed and unseen cards get arbitrary indices.
        seed: the seed that dealt it, if the text gave one.
        position: None for a deal.
        unknown: the bitmask of the cards that were written as `??`.
        location: its line numbers, as an error states them.
    """

    cards: tuple[Card, ...]
    seed: int | None = None
    position: int | None = None
    unknown: int = 0
    location: str = ""


class Piles(NamedTuple):
    """A position as written, with no card twice."""

    pyramid: list[Card]
    waste: list[Card]
    stock: list[Card]
    removed: list[Card]
    pass_number: int


def build_position(piles: Piles, rules: Rules) -> ParsedGame:
    """The position of `piles`. Raises `PyramidError` if no game could reach it."""
    named = assign_suits([*piles.pyramid, *piles.waste, *piles.stock, *piles.removed])
    size, table_size = rules.pyramid_size, len(piles.pyramid + piles.waste + piles.stock)
    removed, unseen = [*named[table_size:]], sorted(set(DECK[: rules.deck_size]) - set(named))
    if not removed and UNSEEN not in named:
        removed, unseen = unseen, []
    error = _get_unseen_error(piles, unseen, rules) or _get_pyramid_error(piles.pyramid)
    if error := error or _get_talon_error(piles, rules) or _get_pair_error(piles, removed, rules):
        raise PyramidError(error)
    # The cards that left the talon go to its front, where they affect nothing.
    slots = [*named[:size], *[GAP] * (rules.deck_size - table_size), *named[size:table_size]]
    substitutes = {GAP: iter(removed), UNSEEN: iter(unseen)}
    cursor = rules.deck_size - len(piles.stock) if piles.waste else 0
    recycle_count = piles.pass_number - 1 if rules.passes else min(piles.pass_number - 1, 1)
    remaining = (1 << rules.deck_size) - 1 - _get_marker_mask(GAP, slots)
    return ParsedGame(
        tuple(next(substitutes[card]) if card in substitutes else card for card in slots),
        position=make_position(remaining, cursor, recycle_count),
        unknown=_get_marker_mask(UNSEEN, slots),
    )


def validate_deck(cards: list[Card], rules: Rules, is_partial: bool, lines: Sequence[Any]) -> None:
    """Raise unless `cards` are a deck or, if `is_partial`, part of one. `lines` locate a card."""
    deck, cards = DECK[: rules.deck_size], [card for card in cards if card.rank]
    if (size := len(cards)) == len(deck) and set(cards).issuperset(deck):
        return

    def format_lines(card: Card) -> str:
        numbers = [line.number for line in lines if card in line.cards]
        return f" (line{'s' * (len(numbers) > 1)} {join_items(numbers)})" * (len(lines) > 1)

    bare = [card for card in cards if not card.suit]
    if 0 < len(bare) < size:
        card = bare[0] if 2 * len(bare) < size else next(card for card in cards if card.suit)
        raise PyramidError(
            f"{card}{format_lines(card)} has {'a' if card.suit else 'no'} suit, unlike most of the "
            f'{size} cards: give every card its suit, or none (for a seed, write "seed 7")'
        )
    actual, expected = Counter(cards), Counter(Card(c.rank, "") if bare else c for c in deck)
    extra, missing = actual - expected, [] if is_partial else [*(expected - actual).elements()]
    repeated = [f"{c} {actual[c]} times{format_lines(c)}" for c in extra if c in expected]
    foreign, top_rank = [c for c in extra if c not in expected], max(actual, default=GAP).rank
    causes = {
        f"the deck has {size} cards, and {rules} is played with {len(deck)}": not is_partial,
        f"it has {join_items(repeated).replace('2 times', 'twice')}": repeated,
        f"a deck for target={rules.target} has no {join_items(foreign)}": foreign,
        f"it lacks {join_items(missing)}": missing,
        "give each deal its own line": size >= 2 * len(deck),
        f"these cards fit target={top_rank}": top_rank != rules.target and size == 4 * top_rank,
        "for a pyramid whose stock is unseen, use pyramid advise": size == rules.pyramid_size,
        'if these are seeds, give each its own line, as "seed 7"': bare and size < 10,
    }
    if extra or missing:
        raise PyramidError("; ".join(cause for cause, applies in causes.items() if applies))


def assign_suits(cards: Iterable[Card]) -> tuple[Card, ...]:
    """Give each rank's cards that have no suit clubs, diamonds, hearts and spades in turn."""
    suits: dict[int, Any] = defaultdict(SUITS.__iter__)
    return tuple([card if card.suit else Card(card.rank, next(suits[card.rank])) for card in cards])


def join_items(items: Sequence[object], max_count: int = 12) -> str:
    overflow = f" and {len(items) - max_count} more" * (len(items) > max_count)
    return ", ".join(map(str, items[:max_count])) + overflow


def _get_marker_mask(marker: Card, cards: list[Card]) -> int:
    return sum(1 << index for index, card in enumerate(cards) if card == marker)


def _get_unseen_error(piles: Piles, unseen: list[Card], rules: Rules) -> str:
    marker_count = piles.stock.count(UNSEEN)
    if UNSEEN in [*piles.pyramid, *piles.waste, *piles.removed]:
        return "?? stands for an unseen card, and only the stock has those: name every other card"
    if rules.stock_playable and piles.stock[:1] == [UNSEEN] and marker_count != rules.stock_size:
        return f"under {rules} the stock's top card is face up: name it, not ??"
    if marker_count and piles.pass_number > 1:
        return f"by pass {piles.pass_number} every card has been seen: name the cards typed as ??"
    if len(unseen) == marker_count:
        return ""
    if not marker_count:
        return f"it lacks {join_items(unseen)}: they are in no pile, and not under Removed:"
    if not piles.removed and len(unseen) > marker_count:
        return (
            f"{len(unseen)} cards are not named, and only {marker_count} are ??: "
            "add a line Removed: with the removed cards"
        )
    return (
        f"the stock has {marker_count} ??, but {len(unseen)} cards are not named: "
        f"{join_items(unseen)}"
    )


def _get_pyramid_error(pyramid: list[Card]) -> str:
    gaps = _get_marker_mask(GAP, pyramid)
    remaining = (1 << len(pyramid)) - 1 - gaps
    covering = {
        pyramid[index]
        for gap in list_set_bits(gaps)
        for index in list_set_bits(int(COVERS[gap]) & remaining)
    }
    if covering:
        return (
            f"a covered card can't be removed, yet {join_items(sorted(covering))} would cover a --"
        )
    return ""


def _get_talon_error(piles: Piles, rules: Rules) -> str:
    waste_size, stock_size = len(piles.waste), len(piles.stock)
    if not 1 <= piles.pass_number <= (rules.passes or piles.pass_number or 1):
        return f"there is no pass {piles.pass_number} under {rules}"
    if waste_size + stock_size > rules.stock_size:
        return (
            f"the waste and the stock hold {waste_size + stock_size} cards, and only "
            f"{rules.stock_size} were dealt to them: {join_items(piles.waste + piles.stock)}"
        )
    drawn_count, min_draw_count = rules.stock_size - stock_size, -(-waste_size // rules.draw)
    is_exact = piles.pass_number == 1 and not rules.stock_playable  # only draws shrink the stock
    if stock_size and (
        min_draw_count * rules.draw > drawn_count or (is_exact and drawn_count % rules.draw)
    ):
        return (
            f"under {rules} a draw turns {rules.draw} cards, which can't leave {stock_size} in the "
            f"stock and {waste_size} in the waste in pass {piles.pass_number}"
        )
    return ""


def _get_pair_error(piles: Piles, removed: list[Card], rules: Rules) -> str:
    target, counts = rules.target, Counter(card.rank for card in removed)
    unpaired_ranks = {rank for rank in range(1, target) if counts[rank] != counts[target - rank]}
    if target % 2 == 0 and counts[target // 2] % 2:
        unpaired_ranks.add(target // 2)
    if unpaired := sorted(card for card in removed if card.rank in unpaired_ranks):
        return (
            f"the removed cards must make pairs of {target}, and these don't: "
            f"{join_items(unpaired)}. Is a card missing from the table, or mistyped?"
        )
    gaps, pair_count = _get_marker_mask(GAP, piles.pyramid), (len(removed) - counts[target]) // 2
    if pair_count > gaps.bit_count() and not rules.stock_playable:
        return (
            f"under {rules} each pair takes a pyramid card, but the pyramid lacks "
            f"{gaps.bit_count()} and {pair_count} pairs were removed: {join_items(removed)}"
        )
    is_triangle = gaps and gaps & gaps - 1 & ~int(COVERING[list_set_bits(gaps)[0]]) == 0
    if is_triangle and len(removed) == 2 * pair_count == gaps.bit_count() and not rules.overlap:
        return (
            "the topmost removed card lay under all the others, so none of them can have been "
            f"its partner: {join_items(removed)}"
        )
    return ""
