"""The base classes of the single, vector and stable-baselines3 environments."""

import warnings
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from pyramid_env.deals.shuffle import TEST_SEEDS
from pyramid_env.envs.batch import Batch, Snapshot
from pyramid_env.envs.options import (
    RENDER_MODES,
    Options,
    convert_to_json,
    get_lowest_seed,
)
from pyramid_env.game import Game
from pyramid_env.render.screen import Screen
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value

METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": 4}


class ResetNeeded(PyramidError, gym.error.ResetNeeded):
    """A call that needs a running episode, before the first reset or after the episode's end."""


class OptionAttributes:
    """Makes each option a read-only attribute, and keeps the environment's spec valid JSON."""

    options: Options
    rules: Rules
    on_illegal: str
    render_mode: Any
    _read_only_names: frozenset[str] = frozenset()

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise PyramidError(f"can't set {attr_name}: options are fixed when the environment is made")

    def __setattr__(self, name: str, value: Any) -> None:
        # stable-baselines3 assigns `render_mode` its current value.
        if name in self._read_only_names and value is not getattr(self, name):
            self.set_attr(name, value)
        if name == "spec" and value is not None:
            kwargs = {key: convert_to_json(option) for key, option in value.kwargs.items()}
            value = replace(value, kwargs=kwargs)
            if isinstance(self, gym.vector.VectorEnv):  # see `step_limit.py`
                value.additional_wrappers = ()
        if name == "np_random" and not isinstance(value, np.random.Generator):
            raise PyramidError(
                f"np_random must be a numpy.random.Generator, not {format_value(value)}"
            )
        super().__setattr__(name, value)

    def _set_options(self, options: Options) -> None:
        # Only seeds="test" gives this very object: `parse_seed_pool` copies a range.
        if options.seeds is not TEST_SEEDS and get_lowest_seed(options.seeds) in TEST_SEEDS:
            warnings.warn(
                f"this pool holds test seeds (those below {TEST_SEEDS.stop:,}), on which agents "
                "are judged: to train, take seeds such as pyramid_env.TRAINING_SEEDS[:1000]; "
                'to evaluate, give seeds="test"',
                stacklevel=1,
            )
        self._set_read_only(options=options, **vars(options))

    def _set_read_only(self, **attributes: Any) -> None:
        for name, value in attributes.items():  # `vars(self)` would slow every attribute read
            super().__setattr__(name, value)
        self._read_only_names = self._read_only_names.union(attributes)


class Adapter(OptionAttributes):
    """The methods of an environment that has a `Batch`. The first axis of an array is the game."""

    def action_masks(self) -> np.ndarray:
        """The legal actions: bool (games, 46)."""
        return self._batch.get_masks()

    # These reveal the stock, so they are for teachers and analysis, never for agents.

    def winnable(self) -> np.ndarray:
        """Whether each game can still be won, or has been: bool (games,)."""
        from pyramid_env.envs.labels import compute_winnable

        episodes = self._get_started_batch().episodes
        return compute_winnable(episodes["board"], episodes["position"], self._batch.jobs)

    def winning_actions(self, effort: int | None = None, games: Any = slice(None)) -> np.ndarray:
        """The legal actions after which each game can be won: bool (games, 46).

        With `effort`, each search stops after that many steps, and an undecided action is True.
        `games` is a NumPy index that selects the games to label.
        """
        from pyramid_env.envs.labels import compute_winning_actions

        episodes = self._get_started_batch().episodes
        return compute_winning_actions(
            episodes["board"][games], episodes["position"][games], effort, self._batch.jobs
        )

    def get_states(self) -> np.ndarray:
        """Each game as a state of `Simulator`: uint8 (games, 64)."""
        return self._get_started_batch().get_states()

    @property
    def games(self) -> list[Game]:
        """A copy of each game, with all its moves."""
        return list(map(self._get_started_batch().get_game, range(self._batch.size)))

    def snapshot(self) -> Snapshot:
        """The state of all games, and of the deals to come, for `restore`."""
        return self._get_started_batch().create_snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        """Return to a snapshot of this environment, or of one with the same options."""
        self._batch.restore_snapshot(snapshot)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "np_random":
            self._batch.rng = value

    def _create_batch(self, size: int, options: Options, jobs: int = 1) -> None:
        self._set_options(options)
        self._batch = Batch(size, options, jobs)
        self._screen = Screen(options.render_mode, METADATA["render_fps"])

    def _get_started_batch(self) -> Batch:
        if not self._batch.is_started:
            raise ResetNeeded("no game has been dealt: call reset() first")
        return self._batch

    def _render_frames(self) -> tuple[Any, ...]:
        return self._screen.render(
            list(map(self._get_started_batch().get_render_game, range(self._batch.size)))
        )
