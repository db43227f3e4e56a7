"""Constructing a network, and the safetensors files that hold its weights."""

import io
import json
import pickle
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pyramid_agents.importing import import_object, is_import_spec
from pyramid_agents.policy.networks.base import Network
from pyramid_agents.policy.networks.built_in import BuiltInNetwork
from pyramid_agents.policy.networks.cards import CardsNetwork
from pyramid_agents.policy.networks.facts import BothNetwork, FactsNetwork
from pyramid_agents.policy.networks.recurrent import RecurrentNetwork
from pyramid_agents.policy.networks.user import UserNetwork, are_close, seed_global_rng
from pyramid_env.observation import VIEWS
from pyramid_env.rules import Rules
from pyramid_env.support.errors import (
    PyramidError,
    validate_choice,
    validate_format,
    validate_integer,
)
from pyramid_env.support.files import write_atomically

FORMAT = 3  # a change to the networks or to their inputs needs a new number and a migration
_BEFORE_FORMAT_3 = {"auxiliary_heads": False, "draw_penalty": 1.0}
_MAX_FILE_BYTES = 2**32
_BUILT_IN_NETWORKS = ("facts", "cards", "both", "recurrent")


@dataclass(frozen=True)
class NetworkConfig:
    """A network's architecture, and the game that it was trained on. The fields are header keys.

    Attributes:
        auxiliary_heads, draw_penalty: see `BuiltInNetwork`.
        win_value: the critic was trained on the undiscounted reward for a win.
    """

    rules: str = "classic"
    width: int = 64
    network: str = "facts"
    depth: int = 0
    view: str = "memory"
    auxiliary_heads: bool = True
    draw_penalty: float = 0.0
    win_value: bool = True

    def build_network(self, seed: int = 0, rules: Rules | None = None) -> Network:
        """An untrained network. A user's class is imported, and constructed for `rules`."""
        module_class = import_object(self.network) if is_import_spec(self.network) else None
        network: BuiltInNetwork
        with seed_global_rng(seed):
            match self.network:
                case "facts":
                    network = FactsNetwork(self.width, self.auxiliary_heads)
                case "cards":
                    network = CardsNetwork(self.width, self.depth, self.auxiliary_heads)
                case "both":
                    network = BothNetwork(self.width, self.depth, self.auxiliary_heads)
                case "recurrent":
                    network = RecurrentNetwork(self.width, self.depth)
                case _:
                    rules = rules or Rules.parse(self.rules)
                    return UserNetwork(self.network, module_class, rules, self.view)
        getattr(network, "facts", network).draw_penalty = self.draw_penalty
        return network


class Weights(NamedTuple):
    """The contents of a weights file.

    Attributes:
        header: its whole JSON header.
        tensors: the network's `state_dict`.
        extra: the optimizer's state, and a user's network's outputs on a few observations.
    """

    path: Path
    config: NetworkConfig
    header: dict[str, Any]
    tensors: dict[str, Tensor]
    extra: dict[str, Tensor]

    def load_network(self, rules: Rules | None = None, trust: bool = False) -> Network:
        """The trained network, for any `rules` that it fits. A user's network needs `trust`."""
        config = self.config
        if not is_import_spec(config.network):
            with torch.device("meta"):  # so that the sizes in a header allocate nothing
                network = config.build_network()
            self.load_into(network, {k: t.float() for k, t in self.tensors.items()}, assign=True)
            return network
        if not trust:
            raise PyramidError(
                f"{self.path} names the network {config.network}, and importing that runs its "
                "code. If you trust its author, add --trust (in Python, trust=True)"
            )
        network = self.load_into(config.build_network(), self.tensors)
        self._validate_probe(network)
        if rules is None or rules == Rules.parse(config.rules):
            return network
        return self.load_into(config.build_network(rules=rules), self.tensors)

    def load_into(self, network: Network, tensors: Mapping[str, Tensor], **options: Any) -> Network:
        try:
            state = {_strip_key(key): _unpack_value(key, value) for key, value in tensors.items()}
            network.load_state_dict(state, **options)
        except (RuntimeError, pickle.UnpicklingError) as error:
            target = (
                f"{network.name} under {network.rules}" if isinstance(network, UserNetwork) else ""
            )
            raise PyramidError(
                f"the weights in {self.path} ({self.config.network}, width={self.config.width}, "
                f"depth={self.config.depth}, trained under {self.config.rules}) don't fit the "
                f"network {target or type(network).__name__}: {str(error)[:300]}"
            ) from error
        return network

    def _validate_probe(self, network: Any) -> None:
        """Refuse a user's network whose code now computes another function of these weights."""
        if "probe/rows" not in self.extra:  # formats 1 and 2
            return
        expected, actual = (
            self.extra["probe/outputs"],
            network.compute_probe(self.extra["probe/rows"]),
        )
        for name, columns in {"logits": slice(-1), "values": slice(-1, None)}.items():
            if not are_close(expected[..., columns], actual[..., columns]):
                difference = (expected - actual)[..., columns].abs().nan_to_num(0).max()
                raise PyramidError(
                    f"the code of network {network.name} has changed since {self.path} was saved: "
                    f"with the same weights, its {name} on stored observations differ by up to "
                    f"{difference:.3g}. Restore the code, or train a new run with start_from"
                )


