"""Playing games, and encoding each as an episode in Minari's Arrow format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyramid_agents import Agent, play_games
from pyramid_env.board import DRAW
from pyramid_env.core import get_forced_action, get_live_actions
from pyramid_env.envs.batch import Batch
from pyramid_env.envs.episode import ILLEGAL, NO_OP, TERMINATED, TRUNCATED
from pyramid_env.envs.options import Options
from pyramid_env.envs.wrappers import Flattener
from pyramid_env.game import Game
from pyramid_env.observation import Observation, split_rows
from pyramid_env.solver import solve
from pyramid_env.support.bits import list_set_bits
from pyramid_env.support.errors import require_extra

with require_extra("minari"):
    import pyarrow as pa

_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


class EncodedEpisode(NamedTuple):
    seed: int
    step_count: int
    arrow_file: pa.Buffer


def write_episode(data_directory: Path, index: int, episode: EncodedEpisode) -> int:
    """Store `episode` as number `index`, and return its size in bytes.

    Minari's own writer does not compress, and measures the whole dataset after each episode.
    """
    (directory := data_directory / str(index)).mkdir()
    metadata = {"id": index, "total_steps": episode.step_count, "options": {"deal": episode.seed}}
    size = (directory / "metadata.json").write_bytes(json.dumps(metadata).encode())
    return size + (directory / "part-0.arrow").write_bytes(episode.arrow_file)


def record_episodes(
    agent: Agent | None, options: Options, flattener: Flattener | None, seeds: Sequence[int]
) -> list[EncodedEpisode]:
    """Play one game for each of `seeds`, with the solver if `agent` is None."""
    if agent is None:
        action_lists: list[Any] = [_get_solver_actions(seed, options) for seed in seeds]
    else:
        played = play_games(agent, seeds, options.rules, options.view, options.auto_play)
        action_lists = [actions[actions >= 0] for actions in played.actions]
    (table, observations), start, episodes = _replay_games(options, seeds, action_lists), 0, []
    for seed, actions in zip(seeds, action_lists, strict=True):
        stop, file = start + len(actions) + 1, pa.BufferOutputStream()
        rows = table[start:stop]
        if flattener:  # an episode at a time, since a flat observation takes kilobytes
            flat = flattener({key: values[start:stop] for key, values in observations.items()})
            rows = rows.set_column(0, "observations", _encode_matrix(flat))
        with pa.ipc.new_file(file, rows.schema, options=_WRITE_OPTIONS) as writer:
            writer.write_batch(rows)
        episodes.append(EncodedEpisode(seed, len(actions), file.getvalue()))
        start = stop
    return episodes


def _get_solver_actions(seed: int, options: Options) -> list[int]:
    """Return a win if there is one, or else the most cards followed by any moves to the end."""
    solution = solve(seed, options.rules, goal="most-cards")
    if solution.winnable and not options.auto_play:
        return list(solution.actions)
    game, plan, actions = Game(seed, options.rules), iter(solution.actions), []
    while legal := get_live_actions(game.board, game.position):
        forced = get_forced_action(game.board, game.position, legal) if options.auto_play else -1
        action = next(plan, list_set_bits(legal)[0])
        game.play(action if forced < 0 else forced)
        if forced < 0:
            actions.append(action)
        elif forced != action and not game.over:  # auto-play removed a king earlier than planned
            plan = iter(solve(game, goal="most-cards").actions)
    return actions or [DRAW]


def _replay_games(
    options: Options, seeds: Sequence[int], action_lists: list[Any]
) -> tuple[pa.RecordBatch, Observation]:
    """Return a table with a row for each observation, game by game, and those observations."""
    lengths = np.array(list(map(len, action_lists)))
    # The first NO_OP step gives the initial observation, and the last pads the final row.
    actions = np.full((lengths.max() + 2, len(seeds)), NO_OP)
    for index, game_actions in enumerate(action_lists):
        actions[1 : 1 + len(game_actions), index] = game_actions
    batch = Batch(len(seeds), options)
    batch.reset(batch.all_indices, deals=seeds)
    rows, masks, rewards, outcomes = map(np.stack, zip(*map(batch.step, actions), strict=True))
    game_indices, step_indices = np.nonzero(np.arange(len(actions)) <= lengths[:, None])
    current, following = (step_indices, game_indices), (step_indices + 1, game_indices)
    observations = split_rows(options.rules, rows[current])
    # `illegal` has shape (steps + 1, 1): Minari cannot read back a 1-D info that it has copied.
    infos = {"action_mask": masks[current], "illegal": outcomes[current][:, None] & ILLEGAL != 0}
    columns = {
        "observations": _encode_dict(observations),
        "actions": actions[following].clip(0),
        "rewards": rewards[following],
        "terminations": outcomes[following] & TERMINATED != 0,
        "truncations": outcomes[following] & TRUNCATED != 0,
        "infos": _encode_dict(infos),
    }
    return pa.record_batch(columns), observations


def _encode_dict(matrices: dict[str, np.ndarray]) -> pa.Array:
    return pa.StructArray.from_arrays(list(map(_encode_matrix, matrices.values())), matrices)


def _encode_matrix(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
