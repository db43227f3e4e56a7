"""Tianshou's DQN as a learner.

pip install ".[tianshou]"
pyramid suite run --out runs/tianshou --learner examples.tianshou_dqn:train_agent --task classic
"""

import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

from pyramid_env import FlatObservation, Flattener, MaskInObservation

ENV_COUNT = 50


def make_env(task):
    # Tianshou reads obs["obs"] and obs["mask"], and silently ignores a mask under another key.
    env = FlatObservation(task.make_env(on_illegal="raise"))
    return MaskInObservation(env, nest="obs", key="mask")


def make_algorithm(task, network):
    policy = DiscreteQLearningPolicy(model=network, action_space=task.action_space)
    optimizer = AdamOptimizerFactory(lr=1e-3)
    return DQN(
        policy=policy, optim=optimizer, gamma=0.97, n_step_return_horizon=8, target_update_freq=50
    )


def train_agent(task, seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    flatten = Flattener(task.observation_space)
    network = Net(state_shape=flatten.space.shape, action_shape=46, hidden_sizes=[64, 64])
    algorithm = make_algorithm(task, network)
    envs = DummyVectorEnv([lambda: make_env(task)] * ENV_COUNT)
    envs.seed(seed)
    buffer = VectorReplayBuffer(20_000, ENV_COUNT)
    collector = Collector(algorithm, envs, buffer, exploration_noise=True)
    collector.reset()

    @torch.no_grad()
    def choose_actions(observations, masks):
        return np.where(masks, network(flatten(observations))[0].numpy(), -np.inf).argmax(axis=1)

    for updates_left in reversed(range(task.remaining_steps // ENV_COUNT)):
        algorithm.policy.set_eps_training(max(0.05, 5 * task.remaining_steps / task.max_steps - 4))
        with policy_within_training_step(algorithm.policy):
            collector.collect(n_step=ENV_COUNT)
            algorithm.update(buffer, sample_size=128)
        if updates_left % 2000 == 0:
            task.validate_agent(choose_actions)
    torch.save(network.state_dict(), task.output_directory / "network.pt")
    return choose_actions
