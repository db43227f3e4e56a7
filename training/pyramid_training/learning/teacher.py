"""The solver as a teacher: a layer on a vector environment that labels each action."""

from typing import Any

import gymnasium as gym
import numpy as np

from pyramid_env.board import DRAW
from pyramid_env.core import UNLIMITED

_UNGUIDED_PERIOD = 8  # one game in this many is played as dealt, for the probability of winning
# Lost deals are replaced until this fraction of the games is left, or for this many rounds.
_MAX_LOST_FRACTION, _MAX_REDEAL_ROUNDS = 0.02, 30
# With unlimited passes a draw never loses, so a draw past a winning removal gets a lower label.
_IDLE_DRAW_LABEL = 0.5
_EASY_VALUE, _SKIP_PROBABILITY = 0.985, 0.35


class Teacher(gym.vector.VectorWrapper):
    """Adds `infos["labels"]` at each reset. The trainer resets, with a mask, after every step.

    The labels are float32 (games, 46): 1 for an action that keeps the game winnable, else 0.

    Attributes:
        is_guided: bool (games,). A guided game gets winnable deals, and ends at a losing action.
    """

    def __init__(self, envs: gym.vector.VectorEnv, effort: int, guides_games: bool) -> None:
        super().__init__(envs)
        self._effort = effort
        self.is_guided = (np.arange(self.num_envs) % _UNGUIDED_PERIOD > 0) & guides_games

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        label_games: Any = self.unwrapped.winning_actions  # type: ignore[attr-defined]
        self._winning = label_games(self._effort)
        is_lost = self.is_guided & (options or {}).get("reset_mask", True)
        for _ in range(_MAX_REDEAL_ROUNDS):
            is_lost[is_lost] = ~self._winning[is_lost].any(axis=1)
            if is_lost.sum() <= _MAX_LOST_FRACTION * self.num_envs:
                break
            observations, infos = self.env.reset(options={"reset_mask": is_lost})
            self._winning[is_lost] = label_games(self._effort, is_lost)
        labels = self._winning.astype(np.float32)
        is_cycling = (observations["recycles"][:, 0] == UNLIMITED) & ~observations["unseen"].any(1)
        is_cycling[is_cycling] = self._winning[is_cycling, :DRAW].any(axis=1)
        labels[is_cycling, DRAW] *= _IDLE_DRAW_LABEL
        return observations, infos | {"labels": labels}

    def step(self, actions: Any) -> Any:
        is_losing = self.is_guided & ~self._winning[np.arange(self.num_envs), actions]
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return observations, rewards, terminated | is_losing, truncated, infos

    def select_easy_games(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """bool (games,): the guided games to leave now, because little is left to learn in them.

        The choice depends on the observation alone, so the critic's value is a fair return.
        """
        return (
            self.is_guided & (values > _EASY_VALUE) & (rng.random(len(values)) < _SKIP_PROBABILITY)
        )
