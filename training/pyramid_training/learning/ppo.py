"""PPO's advantages and loss, as pure functions of tensors."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pyramid_agents.policy.networks.base import MASKED_LOGIT, NetworkOutput

LOSS_NAMES = (
    *("policy_loss", "value_loss", "teacher_loss", "auxiliary_loss"),
    *("entropy", "approx_kl", "clip_fraction"),
)
_REMOVAL_WEIGHT = 8


class Samples(NamedTuple):
    """What the loss needs of N steps. Each tensor is (N,), unless its shape is given.

    Attributes:
        masks: bool (N, 46), the legal actions.
        log_probs: of `actions`, under the policy that sampled them.
        teacher_labels: (N, 46), positive for the legal actions that no teacher has proved to lose.
            A position with none is lost, so only the probability of winning learns from it.
        win_returns: the target for the probability of winning, with `win_weights` 0 or 1.
        has_card: bool (N, PYRAMID_SLOTS), the pyramid cards that are left.
        removal_returns: the target for those cards' `removal_logits`, if the network has them.
    """

    masks: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    teacher_labels: Tensor
    win_returns: Tensor
    win_weights: Tensor
    has_card: Tensor
    removal_returns: Tensor


class LossWeights(NamedTuple):
    """Those that follow a schedule may be 0-d tensors, so that a compiled loss stays valid."""

    clip_range: float
    value: float
    entropy: float | Tensor
    teacher: float | Tensor | None = None  # None without a teacher


def compute_gae(
    rewards: Tensor,
    values: Tensor,
    dones: Tensor,
    last_values: Tensor,
    gamma: float | Tensor,
    lam: float,
) -> Tensor:
    """Generalised advantage estimates, (steps, games), for arguments of that shape.

    `dones` marks the last step of an episode. `last_values`, (games,), follow the last step.
    Any further axes hold independent returns, and `gamma` is broadcast against them.
    """
    advantages, advantage = torch.empty_like(values), torch.zeros_like(last_values)
    discounts, next_values = gamma * ~dones, torch.cat([values[1:], last_values[None]])
    deltas = rewards + discounts * next_values - values
    for step in reversed(range(len(values))):
        advantages[step] = advantage = deltas[step] + lam * discounts[step] * advantage
    return advantages


def compute_log_probs(logits: Tensor, masks: Tensor) -> Tensor:
    """The masked policy's log-probabilities, (N, 46)."""
    return logits.where(masks, MASKED_LOGIT).log_softmax(1)


def compute_ppo_loss(
    output: NetworkOutput, samples: Samples, weights: LossWeights
) -> tuple[Tensor, Tensor]:
    """The loss to minimise, and the means of `LOSS_NAMES` for the log."""
    is_winnable = samples.teacher_labels.amax(1) > 0
    log_probs = compute_log_probs(output.logits, samples.masks)
    log_ratios = log_probs.gather(1, samples.actions[:, None])[:, 0] - samples.log_probs
    ratios = log_ratios.exp()
    clipped_ratios = ratios.clamp(1 - weights.clip_range, 1 + weights.clip_range)
    policy_loss = -torch.minimum(ratios * samples.advantages, clipped_ratios * samples.advantages)
    entropy = -(log_probs.softmax(1) * log_probs).sum(1)  # `exp` is slow where it underflows

    if output.value_logits is None:
        value_loss = (output.values - samples.returns).square()
    else:
        value_loss = _compute_cross_entropy(output.value_logits, samples.returns) * is_winnable

    teacher_loss = auxiliary_loss = torch.zeros_like(entropy)
    if output.win_logits is not None:
        win_loss = _compute_cross_entropy(output.win_logits, samples.win_returns)
        auxiliary_loss = win_loss * samples.win_weights
    if output.removal_logits is not None:
        removal_loss = _compute_cross_entropy(output.removal_logits, samples.removal_returns)
        removal_loss = (removal_loss * samples.has_card[..., None]).mean((1, 2))
        auxiliary_loss = auxiliary_loss + _REMOVAL_WEIGHT * removal_loss
    if weights.teacher is not None:
        # Negative log-probability of the winning actions.
        log_labels = samples.teacher_labels.log().clamp(min=MASKED_LOGIT)
        teacher_loss = -(log_probs + log_labels).logsumexp(1) * is_winnable
        if output.label_logits is not None:
            label_loss = _compute_cross_entropy(output.label_logits, samples.teacher_labels > 0)
            auxiliary_loss = auxiliary_loss + (label_loss * samples.masks).sum(1) * is_winnable

    loss = policy_loss + weights.value * value_loss - weights.entropy * entropy + auxiliary_loss
    if weights.teacher is not None:
        loss = loss + weights.teacher * teacher_loss
    terms = policy_loss, value_loss, teacher_loss, auxiliary_loss, entropy
    diagnostics = ratios - 1 - log_ratios, ratios != clipped_ratios
    return loss.mean(), torch.stack([*terms, *diagnostics]).detach().mean(1)


def _compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets.to(logits.dtype), reduction="none")
