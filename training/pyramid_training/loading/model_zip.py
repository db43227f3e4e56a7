"""Playing a model saved with sb3-contrib's MaskablePPO.

`MaskablePPO.load` unpickles parts of the file, which can execute arbitrary code. A stock policy
needs none of them: its architecture is in the zip's JSON, and its weights are plain tensors.
"""

import base64
import io
import json
import pickletools
import re
import zipfile
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable import policies

from pyramid_env.board import ACTION_COUNT
from pyramid_env.envs.wrappers import Flattener
from pyramid_env.observation import Observation, make_observation_space
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError

MAX_MEMBER_BYTES = 2**30  # of one uncompressed member
_ARCHITECTURE_KEYS = {"share_features_extractor", "activation_fn"}
# The weights give the layer sizes, and the rest of these don't affect the chosen action.
_IGNORED_KEYS = {
    *("net_arch", "ortho_init", "normalize_images", "optimizer_class", "optimizer_kwargs"),
    *(":type:", ":serialized:"),
}
_ACTIVATION = re.compile(r"<class 'torch\.nn\.modules\.\w+\.(\w+)'>")
_WRAPPER_ADVICE = "wrap the model in a function that converts them, and give it as module:name"


class _InputFormat(NamedTuple):
    """An observation format that a model may have been trained on, and a converter to it."""

    space: spaces.Space
    convert: Callable[[Observation], Any]  # of the observations with their `action_mask`


class ModelAgent:
    """A MaskablePPO policy that always takes its most likely legal action."""

    setting_known = False  # a zip doesn't record its view

    def __init__(self, policy: Any, convert: Callable[[Observation], Any]) -> None:
        self.policy, self._convert = policy, convert

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        inputs = self._convert({**observations, "action_mask": masks.astype(np.int8)})
        return self.policy.predict(inputs, action_masks=masks, deterministic=True)[0]


def load_model_zip(path: Path, rules: Rules, trust: bool) -> ModelAgent:
    """The model at `path`. Only with `trust`, and only if it has custom parts, is it unpickled."""
    try:
        data = json.loads(_read_member(path, "data"))
        if _has_normalized_observations(data):
            raise PyramidError(
                f"{path} was trained under VecNormalize, and the zip doesn't hold the statistics "
                f"that scaled its observations: {_WRAPPER_ADVICE}"
            )
        architecture = _parse_architecture(data)
        if architecture is not None:
            weights = torch.load(
                io.BytesIO(_read_member(path, "policy.pth")), "cpu", weights_only=True
            )
            return _build_stock_agent(path, rules, data["observation_space"], architecture, weights)
    except PyramidError, OSError:
        raise
    except Exception as error:  # a damaged file can fail in any layer, each in its own way
        raise PyramidError(
            f"{path} is damaged, or is not a model saved by MaskablePPO ({type(error).__name__}): "
            "save it again with model.save(), or wrap the model as module:name"
        ) from error
    if not trust:
        raise PyramidError(
            f"{path} is not a stock MaskablePPO policy, and loading it would run code stored in "
            "the file. If you trust its author, add --trust (in Python, trust=True)"
        )
    try:
        policy = MaskablePPO.load(path, device="cpu").policy
    except Exception as error:
        raise PyramidError(f"MaskablePPO can't load {path}: {error}") from error
    sizes = map(spaces.flatdim, (policy.observation_space, policy.action_space))
    return ModelAgent(
        policy, _find_input_format(path, rules, data["observation_space"], *sizes).convert
    )


