"""Running the network and its optimizer: on shards in CPU threads, or compiled on a GPU."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyramid_agents.policy.networks.base import Inputs, Network, NetworkOutput
from pyramid_agents.policy.networks.built_in import BuiltInNetwork
from pyramid_env.support.errors import PyramidError
from pyramid_training.learning.environments import TimeStep
from pyramid_training.learning.ppo import LossWeights, Samples, compute_log_probs, compute_ppo_loss
from pyramid_training.learning.rollout import Minibatch
from pyramid_training.learning.settings import Settings

_MAX_GRADIENT_NORM = 0.5
_MIN_SHARD_STEPS = 64
_LARGE_BLOCK_BYTES = 31 * 2**20
_COMPILING_CALL_COUNT = 3  # a compiled function's first calls compile it and record CUDA graphs


def select_device(settings: Settings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise PyramidError("device=cuda, but torch finds no CUDA device: use --device cpu")
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


class Backend:
    """Torch's threads gain little on the built-in networks' small matrices, so there each thread
    takes a shard of the batch. A user's network runs on torch's threads.

    Attributes:
        compile_seconds: the time spent compiling, which a run's clock leaves out.
    """

    def __init__(
        self, network: Network, optimizer: torch.optim.Optimizer, thread_count: int
    ) -> None:
        self._network, self._optimizer, self.compile_seconds = network, optimizer, 0.0
        self._parameters = [each for each in network.parameters() if each.requires_grad]
        is_cuda = network.device.type == "cuda"
        is_built_in = isinstance(network, BuiltInNetwork)
        self._shard_count = thread_count if is_built_in and not is_cuda else 1
        self._torch_thread_count = 1 if is_built_in else thread_count
        self._pool = ThreadPoolExecutor(
            thread_count, "pyramid-network", torch.set_num_threads, (1,)
        )
        self._uses_bfloat16 = is_built_in and _has_native_bfloat16(network.device)
        self._forward, self._compute_loss = self._run_network, self._run_loss
        can_compile = is_cuda and find_spec("triton") and network.get_initial_state(1) is None
        if self._uses_bfloat16 and can_compile:
            self._forward = self._compile_function(self._run_network)
            self._compute_loss = self._compile_function(self._run_loss)

    @contextmanager
    def use_threads(self) -> Iterator[None]:
        # Freeing one large block makes glibc keep as much free memory. Otherwise it returns the
        # activations to the system after each call, and page faults take a quarter of the time.
        np.empty(_LARGE_BLOCK_BYTES, np.uint8)
        previous_count = torch.get_num_threads()
        torch.set_num_threads(self._torch_thread_count)
        try:
            with self._pool:
                yield
        finally:
            torch.set_num_threads(previous_count)

    def predict_step(self, time_step: TimeStep, state: Tensor | None) -> NetworkOutput:
        """The network's output for the current observations, without gradients."""

        @torch.no_grad()
        def predict_shard(games: slice) -> NetworkOutput:
            inputs = {name: tensor[games] for name, tensor in time_step.inputs.items()}
            shard_state = None if state is None else state[games]
            return self._forward(inputs, shard_state, time_step.dones[None, games])

        self._network.eval()
        shards = self._map_shards(predict_shard, len(time_step.dones), 1)
        # `cat` also copies the outputs out of a CUDA graph's buffers.
        fields = (
            None if parts[0] is None else torch.cat(parts) for parts in zip(*shards, strict=True)
        )
        return NetworkOutput(*fields)  # type: ignore[arg-type]

    def update_weights(self, data: Minibatch, indices: Tensor, weights: LossWeights) -> Tensor:
        """One gradient step on the sequences `indices` of `data`. Returns the `LOSS_NAMES`."""

        def differentiate_shard(shard: slice) -> tuple[Tensor, ...]:
            inputs, samples, starts, state = data.select_sequences(indices[shard])
            inputs = {name: tensor.flatten(0, 1) for name, tensor in inputs.items()}
            samples = Samples(*(tensor.flatten(0, 1) for tensor in samples))
            loss, terms = self._compute_loss(inputs, state, starts, samples, weights)
            share = starts.shape[1] / len(indices)
            return share * terms, *torch.autograd.grad(
                share * loss, self._parameters, allow_unused=True
            )

        self._network.train()
        shards = self._map_shards(differentiate_shard, len(indices), len(data.starts))
        terms, *gradients = map(_sum_tensors, zip(*shards, strict=True))
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            # Fused Adam assumes that a gradient has its parameter's strides.
            is_aligned = gradient is None or gradient.stride() == parameter.stride()
            parameter.grad = gradient if is_aligned else torch.empty_like(parameter).copy_(gradient)
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
        self._optimizer.step()
        return terms

    def _run_network(self, inputs: Inputs, state: Tensor | None, starts: Tensor) -> NetworkOutput:
        with torch.autocast(self._network.device.type, torch.bfloat16, self._uses_bfloat16):
            return self._network(inputs, state, starts)

    def _run_loss(
        self,
        inputs: Inputs,
        state: Tensor | None,
        starts: Tensor,
        samples: Samples,
        weights: LossWeights,
    ) -> tuple[Tensor, Tensor]:
        return compute_ppo_loss(self._run_network(inputs, state, starts), samples, weights)

    def _map_shards(
        self, function: Callable[[slice], Any], size: int, steps_each: int
    ) -> list[Any]:
        count = max(1, min(self._shard_count, size, size * steps_each // _MIN_SHARD_STEPS))
        first, *others = (slice(size * i // count, size * (i + 1) // count) for i in range(count))
        futures = [self._pool.submit(function, shard) for shard in others]
        return [function(first), *(future.result() for future in futures)]

    def _compile_function(self, function: Callable[..., Any]) -> Any:
        compiled, call_count = torch.compile(function, dynamic=False, mode="reduce-overhead"), 0

        def call_compiled(*arguments: Any) -> Any:
            nonlocal call_count
            started, call_count = time.monotonic(), call_count + 1
            torch.compiler.cudagraph_mark_step_begin()
            result = compiled(*arguments)
            if call_count <= _COMPILING_CALL_COUNT:
                self.compile_seconds += time.monotonic() - started
            return result

        return call_compiled


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _sum_tensors(tensors: tuple[Tensor | None, ...]) -> Any:
    present = [tensor for tensor in tensors if tensor is not None]
    return sum(present[1:], present[0]) if present else None


def sample_actions(logits: Tensor, masks: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """An action for each game from the masked policy, and its log-probability."""
    log_probs = compute_log_probs(logits, masks)
    cumulative = log_probs.softmax(1).cumsum(1)
    uniform = 1 - torch.rand(len(masks), 1, generator=rng, device=rng.device)
    actions = (cumulative < uniform * cumulative[:, -1:]).sum(1, keepdim=True)
    return actions[:, 0], log_probs.gather(1, actions)[:, 0]
