import gymnasium as gym
import numpy as np
import pytest
import torch

from pyramid_agents.policy.weights import NetworkConfig
from pyramid_env import TRAINING_SEEDS, Rules
from pyramid_training import Settings
from pyramid_training.learning.environments import TrainingEnv
from pyramid_training.learning.task import SettingsTask
from random_play import sample_actions


class Games:
    """A `TrainingEnv`, with the vector environments that it made."""

    def __init__(self, **changes):
        settings = Settings(**{"network": "cards", "envs": 64, "validation_games": 1} | changes)
        self.network = NetworkConfig(network="cards", width=4, depth=1).build_network()
        task, self.envs, self.rng = (
            SettingsTask(settings, self.network),
            [],
            np.random.default_rng(0),
        )

        def make_envs(*args, **options):
            self.envs.append(task.make_vector_env(*args, **options))
            return self.envs[-1]

        self.env = TrainingEnv(make_envs, settings, self.network, np.random.default_rng(0))
        self.time_step = self.env.reset()

    def step(self, actions=None, value=0.0):
        if actions is None:
            actions = sample_actions(self.time_step.masks.numpy(), self.rng)
        values = torch.full((len(actions),), value)
        self.time_step = self.env.start_step(torch.as_tensor(actions), values)()
        return self.time_step

    def list_games(self):
        return [game for envs in self.envs for game in envs.games]


@pytest.mark.parametrize("rules", ["classic", "classic,passes=unlimited"])
def test_without_a_teacher_training_plays_the_registered_game(rules):
    games = Games(rules=rules, envs=8)
    expected = gym.make_vec("Pyramid-v0", 8, rules=rules, auto_play=True, autoreset_mode="SameStep")
    expected.reset(seed=np.random.default_rng(0).integers(2**63, size=8).tolist())
    for _ in range(150):
        actions = sample_actions(games.time_step.masks.numpy(), games.rng)
        actions[games.time_step.masks[:, 45].numpy() & (np.arange(8) < 4)] = 45  # these only draw
        _, rewards, terminated, _, infos = expected.step(actions)
        time_step = games.step(actions)
        assert np.array_equal(time_step.dones, terminated)
        assert np.array_equal(time_step.rewards, rewards)
        assert np.array_equal(time_step.masks, infos["action_mask"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"train_deals": 3}, TRAINING_SEEDS[:3]),
        ({"train_seeds": np.array([2**40, 2**50]), "teacher": True}, [2**40, 2**50]),
    ],
)
def test_the_deals_come_from_the_pool(changes, expected):
    games, seeds = Games(envs=16, **changes), set()
    for _ in range(6):
        seeds |= {game.deal.seed for game in games.list_games()}
        for _ in range(10):
            games.step()
    assert seeds == set(expected)


def test_a_teacher_ends_a_guided_game_at_a_losing_action_and_leaves_the_others_alone():
    games, losing_count = Games(teacher=True, rules="relaxed", teacher_effort=10**6), 0
    is_guided = games.env.is_guided.numpy()
    for _ in range(20):
        labels = games.time_step.teacher_labels.numpy()
        assert np.array_equal(labels > 0, games.envs[0].winning_actions())
        assert (~labels.any(axis=1))[is_guided].sum() <= 1
        actions = sample_actions(games.time_step.masks.numpy(), games.rng)
        is_losing = labels[np.arange(64), actions] == 0
        time_step = games.step(actions)
        assert time_step.dones[is_losing & is_guided].all()
        assert not time_step.dones[~is_guided].any() and not time_step.rewards[is_losing].any()
        losing_count += is_losing[is_guided].sum()
    assert losing_count > 5 and not games.envs[0].winnable()[~is_guided].all()


def test_a_teacher_leaves_some_easy_guided_games_with_their_value_as_the_return():
    games = Games(teacher=True)
    time_step = games.step(games.time_step.teacher_labels.argmax(1).numpy(), value=0.99)
    is_skipped = (time_step.rewards > 0) & ~time_step.wins
    assert 10 < is_skipped.sum() < 30 and (time_step.rewards[is_skipped] == 0.99).all()
    assert time_step.dones[is_skipped].all() and games.env.is_guided[is_skipped].all()
    assert time_step.wins.sum() <= 1  # forced moves finish one of these deals


def test_once_an_unlimited_stock_is_seen_the_teacher_prefers_a_winning_removal_to_a_draw():
    games = Games(teacher=True, rules="classic,passes=unlimited")
    assert set(games.time_step.teacher_labels[:, 45].tolist()) <= {0, 1}
    for _ in range(25):
        labels = games.step(np.full(64, 45)).teacher_labels
    can_remove = labels[:, :45].any(1)
    assert 0.5 in labels[can_remove, 45] and 0.5 not in labels[~can_remove, 45]


def test_a_mixture_divides_the_games_by_weight_and_random_rules_change_at_each_deal():
    games = Games(rules_mixture=["pair10", "classic:2", "random:1"], envs=39)
    before = [game.rules for game in games.list_games()]
    assert before[:29] == [Rules.parse("pair10")] * 10 + [Rules.parse("classic")] * 19
    assert len(set(before[29:])) > 5
    was_dealt = np.zeros(39, bool)
    for _ in range(40):
        was_dealt |= games.step().dones.numpy()
    after = games.list_games()
    has_changed = np.array([game.rules != rules for game, rules in zip(after, before, strict=True)])
    assert has_changed.sum() >= 2 and not has_changed[:29].any() and was_dealt[has_changed].all()
    for index, game in enumerate(after):  # the network reads each game under its own rules
        expected = games.network.encode_observations(game.as_batch()[0], game.rules)
        for name, tensor in games.time_step.inputs.items():
            assert torch.equal(tensor[index], expected[name][0]), name
