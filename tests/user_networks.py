"""Networks as users write them, for `test_user_networks.py` and `test_learning.py`."""

import torch
from torch import nn


def concatenate_entries(observations):
    assert {part.dtype for part in observations.values()} == {torch.int64}
    return torch.cat([observations[key] for key in sorted(observations)], 1)


def count_entries(space):
    return sum(len(part.nvec) for part in space.values())


class Linear(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layer = nn.Linear(count_entries(space), 47)

    def compute_outputs(self, features):
        return self.layer(features)

    def forward(self, observations):
        outputs = self.compute_outputs(concatenate_entries(observations) / 14)
        return outputs[:, :46], outputs[:, 46]


class Mlp(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.register_buffer("offsets", 15 * torch.arange(count_entries(space)))
        self.embed = nn.EmbeddingBag(15 * count_entries(space), 32, mode="mean")
        self.head = nn.Sequential(nn.LayerNorm(32), nn.ReLU(), nn.Linear(32, 47))

    def forward(self, observations):
        outputs = self.head(self.embed(concatenate_entries(observations) + self.offsets))
        return outputs[:, :46], outputs[:, 46]


class WithoutValues(Linear):
    def forward(self, observations):
        return super().forward(observations)[0]


class Lazy(Linear):
    def __init__(self, space):
        super().__init__(space)
        self.layer = nn.LazyLinear(47)


class KeepsActivation(Linear):
    def compute_outputs(self, features):
        self.last_outputs = outputs = self.layer(features)
        return outputs


class Bfloat16(Linear):
    def compute_outputs(self, features):
        return self.layer(features).bfloat16()


class WithExtraState(Linear):
    scale = 0

    def get_extra_state(self):
        return {"scale": 7, "tensor": torch.ones(2)}

    def set_extra_state(self, state):
        self.scale = state["scale"]


class WithDropout(Linear):
    def __init__(self, space):
        super().__init__(space)
        self.layer = nn.Sequential(nn.BatchNorm1d(count_entries(space)), nn.Dropout(), self.layer)


class HiddenMemory(Linear):
    previous = 0

    def compute_outputs(self, features):
        outputs = self.layer(features)
        previous, self.previous = self.previous, outputs.detach().mean()
        return outputs + previous


class RecurrentOverGames(Linear):
    def __init__(self, space):
        super().__init__(space)
        self.layer = nn.GRU(count_entries(space), 47)

    def compute_outputs(self, features):
        return self.layer(features)[0]


class Recurrent(nn.Module):
    """Its state's last entry counts the steps of the game."""

    def __init__(self, space):
        super().__init__()
        self.cell, self.head = nn.GRUCell(count_entries(space), 8), nn.Linear(9, 47)
        self.initial = nn.Parameter(torch.zeros(8))

    def get_initial_state(self, batch_size):
        return nn.functional.pad(self.initial, (0, 1)).expand(batch_size, -1)

    def forward(self, observations, state):
        hidden = self.cell(concatenate_entries(observations) / 14, state[:, :8])
        state = torch.cat([hidden, state[:, 8:] + 1], 1)
        outputs = self.head(state / 10)
        return outputs[:, :46], outputs[:, 46], state
