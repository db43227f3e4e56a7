"""A task's vector environment on a CUDA device, in its own module because it imports torch."""

from typing import Any

from gymnasium.vector import AutoresetMode

from pyramid_env.envs.cuda_vector import CudaVectorEnv
from pyramid_env.support.errors import PyramidError
from pyramid_training.suite.counted_envs import CountedMixin


class CountedCudaEnv(CountedMixin, CudaVectorEnv):
    """Only the device knows which games `NextStep` resets, so their steps are refunded later."""

    _pending_resets: Any = None  # bool (games,), under `NextStep`

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self._validate_reset(options)
        observations, infos = super().reset(seed=seed, options=options)
        if self._pending_resets is not None:
            self._pending_resets = self._pending_resets & ~infos["_action_mask"]
        return observations, infos

    def step(self, actions: Any) -> Any:
        usage, step_count = self._usage, self.num_envs
        reset_count = None if self._pending_resets is None else self._pending_resets.sum()
        if reset_count is not None and usage.step_count + step_count > usage.max_steps:
            step_count, reset_count = step_count - int(reset_count), None  # near the limit
        usage.add_steps(step_count)
        try:
            *results, infos = super().step(actions)
        except PyramidError:
            usage.add_steps(-step_count)
            raise
        if reset_count is not None:
            usage.defer_refund(reset_count)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self._pending_resets = infos["_is_success"]
        return *results, infos
