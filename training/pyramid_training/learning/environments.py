"""The games of a training run: public vector environments, whose outputs become tensors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pyramid_agents.policy.networks.base import PYRAMID_SLOTS, Inputs, Network
from pyramid_agents.policy.networks.user import UserNetwork
from pyramid_env.observation import get_column_slices
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError
from pyramid_training.learning.mixture import MixedRules, divide_games
from pyramid_training.learning.settings import Settings
from pyramid_training.learning.teacher import Teacher

type EnvFactory = Callable[..., gym.vector.VectorEnv]


class TimeStep(NamedTuple):
    """The result of a step in every game. A game that ended shows its next deal.

    Attributes:
        inputs, masks, teacher_labels, has_card: of the next observation. See `Samples`.
        rewards, dones, wins: (games,), of the step.
        progress: (games,), the fraction of the pyramid that the step removed.
        is_removed: bool (games, PYRAMID_SLOTS), the pyramid cards that it removed.
    """

    inputs: Inputs
    masks: Tensor
    teacher_labels: Tensor
    has_card: Tensor
    rewards: Tensor
    dones: Tensor
    wins: Tensor
    progress: Tensor
    is_removed: Tensor


class _GameGroup:
    """The games that share an observation space, and so one vector environment."""

    def __init__(
        self,
        make_envs: EnvFactory,
        game_rules: list[Rules | None],
        settings: Settings,
        network: Network,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._thread_count, self._rng = network, settings.threads, rng
        self._device = network.device
        self._rules = rules = game_rules[0] or settings.rules
        has_same_space = get_column_slices(rules) == get_column_slices(settings.rules)
        if isinstance(network, UserNetwork) and not has_same_space:
            raise PyramidError(
                f"rules_mixture has {rules}, whose observation space differs from that of "
                f"rules={settings.rules}: network {settings.network} is made for one space"
            )
        options = {"rules": rules, "autoreset_mode": "Disabled", "jobs": settings.threads}
        self.envs = make_envs(len(game_rules), **options)
        self.is_on_gpu = hasattr(self.envs, "device")
        self._mixed_rules = self._teacher = None
        if set(game_rules) != {rules}:
            self.envs = self._mixed_rules = MixedRules(self.envs, game_rules, rules, rng)
        self.is_guided = np.zeros(len(game_rules), np.bool_)
        if settings.teacher:
            guides_games = network.has_auxiliary_heads and settings.reward == "win"
            self.envs = self._teacher = Teacher(self.envs, settings.teacher_effort, guides_games)
            self.is_guided = self._teacher.is_guided

    def reset(self) -> TimeStep:
        seeds = self._rng.integers(2**63, size=self.envs.num_envs).tolist()
        false = np.zeros(self.envs.num_envs, np.bool_)
        outcomes = false, ~false, false, np.zeros((len(false), self._rules.pyramid_size), np.bool_)
        return self._make_time_step(*self.envs.reset(seed=seeds), *outcomes)

    def step(self, actions: Any, values: Any) -> TimeStep:
        if not self.is_on_gpu:
            actions, values = actions.numpy(), values.numpy()
        observations, rewards, terminated, truncated, infos = self.envs.step(actions)
        is_removed = observations["pyramid"] != self._pyramids
        dones = terminated | truncated  # a truncated game is lost, as it is in evaluation
        wins = infos.get("is_success", dones)
        if self._teacher:
            is_skipped = self._teacher.select_easy_games(values, self._rng)
            rewards, dones = np.where(is_skipped, values, rewards), dones | is_skipped
        observations, infos = self.envs.reset(options={"reset_mask": dones})
        return self._make_time_step(observations, infos, rewards, dones, wins, is_removed)

    def _make_time_step(self, observations: Any, infos: Any, *outcomes: Any) -> TimeStep:
        network, boards = self._network, self._mixed_rules.boards if self._mixed_rules else None
        inputs = network.encode_observations(observations, self._rules, boards, self._thread_count)
        masks = self.envs.unwrapped.action_masks()  # type: ignore[attr-defined]
        self._pyramids = observations["pyramid"]
        masks, labels, has_card, rewards, dones, wins, is_removed = (
            torch.as_tensor(array).to(self._device, non_blocking=True)
            for array in (masks, infos.get("labels", masks), self._pyramids > 0, *outcomes)
        )
        progress = is_removed.sum(1) / self._rules.pyramid_size
        padding = 0, PYRAMID_SLOTS - self._rules.pyramid_size
        has_card, is_removed = pad(has_card, padding), pad(is_removed, padding)
        return TimeStep(
            inputs, masks, labels, has_card, rewards.float(), dones, wins, progress, is_removed
        )


class TrainingEnv:
    """`settings.envs` games, divided among the rules of the mixture in proportion to weight.

    Attributes:
        is_guided: bool (games,), the games whose deals and endings a teacher changes.
    """

    def __init__(
        self, make_envs: EnvFactory, settings: Settings, network: Network, rng: np.random.Generator
    ) -> None:
        self._groups = [
            _GameGroup(make_envs, game_rules, settings, network, rng)
            for game_rules in divide_games(settings)
        ]
        is_guided = np.concatenate([group.is_guided for group in self._groups])
        self.is_guided = torch.from_numpy(is_guided).to(network.device)
        self._is_on_gpu = all(group.is_on_gpu for group in self._groups)
        # A plain step is cheaper than a switch of threads.
        is_plain = isinstance(network, UserNetwork) and not settings.teacher
        is_inline = self._is_on_gpu or settings.threads == 1 or is_plain
        self._thread = None if is_inline else ThreadPoolExecutor(1, "pyramid-env")

    def reset(self) -> TimeStep:
        return _concatenate_steps([group.reset() for group in self._groups])

    def start_step(self, actions: Tensor, values: Tensor) -> Callable[[], TimeStep]:
        """Play `actions` in the background, and return the function that waits for the result.

        The critic's `values` let a teacher skip easy games.
        """
        sizes = [group.envs.num_envs for group in self._groups]
        shards = [(t if self._is_on_gpu else t.cpu()).split(sizes) for t in (actions, values)]

        def step_groups() -> TimeStep:
            groups = zip(self._groups, *shards, strict=True)
            return _concatenate_steps([group.step(*shard) for group, *shard in groups])

        return self._thread.submit(step_groups).result if self._thread else step_groups


def _concatenate_steps(steps: list[TimeStep]) -> TimeStep:
    if len(steps) == 1:
        return steps[0]
    inputs, *others = zip(*steps, strict=True)
    joined = {name: torch.cat([each[name] for each in inputs]) for name in inputs[0]}
    return TimeStep(joined, *map(torch.cat, others))
