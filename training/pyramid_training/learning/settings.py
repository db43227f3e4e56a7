"""The settings of a training run. The same fields are the flags and the keys of a TOML file."""

# ruff: noqa: RUF009 (`_define_setting` returns a `field`)
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any

from pyramid_agents.importing import is_import_spec
from pyramid_env.envs.options import convert_to_json, parse_seed_pool
from pyramid_env.observation import VIEWS
from pyramid_env.rules import Rules
from pyramid_env.support.errors import (
    PyramidError,
    format_value,
    require_extra,
    validate_boolean,
    validate_choice,
    validate_integer,
)
from pyramid_env.support.parallel import resolve_job_count

RANDOM_RULES = "random"
_MAX_FILE_CHARACTERS = 2**24
_MAX_ROLLOUT_STEPS = 2**22
_MAX_LISTED_SEEDS = 1_000_000

# The settings whose defaults depend on the network, on a CPU.
_SHARED_DEFAULTS = {"rollout_steps": 16, "optimizer": "muon", "threads": 2}
NETWORK_DEFAULTS: dict[str, dict[str, Any]] = {
    "facts": _SHARED_DEFAULTS | {"width": 64, "envs": 512, "batch_size": 512},
    "cards": _SHARED_DEFAULTS | {"width": 32, "envs": 256, "batch_size": 256},
    "both": _SHARED_DEFAULTS | {"width": 32, "envs": 512, "batch_size": 512},
    "recurrent": _SHARED_DEFAULTS
    | {"width": 32, "envs": 256, "batch_size": 256, "rollout_steps": 32},
}
_USER_DEFAULTS = NETWORK_DEFAULTS["cards"] | {"optimizer": "adam"}
_GPU_BATCH_SIZE, _GPU_USER_BATCH_SIZE = 4096, 16_384


def _define_setting(default: Any, kind: Any, help: str, low: float = 0, high: float = 1) -> Any:
    """`kind` is a type, a tuple of choices, or a function that parses and validates a value."""
    return field(default=default, metadata={"kind": kind, "help": help, "range": (low, high)})


def _parse_network(network: Any) -> str:
    """A class is identified by its module and name, because a run's directory holds no code."""
    name = f"{network.__module__}:{network.__qualname__}" if isinstance(network, type) else network
    if not isinstance(name, str) or not (name in NETWORK_DEFAULTS or is_import_spec(name)):
        raise PyramidError(
            f"unknown network {format_value(name)}: choose from {', '.join(NETWORK_DEFAULTS)}, "
            "or give a class from the top level of a module, as module:name"
        )
    return name


def _parse_mixture(mixture: Any) -> dict[str, float]:
    """A dict of weights by rules, or a list of `RULES:WEIGHT`, `RULES` or (rules, weight)."""
    entries = [mixture] if isinstance(mixture, str | Rules) else mixture
    entries = list(entries.items()) if isinstance(entries, Mapping) else entries
    if not isinstance(entries, list | tuple) or not entries:
        raise PyramidError(
            'rules_mixture must be like {"classic": 3, "tut": 1} or ["classic:3", "tut:1"], '
            f"not {format_value(mixture)}"
        )
    weights: dict[str, float] = {}
    for entry in entries:
        parts: Any = entry.rsplit(":", 1) if isinstance(entry, str) else entry
        is_pair = isinstance(parts, list | tuple) and len(parts) == 2
        rules, weight = parts if is_pair else (entry, 1)
        if isinstance(weight, str) and re.fullmatch(r"\s*\d*\.?\d+\s*", weight):
            weight = float(weight)
        is_random = isinstance(rules, str) and rules.strip().lower() == RANDOM_RULES
        name = RANDOM_RULES if is_random else str(Rules.parse(rules))
        if name in weights:
            raise PyramidError(f"rules_mixture has {name} twice")
        weights[name] = _validate_number(
            f"the weight of {name} in rules_mixture", weight, 1e-9, 1e9
        )
    return weights


