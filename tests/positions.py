"""Games in batches, and games that are the same in all but name."""

import numpy as np

from pyramid_env import Card, Deal, Game


def stack_observations(games, view="memory"):
    """The observations and masks of several games."""
    seen, masks = zip(*(game.as_batch(view) for game in games), strict=True)
    return {key: np.concatenate([one[key] for one in seen]) for key in seen[0]}, np.vstack(masks)


def swap_ranks(game):
    """The same game with each rank swapped for its partner."""
    target = game.rules.target
    cards = [Card(target - card.rank or target, card.suit) for card in game.deal.cards]
    twin = Game(Deal(cards), game.rules)
    for move in game.moves:
        twin.play(move.action)
    return twin
