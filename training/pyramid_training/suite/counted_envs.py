"""A task's environments. They are subclasses, not wrappers, so that `unwrapped` counts too."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pyramid_env.envs.single import PyramidEnv
from pyramid_env.envs.vector import PyramidVectorEnv
from pyramid_env.simulator import Simulator
from pyramid_env.support.errors import PyramidError, format_value
from pyramid_training.suite.usage import Usage


def validate_deals(deals: Any, pool: Sequence[int]) -> None:
    """Refuse `deals`, one or several, unless each is a seed in `pool`."""
    if isinstance(deals, range) and isinstance(pool, range):  # the pool's step is 1
        deals = [*deals[:1], *deals[-1:]]
    for deal in np.asarray(deals.tolist() if hasattr(deals, "tolist") else deals, object).flat:
        if not isinstance(deal, int | np.integer) or int(deal) not in pool:
            raise PyramidError(
                f"deal={format_value(deal)} is outside the task's pool: a learner may train only "
                f"on the seeds in task.seeds, {pool[0]:,} to {pool[-1]:,}"
            )


def _override_as_aid(name: str) -> Callable[..., Any]:
    """An override of the method `name` that puts the entry in the aided track."""

    def call_method(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = getattr(super(CountedMixin, self), name)(*args, **kwargs)
        self._usage.add_aid(name)
        return result

    return call_method


class CountedMixin:
    """Reports an environment's aids to `usage`, and keeps its deals within `pool`."""

    winnable = _override_as_aid("winnable")
    winning_actions = _override_as_aid("winning_actions")
    get_states = _override_as_aid("get_states")

    def __init__(self, usage: Usage, pool: Sequence[int], **options: Any) -> None:
        self._usage, self._task_pool = usage, pool
        super().__init__(**options)

    @property
    def games(self) -> Any:
        games = super().games  # type: ignore[misc]
        self._usage.add_aid("games")
        return games

    def _validate_reset(self, options: Any) -> None:
        self._usage.require_attached()
        if not isinstance(options, Mapping):
            return  # the environment validates the type
        if options.get("rules") is not None:
            raise PyramidError("the reset option rules would change the task's game: omit it")
        if options.get("deal") is not None:
            validate_deals(options["deal"], self._task_pool)


class CountedEnv(CountedMixin, PyramidEnv):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._validate_reset(options)
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._usage.add_steps(1)
        try:
            return super().step(action)
        except PyramidError:  # a refused step changes nothing
            self._usage.add_steps(-1)
            raise


class CountedVectorEnv(CountedMixin, PyramidVectorEnv):
    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self._validate_reset(options)
        return super().reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        step_count = self.num_envs - len(self._batch.pending_reset_indices)
        self._usage.add_steps(step_count)
        try:
            return super().step(actions)
        except PyramidError:
            self._usage.add_steps(-step_count)
            raise


class CountedSimulator(Simulator):
    """Each applied action is a step, except those of an agent that the suite validates or tests."""

    def __init__(self, usage: Usage, pool: Sequence[int], **options: Any) -> None:
        self._usage, self._task_pool = usage, pool
        super().__init__(**options)

    def create_states(self, seeds: Any) -> np.ndarray:
        states = super().create_states(seeds)
        validate_deals(seeds, self._task_pool)
        return states

    def apply_actions(self, states: np.ndarray, actions: Any) -> Any:
        next_states, rewards, terminated = super().apply_actions(states, actions)
        if not self._usage.is_playing:
            self._usage.add_steps(rewards.size)  # the call is pure, so raising discards it
        return next_states, rewards, terminated
