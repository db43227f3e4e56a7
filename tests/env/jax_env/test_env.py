"""The JAX environment on JAX's default device, which is a GPU if there is one."""

import pickle
from collections import Counter
from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare

from pyramid_env import TRAINING_SEEDS, Game, PyramidError, Simulator
from pyramid_env.jax_env import make_env
from pyramid_env.jax_env.call import sample_training_seed
from pyramid_env.observation import join_rows
from pyramid_env.solver import solve
from random_play import sample_actions, sample_rules

KEY = jax.random.key(0)


def assert_equal_trees(actual, expected):
    jax.tree.map(partial(np.testing.assert_array_equal, strict=True), actual, expected)


def get_deal_seeds(keys):
    words = np.asarray(jax.random.key_data(keys)).astype(np.int64)
    return [sample_training_seed(high << 32 | low) for high, low in words]


def run_rollout(env, key, step_count=150):
    """One game slot that resets itself, played by its lowest legal action."""

    def step_once(state, key):
        state = env.step_and_reset(state, state.legal_action_mask.argmax(), key)
        return state, state.terminated

    return jax.lax.scan(step_once, env.init(key), jax.random.split(key, step_count))


@pytest.mark.parametrize("seed", range(6))
def test_trajectories_equal_the_vector_environments_under_random_rules(seed):
    options = {
        "rules": sample_rules(seed),
        "view": ("memory", "table", "open")[seed % 3],
        "reward": ("win", "cards")[seed // 2 % 2],
        "auto_play": seed % 2 == 1,
    }
    game_count = 17 if seed else 1100  # the larger batch uses XLA's thread pool
    env, rng, episode_count = make_env(**options), np.random.default_rng(seed), 0
    envs = gym.make_vec("Pyramid-v0", game_count, autoreset_mode="Disabled", **options)
    keys = np.asarray(jax.random.bits(jax.random.key(seed), (121, game_count, 2), np.uint32))
    observations, _ = envs.reset(options={"deal": get_deal_seeds(keys[0])})
    state, step = jax.jit(jax.vmap(env.init))(keys[0]), jax.jit(jax.vmap(env.step_and_reset))
    for step_keys in keys[1:]:
        assert_equal_trees(env.split_observation(np.asarray(state.observation)), observations)
        assert_equal_trees(state.legal_action_mask, envs.action_masks())
        assert_equal_trees(state.data, envs.get_states())
        actions = sample_actions(envs.action_masks(), rng, illegal=0.1)
        observations, rewards, terminated, *_ = envs.step(actions)
        state = step(state, actions, step_keys)
        assert_equal_trees(state.rewards, rewards[:, None].astype(np.float32))
        assert_equal_trees(state.terminated, terminated)
        if terminated.any():
            deals = np.zeros(game_count, np.int64)
            deals[terminated] = get_deal_seeds(step_keys[terminated])
            observations, _ = envs.reset(options={"deal": deals, "reset_mask": terminated})
            episode_count += terminated.sum()
    assert episode_count > 0


def test_init_gives_distinct_training_deals_with_pgxs_shapes():
    env, keys = make_env(), jax.vmap(jax.random.key)(jnp.arange(50))
    seeds = get_deal_seeds(keys)
    assert len(set(seeds)) == 50 and all(seed in TRAINING_SEEDS for seed in seeds)
    assert_equal_trees(jax.vmap(env.init)(keys).data, Simulator().create_states(seeds))
    state = env.init(KEY)
    assert_equal_trees(env.init(jax.random.PRNGKey(0)), state)
    assert (state.observation.shape, state.rewards.shape) == (env.observation_shape, (1,))
    assert not (state.terminated or state.truncated or state.current_player)
    first, second = (env.init(jax.random.key(seed, impl="rbg")).data for seed in (1, 2))
    assert (first != second).any()


def test_a_won_game_is_rewarded_once_and_then_stays_finished():
    env = make_env()
    state = env.load_state(Simulator().create_states(1_000_006))
    for action in solve(Game(1_000_006)).actions:
        assert not state.terminated and state.rewards[0] == 0
        previous, state = state, env.step(state, action)
    assert state.terminated and state.rewards[0] == 1
    assert_equal_trees(env.step(state, 45), state.replace(rewards=np.zeros(1, np.float32)))
    expected = env.init(KEY).replace(rewards=state.rewards, terminated=state.terminated)
    assert_equal_trees(env.step_and_reset(previous, action, KEY), expected)


@pytest.mark.slow
def test_jit_vmap_and_scan_nest_in_any_order():
    env, keys = make_env(auto_play=True), jax.random.split(KEY, (2, 600))
    rollout = partial(run_rollout, env, step_count=40)
    nested = jax.jit(jax.vmap(jax.vmap(rollout)))(keys)
    assert nested[1].any()
    assert_equal_trees(jax.lax.map(jax.vmap(jax.jit(rollout)), keys), nested)
    assert_equal_trees(jax.vmap(jax.vmap(rollout), in_axes=1, out_axes=1)(keys), nested)
    assert_equal_trees(rollout(keys[1, 599]), jax.tree.map(lambda leaf: leaf[1, 599], nested))


def test_vmap_takes_unbatched_arguments_and_leaves_them_unchanged():
    env, simulator = make_env(), Simulator()
    state, states = env.init(KEY), jax.vmap(env.init)(jax.random.split(KEY, 3))
    original = np.array(states.data)
    children = jax.vmap(env.step, (None, 0))(state, jnp.arange(46))
    assert_equal_trees(children.data, simulator.apply_actions(state.data, np.arange(46))[0])
    drawn = jax.jit(jax.vmap(env.step, (0, None)))(states, 45)
    assert_equal_trees(drawn.data, simulator.apply_actions(original, 45)[0])
    assert_equal_trees(states.data, original)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_a_batch_may_be_empty(shape):
    rollout = partial(run_rollout, make_env(), step_count=2)
    state, terminated = jax.vmap(jax.vmap(rollout))(jax.random.split(KEY, shape))
    assert (state.observation.shape, terminated.shape) == ((*shape, 90), (*shape, 2))


def test_a_loss_that_steps_the_environment_has_a_gradient():
    env = make_env()

    def compute_loss(logits):
        return logits[45] * env.step(env.init(KEY), logits.argmax()).legal_action_mask[45]

    assert jax.jit(jax.grad(compute_loss))(jnp.arange(46.0))[45] == 1


def test_an_action_out_of_range_changes_nothing():
    env = make_env()
    state = env.init(KEY)
    actions = [-1, 46, 64 + 45, 2**32 + 45, -(2**100), np.int64(2**32 + 45), np.uint64(2**63 + 45)]
    for action in [*actions, jnp.uint32(2**31 + 45), jnp.int8(-3), jnp.int32(-(2**31))]:
        assert_equal_trees(env.step(state, action), state)
    with jax.enable_x64():
        states = jax.vmap(env.step, (None, 0))(state, jnp.array([2**32 + 45, 45]))
    assert (states.data == state.data).all(1).tolist() == [True, False]


def test_invalid_bytes_are_a_finished_game():
    env, rng = make_env(), np.random.default_rng(0)
    flipped = Simulator().create_states(1) ^ np.eye(64, dtype=np.uint8)[8:]
    other_rules = Simulator("tut").create_states(range(5))
    data = np.vstack([rng.integers(256, size=(2000, 64), dtype=np.uint8), flipped, other_rules])
    states = jax.vmap(env.init)(jax.random.split(KEY, len(data))).replace(data=data)
    states = jax.vmap(env.step)(states, rng.integers(46, size=len(data)))
    assert states.terminated.all() and not states.rewards.any() and not states.data.any()
    assert (states.legal_action_mask == (np.arange(46) == 45)).all()


def test_a_bit_flipped_in_a_state_or_its_cache_is_detected():
    env = make_env()
    state, flips = env.init(KEY), np.packbits(np.eye(8 * 96, dtype=bool), axis=1)

    def step_both_ways(flip):
        corrupted = state.replace(data=state.data ^ flip[:64], _cache=state._cache ^ flip[64:])
        return env.step(corrupted, 45), env.step(env.load_state(corrupted.data), 45)

    assert_equal_trees(*jax.vmap(step_both_ways)(flips))
    assert make_env("tut").step(state, 45).terminated


@pytest.mark.parametrize("seed", range(3))
def test_a_sampled_state_gives_the_same_observation_and_is_valid(seed):
    env = make_env(sample_rules(seed), ("memory", "open")[seed % 2], auto_play=seed == 2)
    keys = jax.random.split(KEY, 70)
    states = jax.vmap(partial(run_rollout, env, step_count=12))(keys)[0]
    samples = jax.vmap(env.sample_state)(states.observation, keys)
    assert_equal_trees(samples.observation, states.observation)
    assert_equal_trees(samples.legal_action_mask, states.legal_action_mask)
    observations, _ = Simulator(env.rules, env.view).get_observations(samples.data)
    assert_equal_trees(join_rows(env.rules, observations), states.observation)
    assert_equal_trees(jax.vmap(env.sample_state)(observations, keys), samples)


def test_samples_are_uniform_over_the_orders_of_the_unseen_cards():
    env, open_env = make_env(), make_env(view="open")
    state = env.load_state(Simulator().create_states(1_000_000))
    while (unseen := env.split_observation(np.asarray(state.observation))["unseen"]).sum() > 4:
        state = env.step(state, 45)
    keys = jax.vmap(jax.random.key)(jnp.arange(4800))  # consecutive keys must be independent too
    samples = jax.vmap(env.sample_state, (None, 0))(state.observation, keys)
    counts = Counter(map(bytes, np.asarray(jax.vmap(open_env.observe)(samples))))
    assert len(counts) == 24 // np.array([1, 1, 2, 6, 24])[unseen].prod()
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_an_invalid_observation_samples_a_finished_game():
    env = make_env()
    rows = np.random.default_rng(0).integers(-2, 17, (500, 90), np.int32)
    rows[0] = np.asarray(env.init(KEY).observation) + np.int32(2**16)  # valid if it wraps
    rows[1] = make_env(view="table").init(KEY).observation
    samples = jax.vmap(env.sample_state, (0, None))(rows, KEY)
    assert samples.terminated.all() and not samples.data.any()


@pytest.mark.parametrize(
    ("call_function", "message"),
    [
        (lambda env, state: env.init(0), "key must come from"),
        (lambda env, state: env.init(jnp.zeros(2)), "key must come from"),
        (lambda env, state: env.init(jax.random.split(KEY)), r"shape \(\), not \(2,\)"),
        (lambda env, state: env.step(state, 45.0), "action must be integer"),
        (lambda env, state: env.step(state, True), "action must be integer"),
        (lambda env, state: env.step(state, jnp.arange(2)), "use jax.vmap"),
        (lambda env, state: env.step(state.data, 45), "state must be"),
        (lambda env, state: env.load_state(state.data[:8]), r"uint8 of shape \(64,\)"),
        (lambda env, state: env.sample_state(state.observation[1:], KEY), r"shape \(90,\)"),
        (lambda env, state: env.sample_state({}, KEY), "'pyramid'"),
        (lambda env, state: make_env(view="table").sample_state(state.observation, KEY), "view"),
        (lambda env, state: make_env(reward="points"), "reward"),
    ],
)
def test_an_invalid_argument_is_refused_by_name(call_function, message):
    env = make_env()
    with pytest.raises(PyramidError, match=message):
        call_function(env, env.init(KEY))


def test_an_env_is_a_static_argument_and_pickles_with_its_state():
    env = make_env("tut", reward="cards")
    state = jax.jit(lambda env, key: env.init(key), static_argnums=0)(env, KEY)
    copied_env, copied_state = pickle.loads(pickle.dumps((env, state)))
    assert copied_env == env != make_env("tut")
    assert_equal_trees(copied_env.step(copied_state, 45), env.step(state, 45))
