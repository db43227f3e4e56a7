"""A user's `torch.nn.Module` as a `Network`, and the checks that it keeps to its interface."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyramid_agents.policy.networks.base import Inputs, Network, NetworkOutput
from pyramid_env.board import ACTION_COUNT
from pyramid_env.deals.shuffle import VALIDATION_SEEDS
from pyramid_env.game import Game
from pyramid_env.observation import (
    Observation,
    get_column_slices,
    join_rows,
    make_observation_space,
)
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError

_PROBE_SHAPE = 8, 4  # steps and games
_global_rng_lock = threading.RLock()


@contextmanager
def seed_global_rng(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Lend torch's global generators, seeded, to one thread at a time, and then restore them."""
    gpus = [device.index or 0] if device and device.type == "cuda" else []
    with _global_rng_lock, torch.random.fork_rng(gpus, device_type="cuda"):
        for generator in torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus):
            generator.manual_seed(seed)
        yield


class UserNetwork(Network):
    """A module that is constructed as `Net(observation_space)`, and takes a dict of int64 tensors.

    Attributes:
        rng: seeds each call of a module that draws random numbers, as dropout does.
    """

    def __init__(self, name: str, module_class: Any, rules: Rules, view: str) -> None:
        super().__init__()
        if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
            raise PyramidError(f"network {name} is not a subclass of torch.nn.Module")
        self.name, self.rules = name, rules
        self.module: Any = module_class(make_observation_space(rules))
        if not list(self.parameters()):
            raise PyramidError(f"network {name} has no parameters to train")
        self.rng: np.random.Generator | None = None
        self.probe_rows = _make_probe_rows(rules, view)
        with torch.no_grad():
            self.eval()._call_on_sequences(self.probe_rows)  # initialises lazy layers
            attributes = self._list_attributes()
            self._call_on_sequences(self.probe_rows)
        # Concurrent calls would overwrite an activation that the module keeps in an attribute.
        pairs = zip(attributes, self._list_attributes(), strict=False)
        self.is_thread_safe = all(before is after for before, after in pairs)

    def encode_observations(
        self,
        observations: Observation,
        rules: Rules,
        boards: np.ndarray | None = None,
        thread_count: int = 1,
    ) -> Inputs:
        if isinstance(parts := observations["recycles"], Tensor):
            parts = [observations[key] for key in get_column_slices(rules)]
            return {"rows": torch.cat(parts, 1)}
        return {"rows": torch.from_numpy(join_rows(rules, observations)).to(self.device)}

    def get_initial_state(self, game_count: int) -> Tensor | None:
        if not hasattr(self.module, "get_initial_state"):
            return None
        state = self.module.get_initial_state(game_count)
        if not isinstance(state, Tensor) or state.shape[:1] != (game_count,):
            raise PyramidError(
                f"{self.name}.get_initial_state({game_count}) must return one tensor whose first "
                f"axis has size {game_count}, not {getattr(state, 'shape', type(state).__name__)}"
            )
        return state.to(self.device)

    def forward(
        self, inputs: Inputs, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        if state is None or starts is None:
            return self._call_module(inputs["rows"])
        outputs: list[Any] = []
        initial = self.get_initial_state(len(state))
        assert initial is not None
        for rows, is_new in zip(inputs["rows"].unflatten(0, starts.shape), starts, strict=True):
            previous = outputs[-1].state if outputs else state
            is_new = is_new.view(-1, *[1] * (state.ndim - 1))
            outputs.append(self._call_module(rows, initial.where(is_new, previous)))
        logits, values, states, *_ = zip(*outputs, strict=True)
        return NetworkOutput(torch.cat(logits), torch.cat(values), states[-1])

    @torch.no_grad()
    def compute_probe(self, rows: Tensor) -> Tensor:
        """The logits and the value, (steps, games, 47), for `rows` shaped like `probe_rows`."""
        rng, self.rng = self.rng, None
        with seed_global_rng(0, self.device):
            outputs = self.eval()._call_on_sequences(rows)
        self.rng = rng
        return outputs

    @torch.no_grad()
    def prepare_training(self, rng: np.random.Generator) -> None:
        """Find out whether the module draws random numbers in training mode."""
        before = {name: buffer.clone() for name, buffer in self.named_buffers()}
        with seed_global_rng(0, self.device):
            rng_state = self._get_rng_state()
            self.train()._call_on_sequences(self.probe_rows)
            self.rng = None if torch.equal(rng_state, self._get_rng_state()) else rng
        for name, buffer in self.named_buffers():
            buffer.copy_(before.get(name, buffer))

    def validate_statelessness(self) -> None:
        """Refuse a module whose output depends on earlier calls, or on other games of the batch."""
        rows = self.probe_rows
        mixed_rows = torch.cat([rows[:, :-1].flip(0), rows[:, -1:]], 1)
        first, mixed, second = map(self.compute_probe, (rows, mixed_rows, rows))
        if not torch.allclose(first, second, atol=1e-6, equal_nan=True):
            cause = "depends on its earlier calls"
        elif not are_close(first[:, -1], mixed[:, -1]):
            cause = "for one game depends on the other games of the batch"
        else:
            return
        raise PyramidError(
            f"the output of network {self.name} {cause}. For memory, define "
            "get_initial_state(batch_size), and forward(observations, state) that returns "
            "logits, values, state"
        )

    def _list_attributes(self) -> list[object]:
        return [value for module in self.module.modules() for value in vars(module).values()]

    def _get_rng_state(self) -> Tensor:
        is_cuda = self.device.type == "cuda"
        return torch.cuda.get_rng_state(self.device) if is_cuda else torch.get_rng_state()

    def _call_on_sequences(self, rows: Tensor) -> Tensor:
        outputs, state = [], self.get_initial_state(rows.shape[1])
        for step_rows in rows.to(self.device):
            logits, values, state, *_ = self._call_module(step_rows, state)
            outputs.append(torch.cat([logits, values[:, None]], 1))
        return torch.stack(outputs).cpu()

    def _call_module(self, rows: Tensor, state: Tensor | None = None) -> NetworkOutput:
        observations = {
            key: rows[:, part].long() for key, part in get_column_slices(self.rules).items()
        }
        arguments = (observations,) if state is None else (observations, state)
        if self.rng is None:
            result = self.module(*arguments)
        else:
            with seed_global_rng(int(self.rng.integers(2**63)), rows.device):
                result = self.module(*arguments)
        expected = {"logits": (len(rows), ACTION_COUNT), "values": (len(rows),)}
        expected |= {} if state is None else {"state": tuple(state.shape)}
        parts = result if isinstance(result, tuple | list) else [result]
        shapes = [tuple(getattr(part, "shape", ())) for part in parts]
        if shapes != list(expected.values()):
            described = ", ".join(f"{name} of shape {shape}" for name, shape in expected.items())
            raise PyramidError(
                f"for {len(rows)} games, network {self.name} must return {described}, not {shapes}"
            )
        return NetworkOutput(result[0].float(), result[1].float(), *result[2:])


def are_close(first: Tensor, second: Tensor) -> bool:
    """Whether two probes differ by no more than rounding on another device could explain."""
    # Outputs that bfloat16 represents exactly were computed with its 8 bits.
    is_coarse = torch.equal(first, first.bfloat16().float()) or torch.equal(
        first, first.half().float()
    )
    tolerance = 3e-2 if is_coarse else 2e-3
    first, second = (each.nan_to_num(0, 0, 0) for each in (first, second))
    scale = first.abs().where(first.abs() < 1e4, 0).amax()  # without any masked logits
    return torch.allclose(first, second, rtol=tolerance, atol=tolerance * float(scale))


def _make_probe_rows(rules: Rules, view: str) -> Tensor:
    """int16 (steps, games, row size): observations along greedy play of a few validation deals."""
    step_count, game_count = _PROBE_SHAPE
    games, rows = [Game(seed, rules) for seed in VALIDATION_SEEDS[:game_count]], []
    for _ in range(step_count):
        for game in games:
            rows.append(join_rows(rules, game.as_batch(view)[0])[0])
            for _ in range(6):
                if moves := game.legal_moves():
                    game.play(moves[0].action)
    return torch.from_numpy(np.stack(rows)).unflatten(0, _PROBE_SHAPE)
