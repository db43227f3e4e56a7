"""Training on several rule sets: dividing the games among them, and sampling random rules."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np

from pyramid_env.board import create_boards
from pyramid_env.rules import Rules
from pyramid_training.learning.settings import RANDOM_RULES, Settings

# Each option is sampled from its list. `rows` and `target` would change the observation space.
_RANDOM_OPTIONS: dict[str, list[Any]] = {
    "passes": [1, 2, 2, 3, 3, 4, None, None],
    "stock_playable": [False, True],
    "clear_all": [False, False, True],
    "overlap": [False, False, True],
    "draw": [1, 1, 1, 2, 3],
}


def divide_games(settings: Settings) -> list[list[Rules | None]]:
    """Each game's rules, or None for random ones, in one list for each observation space."""
    mixture = settings.rules_mixture or {str(settings.rules): 1.0}
    # Each entry gets one game, and its share of the others.
    shares = np.cumsum([0, *mixture.values()]) / sum(mixture.values())
    counts = np.diff(np.rint(shares * (settings.envs - len(mixture))).astype(int)) + 1
    groups: dict[tuple[int, int], list[Rules | None]] = defaultdict(list)
    for name, count in zip(mixture, counts, strict=True):
        rules = None if name == RANDOM_RULES else Rules.parse(name)
        groups[(rules or settings.rules).rows, (rules or settings.rules).target] += [rules] * count
    return list(groups.values())


class MixedRules(gym.vector.VectorWrapper):
    """Gives each game its entry of `game_rules`. For None, a variant of `base` at each deal."""

    def __init__(
        self, envs: Any, game_rules: list[Rules | None], base: Rules, rng: np.random.Generator
    ) -> None:
        super().__init__(envs)
        variants = [
            replace(base, **dict(zip(_RANDOM_OPTIONS, values, strict=True)))
            for values in product(*_RANDOM_OPTIONS.values())
        ]
        self._rng, self._variant_count = rng, len(variants)
        self._is_random = np.array([rules is None for rules in game_rules])
        self._rules = np.array([*variants, *(rules or base for rules in game_rules)], object)
        self._boards = np.concatenate([create_boards(rules, 1) for rules in self._rules])
        self._indices = len(variants) + np.arange(len(game_rules))

    @property
    def boards(self) -> np.ndarray:
        """(games,) of `BOARD`, with each game's current rules and no cards."""
        return self._boards.take(self._indices)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        options = options or {}
        games = np.flatnonzero(self._is_random & options.get("reset_mask", True))
        self._indices[games] = self._rng.integers(self._variant_count, size=len(games))
        if len(games) or "reset_mask" not in options:  # otherwise the games keep their rules
            options = options | {"rules": self._rules[self._indices]}
        return self.env.reset(seed=seed, options=options)
