"""Caveats that affect how an evaluation's figures should be read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pyramid_env.deals.shuffle import TRAINING_SEEDS, VALIDATION_SEEDS
from pyramid_env.envs.options import parse_seed_pool
from pyramid_env.rules import Rules
from pyramid_training.evaluation.agent_result import AgentResult


def generate_notes(rules: Rules, seeds: np.ndarray, agents: Sequence[AgentResult]) -> Iterator[str]:
    if training_count := _count_seeds_in(seeds, TRAINING_SEEDS):
        yield (
            f"{training_count:,} of these deals are training seeds, which an agent may have "
            "trained on: report results on test seeds, 0 to 999,999."
        )
    if unknown_count := (agents[0].verdicts < 0).sum():
        yield (
            f"The time limit left {unknown_count:,} of the verdicts unknown: "
            "the bound counts those deals as winnable."
        )
    for agent in agents:
        yield from (f"{agent.name} {note}" for note in _generate_agent_notes(rules, seeds, agent))


def _generate_agent_notes(rules: Rules, seeds: np.ndarray, agent: AgentResult) -> Iterator[str]:
    if not agent.origin.setting_known:
        yield (
            f"doesn't record its setting. It was played in the {agent.setting.view} view, "
            f"{'with' if agent.setting.auto_play else 'without'} auto-play: "
            "--view and --auto-play choose otherwise."
        )
    if agent.masked.any():
        yield (
            f"chose masked actions, which change nothing: {agent.masked.sum():,} "
            f"in all, in {(agent.masked > 0).sum():,} of its games."
        )
    if agent.truncated.any():
        yield (
            f"was truncated at the step limit in {agent.truncated.sum():,} "
            "of its games, which count as lost."
        )
    if agent.impossible_wins:
        yield (
            f"won {agent.impossible_wins:,} of the deals that the solver calls lost, such as seed "
            f"{seeds[agent.won & (agent.verdicts == 0)][0]}. This is a bug: please report it."
        )
    training: dict[str, Any] = agent.origin.training | (agent.run.settings if agent.run else {})
    if training.get("rules", str(rules)) != str(rules):
        yield f"was trained under other rules: {training['rules']}."
    if training.get("view", agent.setting.view) != agent.setting.view:
        yield f"was trained in another view: {training['view']}."
    if training.get("train_seeds"):
        pool = parse_seed_pool(training["train_seeds"])
        is_trained = (
            [int(s) in pool for s in seeds] if isinstance(pool, range) else np.isin(seeds, pool)
        )
        if count := int(np.count_nonzero(is_trained)):
            yield f"had {count:,} of these deals in its train_seeds."
    if run := agent.run:
        count = _count_seeds_in(seeds, VALIDATION_SEEDS[: training.get("validation_games", 0)])
        if count and run.checkpoint == "best":
            yield f"had its checkpoint chosen on {count:,} of these deals, which biases it upward."
        if not run.is_finished:
            progress = (
                f"{run.steps:,} of {training['steps']:,} steps"
                if training.get("steps")
                else f"{run.seconds / 60:.2f} of {training['minutes']:g} minutes"
            )
            yield f"is an unfinished run, at {progress}: it is not pooled with finished runs."
    elif training.get("checkpoint") == "best" and (
        count := _count_seeds_in(seeds, VALIDATION_SEEDS)
    ):
        yield (
            f"had its checkpoint chosen on validation seeds, and {count:,} of these deals are "
            "validation seeds, which may bias it upward."
        )


def _count_seeds_in(seeds: np.ndarray, pool: range) -> int:
    return int(((seeds >= pool.start) & (seeds <= pool.stop - 1)).sum())
