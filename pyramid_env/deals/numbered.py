"""Decks by number: seeds, and PySolFC's game numbers."""

import random

import numpy as np

from pyramid_env.cards import DECK, Card
from pyramid_env.deals.shuffle import validate_seed, write_shuffled_deck
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, validate_integer

_FIRST_MERSENNE_NUMBER = 32_000  # PySolFC's lower numbers are the deals of Microsoft's FreeCell


def create_seeded_deck(seed: int, rules: Rules) -> tuple[Card, ...]:
    deck = np.empty(rules.deck_size, np.int8)
    write_shuffled_deck(deck, validate_seed(seed))
    return tuple([DECK[code] for code in deck.tolist()])


def create_pysol_deck(number: int, rules: Rules) -> tuple[Card, ...]:
    """The cards of PySolFC's game `number`, in the order that it deals them."""
    state = validate_integer("a PySolFC game number", number, 1, 10**20)
    if rules.deck_size != len(DECK):
        raise PyramidError(f"PySolFC deals 52 cards, and {rules} is played with {rules.deck_size}")
    generator, is_freecell = random.Random(number), number < _FIRST_MERSENNE_NUMBER
    deck = list(DECK) if is_freecell else sorted(DECK, key=lambda card: "cshd".index(card.suit))
    for last in range(len(deck) - 1, 0, -1):
        state = (state * 214013 + 2531011) % 2**31
        other = (state >> 16) % (last + 1) if is_freecell else int(generator.random() * (last + 1))
        deck[last], deck[other] = deck[other], deck[last]
    return tuple(reversed(deck))
