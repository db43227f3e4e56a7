import runpy
from pathlib import Path

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO

from positions import stack_observations
from pyramid_env import VALIDATION_SEEDS, Flattener, Game
from pyramid_training import PyramidVecEnv

page_writer = runpy.run_path(str(Path(__file__).parents[1] / "scoreboard/write_page.py"))


def test_the_page_agrees_with_the_stored_results():
    assert page_writer["PAGE"].read_text(encoding="utf-8") == page_writer["format_page"]()


def test_stored_entries_are_small_and_hold_no_impossible_win():
    assert max(path.stat().st_size for path in page_writer["DIRECTORY"].glob("*/*.eval")) < 50_000
    for entry in page_writer["load_entries"]():
        assert not any(a.impossible_wins for task in entry.results for a in entry.agents(task))


def test_the_mlp_computes_what_stock_maskable_ppo_s_policy_does():
    envs = PyramidVecEnv(4, flat=True)
    policy = MaskablePPO("MlpPolicy", envs, device="cpu").policy
    games = [Game(seed) for seed in VALIDATION_SEEDS[:4]]
    observations, space = stack_observations(games)[0], gym.make("Pyramid-v0").observation_space
    network = runpy.run_path(str(page_writer["DIRECTORY"] / "mlp.py"))["Net"](space)
    actor = torch.nn.Sequential(*policy.mlp_extractor.policy_net, policy.action_net)
    critic = torch.nn.Sequential(*policy.mlp_extractor.value_net, policy.value_net)
    network.actor.load_state_dict(actor.state_dict())
    network.critic.load_state_dict(critic.state_dict())
    features = torch.as_tensor(Flattener(space)(observations))
    actual = network({key: torch.as_tensor(values).long() for key, values in observations.items()})
    torch.testing.assert_close(actual, (actor(features), critic(features)[:, 0]))