def _read_member(path: Path, name: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
            raise PyramidError(
                f"{path} has a member {name} of over 1 GiB: wrap so large a model as module:name"
            )
        return archive.read(name)


def _has_normalized_observations(data: dict[str, Any]) -> bool:
    """Whether `VecNormalize` scaled the observations, and not just the rewards.

    It leaves `_last_original_obs` either way. But only scaled observations are ever negative, and
    the last ones can be read from their pickle without running it.
    """
    if not data.get("_last_original_obs") or not data["_last_obs"]:
        return bool(data.get("_last_original_obs"))
    pickled = base64.b64decode(data["_last_obs"][":serialized:"])
    parts = [argument for _, argument, _ in pickletools.genops(pickled)]
    arrays = (part for part in parts if isinstance(part, bytes | bytearray) and len(part) % 4 == 0)
    return "f4" in parts and any((np.frombuffer(array, "f4") < 0).any() for array in arrays)


def _parse_architecture(data: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments that build the saved policy; None if any part of it is custom."""
    policy_kwargs = data["policy_kwargs"]
    architecture = {key: policy_kwargs[key] for key in policy_kwargs.keys() - _IGNORED_KEYS}
    if (
        data["policy_class"]["__module__"] != policies.__name__
        or architecture.keys() - _ARCHITECTURE_KEYS
    ):
        return None
    if "activation_fn" in architecture:
        if not (match := _ACTIVATION.fullmatch(architecture["activation_fn"])):
            return None
        architecture["activation_fn"] = getattr(torch.nn, match[1])
    return architecture


def _build_stock_agent(
    path: Path,
    rules: Rules,
    saved_space: dict[str, Any],
    architecture: dict[str, Any],
    weights: Any,
) -> ModelAgent:
    """The width of a stock policy's first layer identifies its input format."""
    actor, critic = (
        [
            tensor
            for key, tensor in weights.items()
            if key.startswith(f"mlp_extractor.{net}.") and tensor.ndim == 2
        ]
        for net in ("policy_net", "value_net")
    )
    sizes = {"pi": list(map(len, actor)), "vf": list(map(len, critic))}
    head = weights["action_net.weight"]
    space, convert = _find_input_format(
        path, rules, saved_space, [*actor, head][0].shape[1], len(head)
    )
    policy_class: Any = policies.MaskableActorCriticPolicy
    if isinstance(space, spaces.Dict):
        policy_class = policies.MaskableMultiInputActorCriticPolicy
    policy = policy_class(
        space, spaces.Discrete(ACTION_COUNT), lambda _: 0.0, sizes, ortho_init=False, **architecture
    )
    policy.load_state_dict(weights)
    return ModelAgent(policy, convert)


def _summarize_space(space: dict[str, Any]) -> tuple[list[str], set[float]]:
    """A space's keys and bounds, which a wrapper may change while it keeps the width.

    They are parsed from its attributes' string forms, which is how a zip's JSON stores them.
    """
    bounds = re.findall(r"-?(?:inf|\d+\.?\d*)", f"{space.get('low')} {space.get('high')}")
    return re.findall(r"'([^']+)'", str(space.get("spaces"))), set(map(float, bounds))


def _find_input_format(
    path: Path, rules: Rules, saved_space: dict[str, Any], width: int, action_count: int
) -> _InputFormat:
    def matches_model(space: spaces.Space) -> bool:
        same_size = (spaces.flatdim(space), ACTION_COUNT) == (width, action_count)
        return same_size and _summarize_space(vars(space)) == _summarize_space(saved_space)

    for input_format in _list_input_formats(rules):
        if matches_model(input_format.space):
            return input_format
    for rows, target in product(range(2, 8), range(10, 14)):
        if any(
            matches_model(input_format.space)
            for input_format in _list_input_formats(Rules(rows=rows, target=target))
        ):
            raise PyramidError(
                f"{path} was trained with rows={rows},target={target}, and {rules} has "
                f"rows={rules.rows},target={rules.target}: choose rules of the model's shape"
            )
    raise PyramidError(
        f"{path} was trained on other observations or actions than the environment's own: "
        + _WRAPPER_ADVICE
    )


def _list_input_formats(rules: Rules) -> list[_InputFormat]:
    """The environment's own observations and those of `MaskInObservation`, also flattened."""
    plain = make_observation_space(rules)
    masked = spaces.Dict({**plain.spaces, "action_mask": spaces.MultiBinary(ACTION_COUNT)})
    flat = Flattener(plain)
    return [
        _InputFormat(plain, lambda batch: {key: batch[key] for key in plain}),
        _InputFormat(masked, lambda batch: batch),
        _InputFormat(flat.space, flat),
        _InputFormat(
            spaces.flatten_space(masked), lambda batch: np.c_[batch["action_mask"], flat(batch)]
        ),
    ]
