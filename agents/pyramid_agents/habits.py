"""Measure how often an agent follows each tip of the strategy guides."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyramid_agents.agent import Agent
from pyramid_agents.baselines import TIPS, TipsAgent
from pyramid_agents.playing import play_games
from pyramid_env.deals.deal import DealLike
from pyramid_env.observation import Observation
from pyramid_env.rules import Rules


class Habit(NamedTuple):
    """Counts of an agent's moves in the positions where one tip decides the move of `tips`.

    Attributes:
        follows: it made the move that `tips` makes.
        ignores: it made the move that `tips` makes with that tip disabled.
        other: it made a third move.
    """

    follows: int
    ignores: int
    other: int

    def __repr__(self) -> str:
        if not (total := sum(self)):
            return "never came up"
        shares = (f"{name} {count / total:.0%}" for name, count in self._asdict().items())
        return f"{', '.join(shares)} (of {total:,} positions)"


def habits(
    agent: Agent, deals: Sequence[DealLike], rules: Rules | str = "classic"
) -> dict[str, Habit]:
    """For each of the `TIPS`, how often `agent` follows it in its own games on `deals`."""
    tips_agent, ablated_agents = TipsAgent(rules), [TipsAgent(rules, without=tip) for tip in TIPS]
    counts = np.zeros((len(TIPS), len(Habit._fields)), np.int64)

    # Replay the games: forced moves count too, and `TipsAgent` needs the memory view.
    played = play_games(agent, deals, rules)
    histories = [iter(played.get_history(index)) for index in range(len(deals))]

    class ReplayAgent:
        def begin(self, count: int) -> None:
            pass  # with this method, each call receives `games`

        def __call__(self, observations: Observation, masks: np.ndarray, *games: Any) -> np.ndarray:
            advised = tips_agent(observations, masks)
            actions = np.array([next(histories[index], -1) for index in games[0]])
            for row, ablated_agent in zip(counts, ablated_agents, strict=True):
                ablated = ablated_agent(observations, masks)
                columns = np.select([actions == advised, actions == ablated], [0, 1], 2)
                row += np.bincount(columns[(advised != ablated) & (actions >= 0)], minlength=3)
            return np.where(actions < 0, advised, actions)

    play_games(ReplayAgent(), deals, rules)
    return {tip: Habit(*row) for tip, row in zip(TIPS, counts.tolist(), strict=True)}
