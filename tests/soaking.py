"""One round of the soak test, which benchmarks/soak.py repeats for 100 million steps."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np

from random_play import sample_actions, sample_rules

GAME_COUNT, STEP_COUNT = 512, 400


class SoakCounts(NamedTuple):
    episodes: int
    illegal: int


def run_soak_round(seed, game_count=GAME_COUNT):
    """Play under one random rule set, and assert after each step that cards are conserved."""
    rules, rng = sample_rules(seed), np.random.default_rng(seed)
    env = gym.make_vec("pyramid_env:Pyramid-v0", game_count, rules=rules)
    observations, info = env.reset(seed=seed * game_count)
    ranks = np.arange(1, 14)
    deck_counts = np.where(ranks <= rules.target, 4, 0)
    card_counts, dones = count_cards_by_rank(observations), np.zeros(game_count, bool)
    episode_count = illegal_count = 0
    for _ in range(STEP_COUNT):
        actions = sample_actions(info["action_mask"], rng, illegal=0.1)
        is_legal = info["action_mask"][np.arange(game_count), actions] == 1
        observations, _, terminated, truncated, info = env.step(actions)
        previous_counts = np.where(dones[:, None], deck_counts, card_counts)
        card_counts = count_cards_by_rank(observations)
        removed_counts = previous_counts - card_counts
        is_removal = is_legal & ~dones & (actions != 45)
        # A removal takes one or two cards that add up to the target. Other actions take none.
        assert removed_counts.min() >= 0 and removed_counts.sum(axis=1).max() <= 2, rules
        assert (removed_counts @ ranks == is_removal * rules.target).all(), rules
        assert (info["illegal"] == ~is_legal & ~dones).all(), rules
        assert info["action_mask"].any(axis=1).all(), rules
        dones = terminated | truncated
        episode_count += dones.sum()
        illegal_count += info["illegal"].sum()
    return SoakCounts(episode_count, illegal_count)


def count_cards_by_rank(observations):
    """Return each game's remaining cards of each rank, of shape (games, 13)."""
    visible_ranks = np.hstack(
        [observations["pyramid"], observations["waste"], observations["stock"]]
    )
    bins = visible_ranks + 15 * np.arange(len(visible_ranks))[:, None]
    counts = np.bincount(bins.ravel(), minlength=15 * len(visible_ranks)).reshape(-1, 15)
    assert (counts[:, 14] == observations["unseen"].sum(axis=1)).all()
    return counts[:, 1:14] + observations["unseen"]
