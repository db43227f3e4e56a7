"""Recording an agent's games, or the solver's, as a Minari dataset."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym

from pyramid_agents.agent import resolve_setting
from pyramid_env.deals.shuffle import TRAINING_SEEDS
from pyramid_env.envs.options import Options, get_lowest_seed
from pyramid_env.envs.wrappers import Flattener
from pyramid_env.observation import make_observation_space
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, require_extra, validate_boolean
from pyramid_env.support.files import annotate_write_errors, create_staging_directory
from pyramid_env.support.parallel import Executor
from pyramid_training.integrations.minari_episodes import record_episodes, write_episode
from pyramid_training.integrations.minari_ids import validate_dataset_id
from pyramid_training.loading.agents import AgentLike, resolve_agent

with require_extra("minari"):
    import minari
    from minari.dataset.minari_storage import MinariStorage
    from minari.namespace import create_namespace

GAMES_PER_BATCH = 256


def record_dataset(
    agent: AgentLike,
    rules: Rules | str = "classic",
    seeds: Any = TRAINING_SEEDS[:1000],
    dataset_id: str | None = None,
    *,
    view: str | None = None,
    auto_play: bool | None = None,
    reward: str = "win",
    flat: bool = False,
    jobs: int | None = None,
    trust: bool = False,
    progress: Callable[[int], object] | None = None,
) -> minari.MinariDataset:
    """Record one game for each of `seeds` under Minari's root directory, atomically.

    Args:
        agent: "solver", or anything that `load_agent` accepts with `trust`.
        seeds: a range, list or array of training seeds. Held-out seeds are refused.
        dataset_id: the id for `minari.load_dataset`. By default `pyramid/RULES/AGENT-v0`.
        view, auto_play, reward: as in the environment. The first two default to the agent's own.
        flat: store each observation as one float32 vector, as `FlatObservation` gives it.
        progress: called with the number of games written since the last call.
    """
    record = None if agent == "solver" else resolve_agent(agent, rules, trust=trust)
    name, player = (record.name, record.agent) if record else ("solver", None)
    setting = resolve_setting(player, view, auto_play, name)
    env_options: dict[str, Any] = setting._asdict() | {"reward": reward}
    options = Options.parse(rules, seeds, **env_options)
    seeds = options.seeds
    if (lowest_seed := get_lowest_seed(seeds)) not in TRAINING_SEEDS:
        raise PyramidError(
            f"seed {lowest_seed} is held out, and a dataset of it would leak into training: "
            f"seeds must be at least {TRAINING_SEEDS.start}"
        )
    env_spec, flattener = gym.spec("Pyramid-v0"), None
    if validate_boolean("flat", flat):
        env_spec = replace(env_spec, entry_point="pyramid_env.envs.wrappers:FlatPyramidEnv")
        flattener = Flattener(make_observation_space(options.rules))
    env_spec = gym.make(env_spec, rules=options.rules, **env_options).spec or env_spec
    title = f"{name} {view or ''} {'auto-play' if auto_play else ''} {'flat' if flat else ''}"
    if dataset_id is None:
        dataset_id = f"pyramid/{_make_slug(str(options.rules))}/{_make_slug(title)}-v0"
    directory = validate_dataset_id(dataset_id)

    batches = (seeds[i : i + GAMES_PER_BATCH] for i in range(0, len(seeds), GAMES_PER_BATCH))
    worker_count = jobs if record is None or record.capabilities.stateless else 1
    record_batch = partial(record_episodes, player, options, flattener)
    # A rename is atomic only within one file system, and a namespace may be a link to another.
    parent = next(parent for parent in directory.parents if parent.exists())
    with create_staging_directory(parent, directory) as staging_directory:
        with annotate_write_errors(directory):
            (draft := staging_directory / "dataset").mkdir()
            storage = MinariStorage.new(draft / "data", env_spec=env_spec, data_format="arrow")
        game_count = step_count = byte_count = 0
        for episodes in Executor(worker_count).map(record_batch, batches):
            if directory.exists():  # another process has recorded this id
                validate_dataset_id(dataset_id)
            with annotate_write_errors(directory):
                for episode in episodes:
                    byte_count += write_episode(storage.data_path, game_count, episode)
                    game_count, step_count = game_count + 1, step_count + episode.step_count
            if progress:
                progress(len(episodes))
        with annotate_write_errors(directory):
            storage.update_metadata(
                _build_metadata(dataset_id, name, player is None, options)
                | {"total_episodes": game_count, "total_steps": step_count}
                | {"dataset_size": byte_count / 1e6}
            )
            validate_dataset_id(dataset_id)
            with suppress(ValueError):  # the id has no namespace, or it exists
                create_namespace(dataset_id.rpartition("/")[0])
            try:
                draft.rename(directory)
            except OSError:
                validate_dataset_id(dataset_id)  # a clearer error, if another process won the race
                raise
    return minari.load_dataset(dataset_id)


def _make_slug(text: str) -> str:
    return "-".join(re.findall(r"\w+", text))


def _build_metadata(
    dataset_id: str, name: str, saw_stock: bool, options: Options
) -> dict[str, object]:
    note = (
        "The solver saw the whole stock, so its moves may use more than the observations show."
        if saw_stock
        else "The agent saw only the observations and masks."
    )
    game = f"Pyramid Solitaire under {options.rules}, in the {options.view} view"
    return {
        "dataset_id": dataset_id,
        "minari_version": minari.__version__,
        "algorithm_name": f"{name} (saw the stock)" if saw_stock else name,
        "saw_stock": saw_stock,
        "description": f"{game}, played by {name}. {note}",
    }
