"""The base class of the CPU and CUDA vector environments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.adapter import METADATA, OptionAttributes
from pyramid_env.envs.batch import MAX_GAMES
from pyramid_env.envs.options import validate_reset_seed
from pyramid_env.observation import make_observation_space
from pyramid_env.support.errors import (
    PyramidError,
    validate_boolean,
    validate_choice,
    validate_integer,
)

type Info = dict[str, Any]


class VectorEnvBase(OptionAttributes, gym.vector.VectorEnv):
    """The spaces and arguments that the CPU and CUDA vector environments share."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    autoreset_mode: AutoresetMode
    copy: bool

    def _set_vector_options(self, num_envs: int, autoreset_mode: Any, copy: bool) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            validate_choice(
                "autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode]
            )
        self._set_read_only(
            autoreset_mode=AutoresetMode(autoreset_mode), copy=validate_boolean("copy", copy)
        )
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = validate_integer("num_envs", num_envs, 1, MAX_GAMES)
        self.single_observation_space = make_observation_space(self.rules)
        self.single_action_space = gym.spaces.Discrete(ACTION_COUNT)

    # Batched spaces take about 400 bytes a game, so they are built on first use.

    @cached_property
    def observation_space(self) -> gym.Space:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> gym.Space:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    def _expand_seed(self, seed: Any) -> tuple[int | None, Sequence[Any] | None]:
        """`reset`'s `seed` if it is one integer, and the seed of each game."""
        if seed is None or _is_batched(seed):
            return None, self._expand_values("seed", seed)
        base_seed = validate_reset_seed(seed)
        return base_seed, range(base_seed, base_seed + self.num_envs)

    def _expand_values(self, name: str, values: Any) -> Any:
        """An argument of `reset` that has one value for each game or for all, as the former."""
        if values is None or not _is_batched(values):
            return values if values is None else [values] * self.num_envs
        if len(values[: self.num_envs + 1]) != self.num_envs:  # `len` of a range may overflow
            raise PyramidError(f"{name} must have one entry for each of the {self.num_envs} games")
        # A pandas Series would be indexed by label.
        return values if isinstance(values, Sequence | np.ndarray) else list(values)


def _is_batched(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0
