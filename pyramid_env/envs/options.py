"""The options that every environment takes."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any

import numpy as np

from pyramid_env.deals.shuffle import MAX_SEED, TEST_SEEDS, TRAINING_SEEDS, VALIDATION_SEEDS
from pyramid_env.envs.step_limit import MAX_STEPS
from pyramid_env.observation import VIEWS
from pyramid_env.rules import Rules
from pyramid_env.support.errors import (
    PyramidError,
    convert_to_array,
    format_value,
    validate_boolean,
    validate_choice,
    validate_integer,
)

SEED_POOLS = {"training": TRAINING_SEEDS, "validation": VALIDATION_SEEDS, "test": TEST_SEEDS}
RENDER_MODES = ["ansi", "rgb_array", "human"]
NO_STEP_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """The validated options. `docs/environment.md` describes each option."""

    rules: Rules
    seeds: range | array
    view: str = "memory"
    reward: str = "win"
    auto_play: bool = False
    winnable_only: bool = False
    on_illegal: str = "ignore"
    render_mode: str | None = None
    max_episode_steps: int = MAX_STEPS

    def __post_init__(self) -> None:
        validate_choice("view", self.view, VIEWS)
        validate_choice("reward", self.reward, ("win", "cards"))
        validate_choice("on_illegal", self.on_illegal, ("ignore", "raise"))
        validate_boolean("auto_play", self.auto_play)
        validate_boolean("winnable_only", self.winnable_only)
        if self.render_mode is not None:
            validate_choice("render_mode", self.render_mode, RENDER_MODES)

    @classmethod
    def parse(
        cls,
        rules: Any = "classic",
        seeds: Any = None,
        max_episode_steps: Any = None,
        **options: Any,
    ) -> Options:
        """Validate the options as users give them, or as `convert_to_json` returns them."""
        for name, value in options.items():
            if name in vars(Rules()):
                raise PyramidError(
                    f"{name} is a rule: give it in the option rules, as in "
                    f'rules="classic,{name}={format_value(value).lower()}"'
                )
            validate_choice("option", name, [field.name for field in fields(cls)])
        if isinstance(rules, Mapping):  # as Gymnasium's own vector environments write a `Rules`
            rules = ",".join(f"{k}={'unlimited' if v is None else v}" for k, v in rules.items())
        limit = parse_step_limit(max_episode_steps)
        return cls(Rules.parse(rules), parse_seed_pool(seeds), max_episode_steps=limit, **options)


def convert_to_json(option: Any) -> Any:
    """An option's value in a JSON-serializable form that `Options.parse` accepts."""
    if isinstance(option, range):
        return {"range": [option.start, option.stop, option.step]}
    if isinstance(option, np.ndarray | np.generic | array):
        return option.tolist()
    if isinstance(option, list | tuple):
        return list(map(convert_to_json, option))
    if isinstance(option, Rules):
        return str(option)
    if type(option).__module__ == "torch":  # a device
        return str(option)
    return option.value if isinstance(option, Enum) else option


def parse_step_limit(steps: Any) -> int:
    """`max_episode_steps`, where -1 is no limit, as in Gymnasium."""
    if steps is None:
        return MAX_STEPS
    if isinstance(steps, int) and (steps == -1 or steps > NO_STEP_LIMIT):
        return NO_STEP_LIMIT
    return validate_integer("max_episode_steps", steps, 1, NO_STEP_LIMIT)


def validate_reset_options(options: Any, names: list[str]) -> Mapping[str, Any]:
    """The `options` given to `reset`, whose keys must be in `names`."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise PyramidError(
            f'options must be a dict such as {{"deal": 7}}, not {format_value(options)}'
        )
    for name in options:
        validate_choice("reset option", name, names)
    return options


def get_lowest_seed(pool: range | array) -> int:
    return int(np.min((pool[0], pool[-1]) if isinstance(pool, range) else pool))


def encode_seed_pool(pool: range | array) -> np.ndarray:
    """`pool` for compiled code: int64 `[size, start, step]`, or `[size, 0, 0, *seeds]`."""
    if isinstance(pool, range):
        return np.array([len(pool), pool.start, pool.step], np.int64)
    return np.concatenate([[len(pool), 0, 0], pool], dtype=np.int64)


def validate_reset_seed(seed: Any) -> int:
    """The `seed` given to `reset`, which starts a stream of deals."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise PyramidError(f"seed must be a non-negative integer, not {format_value(seed)}")
    return int(seed)


def parse_seed_pool(seeds: Any) -> range | array:
    if seeds is None or isinstance(seeds, str):
        return SEED_POOLS[
            validate_choice("seed pool", "training" if seeds is None else seeds, SEED_POOLS)
        ]
    match seeds:
        case {"range": [int(start), int(stop), int(step)]} if step:
            seeds = range(start, stop, step)
    if isinstance(seeds, range):
        if seeds and min(seeds[0], seeds[-1]) >= 0 and max(seeds[0], seeds[-1]) <= MAX_SEED:
            # The length and step must fit an int64, so range(2**63) loses its last seed.
            return seeds[:MAX_SEED] if seeds[1:] else range(seeds[0], seeds[0] + 1)
    elif (values := convert_to_array(seeds)).ndim == 1 and values.dtype.kind in "iu":
        values = values.astype(np.int64)  # a seed that is too large turns negative
        if values.size and values.min() >= 0:
            return array("q", values.tobytes())  # compares by value
    raise PyramidError(
        "seeds must be a range, list or array of one or more integers from 0 to 2**63 - 1, "
        f"not {format_value(seeds)}"
    )
