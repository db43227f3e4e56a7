"""An agent's estimated chance of winning against its win rate, over every choice of every deal.

The margin is the 95% sampling error of their difference. A deal's positions share one outcome, so
it is computed over deals.
"""

import click
import numpy as np

from pyramid_agents import play_games
from pyramid_env import TEST_SEEDS, VALIDATION_SEEDS
from pyramid_training import load_agent
from pyramid_training.evaluation.spread import NORMAL_QUANTILE

BIN_COUNT, BATCH_SIZE = 5, 250


class RecordingAgent:
    """Plays `agent`'s likeliest action, and records each game's index and estimated chance."""

    def __init__(self, agent):
        self.agent = agent

    def begin(self, count):
        self.records = []

    def __call__(self, observations, masks, games):
        probabilities, chances = self.agent.assess(observations, masks)
        self.records.append((games.copy(), chances))
        return probabilities.argmax(axis=1)


@click.command(help=__doc__)
@click.argument("name", default="ppo")
@click.option("--rules", default="classic", show_default=True)
@click.option("--games", "game_count", default=10_000, show_default=True)
@click.option("--validation", is_flag=True, help="Play validation seeds, and not test seeds.")
def main(name, rules, game_count, validation):
    agent, batches = RecordingAgent(load_agent(name, rules)), []
    seeds = (VALIDATION_SEEDS if validation else TEST_SEEDS)[:game_count]
    for start in range(0, game_count, BATCH_SIZE):
        won = play_games(agent, seeds[start : start + BATCH_SIZE], rules, auto_play=True).won
        batches += [(start + games, chances, won[games]) for games, chances in agent.records]
    deals, chances, won = map(np.concatenate, zip(*batches, strict=True))
    bins = np.minimum(chances * BIN_COUNT, BIN_COUNT - 1).astype(int)
    print("estimate  win rate  margin  positions")
    for index in np.unique(bins):
        is_in_bin = bins == index
        estimate, win_rate = chances[is_in_bin].mean(), won[is_in_bin].mean()
        count = is_in_bin.sum()
        residuals = (chances - won - estimate + win_rate)[is_in_bin]
        margin = NORMAL_QUANTILE * np.linalg.norm(np.bincount(deals[is_in_bin], residuals)) / count
        print(f"{estimate:8.1%}{win_rate:10.1%}{margin:8.1%}{count:11,}")


if __name__ == "__main__":
    main()