def write_weights(
    path: Path,
    network: Network,
    config: NetworkConfig,
    header: Mapping[str, Any] | None = None,
    extra: Mapping[str, Tensor] | None = None,
) -> None:
    """Save `network` atomically, with more JSON for the `header`, and `extra` tensors."""
    extra = dict(extra or {})
    if isinstance(network, UserNetwork):
        rows = network.probe_rows
        extra |= {"probe/rows": rows, "probe/outputs": network.compute_probe(rows)}
    tensors = pack_state(network) | {f"extra/{name}": tensor for name, tensor in extra.items()}
    # Copies, because safetensors refuses tensors that are tied or transposed.
    tensors = {k: t.cpu().clone(memory_format=torch.contiguous_format) for k, t in tensors.items()}
    metadata = json.dumps({"format": FORMAT, **asdict(config), **(header or {})})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(tensors, {"pyramid": metadata}))


def read_weights(path: str | PathLike[str]) -> Weights:
    """What `write_weights` saved. It is not memory-mapped, so that Windows can replace the file."""
    try:
        if Path(path).stat().st_size > _MAX_FILE_BYTES:
            raise PyramidError(f"its size exceeds {_MAX_FILE_BYTES:,} bytes")
        with safe_open(path, "pt", backend="pread") as file:
            header = json.loads(file.metadata()["pyramid"])
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        is_current = validate_format("it", header["format"], range(1, FORMAT + 1)) == FORMAT
        stored = {key.name: header[key.name] for key in fields(NetworkConfig) if key.name in header}
        config = NetworkConfig(**(stored if is_current else _BEFORE_FORMAT_3 | stored))
        Rules.parse(config.rules)
        validate_choice("view", config.view, VIEWS)
        validate_integer("width", config.width, 1, 2**20)
        validate_integer("depth", config.depth, 0, 64)
        if not is_import_spec(config.network):
            validate_choice("network", config.network, _BUILT_IN_NETWORKS)
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise PyramidError(f"cannot read the weights in {path}: {str(error)[:200]}") from error
    extra = {k.removeprefix("extra/"): tensors.pop(k) for k in [*tensors] if k.startswith("extra/")}
    return Weights(Path(path), config, header, tensors, extra)


def pack_state(network: Network) -> dict[str, Tensor]:
    """The `state_dict`, with any other value, such as `get_extra_state`'s, as serialised bytes."""
    tensors = {}
    for key, value in network.state_dict().items():
        if not isinstance(value, Tensor):
            torch.save(value, buffer := io.BytesIO())
            key, value = f"bytes/{key}", torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
            try:
                _unpack_value(key, value)
            except pickle.UnpicklingError as error:
                raise PyramidError(
                    f"{_strip_key(key)} cannot be stored safely: get_extra_state must return only "
                    "tensors, numbers, strings, lists and dicts"
                ) from error
        tensors[key] = value
    return tensors


def _strip_key(key: str) -> str:
    return key.removeprefix("bytes/")


def _unpack_value(key: str, value: Tensor) -> Any:
    if not key.startswith("bytes/"):
        return value
    return torch.load(io.BytesIO(value.numpy().tobytes()), "cpu", weights_only=True)
