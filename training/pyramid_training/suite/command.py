"""The command that reproduces an entry."""

import shlex
from collections.abc import Collection
from typing import Any

from pyramid_env import TASKS
from pyramid_training.learning.learner import PPOLearner
from pyramid_training.suite.plan import GAMES, Plan
from pyramid_training.suite.task import BUDGET


def format_command(name: str, plan: Plan, tasks: Collection[str], seeds: list[int]) -> str:
    """`pyramid suite run` with every flag whose value differs from the current default."""
    # Not runs/NAME, where an agent trained elsewhere is likely to keep its weights.
    flags: dict[str, Any] = {"out": f"runs/suite/{name}"}
    if plan.settings:
        flags |= _get_changed_settings(plan.settings)
    flags |= {"learner": plan.learner, "agent": plan.agent}
    if plan.track == "aided" or (plan.track == "unaided" and plan.agent):
        flags["track"] = plan.track
    if plan.agent or plan.steps != BUDGET:
        flags["steps"] = plan.steps
    if plan.games != GAMES:
        flags["games"] = plan.games
    flags["task"] = list(tasks) if len(tasks) < len(TASKS) else None
    flags["seed"] = seeds if seeds != [0] else None

    words = ["pyramid", "suite", "run"]
    for key, value in flags.items():
        flag = key.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            for each in value if isinstance(value, list) else [value]:
                words += [f"--{flag}", str(each)]
    return shlex.join(words)


def _get_changed_settings(settings: dict[str, Any]) -> dict[str, Any]:
    # The other defaults depend on these two.
    changes = {"network": settings["network"]}
    if settings.get("device", "cpu") != "cpu":
        changes["device"] = settings["device"]
    defaults = PPOLearner(changes).settings
    return changes | {k: v for k, v in settings.items() if v != defaults.get(k, v)}
