import pickle
from collections import Counter
from itertools import permutations

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import chisquare

from pyramid_env import Deal, Game, PyramidError, Simulator
from pyramid_env import simulator as simulator_module
from pyramid_env.envs.episode import EPISODE, write_observation
from pyramid_env.envs.states import configure_episode, create_state, sample_state, step_state
from pyramid_env.observation import get_row_size, join_rows
from pyramid_env.solver import solve
from random_play import create_stacked_game, sample_actions, sample_rules


def assert_equal_observations(actual, expected):
    assert actual.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_array_equal(actual[key], values, strict=True)


def play_randomly(simulator, seeds, step_count):
    states, rng = simulator.create_states(seeds), np.random.default_rng(0)
    for _ in range(step_count):
        actions = sample_actions(simulator.get_observations(states)[1], rng)
        states = simulator.apply_actions(states, actions)[0]
    return states


@pytest.mark.parametrize("seed", range(24))
def test_trajectories_equal_the_vector_environments_under_random_rules(seed):
    options = {
        "rules": sample_rules(seed),
        "view": ("memory", "table", "open")[seed % 3],
        "reward": ("win", "cards")[seed // 2 % 2],
        "auto_play": seed % 2 == 1,
    }
    simulator, rng = Simulator(**options), np.random.default_rng(seed)
    envs = gym.make_vec("Pyramid-v0", 16, autoreset_mode="Disabled", **options)
    deals, episode_count = rng.integers(2**63, size=16), 0
    expected, _ = envs.reset(options={"deal": deals})
    states = simulator.create_states(deals)
    for _ in range(200):
        observations, masks = simulator.get_observations(states)
        assert_equal_observations(observations, expected)
        np.testing.assert_array_equal(masks, envs.action_masks(), strict=True)
        actions = sample_actions(masks, rng, illegal=0.1)
        expected, expected_rewards, expected_terminated, *_ = envs.step(actions)
        states, rewards, terminated = simulator.apply_actions(states, actions)
        np.testing.assert_array_equal(rewards, expected_rewards, strict=True)
        np.testing.assert_array_equal(terminated, expected_terminated, strict=True)
        np.testing.assert_array_equal(states, envs.get_states(), strict=True)
        if terminated.any():
            deals = rng.integers(2**63, size=16)
            expected, _ = envs.reset(options={"deal": deals, "reset_mask": terminated})
            states[terminated] = simulator.create_states(deals[terminated])
            episode_count += terminated.sum()
    assert episode_count > 0


def test_a_masked_action_and_a_finished_game_change_nothing():
    simulator = Simulator()
    state = simulator.create_states(1_000_006)
    unchanged, reward, terminated = simulator.apply_actions(state, 44)
    assert (unchanged == state).all() and (reward, terminated) == (0, False)
    game = Game(1_000_006)
    for action in solve(game).actions:
        game.play(action)
        state, reward, terminated = simulator.apply_actions(state, action)
    assert (reward, terminated) == (1, True)
    assert (simulator.create_states(game) == state).all()
    unchanged, rewards, terminated = simulator.apply_actions(state, np.arange(46))
    assert (unchanged == state).all() and not rewards.any() and terminated.all()
    assert simulator.is_winnable(state) and not simulator.get_winning_actions(state).any()


def test_a_deal_that_auto_play_finishes_alone_is_rewarded_once():
    simulator = Simulator("rows=2", auto_play=True)
    state = simulator.create_states(create_stacked_game("Kc Kd Kh", "rows=2"))
    state, *result = simulator.apply_actions(state, 45)
    assert result == [1, True] and simulator.apply_actions(state, 45)[1:] == (0, True)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3), (2, 0, 1)])
def test_every_method_takes_any_leading_axes_and_leaves_its_arguments_unchanged(shape):
    simulator = Simulator()
    states = simulator.create_states(np.arange(np.prod(shape, dtype=int)).reshape(shape))
    original = states.copy()
    observations, masks = simulator.get_observations(states)
    next_states, rewards, terminated = simulator.apply_actions(states, np.full(shape, 45))
    assert states.shape == next_states.shape == (*shape, 64) and states.dtype == np.uint8
    assert observations["pyramid"].shape == (*shape, 28)
    assert masks.shape == simulator.get_winning_actions(states).shape == (*shape, 46)
    assert rewards.shape == terminated.shape == simulator.is_winnable(states).shape == shape
    assert simulator.sample_states(observations, 5, 0).shape == (*shape, 5, 64)
    assert (simulator.create_states(simulator.get_games(states)).ravel() == states.ravel()).all()
    assert (states == original).all()


