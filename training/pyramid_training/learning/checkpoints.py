"""A run's network and optimizer: initialising, restoring and saving them."""

from dataclasses import replace

import torch

from pyramid_agents.built_in import BEST_WEIGHTS, LATEST_WEIGHTS
from pyramid_agents.policy.agent import PolicyAgent, create_policy_agent
from pyramid_agents.policy.networks.base import Network
from pyramid_agents.policy.networks.user import UserNetwork
from pyramid_agents.policy.weights import NetworkConfig, Weights, read_weights, write_weights
from pyramid_env.support.errors import PyramidError
from pyramid_training.learning.backend import select_device
from pyramid_training.learning.optimizer import make_optimizer
from pyramid_training.learning.rollout import WARMUP_WIN_COUNT
from pyramid_training.learning.runs import RECORD, Run
from pyramid_training.learning.settings import Settings
from pyramid_training.learning.start_weights import read_start_weights


class Checkpoints:
    """The state of `run` at its latest checkpoint, or its initial state if it has none.

    Attributes:
        win_count: the training games won so far.
    """

    def __init__(self, run: Run) -> None:
        self.run, self._config = run, create_config(run.settings)
        saved_state: dict[str, torch.Tensor] = {}
        if (run.folder / RECORD).exists():
            network, saved_state = self._restore_latest()
        elif run.settings.start_from:
            network = self._load_start_weights(read_start_weights(run.settings))
        else:
            network, self.win_count = self._config.build_network(run.settings.seed), 0
        self.network = network.to(select_device(run.settings))
        self.optimizer = make_optimizer(run.settings.optimizer, self.network)
        state = self.optimizer.state_dict()
        for key, tensor in saved_state.items():
            index, _, name = key.partition("/")
            if index.isdecimal():
                state["state"].setdefault(int(index), {})[name] = tensor
        self.optimizer.load_state_dict(state)

    def copy_agent(self) -> PolicyAgent:
        """An agent with a copy of the weights. `deepcopy` fails on kept activations."""
        network = self._config.build_network().to(self.network.device)
        network.load_state_dict(self.network.state_dict())
        return create_policy_agent(network, self._config, self.run.settings.rules)

    def add_validation(self, run: Run, scores: dict[str, float]) -> Run:
        """`run` with a new point on its curve. It saves the weights if they are the best."""
        progress = {"steps": run.steps, "seconds": run.seconds}
        if all(scores["win_rate"] >= point["win_rate"] for point in run.points):
            write_weights(run.folder / BEST_WEIGHTS, self.network, self._config, progress)
        return replace(run, points=(*run.points, progress | scores))

    def save_latest(self, run: Run) -> None:
        """The weights file holds all of the run's progress, so that one atomic write saves it."""
        if isinstance(self.network, UserNetwork):
            self.network.validate_statelessness()
        state = self.optimizer.state_dict()["state"]
        tensors = {
            f"{i}/{name}": value for i, entry in state.items() for name, value in entry.items()
        }
        header = {"steps": run.steps, "seconds": run.seconds, "curve": run.points}
        header["win_count"] = self.win_count
        write_weights(run.folder / LATEST_WEIGHTS, self.network, self._config, header, tensors)
        run.save()

    def _restore_latest(self) -> tuple[Network, dict[str, torch.Tensor]]:
        run = self.run
        try:
            weights = read_weights(run.folder / LATEST_WEIGHTS)
        except PyramidError as error:
            raise PyramidError(f"{error}. To resume, copy {BEST_WEIGHTS} over it") from error
        header = weights.header
        points = header.get("curve", [p for p in run.points if p["steps"] <= header["steps"]])
        self.run = replace(run, steps=header["steps"], seconds=header["seconds"], points=(*points,))
        self.win_count = header.get("win_count", WARMUP_WIN_COUNT)
        # The class to import is the one in the settings, never one that a weights file names.
        self._config = replace(
            self._config,
            auxiliary_heads=weights.config.auxiliary_heads,
            draw_penalty=weights.config.draw_penalty,
        )
        return weights._replace(config=self._config).load_network(trust=True), weights.extra

    def _load_start_weights(self, weights: Weights) -> Network:
        self._config = replace(self._config, draw_penalty=weights.config.draw_penalty)
        self.win_count = WARMUP_WIN_COUNT
        network, tensors = self._config.build_network(self.run.settings.seed), weights.tensors
        initial = network.state_dict()
        if (weights.config.network, self._config.network) == ("cards", "both"):
            # The graph layers start trained, and the facts' layers and the heads untrained.
            tensors = {k: tensors.get(k.removeprefix("cards."), t) for k, t in initial.items()}
        elif network.has_auxiliary_heads and not weights.config.auxiliary_heads:
            # The auxiliary heads start untrained. The value becomes a logit, by its tangent at 0.5.
            heads = {"label", "win", "removal"}
            tensors = {k: t for k, t in initial.items() if heads & {*k.split(".")}} | tensors
            for key in tensors:
                if "value.2." in key:
                    tensors[key] = 4 * tensors[key] - 2 * key.endswith("bias")
        return weights.load_into(network, tensors)


def create_config(settings: Settings) -> NetworkConfig:
    return NetworkConfig(
        *(str(settings.rules), settings.width, settings.network, settings.depth, settings.view),
        win_value=settings.has_win_value,
    )
