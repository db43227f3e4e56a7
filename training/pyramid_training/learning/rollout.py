"""A rollout: recording its steps, and turning them into minibatches with advantages."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pyramid_agents.policy.networks.base import REMOVAL_DISCOUNTS, Inputs, NetworkOutput
from pyramid_training.learning.environments import TimeStep
from pyramid_training.learning.ppo import Samples, compute_gae
from pyramid_training.learning.settings import Settings

# Until this many wins, the critic's errors would outweigh the rewards, and the policy would follow
# them to one that never wins. So the advantages use no critic, and also reward removing cards.
WARMUP_WIN_COUNT = 100
_MIN_VALUE_VARIANCE = 0.02


class Minibatch(NamedTuple):
    """Sequences of equal length: each tensor's first axes are (steps, sequences), but `state`'s.

    For a network without memory, each step of the rollout is a sequence of its own.
    """

    inputs: Inputs
    samples: Samples
    starts: Tensor
    state: Tensor | None

    def select_sequences(self, indices: Tensor) -> Minibatch:
        return Minibatch(
            {name: tensor.index_select(1, indices) for name, tensor in self.inputs.items()},
            Samples(*(tensor.index_select(1, indices) for tensor in self.samples)),
            self.starts.index_select(1, indices),
            None if self.state is None else self.state[indices],
        )


class Rollout:
    """Consecutive steps of every game, from `time_step` and the network's `state` before it."""

    def __init__(self, time_step: TimeStep, state: Tensor | None) -> None:
        self._time_steps, self._state = [time_step], state
        self._predictions: list[tuple[Tensor, ...]] = []

    def add_step(
        self, output: NetworkOutput, actions: Tensor, log_probs: Tensor, result: TimeStep
    ) -> None:
        self._predictions.append((actions, log_probs, *_get_estimates(output)))
        self._time_steps.append(result)

    def finish(
        self, last_output: NetworkOutput, is_guided: Tensor, win_count: int, settings: Settings
    ) -> tuple[Minibatch, dict[str, float]]:
        """The steps with their advantages, and `win_count`, `win_rate`, `explained_variance`."""
        inputs, *fields = zip(*self._time_steps, strict=True)
        masks, labels, has_card, rewards, dones, wins, progress, is_removed = map(
            torch.stack, fields
        )
        starts, rewards, dones, wins = dones[:-1], rewards[1:], dones[1:], wins[1:]
        actions, log_probs, *estimates = map(torch.stack, zip(*self._predictions, strict=True))
        last_estimates = (last[None] for last in _get_estimates(last_output))
        values, win_values, removal_values = map(
            torch.cat, zip(estimates, last_estimates, strict=True)
        )
        if last_output.win_logits is not None and settings.reward == "win":
            # This critic estimates the return given that the game is winnable, if a teacher says.
            values = values * (labels.amax(2) > 0)

        gamma, lam = settings.gamma, settings.gae_lambda
        advantages = compute_gae(rewards, values[:-1], dones, values[-1], gamma, lam)
        returns = win_returns = advantages + values[:-1]
        if last_output.win_logits is not None and not settings.has_win_value:
            win_returns = compute_gae(wins * 1.0, win_values[:-1], dones, win_values[-1], 1, lam)
            win_returns += win_values[:-1]
        removal_returns = removal_values[:-1]
        if last_output.removal_logits is not None:
            is_skipped = is_guided & (rewards > 0) & ~wins
            removal_returns = compute_removal_returns(
                removal_values, is_removed[1:], dones, is_skipped, lam
            )
        statistics = {
            "win_count": wins.sum(),
            "win_rate": (wins & ~is_guided).sum() / (dones & ~is_guided).sum().clamp(min=1),
            "explained_variance": 1 - advantages.var() / returns.var().clamp(min=1e-8),
        }

        if settings.reward == "win" and win_count < WARMUP_WIN_COUNT:
            zeros = torch.zeros_like(rewards)
            advantages = compute_gae(rewards + progress[1:], zeros, dones, zeros[0], gamma, lam)
        elif settings.reward == "win":
            # A step counts as much where the outcome is nearly decided as where it is open.
            probabilities = values[:-1].clamp(0, 1)
            advantages /= (probabilities * (1 - probabilities) + _MIN_VALUE_VARIANCE).sqrt()
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)

        win_weights = ~is_guided.expand_as(wins)
        samples = (
            masks[:-1],
            actions,
            log_probs,
            advantages,
            returns,
            labels[:-1],
            win_returns,
            win_weights,
            has_card[:-1],
            removal_returns,
        )

        def shape_sequences(tensor: Tensor) -> Tensor:
            return tensor.flatten(0, 1)[None] if self._state is None else tensor

        data = Minibatch(
            {
                key: shape_sequences(torch.stack([each[key] for each in inputs[:-1]]))
                for key in inputs[0]
            },
            Samples(*map(shape_sequences, samples)),
            shape_sequences(starts),
            self._state,
        )
        return data, dict(
            zip(statistics, torch.stack([*statistics.values()]).tolist(), strict=True)
        )


def sample_minibatches(
    data: Minibatch, settings: Settings, rng: torch.Generator
) -> Iterator[Tensor]:
    """The sequence indices of each minibatch of each epoch. All have the same size."""
    step_count, sequence_count = data.starts.shape
    count = min(max(1, step_count * sequence_count // settings.batch_size), sequence_count)
    for _ in range(settings.epochs):
        order = torch.randperm(sequence_count, generator=rng, device=rng.device)
        yield from order[: sequence_count // count * count].view(count, -1)


def compute_removal_returns(
    values: Tensor, is_removed: Tensor, dones: Tensor, is_skipped: Tensor, lam: float
) -> Tensor:
    """Each pyramid card's lambda-returns, for a reward of 1 when it is removed.

    Args:
        values: (steps + 1, games, cards, discounts), the network's estimates of those returns.
        is_removed: bool (steps, games, cards).
        dones, is_skipped: bool (steps, games). A skipped game's return is its estimate.
    """
    values, last_values, is_removed = values[:-1], values[-1], is_removed[..., None]
    rewards = values.where(is_skipped[..., None, None], is_removed)
    discounts, dones = values.new_tensor(REMOVAL_DISCOUNTS), dones[..., None, None] | is_removed
    return values + compute_gae(rewards, values, dones, last_values, discounts, lam)


def _get_estimates(output: NetworkOutput) -> list[Tensor]:
    """The values, the probabilities of winning and the cards' values. The first is the default."""
    all_logits = output.win_logits, output.removal_logits
    return [output.values, *(output.values if x is None else x.sigmoid() for x in all_logits)]
