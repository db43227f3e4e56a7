"""The agent protocol, an agent's optional attributes, and the setting in which it plays."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyramid_env.observation import VIEWS, Observation
from pyramid_env.support.errors import PyramidError, validate_boolean, validate_choice


class Agent(Protocol):
    """Maps a batch of observations and masks to actions. `Capabilities` lists optional attributes.

    An agent with memory has a method `begin(count)`, called before each batch of `count` new games.
    Every call then has a third argument, `games`: int (rows,), each row's game index.
    """

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        """
        Args:
            observations: the environment's; each array is int16 (games, entries).
            masks: bool (games, 46), the legal actions.

        Returns:
            int (games,), the action for each game.
        """
        ...


class Capabilities(NamedTuple):
    """An agent's optional attributes, with their defaults.

    Attributes:
        view, auto_play: the setting that it was trained in, used unless another is requested.
        views: the views that it supports.
        stateless: its actions depend on its input alone, so workers may share it.
        games_per_batch: the maximum number of games in one call.
        assess: its method that returns action probabilities (games, 46) and values (games,).
        setting_known: False if it was trained in a setting that it did not record.
        memory: whether it has the method `begin`.
    """

    view: str = "memory"
    auto_play: bool = False
    views: tuple[str, ...] = VIEWS
    stateless: bool = False
    games_per_batch: int = 1024
    assess: Callable[..., tuple[np.ndarray, np.ndarray]] | None = None
    setting_known: bool = True
    memory: bool = False


class Setting(NamedTuple):
    """What an agent observes, and whether forced moves are made for it."""

    view: str = "memory"
    auto_play: bool = False

    def __str__(self) -> str:
        return f"{self.view} view" + ", auto-play" * self.auto_play


def get_capabilities(agent: object) -> Capabilities:
    values: dict[str, Any] = {
        key: getattr(agent, key, value) for key, value in Capabilities._field_defaults.items()
    }
    values["memory"] = has_memory(agent)
    values["stateless"] = values["stateless"] is True and not values["memory"]
    return Capabilities(**values)


def has_memory(agent: object) -> bool:
    return callable(getattr(agent, "begin", None))


def get_agent_name(agent: object) -> str:
    """The name of the agent's function or class."""
    return str(getattr(agent, "__name__", type(agent).__name__))


def resolve_setting(
    agent: object, view: str | None = None, auto_play: bool | None = None, name: str | None = None
) -> Setting:
    """The requested setting, validated. Where an argument is None, the agent's own value."""
    capabilities = get_capabilities(agent)
    view = validate_choice("view", capabilities.view if view is None else view, VIEWS)
    if view not in capabilities.views:
        raise PyramidError(
            f"{name or get_agent_name(agent)} can't play in the {view} view: "
            f"choose {' or '.join(capabilities.views)}"
        )
    auto_play = capabilities.auto_play if auto_play is None else auto_play
    return Setting(view, validate_boolean("auto_play", auto_play))


@contextmanager
def annotate_agent_errors(name: str) -> Iterator[None]:
    """Add the agent's `name` to any error that its code raises inside the block."""
    try:
        yield
    except PyramidError as error:
        raise type(error)(f"{name}: {error}") from error
    except (OSError, EOFError, SystemExit) as error:  # the CLI would print no traceback for these
        raise RuntimeError(f"the agent {name} failed: {type(error).__name__}: {error}") from error
    except Exception as error:
        error.add_note(f"This came from the agent {name}.")
        raise


class AgentWrapper:
    """A proxy that has the attributes of `agent`, and forwards calls to `call`."""

    def __init__(self, agent: Agent, call: Callable[..., np.ndarray], name: str = "") -> None:
        self._agent, self._call, self.__name__ = agent, call, name or get_agent_name(agent)

    def __call__(self, observations: Observation, masks: np.ndarray, *games: Any) -> np.ndarray:
        return self._call(observations, masks, *games)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_agent"), name)  # unset while unpickling
