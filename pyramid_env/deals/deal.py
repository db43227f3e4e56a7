"""A deal: the deck in the order that it is laid out."""

from dataclasses import dataclass, field

import numpy as np

from pyramid_env.board import Board, create_board
from pyramid_env.cards import DECK, Card
from pyramid_env.deals.grammar import parse_game
from pyramid_env.deals.numbered import create_seeded_deck
from pyramid_env.deals.position import ParsedGame
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value

_DECKS_BY_SIZE = {size: frozenset(DECK[:size]) for size in (40, 44, 48, 52)}


@dataclass(frozen=True)
class Deal:
    """The pyramid from the apex down, each row from the left, then the stock from its top.

    Attributes:
        cards: the whole deck in that order.
        seed: the seed that dealt it, if one did. Deals are equal when their cards are.
    """

    cards: tuple[Card, ...]
    seed: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        try:
            cards = tuple(self.cards)
            is_complete = frozenset(cards) == _DECKS_BY_SIZE.get(len(cards))
        except TypeError:
            is_complete = False
        if not is_complete or set(map(type, cards)) != {Card}:
            raise PyramidError(
                f"cards must hold each Card of a deck once, not {format_value(self.cards)}: "
                "for text, use Deal.parse"
            )
        object.__setattr__(self, "cards", cards)

    @classmethod
    def from_seed(cls, seed: int, rules: Rules | str = "classic") -> Deal:
        """An unbiased shuffle that depends only on `seed` (0 to 2**63 - 1) and the deck's size."""
        return cls(create_seeded_deck(seed, Rules.parse(rules)), int(seed))

    @classmethod
    def parse(cls, text: str, rules: Rules | str = "classic") -> Deal:
        """Read one deal, such as `6d 5h Ah Jd ... Ts`, in any documented form, or `pysol:N`."""
        return build_deal(parse_game(text, Rules.parse(rules)))

    @classmethod
    def resolve(cls, deal: DealLike, rules: Rules | str = "classic") -> Deal:
        """The deal that a seed, a text or a `Deal` stands for, checked against `rules`."""
        rules = Rules.parse(rules)
        if isinstance(deal, str):
            return cls.parse(deal, rules)
        if isinstance(deal, int | np.integer):
            return cls.from_seed(deal, rules)
        if not isinstance(deal, Deal):
            raise PyramidError(f"deal must be a seed, a Deal or its text, not {format_value(deal)}")
        if len(deal.cards) != rules.deck_size:
            raise PyramidError(
                f"this deal has {len(deal.cards)} cards, and {rules} is played with "
                f"{rules.deck_size}: use rules with target={len(deal.cards) // 4}"
            )
        return deal

    @property
    def ranks(self) -> list[int]:
        return [card.rank for card in self.cards]

    def board(self, rules: Rules) -> Board:
        """This deal as the record that compiled code takes."""
        return create_board(rules, Deal.resolve(self, rules).ranks)

    def __str__(self) -> str:
        return " ".join(map(str, self.cards))


type DealLike = Deal | int | str


def build_deal(parsed: ParsedGame) -> Deal:
    """The deal of `parsed`. A position is refused, unless it is an opening."""
    if parsed.unknown or parsed.position not in (None, (1 << len(parsed.cards)) - 1):
        cause = "?? stands for an unseen card, which pyramid advise takes, so " * bool(
            parsed.unknown
        )
        raise PyramidError(
            f"{parsed.location}: {cause}this is a position, not a deal: read it with Game.parse"
        )
    return Deal(parsed.cards, parsed.seed)