def test_states_may_be_strided_read_only_or_unaligned():
    simulator = Simulator()
    states = simulator.create_states(range(4))
    expected = simulator.apply_actions(states, 45)[0]
    unaligned = np.frombuffer(b"0" + states.tobytes(), np.uint8, offset=1).reshape(4, 64)
    for variant in (np.asfortranarray(states), np.repeat(states, 2, 1)[:, ::2], unaligned):
        assert (simulator.apply_actions(variant, 45)[0] == expected).all()
        assert (
            simulator.get_observations(variant)[1] == simulator.get_observations(states)[1]
        ).all()


def test_games_labels_and_views_equal_the_environments():
    for seed in range(6):
        rules, rng = sample_rules(seed), np.random.default_rng(seed)
        simulator, envs = Simulator(rules), gym.make_vec("Pyramid-v0", 3, rules=rules)
        deal = Deal.from_seed(seed + 50, rules)
        envs.reset(options={"deal": [seed, deal, str(deal)]})
        assert (simulator.create_states([seed, deal, str(deal)]) == envs.get_states()).all()
        for _ in range(5 * seed):
            envs.step(sample_actions(envs.action_masks(), rng))
        states = envs.get_states()
        for state, game in zip(states, envs.games, strict=True):
            assert simulator.get_games(state).as_text() == game.as_text()
            for view in ("memory", "table", "open"):
                observation, _ = simulator.get_observations(state, view=view)
                assert_equal_observations(observation, game.observation(view))
        assert (simulator.is_winnable(states) == envs.winnable()).all()
        assert (simulator.get_winning_actions(states) == envs.winning_actions()).all()


def test_results_do_not_depend_on_jobs_or_on_pickling(monkeypatch):
    monkeypatch.setattr(simulator_module, "MIN_STATES_PER_THREAD", 1)
    serial, parallel = Simulator(jobs=1), pickle.loads(pickle.dumps(Simulator(jobs=3)))
    states = play_randomly(serial, range(50), 10)
    assert (play_randomly(parallel, range(50), 10) == states).all()
    observations, _ = serial.get_observations(states)
    assert (
        serial.sample_states(observations, 2, 1) == parallel.sample_states(observations, 2, 1)
    ).all()


@pytest.mark.parametrize("view", ["memory", "open"])
def test_samples_give_the_observation_and_the_mask_that_they_were_sampled_from(view):
    for seed in range(20):
        simulator = Simulator(sample_rules(seed), view, auto_play=seed % 2 == 0)
        states = play_randomly(simulator, range(20), 3 * seed)
        observations, masks = simulator.get_observations(states)
        samples = simulator.sample_states(observations, 3, seed)
        for index in range(3):
            actual, actual_masks = simulator.get_observations(samples[:, index])
            assert_equal_observations(actual, observations)
            assert (actual_masks == masks).all()
        game = simulator.get_games(samples[0, 0])
        assert Game.parse(game.as_text(), game.rules).as_text() == game.as_text()


@pytest.mark.parametrize(("game_count", "sample_count"), [(1, 6000), (6000, 1)])
@pytest.mark.parametrize("rules", ["classic", "microsoft"])
def test_samples_are_uniform_over_the_orders_of_the_unseen_cards(rules, game_count, sample_count):
    simulator, game = Simulator(rules), Game(1, rules)
    while game.observation()["unseen"].sum() > 5:
        game.draw()
    observations, _ = simulator.get_observations(
        np.tile(simulator.create_states(game), (game_count, 1))
    )
    samples = simulator.sample_states(observations, sample_count, 0).reshape(-1, 64)
    stocks = simulator.get_observations(samples, view="open")[0]["stock"][:, : len(game.stock)]
    counts = Counter(map(tuple, stocks[:, -5:].tolist()))
    assert counts.keys() == set(permutations(card.rank for card in game.stock[-5:]))
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_samples_depend_on_the_seed_and_not_on_the_true_order():
    simulator, game = Simulator(), Game(3)
    game.draw()
    states = simulator.create_states([game, game.resampled(1)])
    assert (states[0] != states[1]).any()
    first, second = (simulator.get_observations(state)[0] for state in states)
    samples = simulator.sample_states(first, 8, 7)
    assert (samples == simulator.sample_states(second, 8, 7)).all()
    assert len(np.unique([*samples, *simulator.sample_states(first, 8, 8)], axis=0)) == 16


def test_samples_with_a_seed_for_each_game_do_not_depend_on_the_batch():
    simulator = Simulator()
    states = simulator.create_states(range(3))
    batch = simulator.sample_states(simulator.get_observations(states)[0], 2, [5, 6, 7])
    last = simulator.sample_states(simulator.get_observations(states[2:])[0], 2, [7])
    assert (batch[2:] == last).all()


