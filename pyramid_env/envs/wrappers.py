"""Wrappers for libraries that want observations or infos in another format."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.single import PyramidEnv
from pyramid_env.support.errors import PyramidError


class MaskInObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Adds the action mask, int8 of shape (46,), to the observation, under `key`.

    With `nest`, the other entries move under that key. RLlib expects `nest="observations"`, and
    Tianshou `nest="obs", key="mask"`.
    """

    def __init__(self, env: gym.Env, nest: str | None = None, key: str = "action_mask") -> None:
        gym.utils.RecordConstructorArgs.__init__(self, nest=nest, key=key)
        gym.ObservationWrapper.__init__(self, env)
        self._keys = nest, key
        self.observation_space = _add_mask_space(env.observation_space, nest, key)

    def observation(self, observation: Any) -> dict[str, Any]:
        return _add_mask(observation, _get_mask(self.env), *self._keys)


class FlatObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """The observation as one float32 vector: each entry one-hot, in Gymnasium's order."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self._flatten = Flattener(env.observation_space)
        self.observation_space = self._flatten.space

    def observation(self, observation: Any) -> np.ndarray:
        return self._flatten(observation)


class FlatPyramidEnv(PyramidEnv):
    """`FlatObservation` as a subclass, since d3rlpy unwraps the environment of a dataset.

    Flat datasets store this class's import path.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._flatten = Flattener(self.observation_space)
        self.observation_space = self._flatten.space

    def reset(self, **arguments: Any) -> Any:
        observation, info = super().reset(**arguments)
        return self._flatten(observation), info

    def step(self, action: Any) -> Any:
        observation, *results = super().step(action)
        return self._flatten(observation), *results


class _VectorWrapper(gym.vector.VectorObservationWrapper):
    """An observation wrapper that also supports `SameStep`, by converting `final_obs`."""

    def __init__(self, env: VectorEnv, single_space: gym.Space) -> None:
        gym.vector.VectorWrapper.__init__(self, env)  # the direct base class refuses `SameStep`
        self.autoreset_mode = env.metadata["autoreset_mode"]  # TorchRL reads this attribute
        self.single_observation_space = single_space
        self.observation_space = batch_space(single_space, self.num_envs)

    def step(self, actions: Any) -> Any:
        *results, infos = super().step(actions)
        if "final_obs" in infos:
            final_obs = infos["final_obs"].copy()
            for index in np.flatnonzero(infos["_final_obs"]):
                mask = infos["final_info"]["action_mask"][index]
                final_obs[index] = self._convert_final_observation(final_obs[index], mask)
            infos = infos | {"final_obs": final_obs}
        return *results, infos

    def _convert_final_observation(self, observation: Any, mask: np.ndarray) -> Any:
        return self.observations(observation)


class VectorMaskInObservation(_VectorWrapper):
    """`MaskInObservation` for the native vector environment."""

    def __init__(self, env: VectorEnv, nest: str | None = None, key: str = "action_mask") -> None:
        super().__init__(env, _add_mask_space(env.single_observation_space, nest, key))
        self._keys = nest, key

    def observations(self, observations: Any) -> dict[str, Any]:
        return _add_mask(observations, _get_mask(self.env), *self._keys)

    def _convert_final_observation(self, observation: Any, mask: np.ndarray) -> Any:
        return _add_mask(observation, mask, *self._keys)


class VectorFlatObservation(_VectorWrapper):
    """`FlatObservation` for a vector environment."""

    def __init__(self, env: VectorEnv) -> None:
        self._flatten = Flattener(env.single_observation_space)
        super().__init__(env, self._flatten.space)

    def observations(self, observations: Any) -> np.ndarray:
        return self._flatten(observations)


class UniformInfo(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Gives every `info` the same keys and types, as Minari's `DataCollector` needs.

    Before the last step, `is_success` is False, `cleared` 0 and `deal` -1. `deal` stays -1 for a
    game that has no seed.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return observation, _add_default_info(info)

    def step(self, action: Any) -> Any:
        *results, info = self.env.step(action)
        return *results, _add_default_info(info)


class Flattener:
    """Flattens an observation of `space`, or a batch of them, to one-hot float32 (..., size)."""

    def __init__(self, space: Any) -> None:
        if not isinstance(space, gym.spaces.Dict) or not all(
            isinstance(part, gym.spaces.MultiDiscrete) for part in space.values()
        ):
            raise PyramidError(
                "space must be the unwrapped observation space, a Dict of MultiDiscrete: "
                "flatten first, and add the mask afterwards"
            )
        parts: Any = space.values()
        sizes = np.concatenate([part.nvec for part in parts]).astype(np.int64)
        self._keys, self._offsets = list(space), sizes.cumsum() - sizes
        self.space = gym.spaces.Box(0, 1, (sizes.sum(),), np.float32)

    def __call__(self, observations: Any) -> np.ndarray:
        indices = self._offsets + np.concatenate([observations[key] for key in self._keys], axis=-1)
        flat = np.zeros(indices.shape[:-1] + self.space.shape, np.float32)
        np.put_along_axis(flat, indices, 1, axis=-1)
        return flat


def _add_default_info(info: dict[str, Any]) -> dict[str, Any]:
    info = {"is_success": False, "cleared": 0, "deal": -1} | info
    return info | {"deal": -1} if isinstance(info["deal"], str) else info


def _get_mask(env: Any) -> Any:
    return env.unwrapped.action_masks().view("int8")


def _add_mask(observation: Any, mask: Any, nest: str | None, key: str) -> dict[str, Any]:
    return {**({nest: observation} if nest else observation), key: mask}


def _add_mask_space(space: gym.Space, nest: str | None, key: str) -> gym.spaces.Dict:
    if not (nest or isinstance(space, gym.spaces.Dict)):
        raise PyramidError('nest=None needs a Dict observation: for a flat one, give nest="obs"')
    return gym.spaces.Dict(_add_mask(space, gym.spaces.MultiBinary(ACTION_COUNT), nest, key))
