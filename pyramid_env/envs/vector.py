"""The native Gymnasium vector environment: one compiled call steps every game."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from pyramid_env.envs.adapter import Adapter, ResetNeeded
from pyramid_env.envs.batch import StepResult
from pyramid_env.envs.episode import FINISHED, ILLEGAL, LIMIT_REACHED, TERMINATED
from pyramid_env.envs.options import Options, validate_reset_options
from pyramid_env.envs.vector_base import Info, VectorEnvBase
from pyramid_env.observation import Observation, split_rows
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.parallel import resolve_job_count


def make_vector_env(device: Any = None, **options: Any) -> gym.vector.VectorEnv:
    """The entry point of `gym.make_vec`. With no `device`, or "cpu", it uses NumPy arrays."""
    if device is None or str(device) == "cpu":
        return PyramidVectorEnv(**options)
    from pyramid_env.envs.cuda_vector import CudaVectorEnv

    return CudaVectorEnv(device=device, **options)


class PyramidVectorEnv(Adapter, VectorEnvBase):
    """`num_envs` games, with the options and the trajectories of as many `PyramidEnv`s.

    Args:
        copy: if False, each step overwrites the previous step's observations, masks and rewards.
        jobs: the maximum number of threads. By default, one for each core.
    """

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        jobs: int | None = None,
        **options: Any,
    ) -> None:
        self._create_batch(num_envs, Options.parse(**options), resolve_job_count(jobs))
        self._set_vector_options(num_envs, autoreset_mode, copy)
        self._reused_result: StepResult | None = None

    def reset(
        self, *, seed: Any = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Deal every game, or those in `options["reset_mask"]`.

        `seed` is one for each game, or an integer that game `i` adds `i` to. `options["deal"]`
        and `options["rules"]` are one value for each game, or one for all.
        """
        options = validate_reset_options(options, ["deal", "rules", "reset_mask"])
        selected = self._parse_reset_mask(options.get("reset_mask"))
        games = selected.nonzero()[0]
        base_seed, seeds = self._expand_seed(seed)
        arguments = [
            seeds,
            *(self._expand_values(key, options.get(key)) for key in ("deal", "rules")),
        ]
        if len(games) < self.num_envs:
            indices = games.tolist()
            arguments = [
                None if values is None else [values[i] for i in indices] for values in arguments
            ]
        self._batch.reset(games, *arguments)
        super().reset(seed=base_seed)
        rows, masks = self._batch.get_observations()
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": masks, "illegal": np.zeros(self.num_envs, np.bool_)}
        return split_rows(self.rules, rows), _select_info(selected, info)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        batch = self._get_started_batch()
        if len(batch.pending_reset_indices) and self.autoreset_mode is AutoresetMode.DISABLED:
            raise ResetNeeded(
                f"game {batch.pending_reset_indices[0]} has ended: "
                "call reset(options={'reset_mask': ...}) first"
            )
        step = batch.step(batch.validate_actions(actions), self._reused_result)
        if not self.copy:
            self._reused_result = step

        finished = step.outcomes & FINISHED != 0
        batch.pending_reset_indices = finished.nonzero()[0]
        info = {"action_mask": step.masks, "illegal": step.outcomes & ILLEGAL != 0}
        final_info: Info = {}
        if len(batch.pending_reset_indices):
            final_info = _add_info_masks(
                finished, batch.get_final_infos(batch.pending_reset_indices)
            )
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                final_info = self._reset_finished(
                    step, finished, _select_info(finished, info) | final_info
                )
                info["illegal"] &= ~finished
        if self.render_mode == "human":
            self.render()
        return (
            split_rows(self.rules, step.rows),
            step.rewards,
            step.outcomes & TERMINATED != 0,
            step.outcomes & LIMIT_REACHED != 0,
            _add_info_masks(np.ones(self.num_envs, np.bool_), info) | final_info,
        )

    def render(self) -> tuple[Any, ...] | None:
        return None if self.render_mode is None else self._render_frames()

    def close_extras(self, **kwargs: Any) -> None:
        self._screen.close()

    def _reset_finished(self, step: StepResult, finished: np.ndarray, final_info: Info) -> Info:
        """Deal the finished games again in `step`, and return their final observations and info."""
        games = self._batch.pending_reset_indices
        final_obs = np.full(self.num_envs, None, object)
        final_obs[games] = [split_rows(self.rules, row) for row in step.rows[games]]
        self._batch.reset_finished(games, step)
        self._batch.pending_reset_indices = games[:0]
        return _add_info_masks(finished, {"final_obs": final_obs, "final_info": final_info})

    def _parse_reset_mask(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.ones(self.num_envs, np.bool_)
        if not isinstance(mask, np.ndarray) or (mask.shape, mask.dtype) != ((self.num_envs,), bool):
            raise PyramidError(f"reset_mask must be a bool array of shape ({self.num_envs},)")
        if not (self._batch.is_started or mask.all()):
            raise ResetNeeded("no game has been dealt: reset them all before resetting some")
        return mask


def _add_info_masks(games: np.ndarray, info: Info) -> Info:
    """`info` with Gymnasium's mask `_key` beside each key. `games` is bool (games,)."""
    return info | {f"_{key}": games.copy() for key in info}


def _select_info(games: np.ndarray, info: Info) -> Info:
    """A copy of `info` that is zero, and masked out, where `games` is False."""
    indices, selected = games.nonzero()[0], {}
    for key, values in info.items():
        selected[key] = np.zeros(values.shape, values.dtype)
        selected[key][indices] = values[indices]
    return _add_info_masks(games, selected)
