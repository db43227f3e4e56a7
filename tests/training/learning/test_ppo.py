import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.buffers import RolloutBuffer

from pyramid_agents.policy.networks.base import NetworkOutput
from pyramid_training.learning.ppo import (
    LOSS_NAMES,
    LossWeights,
    Samples,
    compute_gae,
    compute_ppo_loss,
)


def test_advantages_match_a_case_worked_by_hand():
    rewards, values = torch.tensor([[0.0], [1.0], [0.0]]), torch.tensor([[0.5], [0.6], [0.2]])
    dones = torch.tensor([[False], [True], [False]])
    advantages = compute_gae(rewards, values, dones, torch.tensor([0.7]), gamma=0.9, lam=0.5)
    # The deltas are 0.9 * 0.6 - 0.5, 1 - 0.6 and 0.9 * 0.7 - 0.2. None crosses the episode's end.
    assert advantages[:, 0].tolist() == pytest.approx([0.04 + 0.45 * 0.4, 0.4, 0.43])


@pytest.mark.parametrize(("gamma", "lam"), [(1.0, 0.8), (0.97, 1.0), (0.9, 0.0)])
def test_advantages_match_stable_baselines3s_buffer(gamma, lam):
    rng, space = np.random.default_rng(0), gym.spaces.Discrete(2)
    rewards, values = rng.random((2, 21, 6), np.float32)
    dones = rng.random((20, 6)) < 0.2
    buffer = RolloutBuffer(20, space, space, "cpu", gae_lambda=lam, gamma=gamma, n_envs=6)
    buffer.rewards[:], buffer.values[:] = rewards[:20], values[:20]
    buffer.episode_starts[1:] = dones[:-1]
    buffer.compute_returns_and_advantage(torch.from_numpy(values[20]), dones[-1])
    arguments = map(torch.from_numpy, (rewards[:20], values[:20], dones, values[20]))
    assert np.allclose(compute_gae(*arguments, gamma, lam), buffer.advantages, atol=1e-5)


def compute_loss(probability, advantage=0.0, labels=(1, 1), value=0.0, **weights):
    """One step with two legal actions. Action 0 was sampled at 0.5, and now has `probability`."""
    logits = torch.zeros(1, 46)
    logits[0, :2] = torch.tensor([probability, 1 - probability]).log()
    logits.requires_grad_()
    masks, teacher_labels = torch.arange(46)[None] < 2, torch.tensor([[*labels] + [0.0] * 44])
    one = torch.ones(1)
    samples = Samples(
        masks,
        torch.tensor([0]),
        one * math.log(0.5),
        one * advantage,
        one,
        teacher_labels,
        *[one] * 4,
    )
    weights = LossWeights(**{"clip_range": 0.2, "value": 0.0, "entropy": 0.0} | weights)
    loss, terms = compute_ppo_loss(NetworkOutput(logits, one * value), samples, weights)
    (gradient,) = torch.autograd.grad(loss, logits)
    assert not gradient[0, 2:].any()
    return loss.item(), gradient[0, 0].item(), dict(zip(LOSS_NAMES, terms.tolist(), strict=True))


@pytest.mark.parametrize(
    ("probability", "advantage", "expected", "has_gradient"),
    [
        (0.55, 2, -2.2, True),
        (0.75, 2, -2.4, False),  # the ratio 1.5 is clipped to 1.2
        (0.25, -2, 1.6, False),  # and 0.5 to 0.8
        (0.75, -2, 3.0, True),  # but never so as to lower the loss
        (0.25, 2, -1.0, True),
    ],
)
def test_the_policy_loss_is_the_clipped_surrogate(probability, advantage, expected, has_gradient):
    loss, gradient, terms = compute_loss(probability, advantage)
    assert loss == pytest.approx(expected)
    assert np.sign(gradient) == -np.sign(advantage) * has_gradient
    assert terms["clip_fraction"] == (probability != 0.55)


def test_the_entropy_bonus_lowers_the_loss_and_pulls_towards_uniform():
    entropy = -0.9 * math.log(0.9) - 0.1 * math.log(0.1)
    loss, gradient, terms = compute_loss(0.9, entropy=0.5)
    assert (loss, terms["entropy"]) == pytest.approx((-0.5 * entropy, entropy))
    assert gradient > 0


def test_the_value_loss_is_the_squared_error():
    assert compute_loss(0.5, value=0.25)[2]["value_loss"] == pytest.approx(0.75**2)


@pytest.mark.parametrize(("labels", "expected"), [((1, 0), 0.3), ((1, 1), 1), ((0, 0), 1)])
def test_the_teacher_s_loss_is_the_log_probability_of_any_winning_action(labels, expected):
    assert compute_loss(0.3, labels=labels, teacher=2.0)[0] == pytest.approx(
        -2 * math.log(expected), abs=1e-6
    )
