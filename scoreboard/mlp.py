"""The network of stock MaskablePPO's `MlpPolicy`, for the built-in trainer."""

import math

import torch
from torch import nn

WIDTH = 64


def build_mlp(input_count, output_count, output_gain):
    """Two tanh layers, with stable-baselines3's orthogonal initialisation."""
    layers = nn.Linear(input_count, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, output_count)
    for layer, gain in zip(layers, (math.sqrt(2), math.sqrt(2), output_gain), strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class Net(nn.Module):
    """An actor and a critic that share no layer, on `FlatObservation`'s one-hot entries."""

    def __init__(self, observation_space):
        super().__init__()
        self.keys = list(observation_space)
        sizes = torch.cat([torch.tensor(observation_space[key].nvec) for key in self.keys])
        self.register_buffer("offsets", sizes.cumsum(0) - sizes)
        self.input_count = int(sizes.sum())
        self.actor = build_mlp(self.input_count, 46, 0.01)
        self.critic = build_mlp(self.input_count, 1, 1.0)

    def forward(self, observations):
        indices = torch.cat([observations[key] for key in self.keys], 1) + self.offsets
        features = torch.zeros(len(indices), self.input_count, device=indices.device)
        features.scatter_(1, indices, 1.0)
        return self.actor(features), self.critic(features)[:, 0]
