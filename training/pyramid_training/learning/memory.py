"""Refusing settings that need more memory than the device has."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from pyramid_agents.policy.networks.base import Inputs, Network
from pyramid_agents.policy.networks.user import seed_global_rng
from pyramid_env.board import ACTION_COUNT
from pyramid_env.deals.shuffle import VALIDATION_SEEDS
from pyramid_env.game import Game
from pyramid_env.support.errors import PyramidError
from pyramid_training.learning.settings import Settings

_ROLLOUT_COPIES = 3  # the one being learned, the one being collected, and that one stacked


def validate_memory(network: Network, settings: Settings) -> None:
    """Estimate the need from a small batch. Linux would kill the process instead of raising."""
    if network.device.type != "cpu" or not hasattr(os, "sysconf"):
        return
    observations = Game(VALIDATION_SEEDS[0], settings.rules).as_batch(settings.view)[0]
    inputs = network.encode_observations(observations, settings.rules)
    step_bytes = sum(tensor.nbytes for tensor in inputs.values()) + 2 * ACTION_COUNT
    rollout_steps = min(settings.envs * settings.rollout_steps, settings.steps or 2**62)
    activation_bytes = (
        _measure_activations(network, inputs, 4) - _measure_activations(network, inputs, 2)
    ) / 2
    # Weights, gradients and two moments. An opening has the most cards: the mean is about 70%.
    required = 4 * sum(parameter.nbytes for parameter in network.parameters())
    required += _ROLLOUT_COPIES * step_bytes * rollout_steps
    required += int(0.7 * activation_bytes * min(settings.batch_size, rollout_steps))
    available = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if required > available:
        cause = f"about {required / 1e9:,.0f} GB, and this machine has {available / 1e9:,.0f} GB"
        raise _make_error(settings, cause)


@contextmanager
def annotate_memory_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or re.search(
            "(out of|allocate|enough) memory", str(error)
        ):
            raise _make_error(settings, "more memory than is available") from error
        raise


def _make_error(settings: Settings, cause: str) -> PyramidError:
    names = "envs", "rollout_steps", "batch_size", "width", "depth"
    values = ", ".join(f"{name}={getattr(settings, name)}" for name in names)
    return PyramidError(f"network={settings.network} with {values} needs {cause}: lower them")


def _measure_activations(network: Network, inputs: Inputs, game_count: int) -> int:
    """The bytes that autograd saves for a batch."""
    sizes: dict[int, int] = {}

    def record_tensor(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    batch = {name: torch.cat([tensor] * game_count) for name, tensor in inputs.items()}
    starts = torch.ones(1, game_count, dtype=torch.bool)
    with seed_global_rng(0), torch.autograd.graph.saved_tensors_hooks(record_tensor, torch.clone):
        network.eval()(batch, network.get_initial_state(game_count), starts)
    return sum(sizes.values())
