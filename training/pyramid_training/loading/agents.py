"""Resolving the agent that a user names into one record of what it is and where it came from."""

import inspect
import json
import os
from annotationlib import Format
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pyramid_agents import AGENT_NAMES, Agent, make_agent
from pyramid_agents.agent import (
    Capabilities,
    annotate_agent_errors,
    get_agent_name,
    get_capabilities,
    has_memory,
)
from pyramid_agents.built_in import BEST_WEIGHTS, LATEST_WEIGHTS
from pyramid_agents.importing import import_object, is_import_spec
from pyramid_agents.planner.agent import DEFAULT_EFFORT
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, format_value, require_extra
from pyramid_training.learning.runs import Run
from pyramid_training.loading import fingerprints

type AgentLike = Agent | ResolvedAgent | Run | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class ResolvedAgent:
    """An agent that is ready to play under `rules`, and its origin.

    Attributes:
        spec: the agent as a command names it; None if it was given as an object.
        kind: "code" is a user's callable, and "weights" a run, a weights file or a shipped network.
        seed, effort: the arguments of `resolve_agent`.
        run: the training run that its weights belong to.
        training: the `rules` and `view` that its weights were trained in, if it is a run or a
            weights file, and which `checkpoint` they are: "best" or "latest".
    """

    agent: Agent
    spec: str | None
    kind: Literal["built-in", "weights", "zip", "code"]
    rules: Rules
    seed: int
    effort: int
    run: Run | None = None
    training: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The agent as the user wrote it, or else the name of its function or class."""
        return self.spec or get_agent_name(self.agent)

    @property
    def capabilities(self) -> Capabilities:
        """The agent's optional attributes, with their defaults."""
        return get_capabilities(self.agent)

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes with the agent's weights or behaviour under `rules`.

        | agent | it is a digest of |
        |---|---|
        | built in, untrained | its name, and the planner's effort |
        | a run, a weights file, `ppo`, `cards` | its weights and view |
        | a MaskablePPO zip | its weights, and its actions on 32 validation deals in each view |
        | a user's callable | its actions on those deals, and any torch parameters |
        | one whose actions don't repeat | the code and float arrays it reaches, and parameters |

        It ignores `seed`, file names, comments, and edits that change no action on those deals.
        For a user's callable, the first access starts a process with seeded global generators, in
        which a copy of the agent plays, with any side effects on files. So `evaluate` stores that
        fingerprint, as `origin.fingerprint`, only if it has been read before.
        """
        agent: Any = self.agent
        match self.kind:
            case "built-in":
                parts = [self.spec, self.effort if self.spec == "planner" else None]
            case "weights":
                parts = [agent.view, fingerprints.hash_tensors(agent.network.state_dict().values())]
            case "zip":
                parts = [fingerprints.hash_tensors(agent.policy.state_dict().values())]
                parts.append(fingerprints.hash_actions(agent, self.rules))  # covers its activations
            case "code":
                reload = partial(load_agent, self.spec, self.rules) if self.spec else None
                parts = [fingerprints.hash_user_agent(agent, self.rules, reload)]
        return fingerprints.hash_values(parts)

    def get_known_fingerprint(self) -> str | None:
        """`fingerprint`, or None if reading it would have to play a user's callable."""
        return self.fingerprint if self.kind != "code" or "fingerprint" in vars(self) else None


def load_agent(
    spec: AgentLike,
    rules: Rules | str = "classic",
    seed: int = 0,
    effort: int = DEFAULT_EFFORT,
    trust: bool = False,
) -> Agent:
    """The agent that `spec` names, ready to play under `rules`.

    Args:
        spec: a built-in agent's name, a run, its directory or its weights, a MaskablePPO zip, or
            `module:name`. An agent is returned as it is.
        seed, effort: for the built-in agents, as in `make_agent`.
        trust: let a run import the network that it names, and a MaskablePPO zip run the code
            stored in it if it can't be loaded otherwise.
    """
    return resolve_agent(spec, rules, seed, effort, trust).agent


