"""The built-in agents by name, and trained ones by their files."""

import os
from pathlib import Path

from pyramid_agents.agent import Agent
from pyramid_agents.baselines import GreedyAgent, RandomAgent, TipsAgent
from pyramid_agents.planner.agent import DEFAULT_EFFORT, Planner
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value, require_extra

AGENT_NAMES = ("random", "greedy", "tips", "rule", "planner", "cards", "ppo")
BEST_WEIGHTS = "best.safetensors"  # a run's checkpoint that won the most validation deals
LATEST_WEIGHTS = "latest.safetensors"  # its newest checkpoint, with the optimizer's state


def make_agent(
    name: str | os.PathLike[str],
    rules: Rules | str = "classic",
    seed: int = 0,
    effort: int = DEFAULT_EFFORT,
    trust: bool = False,
) -> Agent:
    """One of `AGENT_NAMES`, a run's directory or a weights file, ready to play under `rules`.

    `seed` is for `random` and `planner`, and `effort` for `planner`. `trust` lets weights import
    the user's network that they name.
    """
    rules = Rules.parse(rules)
    match name:
        case "random":
            return RandomAgent(rules, seed)
        case "greedy":
            return GreedyAgent()
        case "tips":
            return TipsAgent(rules)
        case "planner":
            return Planner(rules, seed, effort)
        case "rule":
            from pyramid_agents.policy.rule import RuleAgent

            return RuleAgent(rules)
    path = None if name in AGENT_NAMES else find_weights_file(name)
    with require_extra("train"):
        from pyramid_agents.policy.agent import load_policy_agent, load_shipped_agent

    return load_policy_agent(path, rules, trust) if path else load_shipped_agent(str(name), rules)


def find_weights_file(location: str | os.PathLike[str]) -> Path:
    """A weights file, or a run's best one; its latest if none has been validated yet."""
    if isinstance(location, str | os.PathLike):
        for path in Path(location, BEST_WEIGHTS), Path(location, LATEST_WEIGHTS), Path(location):
            if os.path.isfile(path):
                return path
    raise PyramidError(
        f"unknown agent {format_value(location)}: choose from {', '.join(AGENT_NAMES)}, "
        "or give a run's directory or a weights file"
    )
