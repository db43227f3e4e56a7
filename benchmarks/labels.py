"""The cost of ground truth along `classic` play: microseconds of CPU for each game, on one core."""

import argparse
import time

import gymnasium as gym

from pyramid_agents.baselines import GreedyAgent, RandomAgent, TipsAgent

AGENTS = {"random": RandomAgent(), "greedy": GreedyAgent(), "tips": TipsAgent()}


def measure_label_cost(agent, seeds, games, steps):
    """The mean over every step of every game, won or lost, with one call after each step."""
    envs = gym.make_vec("Pyramid-v0", games, seeds=seeds)
    observations, info = envs.reset(seed=0)
    envs.unwrapped.winning_actions()  # compiles
    seconds = 0.0
    for _ in range(steps):
        observations, *_, info = envs.step(agent(observations, info["action_mask"]))
        start = time.process_time()
        envs.unwrapped.winning_actions()
        seconds += time.process_time() - start
    return 1e6 * seconds / (games * steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=256)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    for index, (name, agent) in enumerate(AGENTS.items()):
        seeds = range(
            1_000_000 + index, 2_000_000, len(AGENTS)
        )  # disjoint, so that no result is cached
        cost = measure_label_cost(agent, seeds, options.games, options.steps)
        print(f"winning_actions() along {name} play: {cost:.1f} µs a game")


if __name__ == "__main__":
    main()
