"""What the trainer needs of a task, and the task that a run's settings describe."""

from importlib.util import find_spec
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from pyramid_agents import play_games
from pyramid_agents.policy.networks.base import Network
from pyramid_agents.policy.networks.built_in import BuiltInNetwork
from pyramid_env.deals.shuffle import TRAINING_SEEDS, VALIDATION_SEEDS
from pyramid_env.solver import winnable
from pyramid_env.support.parallel import Executor
from pyramid_training.learning.settings import Settings

_VALIDATION_BATCH_SIZE = {"cpu": 256, "cuda": 8192}


class TrainingTask(Protocol):
    def make_vector_env(self, num_envs: int, **options: Any) -> gym.vector.VectorEnv: ...

    def compute_scores(self, agent: Any) -> dict[str, float]:
        """The agent's `win_rate` and `share_of_bound` on validation deals."""
        ...


class SettingsTask:
    def __init__(self, settings: Settings, network: Network) -> None:
        self._settings, self._device = settings, network.device.type
        # The solver, the built-in networks' encoding and mixed rules need the games on the CPU.
        is_built_in = isinstance(network, BuiltInNetwork)
        needs_cpu = is_built_in or settings.teacher or settings.rules_mixture
        self._steps_on_gpu = self._device == "cuda" and not needs_cpu and find_spec("numba_cuda")
        seeds = np.array(VALIDATION_SEEDS[: settings.validation_games])
        self._winnable_seeds = seeds[winnable(seeds, settings.rules, settings.threads)].tolist()

    def make_vector_env(self, num_envs: int, **options: Any) -> gym.vector.VectorEnv:
        settings = self._settings
        seeds = settings.train_seeds or TRAINING_SEEDS[: settings.train_deals]
        options |= {"view": settings.view, "reward": settings.reward, "auto_play": True}
        if self._steps_on_gpu:
            options |= {"device": "cuda", "jobs": None}
        return gym.make_vec("pyramid_env:Pyramid-v0", num_envs, seeds=seeds, **options)

    def compute_scores(self, agent: Any) -> dict[str, float]:
        settings, seeds = self._settings, self._winnable_seeds
        size = _VALIDATION_BATCH_SIZE[self._device]

        def count_wins(start: int) -> int:
            return int(play_games(agent, seeds[start : start + size], settings.rules).won.sum())

        executor = Executor(settings.threads if agent.stateless and self._device == "cpu" else 1)
        win_count = sum(executor.map(count_wins, range(0, len(seeds), size)))
        return {
            "win_rate": win_count / settings.validation_games,
            "share_of_bound": win_count / max(len(seeds), 1),
        }
