"""The Gymnasium environment for one game at a time."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from pyramid_env.board import ACTION_COUNT, DRAW
from pyramid_env.envs.adapter import METADATA, Adapter, ResetNeeded
from pyramid_env.envs.episode import FINISHED, ILLEGAL, LIMIT_REACHED, TERMINATED, step_single
from pyramid_env.envs.options import (
    Options,
    parse_step_limit,
    validate_reset_options,
    validate_reset_seed,
)
from pyramid_env.envs.step_limit import STEP_LIMIT_WRAPPERS
from pyramid_env.game import Game
from pyramid_env.observation import (
    Observation,
    get_column_slices,
    get_row_size,
    make_observation_space,
    split_rows,
)
from pyramid_env.support.errors import validate_integer


class PyramidEnv(Adapter, gym.Env[Observation, Any]):
    """Pyramid Solitaire. `docs/environment.md` has the options, observation and actions."""

    metadata = METADATA

    def __init__(self, **options: Any) -> None:
        self._create_batch(1, Options.parse(**options))
        self.observation_space: gym.Space[Any] = make_observation_space(self.rules)
        self.action_space = gym.spaces.Discrete(ACTION_COUNT)
        self._columns = tuple(get_column_slices(self.rules).values())
        self._row_size = get_row_size(self.rules)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Deal a game: `options["deal"]`, or the next of the stream that `seed` starts."""
        # Minari's DataCollector forwards its own option.
        deal = validate_reset_options(options, ["deal", "minari_autoseed"]).get("deal")
        seed = None if seed is None else validate_reset_seed(seed)
        batch = self._batch
        batch.reset(
            batch.all_indices, None if seed is None else [seed], None if deal is None else [deal]
        )
        super().reset(seed=seed)
        rows, masks = batch.get_observations()
        if self.render_mode == "human":
            self.render()
        return split_rows(self.rules, rows[0]), {"action_mask": masks[0], "illegal": False}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        batch = self._batch
        if len(batch.pending_reset_indices):
            cause = "the episode has ended" if batch.is_started else "no game has been dealt"
            raise ResetNeeded(f"{cause}: call reset() before step()")
        if type(action) is np.int64:
            action = int(action)
        if type(action) is not int or not 0 <= action <= DRAW:
            action = validate_integer("action", action, 0, DRAW)
        if self.on_illegal == "raise":
            batch.validate_actions([action])

        row, mask = np.empty(self._row_size, np.int16), np.empty(ACTION_COUNT, np.int8)
        reward, outcome = step_single(batch.episodes, action, row, mask)
        pyramid, waste, stock, unseen, recycles = self._columns
        observation = {  # `split_rows` inlined, which saves a quarter of the step's time
            "pyramid": row[pyramid],
            "waste": row[waste],
            "stock": row[stock],
            "unseen": row[unseen],
            "recycles": row[recycles],
        }
        info: dict[str, Any] = {"action_mask": mask, "illegal": outcome & ILLEGAL != 0}
        if outcome & FINISHED:
            batch.pending_reset_indices = batch.all_indices
            results = batch.get_final_infos(batch.all_indices)
            info |= {key: values.item() for key, values in results.items()}
        if self.render_mode == "human":
            self.render()
        return observation, reward, outcome & TERMINATED != 0, outcome & LIMIT_REACHED != 0, info

    def action_masks(self) -> np.ndarray:
        """The legal actions: bool (46,)."""
        return super().action_masks()[0]

    def winnable(self) -> Any:
        return super().winnable()[0]

    def winning_actions(self, effort: int | None = None, games: Any = slice(None)) -> np.ndarray:
        return super().winning_actions(effort, games)[0]

    def get_states(self) -> np.ndarray:
        return super().get_states()[0]

    @property
    def game(self) -> Game:
        """A copy of the game, with all its moves. It reveals the stock: not for agents."""
        return self.games[0]

    def render(self) -> Any:
        return None if self.render_mode is None else self._render_frames()[0]

    def close(self) -> None:
        self._screen.close()


def adopt_step_limit(env: Any) -> gym.Env:
    """Move the limit of the `TimeLimit` that `gym.make` just added into the environment."""
    base, limit = env.unwrapped, env.spec.max_episode_steps
    base._batch.set_step_limit(parse_step_limit(limit or -1))
    base._set_read_only(options=base._batch.options, **vars(base._batch.options))
    kwargs = {key: value for key, value in base.spec.kwargs.items() if key != "max_episode_steps"}
    if limit is None:  # `gym.make_vec(spec)` passes on only a limit that is set
        kwargs["max_episode_steps"] = -1
    base.spec = replace(
        base.spec, kwargs=kwargs, max_episode_steps=limit, additional_wrappers=STEP_LIMIT_WRAPPERS
    )
    return env.env if isinstance(env, gym.wrappers.TimeLimit) else env
