"""Seeded random rule sets, moves and decks, for the property tests."""

import random

import numpy as np

from pyramid_env import Deal, Game, Rules


def sample_rules(seed):
    rng = random.Random(seed)
    return Rules(
        passes=rng.choice([None, None, 1, 1, 2, 3, 3, 9]),
        stock_playable=rng.random() < 0.5,
        clear_all=rng.random() < 0.3,
        overlap=rng.random() < 0.5,
        draw=rng.choice([1, 1, 2, 3]),
        target=rng.randint(10, 13),
        rows=rng.randint(2, 7),
    )


def sample_actions(masks, rng, illegal=0.0):
    """For one mask or a batch: an allowed action or, with chance `illegal`, any at all."""
    anything = rng.random((*masks.shape[:-1], 1)) < illegal
    return (rng.random(masks.shape) * (masks | anything)).argmax(-1)


def play_random_game(seed, rules=None):
    """Yield one `Game`, as dealt and after each random move, up to its end."""
    game, rng = Game(seed, rules or sample_rules(seed)), np.random.default_rng(seed)
    yield game
    while not game.over:
        game.play(sample_actions(game.action_mask(), rng))
        yield game


def create_stacked_game(top, rules):
    """A game whose deal starts with the cards in `top`. The rest follow from high to low."""
    deck = sorted(Deal.from_seed(0, rules).cards, reverse=True)
    rest = [str(card) for card in deck if str(card) not in top.split()]
    return Game(" ".join([top, *rest]), rules)