def corrupt_bytes(values, rng):
    """`values` with a few flipped bits or, one time in ten, random bytes."""
    data = values.copy().view(np.uint8)
    if rng.random() < 0.1:
        data[:] = rng.integers(256, size=data.shape)
    for index in rng.integers(len(data), size=rng.integers(1, 3)):
        data[index] ^= 1 << rng.integers(8)
    return data.view(values.dtype)


@pytest.mark.parametrize("seed", range(6))
def test_corrupt_bytes_are_refused_or_are_another_consistent_position(seed):
    simulator, rng = Simulator(sample_rules(seed)), np.random.default_rng(seed)
    refusal_count = 0
    for state in np.repeat(play_randomly(simulator, range(40), 6 * seed), 10, axis=0):
        corrupt = corrupt_bytes(state, rng)
        try:
            game = simulator.get_games(corrupt)
        except PyramidError:
            refusal_count += 1
            with pytest.raises(PyramidError, match="is not a state under"):
                simulator.apply_actions(corrupt, 45)
        else:
            assert_equal_observations(simulator.get_observations(corrupt)[0], game.observation())
            assert simulator.is_winnable(corrupt) == solve(game).winnable
            simulator.get_observations(simulator.apply_actions(corrupt, np.arange(46))[0])
    assert 300 < refusal_count < 400


@pytest.mark.parametrize("seed", range(6))
def test_kernels_treat_invalid_input_as_a_finished_game_in_uninitialized_memory(seed):
    simulator, rng = Simulator(sample_rules(seed), auto_play=True), np.random.default_rng(seed)
    scratch = rng.integers(256, size=EPISODE.itemsize, dtype=np.uint8).view(EPISODE)[0]
    configure_episode(scratch, simulator.settings)
    row, mask = np.empty(get_row_size(simulator.rules), np.int16), np.empty(46, np.int8)
    state = np.empty(8, np.int64)
    for deal in range(300):
        create_state(scratch, deal, state)
        expected = simulator.create_states(deal).view(np.int64)
        assert step_state(scratch, state, [-1, 46, 109, -(2**63)][deal % 4]) == (0, True)
        assert (state == expected).all()

        write_observation(scratch, row, mask)
        observation, _ = simulator.get_observations(state.view(np.uint8)[None])
        assert (row == join_rows(simulator.rules, observation)).all()
        if sample_state(scratch, corrupt_bytes(row, rng), row, deal, state):
            simulator.get_games(state.view(np.uint8))
        else:
            assert scratch["terminated"] and not state.any()

        state = corrupt_bytes(expected, rng)
        reward, is_valid = step_state(scratch, state, 45)
        write_observation(scratch, row, mask)
        if not is_valid:
            assert (reward, scratch["terminated"], state.any()) == (0, True, False)
            assert not row[:-1].any() and mask.nonzero()[0].tolist() == [45]


STATES = np.zeros((2, 64), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.create_states([-1]), "seeds must be an integer from 0"),
        (lambda s: s.create_states(2**63), "seeds must be an integer from 0"),
        (lambda s: s.create_states([1.5]), "1.5"),
        (lambda s: s.create_states([[1], [2, 3]]), r"\[1\]"),
        (lambda s: s.create_states(range(2**70)), "number of states"),
        (lambda s: s.create_states(Game(1, "tut")), "under tut"),
        (lambda s: s.get_observations(STATES), r"states\[0\] is not a state under classic"),
        (lambda s: s.is_winnable(Simulator("tut").create_states(1)), "not a state under classic"),
        (lambda s: s.get_games(STATES[:, :63]), r"uint8 of shape \(..., 64\)"),
        (lambda s: s.get_games(STATES.astype(int)), "not int64"),
        (lambda s: s.get_observations(s.create_states(1), view="all"), "unknown view"),
        *(
            (lambda s, action=action: s.apply_actions(s.create_states([1, 2]), action), "actions")
            for action in (-1, 46, 2**64, [45, 301], np.uint64(2**63), 45.0, None, True, [45] * 3)
        ),
        (lambda s: s.sample_states(Game(1).observation("table"), 1, 0), '"memory" or "open"'),
        (lambda s: s.sample_states(Game(1).observation(), 0, 0), "sample_count"),
        (lambda s: s.sample_states(Game(1).observation(), 1, -1), "seed"),
        (lambda s: s.sample_states(Game(1).observation(), 1, [1, 2]), "seed must have shape"),
        (lambda s: s.sample_states(Game(1, "pair10").observation(), 1, 0), "'waste'"),
        (lambda s: s.sample_states(STATES, 1, 0), "dict of arrays"),
    ],
)
def test_invalid_arguments_are_refused_by_name(call, message):
    with pytest.raises(PyramidError, match=message):
        call(Simulator())
