"""Digests of an agent's weights and behaviour."""

import gc
import hashlib
import os
import pickle
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from pyramid_agents import Agent, play_games
from pyramid_agents.agent import get_capabilities
from pyramid_agents.importing import compute_code_digest, list_user_modules
from pyramid_env.deals.shuffle import VALIDATION_SEEDS
from pyramid_env.rules import Rules
from pyramid_env.support.parallel import call_in_new_process

PROBE_SEEDS = VALIDATION_SEEDS[:32]  # stored fingerprints depend on these


def hash_values(values: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(values)).encode()).hexdigest()[:32]


def hash_tensors(tensors: Iterable[Any]) -> str:
    """A digest of the torch tensors among `tensors`, in order."""
    import torch

    digest = hashlib.sha256()
    for tensor in tensors:
        if isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor):
            digest.update(
                tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
            )
    return digest.hexdigest()


def hash_actions(agent: Agent, rules: Rules, seeds: range = PROBE_SEEDS) -> str | None:
    """A digest of the agent's games on `seeds` in each view; None if it fails in all."""
    games = []
    for view in get_capabilities(agent).views:
        with suppress(Exception):  # it may support fewer views than it declares
            games.append((view, play_games(agent, seeds, rules, view).actions.tolist()))
    return hash_values(games) if games else None


def hash_user_agent(agent: Agent, rules: Rules, reload: Callable[[], Agent] | None) -> str:
    """A digest of a user's agent. It is never called in this process, so its state is unchanged.

    The digest is of its actions and torch parameters. If two probes with equal random seeds give
    different actions, it is of its code, torch parameters and floating-point arrays instead.

    Args:
        reload: imports the agent again, for when it can't be pickled.
    """
    arrays: set[str] = set()
    loaders: list[Callable[[], Agent]] = [reload] if reload else []
    with suppress(Exception):
        loaders.insert(0, partial(pickle.loads, _pickle_by_value(agent, arrays)))
    actions, parameters = None, list[str]()
    for load in loaders:
        with suppress(Exception):
            actions, parameters = call_in_new_process(partial(_probe_agent, rules), load)
            break
    return hash_values([actions or (compute_code_digest(agent), sorted(arrays)), parameters])


def _pickle_by_value(agent: Agent, array_digests: set[str]) -> bytes:
    """Pickle `agent` with the user's modules as they are in memory, whatever their files hold."""

    def record_array(buffer: pickle.PickleBuffer) -> bool:
        if memoryview(buffer).format[-1] in "efd":
            array_digests.add(hashlib.sha256(buffer.raw()).hexdigest())
        return True  # keep it in the pickle

    with register_user_modules():
        return cloudpickle.dumps(agent, protocol=5, buffer_callback=record_array)


@contextmanager
def register_user_modules() -> Iterator[None]:
    """In this block, cloudpickle copies the user's functions and their globals by value."""
    with ExitStack() as cleanup:
        for module in set(list_user_modules()):
            is_registered = module.__name__ in cloudpickle.list_registry_pickle_by_value()
            if module.__name__ in sys.modules and not is_registered:
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _probe_agent(rules: Rules, load: Callable[[], Agent]) -> tuple[str | None, list[str]]:
    """In a new process: the digests of the agent's actions, if repeatable, and its parameters."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the probe's output is not part of any result
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    agent, digests = load(), []
    for seeds in PROBE_SEEDS[:1], PROBE_SEEDS, PROBE_SEEDS:  # the first runs lazy initialization
        _seed_all_generators()
        digests.append(hash_actions(agent, rules, seeds))
    torch = sys.modules.get("torch")
    parameters = _find_instances(torch.nn.Parameter) if torch else []
    actions = digests[1] if digests[1] == digests[2] else None
    return actions, sorted({hash_tensors([parameter]) for parameter in parameters})


def _seed_all_generators() -> None:
    for generator in _find_instances(random.Random):
        generator.seed(0)
    np.random.seed(0)
    for bit_generator in _find_instances(np.random.BitGenerator):
        bit_generator.state = type(bit_generator)(0).state
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


def _find_instances(cls: type) -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), cls)]
