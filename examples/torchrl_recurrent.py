"""TorchRL's PPO with a GRU, as a learner for the task whose view hides the past.

pip install ".[torchrl]"
pyramid suite run --out runs/gru --learner examples.torchrl_recurrent:train_agent --task memory
"""

import numpy as np
import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.collectors import Collector
from torchrl.envs import step_mdp
from torchrl.modules import GRUModule, set_recurrent_mode
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from examples.torchrl_ppo import (
    ENV_COUNT,
    KEYS,
    ROLLOUT_LENGTH,
    make_actor,
    make_env,
    update_networks,
)

WIDTH = 128


class Encoder(torch.nn.Module):
    """A linear layer on the one-hot entries, each below 15, computed as a sum of embeddings."""

    def __init__(self, entry_count):
        super().__init__()
        self.embeddings = torch.nn.EmbeddingBag(15 * entry_count, WIDTH, mode="sum")
        torch.nn.init.normal_(self.embeddings.weight, std=entry_count**-0.5)

    def forward(self, *parts):
        entries = torch.cat(parts, dim=-1).long()
        indices = entries + 15 * torch.arange(entries.shape[-1])
        return self.embeddings(indices.flatten(0, -2)).relu().unflatten(0, indices.shape[:-1])


class Network(torch.nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.encoder = Encoder(sum(len(space.nvec) for space in observation_space.values()))
        self.memory = GRUModule(WIDTH, WIDTH, in_key="encoding", out_key="features")
        self.policy, self.value = torch.nn.Linear(WIDTH, 46), torch.nn.Linear(WIDTH, 1)


class RecurrentAgent:
    """Plays `network` greedily, with one hidden state for each game."""

    def __init__(self, network):
        self.encoder, self.gru, self.policy = network.encoder, network.memory.gru, network.policy

    def begin(self, count):
        self.states = torch.zeros(1, count, WIDTH)

    @torch.no_grad()
    def __call__(self, observations, masks, games):
        encoding = self.encoder(*(torch.as_tensor(observations[key]) for key in KEYS))
        features, self.states[:, games] = self.gru(encoding[:, None], self.states[:, games])
        return np.where(masks, self.policy(features[:, 0]).numpy(), -np.inf).argmax(axis=1)


@torch.no_grad()
def add_advantages(rollout, module):
    """A step's next value is the following step's value, so only the last needs `module`."""
    last_values = module(step_mdp(rollout[:, -1]))["state_value"]
    values = rollout["state_value"][:, 1:], last_values[:, None]
    rollout["next", "state_value"] = torch.cat(values, dim=1)
    return GAE(gamma=0.99, lmbda=0.9, value_network=None)(rollout)


def train_agent(task, seed):
    torch.manual_seed(seed)
    network = Network(task.observation_space)
    critic = TensorDictModule(network.value, ["features"], ["state_value"])
    module = TensorDictSequential(
        TensorDictModule(network.encoder, KEYS, ["encoding"]),
        network.memory,
        TensorDictModule(network.policy, ["features"], ["logits"]),
        critic,
    )
    actor, agent = make_actor(module), RecurrentAgent(network)
    loss = ClipPPOLoss(actor, critic, functional=False, normalize_advantage=True)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    env = make_env(task, seed).append_transform(network.memory.make_tensordict_primer())
    collector = Collector(env, actor, frames_per_batch=ENV_COUNT * ROLLOUT_LENGTH)
    for rollouts_left in reversed(range(task.remaining_steps // (ENV_COUNT * ROLLOUT_LENGTH))):
        optimizer.param_groups[0]["lr"] = 2e-3 * task.remaining_steps / task.max_steps
        rollout = add_advantages(collector.next(), module)
        for game_indices in torch.randperm(ENV_COUNT).chunk(8) * 2:
            with set_recurrent_mode(True):  # whole sequences, from their stored initial states
                update_networks(loss, optimizer, rollout[game_indices])
        if rollouts_left % 25 == 0:
            task.validate_agent(agent)
    torch.save(network.state_dict(), task.output_directory / "network.pt")
    return agent