def _parse_seeds(seeds: Any) -> range | tuple[int, ...]:
    """What the environments' `seeds` takes, or the text `A:B` or `A,B,C`."""
    if isinstance(seeds, str) and re.fullmatch(r"\s*[\d_]+(:[\d_]+|(\s*,\s*[\d_]+)*)\s*", seeds):
        numbers = list(map(int, re.findall(r"\d+", seeds.replace("_", ""))))
        seeds = range(*numbers) if ":" in seeds else numbers
    try:
        pool = parse_seed_pool(seeds)
    except PyramidError as error:
        raise PyramidError(f"train_seeds: {error}") from error
    if not isinstance(pool, range) and len(pool) > _MAX_LISTED_SEEDS:
        raise PyramidError(
            f"train_seeds lists {len(pool):,} seeds: the limit is {_MAX_LISTED_SEEDS:,}"
        )
    return pool if isinstance(pool, range) else tuple(pool)


@dataclass(frozen=True)
class Settings:
    """How to train. `docs/training.md` lists the fields. None is the network's default."""

    rules: Rules = _define_setting("classic", Rules.parse, "A preset, then any changes.")
    minutes: float | None = _define_setting(None, float, "The budget; 2 by default.", 1e-4, 1e6)
    steps: int | None = _define_setting(None, int, "Or a budget in steps: repeatable.", 1, 10**15)
    seed: int = _define_setting(0, int, "Seeds the weights, deals and sampling.", 0, 2**63 - 1)

    width: int = _define_setting(None, int, "The size of a built-in network's vectors.", 4, 2048)

    envs: int = _define_setting(None, int, "Games played in parallel.", 2, 2**17)
    rollout_steps: int = _define_setting(None, int, "Steps of each game in a rollout.", 1, 4096)
    batch_size: int = _define_setting(None, int, "Steps in a minibatch.", 2, 2**20)
    epochs: int = _define_setting(1, int, "Passes over each rollout.", 1, 100)
    learning_rate: float = _define_setting(3e-3, float, "It falls linearly to 0.", 1e-9)
    entropy: float = _define_setting(0.01, float, "The entropy bonus, which falls likewise.")
    gamma: float = _define_setting(1.0, float, "The discount factor.")
    gae_lambda: float = _define_setting(0.8, float, "GAE's lambda.")
    clip_range: float = _define_setting(0.2, float, "PPO's epsilon.", 1e-3)
    value_weight: float = _define_setting(2.0, float, "The weight of the value loss.", 0, 100)

    validations: int = _define_setting(10, int, "Times to play the validation deals.", 1, 10**4)
    validation_games: int = _define_setting(2000, int, "How many of them to play.", 1, 10**5)

    device: str = _define_setting("cpu", ("cpu", "cuda", "auto"), "auto is cuda if there is one.")
    threads: int = _define_setting(None, int, "CPU threads. Rounding depends on it.", 1, 256)

    network: str = _define_setting(
        "facts", _parse_network, "facts, cards, both, recurrent, or module:name for your own."
    )
    depth: int = _define_setting(3, int, "The graph layers of a network on the cards.", 1, 64)
    teacher: bool = _define_setting(False, bool, "Let the solver label each move in training.")
    teacher_weight: float = _define_setting(1.0, float, "Its loss weight; falls to 0.", 0, 100)
    teacher_effort: int = _define_setting(300, int, "Its search steps for a label.", 1, 10**7)
    optimizer: str = _define_setting(None, ("muon", "adam"), "adam for your own network.")
    view: str = _define_setting("memory", VIEWS, "What the agent observes.")
    reward: str = _define_setting("win", ("win", "cards"), "1 for a win, or a share for each card.")
    train_deals: int | None = _define_setting(None, int, "Use only this many deals.", 1, 2**62)
    start_from: str | None = _define_setting(
        None, PathLike, "Initial weights: a run, a weights file, or ppo or cards."
    )
    rules_mixture: dict[str, float] | None = _define_setting(
        None, _parse_mixture, "RULES:WEIGHT to train on, or random:WEIGHT. Repeat it."
    )
    train_seeds: range | tuple[int, ...] | None = _define_setting(
        None, _parse_seeds, "The pool of training deals: A:B, or a list A,B,C."
    )

    def __post_init__(self) -> None:
        unset = []
        for setting in fields(self):
            if (value := getattr(self, setting.name)) is not None or setting.default is not None:
                object.__setattr__(
                    self, setting.name, _parse_value(setting.name, value, setting.metadata)
                )
            elif setting.name in _USER_DEFAULTS:
                unset.append(setting.name)
        for name in unset:
            object.__setattr__(self, name, self._get_defaults()[name])
        if self.steps is None and self.minutes is None:
            object.__setattr__(self, "minutes", 2.0)
        for first, second in ("minutes", "steps"), ("train_deals", "train_seeds"):
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise PyramidError(f"give {first} or {second}, not both")
        if self.view == "table" and self.network in ("facts", "both"):
            raise PyramidError(
                f"network={self.network} needs the memory view or the open one: for the table "
                "view, choose cards, recurrent or your own network"
            )
        if self.envs * self.rollout_steps > _MAX_ROLLOUT_STEPS:
            raise PyramidError(
                f"envs={self.envs} times rollout_steps={self.rollout_steps} must be at most "
                f"{_MAX_ROLLOUT_STEPS:,}"
            )
        if len(self.rules_mixture or ()) > self.envs:
            raise PyramidError(
                f"envs={self.envs} must be at least the number of rules in rules_mixture"
            )

    @property
    def has_win_value(self) -> bool:
        """Whether the return is the probability of winning."""
        return self.reward == "win" and self.gamma == 1

    def get_rollout_steps(self, step_count: int) -> int:
        """The length of the rollout after `step_count` steps. The last is cut to fit the budget."""
        if not self.steps:
            return self.rollout_steps
        return max(0, min(self.rollout_steps, -((step_count - self.steps) // self.envs)))

    def changed(self, changes: Mapping[str, Any]) -> Settings:
        """These settings with `changes`. A budget of either kind replaces the one here.

        A setting that is at its default follows a change of network or device.
        """
        for name in changes:
            validate_choice("setting", name, [setting.name for setting in fields(self)])
        unset = ["minutes", "steps"] if {"minutes", "steps"} & set(changes) else []
        network = _parse_network(changes.get("network", self.network))
        if (network, changes.get("device", self.device)) != (self.network, self.device):
            unset += [k for k, value in self._get_defaults().items() if getattr(self, k) == value]
        values: dict[str, Any] = dict.fromkeys(unset) | dict(changes)
        return replace(self, **values)

    def as_dict(self) -> dict[str, Any]:
        """The settings as JSON values."""
        return {name: convert_to_json(value) for name, value in vars(self).items()}

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Settings:
        """The defaults, with the changes in a TOML file."""
        return cls().changed(read_toml(path))

    def _get_defaults(self) -> dict[str, Any]:
        defaults = NETWORK_DEFAULTS.get(self.network, _USER_DEFAULTS)
        if self.device == "cpu" or (self.device == "auto" and not _is_cuda_available()):
            return defaults
        size = _GPU_BATCH_SIZE if self.network in NETWORK_DEFAULTS else _GPU_USER_BATCH_SIZE
        return defaults | {
            "envs": size,
            "batch_size": size,
            "threads": min(resolve_job_count(None), 32),
        }


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """The validated settings in a file. Keys may be spelled as the flags are."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_CHARACTERS + 1)
        if len(text) > _MAX_FILE_CHARACTERS:
            raise PyramidError(f"it has more than {_MAX_FILE_CHARACTERS:,} characters")
        table = tomllib.loads(text)
        changes = {key.lower().replace("-", "_"): value for key, value in table.items()}
        if not changes:
            raise PyramidError("it names no setting")
        if len(changes) < len(table):
            raise PyramidError("a setting is given twice, in two spellings")
        Settings().changed(changes)
    except (OSError, ValueError, RecursionError) as error:
        raise PyramidError(f"cannot read {path} as settings in UTF-8 TOML: {error}") from error
    return changes


def _is_cuda_available() -> bool:
    with require_extra("train"):
        import torch

    return torch.cuda.is_available()


def _parse_value(name: str, value: Any, metadata: Mapping[str, Any]) -> Any:
    kind, (low, high) = metadata["kind"], metadata["range"]
    if isinstance(kind, tuple):
        return validate_choice(name, value, kind)
    if kind is bool:
        return validate_boolean(name, value)
    if kind is PathLike:
        if not isinstance(value, str | PathLike):
            raise PyramidError(f"{name} must be a path, not {format_value(value)}")
        return str(value)
    if kind is int:  # people write a million as 1e6
        is_integral = isinstance(value, float) and value.is_integer()
        return validate_integer(name, int(value) if is_integral else value, low, high)
    return _validate_number(name, value, low, high) if kind is float else kind(value)


def _validate_number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise PyramidError(
            f"{name} must be a number from {low:g} to {high:g}, not {format_value(value)}"
        )
    return float(value)
