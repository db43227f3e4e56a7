"""Playing cards and their text forms."""

import re
from typing import NamedTuple

from pyramid_env.support.errors import PyramidError, format_value

RANKS = "A23456789TJQK"
SUITS = "cdhs"
SUIT_SYMBOLS = "♣♦♥♠"

_CARD = re.compile(r"(10|[1-9atjqk])([cdhs]?)")
# Filled and hollow suit symbols; phones add a variation selector to make them emoji.
PLAIN_SUITS = str.maketrans(SUIT_SYMBOLS + "♧♢♡♤", SUITS * 2, "\ufe0e\ufe0f")


class Card(NamedTuple):
    """A rank from 1 (ace) to 13 (king), and a suit: one of `c`, `d`, `h` and `s`."""

    rank: int
    suit: str

    def __str__(self) -> str:
        """The compact form, as in a deal's text: `Td`."""
        return RANKS[self.rank - 1] + self.suit if self.rank else self.suit

    def __repr__(self) -> str:
        return str(self)

    @property
    def name(self) -> str:
        """The display form: `10♦`."""
        if not self.rank:
            return self.suit
        return format_rank(self.rank) + SUIT_SYMBOLS[SUITS.index(self.suit)]

    @property
    def is_red(self) -> bool:
        return self.suit in "dh"

    @classmethod
    def parse(cls, text: str) -> Card:
        """Read a card such as `Td`, `10♦` or `d10`."""
        card = parse_card(text.strip()) if isinstance(text, str) else None
        if card is None or not card.suit:
            raise PyramidError(
                f"{format_value(text)} is not a card: write a rank and a suit, as in Td"
            )
        return card


DECK = tuple(Card(rank, suit) for rank in range(1, 14) for suit in SUITS)
UNSEEN = Card(0, "??")  # the placeholder for a card that was written as ?? and is not yet named


def format_rank(rank: int) -> str:
    return "10" if rank == 10 else RANKS[rank - 1]


def parse_card(word: str) -> Card | None:
    """The card that `word` spells, or None. A rank alone gives a card whose suit is empty."""
    match = _CARD.fullmatch(word.lower().translate(PLAIN_SUITS))
    if match is None:
        return None
    rank, suit = match.groups()
    return Card(int(rank) if rank.isdigit() else RANKS.index(rank.upper()) + 1, suit)