def resolve_agent(
    spec: AgentLike,
    rules: Rules | str = "classic",
    seed: int = 0,
    effort: int = DEFAULT_EFFORT,
    trust: bool = False,
) -> ResolvedAgent:
    """As `load_agent`, with the agent's origin. A `ResolvedAgent` is returned as it is."""
    rules = Rules.parse(rules)
    make_record = partial(ResolvedAgent, rules=rules, seed=seed, effort=effort)
    if isinstance(spec, ResolvedAgent):
        if spec.rules != rules:
            raise PyramidError(f"{spec.name} was resolved for rules={spec.rules}, not for {rules}")
        return spec
    if not isinstance(spec, Run | str | os.PathLike):
        return make_record(_instantiate_agent(spec, format_value(spec), rules), None, "code")
    text = os.fspath(spec.folder if isinstance(spec, Run) else spec)
    if spec in AGENT_NAMES:
        kind: Any = "weights" if spec in ("cards", "ppo") else "built-in"
        return make_record(make_agent(text, rules, seed, effort), text, kind)
    run, path = None, Path(text)
    if isinstance(spec, Run) or os.path.isdir(text):
        run = spec if isinstance(spec, Run) else Run.open(text)
        agent = run.agent(rules, trust)
        training = _read_training(path / (BEST_WEIGHTS if run.points else LATEST_WEIGHTS), run)
        return make_record(agent, text, "weights", run=run, training=training)
    if text.endswith(".safetensors") and os.path.isfile(text):
        agent_from_file, run = make_agent(path, rules, trust=trust), _find_parent_run(path)
        training = _read_training(path, run)
        return make_record(agent_from_file, text, "weights", run=run, training=training)
    # MaskablePPO's `save` appends the suffix itself, so users know their model by either name.
    for file in filter(os.path.isfile, (text, f"{text}.zip")):
        if not file.endswith(".py"):
            with require_extra("train"):
                from pyramid_training.loading.model_zip import load_model_zip

            return make_record(load_model_zip(Path(file), rules, trust), text, "zip")
    if is_import_spec(text):
        return make_record(_instantiate_agent(import_object(text), text, rules), text, "code")
    raise PyramidError(
        f"there is no agent, run or model {text[:200]!r}: give one of {', '.join(AGENT_NAMES)}, "
        "a run's directory, a MaskablePPO zip, or module:name for your own"
    )


def _find_parent_run(weights_path: Path) -> Run | None:
    for path in weights_path, weights_path.resolve():
        if path.name in (BEST_WEIGHTS, LATEST_WEIGHTS):
            with suppress(PyramidError):  # the weights play without a readable run.json
                return Run.open(path.parent)
    return None


def _read_training(weights_path: Path, run: Run | None) -> dict[str, str]:
    """`ResolvedAgent.training`, from the header of a weights file that has already loaded."""
    from safetensors import safe_open

    with safe_open(weights_path, "np", backend="pread") as file:
        header = json.loads(file.metadata()["pyramid"])
    # Only the latest checkpoint stores the learning curve.
    is_latest = weights_path.resolve().name == LATEST_WEIGHTS if run else "curve" in header
    return {
        "rules": str(Rules.parse(header.get("rules", "classic"))),
        "view": header.get("view", "memory"),
        "checkpoint": "latest" if is_latest else "best",
    }


def _instantiate_agent(agent: Any, name: str, rules: Rules) -> Agent:
    """`agent`, or an instance if it is a class, after checking its call signature."""
    if inspect.isclass(agent):
        signature = _get_signature(agent)
        arguments = {"rules": rules} if signature and "rules" in signature.parameters else {}
        with annotate_agent_errors(name):
            agent = agent(**arguments) if _can_bind_arguments(agent, **arguments) else None
    if not callable(agent) or not _can_bind_arguments(agent, *[None] * (2 + has_memory(agent))):
        raise PyramidError(
            f"{name} is not an agent: give a function of (observations, masks), an object that "
            "is called so, or a class of such objects that needs no argument but `rules`. "
            "One with a method `begin` takes (observations, masks, games)"
        )
    return agent


def _get_signature(function: Any) -> inspect.Signature | None:
    """None for a built-in without one. Annotations may name what only type checkers import."""
    with suppress(ValueError):
        return inspect.signature(function, annotation_format=Format.STRING)
    return None


def _can_bind_arguments(function: Any, *args: Any, **kwargs: Any) -> bool:
    try:
        if signature := _get_signature(function):
            signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True
