"""The interface between a network and its users, the trainer and the agent."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pyramid_env.observation import VIEWS, Observation
from pyramid_env.rules import Rules

MASKED_LOGIT = -1e8
PYRAMID_SLOTS = 28
REMOVAL_DISCOUNTS = (0.97, 0.8)  # a long and a short horizon, per step

type Inputs = Mapping[str, Tensor]


class NetworkOutput(NamedTuple):
    """A network's output for N positions. Only built-in networks have the optional logits.

    Attributes:
        logits: (N, 46), the policy before masking.
        values: (N,), the critic's estimate of the return.
        state: (games, ...), the recurrent state after the last step.
        value_logits: (N,), the logits of `values`.
        win_logits: (N,), the logits of the agent's probability of winning.
        label_logits: (N, 46), the logits of the probability that an action keeps the game winnable.
        removal_logits: (N, PYRAMID_SLOTS, 2), from a network on the cards: the logit of each
            pyramid card's return for being removed, under each of `REMOVAL_DISCOUNTS`.
    """

    logits: Tensor
    values: Tensor
    state: Tensor | None = None
    value_logits: Tensor | None = None
    win_logits: Tensor | None = None
    label_logits: Tensor | None = None
    removal_logits: Tensor | None = None


class Network(nn.Module):
    """`encode_observations` makes tensors once, and the network takes any selection of their rows.

    A recurrent network takes whole sequences: `inputs` has (steps * games) rows in time order,
    `state` is the one before the first step, and `starts`, bool (steps, games), marks new games.

    Attributes:
        views: the views that it supports.
        has_auxiliary_heads: its output has `value_logits`, `win_logits` and `label_logits`.
        is_thread_safe: several threads may call it at once, in evaluation mode.
    """

    views: tuple[str, ...] = VIEWS
    has_auxiliary_heads = False
    is_thread_safe = True

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode_observations(
        self,
        observations: Observation,
        rules: Rules,
        boards: np.ndarray | None = None,
        thread_count: int = 1,
    ) -> Inputs:
        """Tensors on `device`, with the game as first axis. `boards` gives rules for each game."""
        raise NotImplementedError

    def get_initial_state(self, game_count: int) -> Tensor | None:
        """The state of new games, (games, ...); None if the network is not recurrent."""
        return None

    def forward(
        self, inputs: Inputs, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        raise NotImplementedError
