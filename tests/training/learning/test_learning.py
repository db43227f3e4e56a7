"""What the trainer learns in a few seconds."""

import numpy as np
import pytest
import torch

import user_networks
from pyramid_agents import play_games
from pyramid_agents.policy.networks import cards
from pyramid_agents.policy.networks.base import NetworkOutput
from pyramid_agents.policy.networks.layouts import PaddedLayout
from pyramid_agents.policy.weights import NetworkConfig
from pyramid_env import VALIDATION_SEEDS
from pyramid_training import Settings, train
from pyramid_training.learning.backend import Backend
from pyramid_training.learning.environments import TimeStep, TrainingEnv
from pyramid_training.learning.optimizer import make_optimizer
from pyramid_training.learning.ppo import LossWeights, Samples
from pyramid_training.learning.rollout import WARMUP_WIN_COUNT, Rollout, compute_removal_returns
from pyramid_training.learning.task import SettingsTask

QUICK = {"validations": 1, "validation_games": 300, "threads": 1}


@pytest.mark.slow
def test_a_network_without_facts_learns_to_win(tmp_path):
    run = train(Settings(network=user_networks.Mlp, steps=150_000, **QUICK), tmp_path / "run")
    assert run.curve()[-1]["share_of_bound"] > 0.35  # random play has 0.02


@pytest.mark.slow
def test_with_a_teacher_the_value_is_the_chance_of_winning_on_all_deals(tmp_path):
    settings = Settings(teacher=True, steps=80_000, envs=256, batch_size=256, width=32, **QUICK)
    run = train(settings, tmp_path / "run")
    assert run.curve()[-1]["share_of_bound"] > 0.8
    agent, chances = run.agent(), []

    def choose_actions(observations, masks):
        if not chances:
            chances.extend(agent.assess(observations, masks)[1])
        return agent(observations, masks)

    won = play_games(choose_actions, VALIDATION_SEEDS[:600], auto_play=True).won
    # A value that assumed a winnable game would be near the share of the bound, 0.25 higher.
    assert np.mean(chances) == pytest.approx(won.mean(), abs=0.08)


def compute_advantages(rewards, dones, values, win_count, progress=(0.0,) * 4):
    """One game's advantages, before the first step of which it was dealt."""

    def make_step(reward, done, removed=0.0):
        masks, outcome = torch.ones(1, 46, dtype=torch.bool), torch.tensor([reward])
        dones, progress = torch.tensor([done]), torch.tensor([removed])
        no_cards = torch.zeros(1, 28, dtype=torch.bool)
        return TimeStep({}, masks, masks, no_cards, outcome, dones, outcome > 0, progress, no_cards)

    outputs = [NetworkOutput(torch.zeros(1, 46), torch.tensor([value])) for value in values]
    rollout, zero = Rollout(make_step(0.0, True), None), torch.zeros(1)
    for output, *outcome in zip(outputs[:-1], rewards, dones, progress, strict=True):
        rollout.add_step(output, zero.long(), zero, make_step(*outcome))
    data, _ = rollout.finish(outputs[-1], zero.bool(), win_count, Settings(gae_lambda=1.0))
    return data.samples.advantages[0], data.samples.returns[0]


def test_before_the_first_wins_the_critic_s_noise_does_not_move_the_policy():
    arguments = [0.0] * 4, [False, True, False, False], [0.1, -0.2, 0.3, 0.0, 0.2]
    assert not compute_advantages(*arguments, win_count=0)[0].any()
    assert compute_advantages(*arguments, win_count=WARMUP_WIN_COUNT)[0].abs().max() > 1


def test_removing_cards_has_an_advantage_before_the_first_wins_only_and_never_a_return():
    arguments = [0.0] * 4, [False, True, False, True], [0.0] * 5
    advantages, returns = compute_advantages(*arguments, 0, progress=[0.0, 0.1, 0.0, 0.0])
    assert (returns.tolist(), advantages.tolist()) == ([0] * 4, pytest.approx([1, 1, -1, -1]))
    assert not compute_advantages(*arguments, WARMUP_WIN_COUNT, [0.0, 0.1, 0.0, 0.0])[0].any()


@pytest.mark.parametrize("win_count", [0, WARMUP_WIN_COUNT])
def test_a_win_is_credited_to_its_own_episode_alone(win_count):
    dones = [False, True, False, True]
    advantages, returns = compute_advantages([0, 0.0, 0, 1.0], dones, [0.5] * 5, win_count)
    assert (returns.tolist(), advantages.tolist()) == ([0, 0, 1, 1], pytest.approx([-1, -1, 1, 1]))


def test_a_card_s_return_is_discounted_to_its_removal_and_is_0_if_the_game_ends_first():
    # Steps 0 to 2 are a game that removes card 0 last. Step 3 is skipped, and step 4 continues.
    is_removed = torch.zeros(5, 1, 2, dtype=torch.bool)
    is_removed[2, 0, 0] = True
    dones, is_skipped = torch.tensor([[0, 0, 1, 1, 0], [0, 0, 0, 1, 0]]).bool()[..., None]
    values = torch.full((6, 1, 2, 2), 0.5)
    returns = compute_removal_returns(values, is_removed, dones, is_skipped, 1.0)[:, 0]
    tail = [[0.5, 0.5], [0.5 * 0.97, 0.5 * 0.8]]
    assert np.allclose(returns[:, 0], [[0.97**2, 0.8**2], [0.97, 0.8], [1, 1], *tail])
    assert np.allclose(returns[:, 1], [[0, 0]] * 3 + tail)


@pytest.mark.slow
def test_bfloat16_has_the_gradients_of_float32_and_a_gpu_s_loss_is_one_graph(monkeypatch):
    settings = Settings(network="cards", teacher=True, width=16, depth=1, envs=64, **QUICK)
    network = NetworkConfig(network="cards", width=16, depth=1).build_network()
    task = SettingsTask(settings, network)
    step = TrainingEnv(task.make_vector_env, settings, network, np.random.default_rng(0)).reset()
    actions, ones = step.masks.byte().argmax(1), torch.ones(64)
    targets = ones, step.teacher_labels, ones, ones, step.has_card, torch.ones(64, 28, 2)
    samples = Samples(step.masks, actions, -ones, ones, *targets)
    weights = LossWeights(0.2, 2.0, torch.tensor(0.01), torch.tensor(1.0))
    backend = Backend(network, make_optimizer("adam", network), 1)

    def compute_gradient(compute_loss):
        loss, _ = compute_loss(step.inputs, None, step.dones[None], samples, weights)
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, [*network.parameters()])])

    backend._uses_bfloat16 = False
    expected = compute_gradient(backend._run_loss)
    backend._uses_bfloat16 = True
    packed = compute_gradient(backend._run_loss)
    monkeypatch.setattr(cards, "create_layout", PaddedLayout)
    padded = compute_gradient(torch.compile(backend._run_loss, fullgraph=True, backend="aot_eager"))
    for actual in packed, padded:
        assert 0 < (actual - expected).norm() < 0.05 * expected.norm()
