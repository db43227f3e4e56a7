"""The task that a learner receives: counted environments, a step budget and validation."""

import tempfile
from collections.abc import Sequence
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from pyramid_agents import play_games
from pyramid_env import TASKS, solver
from pyramid_env.board import ACTION_COUNT
from pyramid_env.deals.shuffle import TRAINING_SEEDS, VALIDATION_SEEDS
from pyramid_env.envs.options import parse_seed_pool
from pyramid_env.observation import make_observation_space
from pyramid_env.rules import Rules
from pyramid_env.support.errors import (
    PyramidError,
    format_value,
    require_extra,
    validate_choice,
    validate_integer,
)
from pyramid_training.loading.agents import AgentLike, resolve_agent
from pyramid_training.suite.checkpoint import AgentCheckpoint
from pyramid_training.suite.counted_envs import (
    CountedEnv,
    CountedSimulator,
    CountedVectorEnv,
    validate_deals,
)
from pyramid_training.suite.usage import Usage

if TYPE_CHECKING:
    from pyramid_training.integrations.vec_env import PyramidVecEnv

BUDGET = 1_000_000  # steps on each task
VALIDATION_DEAL_COUNT = 1000


class Task:
    """One of `TASKS`, for one training run. Construct it directly to try a learner.

    The `make_*` methods take the environments' options, except those that define the game.

    Attributes:
        seeds: the pool of training deals.
        usage: the counter that all of the task's environments share.
    """

    def __init__(
        self,
        name: str,
        max_steps: int = BUDGET,
        output_directory: str | PathLike[str] | None = None,
    ) -> None:
        self.name = validate_choice("task", name, TASKS)
        self._game_options = dict(TASKS[name])
        pool = self._game_options.pop("seeds", TRAINING_SEEDS)
        self.seeds: Sequence[int] = range(pool[0], pool[-1] + 1)
        self.rules = self._game_options["rules"] = Rules.parse(self._game_options["rules"])
        self.view: str = self._game_options["view"]
        self.observation_space = make_observation_space(self.rules)
        self.action_space = gym.spaces.Discrete(ACTION_COUNT)
        self.usage = Usage(validate_integer("max_steps", max_steps, 1, 2**63 - 1))
        self._output_directory = output_directory

    @property
    def max_steps(self) -> int:
        """The budget, in steps of all the environments together."""
        return self.usage.max_steps

    @property
    def remaining_steps(self) -> int:
        """The steps left in the budget.

        On CUDA, counting waits for the device only under `NextStep`: here, and near the limit.
        """
        return self.usage.get_remaining_steps()

    @property
    def output_directory(self) -> Path:
        """A directory, empty at first, for the learner's checkpoints and logs."""
        self._output_directory = Path(self._output_directory or tempfile.mkdtemp(prefix="pyramid-"))
        self._output_directory.mkdir(parents=True, exist_ok=True)
        return self._output_directory

    def make_env(self, **options: Any) -> CountedEnv:
        """A Gymnasium environment."""
        return CountedEnv(self.usage, self.seeds, **self._resolve_options(options))

    def make_vector_env(
        self, num_envs: int, device: Any = None, **options: Any
    ) -> gym.vector.VectorEnv:
        """A Gymnasium vector environment. A reset that `NextStep` makes is not counted."""
        options = self._resolve_options(options) | {"num_envs": num_envs}
        if device is None or str(device) == "cpu":
            return CountedVectorEnv(self.usage, self.seeds, **options)
        from pyramid_training.suite.counted_cuda_env import CountedCudaEnv

        return CountedCudaEnv(self.usage, self.seeds, device=device, **options)

    def make_sb3_env(self, num_envs: int, **options: Any) -> PyramidVecEnv:
        """A stable-baselines3 `VecEnv`."""
        with require_extra("train"):
            from pyramid_training.suite.counted_sb3_env import CountedVecEnv

        options = self._resolve_options(options)
        return CountedVecEnv(self.usage, self.seeds, num_envs=num_envs, **options)

    def make_simulator(self, **options: Any) -> CountedSimulator:
        """A `Simulator`, which puts the entry in the aided track. Each applied action is a step."""
        options = self._resolve_options(options)
        simulator = CountedSimulator(self.usage, options.pop("seeds"), **options)
        self.usage.add_aid("simulator")
        return simulator

    def validate_agent(self, agent: AgentLike) -> float:
        """The agent's share of the bound on 1,000 validation deals, at no cost in steps.

        It becomes a point of the learning curve. If the learner lets `StepBudgetExceeded` escape,
        the suite tests this agent, as it was at this call.
        """
        step_count = self.max_steps - self.remaining_steps
        record = resolve_agent(agent, self.rules, trust=True)
        player = record.agent
        deals = _find_winnable_validation_deals(self.rules)
        batch_size, win_count = record.capabilities.games_per_batch, 0
        with self.usage.mark_validation():
            for start in range(0, len(deals), batch_size):
                batch = deals[start : start + batch_size]
                win_count += int(play_games(player, batch, self.rules, self.view, True).won.sum())
        self.usage.checkpoint = AgentCheckpoint(record)
        self.usage.learning_curve.append([step_count, win_count / len(deals)])
        return win_count / len(deals)

    def _resolve_options(self, options: dict[str, Any]) -> dict[str, Any]:
        for name, expected in self._game_options.items():
            value = options.get(name, expected)
            if (Rules.parse(value) if name == "rules" else value) != expected:
                raise PyramidError(
                    f"{name}={format_value(value)} would change the game: the task {self.name} "
                    f"has {name}={expected}"
                )
        pool = self.seeds if options.get("seeds") is None else parse_seed_pool(options["seeds"])
        validate_deals(pool, self.seeds)
        if options.get("winnable_only"):
            self.usage.add_aid("winnable_only")
        return options | self._game_options | {"seeds": pool}

    def __repr__(self) -> str:
        return f"<Task {self.name}: {self.rules}, {self.view} view, max_steps={self.max_steps:,}>"


@cache
def _find_winnable_validation_deals(rules: Rules) -> list[int]:
    seeds = np.array(VALIDATION_SEEDS[:VALIDATION_DEAL_COUNT])
    return seeds[solver.winnable(seeds, rules, jobs=1)].tolist()
