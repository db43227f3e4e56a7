"""Run an agent for one move, one game, or a batch of complete games."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyramid_agents.agent import (
    Agent,
    Setting,
    annotate_agent_errors,
    get_agent_name,
    has_memory,
    resolve_setting,
)
from pyramid_env.board import DRAW
from pyramid_env.core import get_forced_action, get_live_actions
from pyramid_env.deals.deal import DealLike
from pyramid_env.envs.batch import Batch
from pyramid_env.envs.episode import FINISHED, ILLEGAL, TRUNCATED, list_episode_actions
from pyramid_env.envs.options import Options
from pyramid_env.game import Game
from pyramid_env.moves import Move
from pyramid_env.observation import Observation, split_rows
from pyramid_env.rules import Rules
from pyramid_env.support.errors import IllegalMove, PyramidError, convert_to_array, format_value


class Played(NamedTuple):
    """A batch of finished games. A step is one call to the agent.

    Attributes:
        actions: int8 (games, max steps), the agent's actions; -1 after a game's end.
        masked: bool (games, max steps), the actions that were masked, and changed nothing.
        move_indices: int32 (games, max steps), the count of moves before each step. It includes
            the moves that `auto_play` made.
        won: bool (games,).
        cleared: int64 (games,), how many of the cards that a win needs were removed.
        truncated: bool (games,), whether the game reached the environment's step limit.
        batch: the environment's episodes, as they ended.
    """

    actions: np.ndarray
    masked: np.ndarray
    move_indices: np.ndarray
    won: np.ndarray
    cleared: np.ndarray
    truncated: np.ndarray
    rules: Rules
    setting: Setting
    batch: Batch

    def line(self, game: int) -> np.ndarray:
        """int8 (legal steps,): the legal actions that the agent chose in one game, in order."""
        return self.actions[game][(self.actions[game] >= 0) & ~self.masked[game]]

    def get_history(self, game: int) -> np.ndarray:
        """int8 (moves,): every action of one game, including those that `auto_play` made."""
        return np.array(list_episode_actions(self.batch.episodes[game]), np.int8)

    def game(self, index: int) -> Game:
        """One game as it ended, with all its moves."""
        return self.batch.get_game(index)


def play_games(
    agent: Agent,
    deals: Sequence[DealLike],
    rules: Rules | str = "classic",
    view: str | None = None,
    auto_play: bool | None = None,
) -> Played:
    """Play `deals` (usually seeds) as one batch in the environment, each to its end.

    Each call to the agent holds the unfinished games, in their order in `deals`.
    `view` and `auto_play` default to the agent's own.
    """
    if len(deals) == 0:
        raise PyramidError("deals is empty: give at least one deal")
    setting = resolve_setting(agent, view, auto_play)
    batch = Batch(len(deals), Options.parse(rules, **setting._asdict()))
    batch.reset(batch.all_indices, deals=deals)
    rows, masks = batch.get_observations()
    active_indices, move_counts = batch.all_indices, batch.episodes["move_count"]
    step_actions, step_outcomes, move_indices = [], [], []
    _begin_games(agent, batch.size)
    while len(active_indices):
        observations = split_rows(batch.options.rules, rows.take(active_indices, axis=0))
        active_masks = masks.take(active_indices, axis=0).view(np.bool_)
        actions = np.full(batch.size, -1)
        actions[active_indices] = _call_agent(agent, observations, active_masks, active_indices)
        move_indices.append(move_counts.astype(np.int32))
        rows, masks, _, outcome = batch.step(actions)
        step_actions.append(actions.astype(np.int8))
        step_outcomes.append(outcome)
        active_indices = active_indices[outcome[active_indices] & FINISHED == 0]
    results, outcomes = batch.get_final_infos(batch.all_indices), np.transpose(step_outcomes)
    return Played(
        actions=np.stack(step_actions, axis=1),
        masked=outcomes & ILLEGAL != 0,
        move_indices=np.transpose(move_indices),
        won=results["is_success"],
        cleared=results["cleared"],
        truncated=(outcomes & TRUNCATED).any(axis=1),
        rules=batch.options.rules,
        setting=setting,
        batch=batch,
    )


def play_game(
    agent: Agent,
    deal: DealLike | None = None,
    rules: Rules | str = "classic",
    view: str | None = None,
    auto_play: bool | None = None,
) -> Game:
    """The game that `agent` plays on `deal`. It is not `over` if it reached the step limit."""
    deal = Game(None, rules).deal if deal is None else deal
    played = play_games(agent, [deal], rules, view, auto_play)
    if played.masked.any():
        raise IllegalMove(f"the agent chose the masked action {played.actions[played.masked][0]}")
    return played.game(0)


def next_move(
    agent: Agent, game: Game, view: str | None = None, auto_play: bool | None = None
) -> Move:
    """The move that `agent` would make in `game`, which is not modified.

    An agent with memory is first called on each earlier decision of the game.
    """
    setting = resolve_setting(agent, view, auto_play)
    legal_moves = {move.action: move for move in game.legal_moves()}
    if not legal_moves:
        raise IllegalMove("the game is over: there is no move to choose")
    _begin_games(agent, 1)
    for move_count in range(0 if has_memory(agent) else len(game.moves), len(game.moves) + 1):
        state = rewind_game(game, move_count)
        legal_actions = get_live_actions(state.board, state.position)
        action = get_forced_action(state.board, state.position, legal_actions)
        if action < 0 or not setting.auto_play:
            action = _call_agent(agent, *state.as_batch(setting.view), np.arange(1))[0]
    if action not in legal_moves:
        raise IllegalMove(
            f"the agent chose the masked action {action} at move {len(game.moves) + 1}: "
            f"its mask allowed {list(legal_moves)}"
        )
    return legal_moves[action]


def rewind_game(game: Game, move_count: int) -> Game:
    """A copy of `game` after its first `move_count` moves."""
    earlier = game.copy()
    while len(earlier.moves) > move_count:
        earlier.undo()
    return earlier


def _begin_games(agent: Any, game_count: int) -> None:
    if has_memory(agent):
        with annotate_agent_errors(get_agent_name(agent)):
            agent.begin(game_count)


def _call_agent(
    agent: Any, observations: Observation, masks: np.ndarray, game_indices: np.ndarray
) -> np.ndarray:
    """The agent's output, validated as one action for each of `game_indices`."""
    name = get_agent_name(agent)
    with annotate_agent_errors(name):
        output = agent(observations, masks, *([game_indices.copy()] if has_memory(agent) else []))
    actions = convert_to_array(output)
    if actions.shape != game_indices.shape or actions.dtype.kind not in "iu":
        raise PyramidError(
            f"the agent {name} must return one integer for each game in the batch "
            f"({len(game_indices)} here), not {format_value(output)}"
        )
    if actions.min() < 0 or actions.max() > DRAW:
        invalid = actions.min() if actions.min() < 0 else actions.max()
        raise PyramidError(f"the agent {name} chose action {invalid}: actions go from 0 to {DRAW}")
    return actions
