"""A task's stable-baselines3 environment, in its own module because it imports torch."""

from typing import Any

from pyramid_training.integrations.vec_env import PyramidVecEnv
from pyramid_training.suite.counted_envs import CountedMixin


class CountedVecEnv(CountedMixin, PyramidVecEnv):
    def reset(self) -> Any:
        for options in self._options:
            self._validate_reset(options)
        return super().reset()

    def step_wait(self) -> Any:
        self._usage.add_steps(self.num_envs)  # `step_async` has validated the actions
        return super().step_wait()
