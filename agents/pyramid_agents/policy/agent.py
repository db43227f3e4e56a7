"""The agent that plays a trained network."""

import copy
from importlib.resources import as_file, files
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from pyramid_agents.policy.decoding import decode_observations
from pyramid_agents.policy.networks.base import Network, NetworkOutput
from pyramid_agents.policy.networks.cards import CardsNetwork
from pyramid_agents.policy.networks.facts import BothNetwork
from pyramid_agents.policy.networks.user import UserNetwork
from pyramid_agents.policy.scoring import ScoringAgent
from pyramid_agents.policy.weights import NetworkConfig, Weights, read_weights
from pyramid_env.board import DRAW
from pyramid_env.observation import Observation
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError

SHIPPED = files("pyramid_agents.policy") / "shipped"
_NEAR_TIE = 1e-3


class PolicyAgent(ScoringAgent):
    """Plays the action with the highest logit. It puts `network` in evaluation mode."""

    def __init__(self, network: Network, config: NetworkConfig, rules: Rules) -> None:
        super().__init__(rules)
        self.network, self.config, self.view = network.eval(), config, config.view
        self.views = tuple(view for view in network.views if view != "table" or rules.passes)
        self.stateless = network.is_thread_safe
        is_user_network = isinstance(network, UserNetwork)  # it may not support float64
        self._float64_network = None if is_user_network else copy.deepcopy(network).double()
        if isinstance(network, CardsNetwork | BothNetwork):
            self.games_per_batch = 256  # a graph's activations then fit in the cache

    @torch.no_grad()
    def assess(
        self, observations: Observation, masks: np.ndarray, games: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The policy's probabilities, (games, 46), and the agent's chance of winning, (games,).

        The chance is NaN for a user's network whose value was trained on another return.
        """
        output = self._run_network(observations, games)
        decoded = decode_observations(observations, self.rules)
        scores = np.where(self._find_choices(decoded, masks), output.logits.cpu(), -np.inf)
        chances = output.values.clamp(0, 1) if self.config.win_value else output.values * np.nan
        chances = chances if output.win_logits is None else output.win_logits.sigmoid()
        return torch.from_numpy(scores).double().softmax(1).numpy(), chances.cpu().numpy()

    def _run_network(self, observations: Observation, games: np.ndarray | None) -> NetworkOutput:
        return self.network(self.network.encode_observations(observations, self.rules))

    @torch.no_grad()
    def _compute_scores(self, observations: Observation) -> np.ndarray:
        inputs = self.network.encode_observations(observations, self.rules)
        logits = self.network(inputs).logits
        if self._float64_network is not None:
            # Rounding varies with the batch size. In float64 it is too small to decide a tie.
            best, second = logits.topk(2).values.T
            if (is_tie := best - second < _NEAR_TIE).any():
                ties = {name: tensor[is_tie] for name, tensor in inputs.items()}
                logits[is_tie] = self._float64_network(ties).logits.float()
        return logits.cpu().numpy()


class StatefulPolicyAgent(PolicyAgent):
    """Keeps a recurrent network's state, and counts its draws where the passes are unlimited.

    `ScoringAgent`'s look-ahead can serve neither a recurrent network nor the `table` view.
    """

    def __init__(self, network: Network, config: NetworkConfig, rules: Rules) -> None:
        super().__init__(network, config, rules)
        self.views, self.stateless = network.views, False
        self._state: Tensor | None = None

    @torch.no_grad()
    def begin(self, count: int) -> None:
        self._draw_counts = np.zeros(count, np.int64)
        state = self.network.get_initial_state(count)
        self._state = None if state is None else state.clone(memory_format=torch.contiguous_format)

    def __call__(
        self, observations: Observation, masks: np.ndarray, games: np.ndarray | None = None
    ) -> np.ndarray:
        if games is None:
            raise PyramidError("this agent has memory: call begin(count), and then pass `games`")
        masks = np.array(masks, np.bool_)
        can_remove = masks[:, :DRAW].any(axis=1)
        if not self.rules.passes:
            masks[:, DRAW] &= (self._draw_counts[games] < self.rules.stock_size) | ~can_remove
        decoded = decode_observations(observations, self.rules)
        actions = self._score_choices(observations | {"games": games}, decoded, masks).argmax(
            axis=1
        )
        self._draw_counts[games] = (self._draw_counts[games] + can_remove) * (actions == DRAW)
        return actions

    def _run_network(self, observations: Observation, games: np.ndarray | None) -> NetworkOutput:
        if self._state is None or games is None:
            return super()._run_network(observations, games)
        inputs = self.network.encode_observations(observations, self.rules)
        starts = self._state.new_zeros(1, len(games), dtype=torch.bool)
        return self.network(inputs, self._state[games], starts)

    @torch.no_grad()
    def _compute_scores(self, observations: Observation) -> np.ndarray:
        """It is called at real choices only, so the state advances as it did in training."""
        if self._state is None:
            return super()._compute_scores(observations)
        output = self._run_network(observations, observations["games"])
        assert output.state is not None
        self._state[observations["games"]] = output.state.to(self._state.dtype)
        return output.logits.cpu().numpy()


def create_policy_agent(network: Network, config: NetworkConfig, rules: Rules) -> PolicyAgent:
    is_recurrent = network.get_initial_state(1) is not None
    is_stateful = is_recurrent or (config.view == "table" and not rules.passes)
    return (StatefulPolicyAgent if is_stateful else PolicyAgent)(network, config, rules)


def load_policy_agent(
    path: str | PathLike[str], rules: Rules | str | None = None, trust: bool = False
) -> PolicyAgent:
    """The agent in a weights file, for `rules` or else those that it was trained under."""
    weights = read_weights(path)
    rules = Rules.parse(weights.config.rules if rules is None else rules)
    return create_policy_agent(weights.load_network(rules, trust), weights.config, rules)


def load_shipped_agent(name: str, rules: Rules) -> PolicyAgent:
    weights = read_shipped_weights(name, rules)
    return create_policy_agent(weights.load_network(), weights.config, rules)


def read_shipped_weights(name: str, rules: Rules) -> Weights:
    """The weights that `name` has for `rules`, or else those that were trained on mixed rules."""
    specific, mixed = (SHIPPED / name / f"{stem}.safetensors" for stem in (rules, "mixed"))
    with as_file(specific if specific.is_file() else mixed) as path:
        return read_weights(path)
