"""A batch of games as a stable-baselines3 `VecEnv`."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.adapter import METADATA, Adapter
from pyramid_env.envs.batch import StepResult
from pyramid_env.envs.episode import FINISHED, ILLEGAL, TRUNCATED
from pyramid_env.envs.options import Options, validate_reset_options, validate_reset_seed
from pyramid_env.envs.wrappers import Flattener
from pyramid_env.observation import make_observation_space, split_rows
from pyramid_env.support.errors import validate_boolean, validate_choice

_METHODS = ("action_masks", "winnable", "winning_actions", "render")


class PyramidVecEnv(Adapter, VecEnv):
    """`num_envs` games that act as a `DummyVecEnv` of `Monitor`s, with the options of `gym.make`.

    `flat` gives observations as `FlatObservation` does, for `VecFrameStack` and `VecNormalize`.
    """

    def __init__(self, num_envs: int, flat: bool = False, **options: Any) -> None:
        self._create_batch(num_envs, Options.parse(**options))
        self._make_options, self._start_time = options, time.monotonic()
        space: gym.Space = make_observation_space(self.rules)
        self._set_read_only(flat=validate_boolean("flat", flat))
        self._flattener = Flattener(space) if flat else None
        space = self._flattener.space if self._flattener else space
        super().__init__(num_envs, space, gym.spaces.Discrete(ACTION_COUNT))
        self.metadata = dict(METADATA)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Derive each game's seed by hashing. With `seed + i`, adjacent seeds would share deals."""
        sequence = np.random.SeedSequence(None if seed is None else validate_reset_seed(seed))
        self._seeds = sequence.generate_state(self.num_envs, np.uint64).tolist()
        return self._seeds

    def reset(self) -> Any:
        deals = [validate_reset_options(options, ["deal"]).get("deal") for options in self._options]
        has_deal = np.array([deal is not None for deal in deals])
        # Explicit deals go first, so that an invalid one leaves every game unchanged.
        for indices in filter(len, (np.flatnonzero(has_deal), np.flatnonzero(~has_deal))):
            explicit_deals: Any = [deals[i] for i in indices if has_deal[i]]
            self._batch.reset(indices, [self._seeds[i] for i in indices], explicit_deals or None)
        self._reset_seeds()
        self._reset_options()
        rows, masks = self._batch.get_observations()
        self._store_reset_infos(self._batch.all_indices, masks)
        return self._convert_rows(rows)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._get_started_batch().validate_actions(actions)

    def step_wait(self) -> VecEnvStepReturn:
        step = self._batch.step(self._actions)
        dones = step.outcomes & FINISHED != 0
        done_indices = np.flatnonzero(dones)
        infos = self._build_infos(step, done_indices)
        self._batch.reset_finished(done_indices, step)
        self._store_reset_infos(done_indices, step.masks)
        return self._convert_rows(step.rows), step.rewards.astype(np.float32), dones, infos

    def _convert_rows(self, rows: np.ndarray) -> Any:
        observations = split_rows(self.rules, rows)
        return self._flattener(observations) if self._flattener else observations

    def _store_reset_infos(self, indices: np.ndarray, masks: np.ndarray) -> None:
        for index, mask in zip(indices.tolist(), masks[indices], strict=True):
            self.reset_infos[index] = {"action_mask": mask, "illegal": False}

    def _build_infos(self, step: StepResult, done_indices: np.ndarray) -> list[dict[str, Any]]:
        masks = step.masks.copy()  # resetting a finished game overwrites its row of `step.masks`
        infos = [
            {"action_mask": mask, "illegal": illegal, "TimeLimit.truncated": False}
            for mask, illegal in zip(masks, (step.outcomes & ILLEGAL != 0).tolist(), strict=True)
        ]
        results = self._batch.get_final_infos(done_indices)
        returns, lengths = self._batch.episodes["total_reward"], self._batch.episodes["step_count"]
        seconds = time.monotonic() - self._start_time
        for index, row in zip(done_indices.tolist(), step.rows[done_indices], strict=True):
            infos[index] |= {key: values.item(index) for key, values in results.items()} | {
                "terminal_observation": self._convert_rows(row),
                "TimeLimit.truncated": bool(step.outcomes[index] & TRUNCATED),
                "episode": {"r": returns.item(index), "l": lengths.item(index), "t": seconds},
            }
        return infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the attribute that a single environment would have, for each of `indices`."""
        values: Sequence[Any]
        if attr_name == "game":
            values = self.games
        elif attr_name in _METHODS:
            values = [partial(self._call_method, attr_name, i) for i in range(self.num_envs)]
        elif attr_name == "spec":
            values = [gym.make("Pyramid-v0", **self._make_options).spec] * self.num_envs
        else:
            values = [getattr(self, attr_name)] * self.num_envs
        return [values[index] for index in self._get_indices(indices)]

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> Any:
        name = validate_choice("method_name", method_name, _METHODS)
        results = getattr(self, "get_images" if name == "render" else name)(*args, **kwargs)
        return results if indices is None else [results[i] for i in self._get_indices(indices)]

    def _call_method(self, name: str, index: int, *args: Any, **kwargs: Any) -> Any:
        return self.env_method(name, *args, indices=index, **kwargs)[0]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        # `evaluate_policy` asks this to learn whether infos have the `episode` key.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> Sequence[Any]:
        return self._render_frames() if self.render_mode else [None] * self.num_envs

    def render(self, mode: str | None = None) -> Any:
        return (
            "\n\n".join(self.get_images()) if self.render_mode == "ansi" else super().render(mode)
        )

    def close(self) -> None:
        self._screen.close()
