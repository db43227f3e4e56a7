"""Masked PQN (Gallici et al., 2024) in plain torch: the suite's off-policy baseline.

PQN is Q-learning on many parallel games, with Q(lambda) targets. Layer normalization takes the
role of DQN's target network and replay buffer.

pip install ".[train]"
pyramid suite run --out runs/pqn --learner examples.pqn:train_agent --task classic
"""

import numpy as np
import torch
from torch import nn

ENV_COUNT, ROLLOUT_LENGTH, BATCH_SIZE, EPOCH_COUNT, WIDTH = 250, 16, 250, 2, 128
GAMMA, LAMBDA, LEARNING_RATE = 0.99, 0.8, 1e-3
FINAL_EPSILON, EXPLORATION_FRACTION = 0.02, 0.2


class QNetwork(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        entry_count = sum(len(space.nvec) for space in observation_space.values())
        self.register_buffer("offsets", 15 * torch.arange(entry_count))  # every entry is below 15
        self.layers = nn.Sequential(
            nn.EmbeddingBag(15 * entry_count, WIDTH, mode="sum"),  # linear in the one-hot entries
            nn.LayerNorm(WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.LayerNorm(WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, 46),
        )
        nn.init.normal_(self.layers[0].weight, std=0.02)
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)

    def forward(self, entries):
        """Action values, float (games, 46), of `entries`, int64 (games, entry count)."""
        return self.layers(entries + self.offsets)

    @torch.no_grad()
    def maximize_values(self, entries, masks):
        """The highest value among each game's legal actions, and that action."""
        return self(entries).masked_fill(torch.as_tensor(masks == 0), -1e9).max(dim=1)

    def choose_actions(self, observations, masks):
        return self.maximize_values(join_entries(observations), masks).indices.numpy()


def join_entries(observations):
    return torch.as_tensor(np.hstack([observations[key] for key in sorted(observations)])).long()


def collect_rollout(network, envs, observations, epsilon, rng):
    """Play epsilon-greedily. Returns the next observations, and (entries, actions, targets)."""
    entries, actions, transitions = [], [], []
    for _ in range(ROLLOUT_LENGTH):
        entries.append(join_entries(observations))
        masks = envs.action_masks()
        values, greedy_actions = network.maximize_values(entries[-1], masks)
        random_actions = (masks * rng.random(masks.shape)).argmax(axis=1)
        actions.append(np.where(rng.random(ENV_COUNT) < epsilon, random_actions, greedy_actions))
        observations, rewards, terminated, _, _ = envs.step(actions[-1])  # no task truncates
        transitions.append((values.numpy(), rewards, terminated))

    last_values = network.maximize_values(join_entries(observations), envs.action_masks()).values
    targets, next_values = [], last_values.numpy()
    next_targets = next_values
    for values, rewards, terminated in reversed(transitions):
        future = LAMBDA * next_targets + (1 - LAMBDA) * next_values
        next_targets, next_values = rewards + GAMMA * np.where(terminated, 0, future), values
        targets.insert(0, next_targets)
    actions, targets = (torch.as_tensor(np.concatenate(parts)) for parts in (actions, targets))
    return observations, (torch.cat(entries), actions, targets.float())


def update_network(network, optimizer, entries, actions, targets):
    for _ in range(EPOCH_COUNT):
        for batch in torch.randperm(len(actions)).split(BATCH_SIZE):
            values = network(entries[batch]).gather(1, actions[batch, None])[:, 0]
            optimizer.zero_grad()
            nn.functional.mse_loss(values, targets[batch]).backward()
            optimizer.step()


def train_agent(task, seed):
    torch.manual_seed(seed)
    network, rng = QNetwork(task.observation_space), np.random.default_rng(seed)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    envs = task.make_vector_env(ENV_COUNT, autoreset_mode="SameStep", on_illegal="raise")
    observations, _ = envs.reset(seed=seed)
    for rollouts_left in reversed(range(task.remaining_steps // (ENV_COUNT * ROLLOUT_LENGTH))):
        progress = 1 - task.remaining_steps / task.max_steps
        epsilon = max(FINAL_EPSILON, 1 - progress / EXPLORATION_FRACTION)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - progress)
        observations, rollout = collect_rollout(network, envs, observations, epsilon, rng)
        update_network(network, optimizer, *rollout)
        if rollouts_left % 25 == 0:
            task.validate_agent(network.choose_actions)
    torch.save(network.state_dict(), task.output_directory / "network.pt")
    return network.choose_actions
