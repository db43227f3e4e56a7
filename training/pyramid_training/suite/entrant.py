"""Resolving what a user enters (settings, a learner or an agent) into a plan."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from os.path import relpath
from typing import Any

from pyramid_agents.importing import compute_code_digest, import_object, is_import_spec
from pyramid_env.support.errors import PyramidError, format_value, validate_choice, validate_integer
from pyramid_training.learning.learner import PPOLearner
from pyramid_training.loading.agents import AgentLike, ResolvedAgent
from pyramid_training.suite.plan import TRACKS, Plan
from pyramid_training.suite.task import BUDGET, Task

type Learner = Callable[[Task, int], AgentLike]

REFERENCE_AGENTS = ("random", "greedy", "tips", "rule", "planner")
_AIDED_AGENTS = ("tips", "rule", "planner", "ppo", "cards")  # estimates, search or a teacher


def create_plan(
    settings: Mapping[str, Any] | None,
    learner: Learner | str | None,
    agent: str | None,
    steps: float | None,
    games: int,
    track: str | None,
) -> tuple[Plan, Learner | str | None]:
    """Validate the arguments of `run_suite`. Returns the plan, and the learner if it has one."""
    games = validate_integer("games", games, 1, 1_000_000)
    if steps is not None:
        is_integral = isinstance(steps, float) and steps.is_integer()  # such as 1e6
        steps = validate_integer("steps", int(steps) if is_integral else steps, 1, 10**15)
    if track is not None:
        validate_choice("track", track, TRACKS[:2])
    if learner is not None and agent is not None:
        raise PyramidError("learner and agent are mutually exclusive: give one of them")
    if settings and (learner is not None or agent is not None):
        raise PyramidError(
            f"{next(iter(settings))} is a setting of the built-in trainer: omit it when giving "
            f"{'a learner' if agent is None else 'an agent'}"
        )
    if agent is not None:
        if not isinstance(agent, str):
            raise PyramidError(f"agent must be a name or a path as str, not {format_value(agent)}")
        if agent in REFERENCE_AGENTS:
            return Plan("reference", agent=agent, games=games), None
        return Plan(track or "aided", agent=agent, steps=steps, games=games), None

    learner = PPOLearner(settings or {}) if learner is None else learner
    function = load_learner(learner)
    if getattr(function, "is_aided", False):
        if track == "unaided":
            raise PyramidError("track=unaided, but facts or a teacher require the aided track")
        track = "aided"
    is_built_in = isinstance(function, PPOLearner)
    plan = Plan(
        track or "unaided",
        settings=function.settings if isinstance(function, PPOLearner) else None,
        steps=steps or BUDGET,
        games=games,
        learner=None if is_built_in else _get_learner_spec(learner),
        description="" if is_built_in else _get_description(function),
        code_digest=compute_learner_digest(function),
    )
    return plan, learner


def load_learner(learner: Learner | str) -> Learner:
    """Import `learner` if it is a `module:name`, and validate its signature."""
    function = import_object(learner) if isinstance(learner, str) else learner
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(None, None)
    except TypeError as error:
        raise PyramidError(
            f"learner={format_value(learner)} must be a function of (task, seed): {error}"
        ) from None
    return function


def compute_learner_digest(learner: Learner, imported_only: bool = False) -> str:
    """Identify the learner's code. The built-in trainer's is this package and a user's network."""
    if not isinstance(learner, PPOLearner):
        return compute_code_digest(learner, imported_only)
    network = learner.settings["network"]
    digest = f"pyramid-env {version('pyramid-env')}"
    if is_import_spec(network):
        digest += f" {compute_code_digest(import_object(network), imported_only)}"
    return digest


def list_agent_aids(record: ResolvedAgent) -> list[str]:
    """The aids that an agent's origin shows it to have used."""
    config = getattr(record.agent, "config", None) if record.kind == "weights" else None
    network = record.run.settings.network if record.run else getattr(config, "network", None)
    aids = {
        f"the built-in agent {record.spec}": record.spec in _AIDED_AGENTS,
        "facts": network in ("facts", "both"),
        "a teacher": record.run and record.run.settings.teacher,
    }
    return [name for name, is_used in aids.items() if is_used]


def _get_learner_spec(learner: Any) -> str:
    """The value of `--learner`, or a description in angle brackets if there can be none."""
    if isinstance(learner, str):
        return learner
    if not inspect.isfunction(learner):
        return f"<{type(learner).__name__} object>"
    source = learner.__module__
    if source == "__main__":
        path = getattr(sys.modules[source], "__file__", None)
        if path is None or not path.endswith(".py"):
            return f"<{learner.__qualname__} in an interactive session>"
        with suppress(ValueError):  # on Windows, a path on another drive has no relative form
            path = relpath(path)
        source = path
    return f"{source}:{learner.__qualname__}"


def _get_description(learner: Any) -> str:
    """The learner's docstring, or else the first paragraph of its module's."""
    while isinstance(learner, partial):
        learner = learner.func
    module = inspect.getmodule(learner) if learner.__module__ != "__main__" else None
    return inspect.getdoc(learner) or ((module and inspect.getdoc(module)) or "").split("\n\n")[0]
