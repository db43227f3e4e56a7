import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from pyramid_env import FlatObservation, PyramidError
from pyramid_training.integrations.vec_env import PyramidVecEnv


def make_env_pair(flat=False, **options):
    def make_env():
        env = gym.make("Pyramid-v0", **options)
        return Monitor(FlatObservation(env) if flat else env)

    env, reference = PyramidVecEnv(4, flat=flat, **options), DummyVecEnv([make_env] * 4)
    reference._seeds = list(env.seed(1))
    return env, reference


def assert_equal(actual, expected):
    if isinstance(expected, dict):
        expected = dict(expected)  # DummyVecEnv gives an OrderedDict
    assert data_equivalence(actual, expected, exact=True), (actual, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rules": "tut", "reward": "cards", "auto_play": True},
        {"rules": "rows=2", "max_episode_steps": 4, "flat": True},
    ],
)
def test_it_equals_separate_monitored_environments_step_for_step(options):
    env, reference = make_env_pair(**options)
    assert_equal(env.reset(), reference.reset())
    rng, episode_count = np.random.default_rng(0), 0
    for _ in range(300):
        assert_equal(env.reset_infos, reference.reset_infos)
        assert_equal(masks := get_action_masks(env), get_action_masks(reference))
        actions = (rng.random(masks.shape) * (masks + 0.02)).argmax(axis=1)
        results, expected_results = env.step(actions), reference.step(actions)
        for index in np.flatnonzero(results[2]):
            episode, expected = (r[3][index].pop("episode") for r in (results, expected_results))
            assert episode == pytest.approx(expected | {"t": episode["t"]}, abs=1e-6)
            episode_count += 1
        for actual, expected in zip(results, expected_results, strict=True):
            assert_equal(actual, expected)
    assert episode_count > 4


@pytest.mark.parametrize("render_mode", [None, "ansi"])
def test_attributes_and_methods_equal_those_of_separate_environments(render_mode):
    env, reference = pair = make_env_pair(rules="relaxed", render_mode=render_mode)
    for each in pair:
        each.set_options([{}, {"deal": 1_000_001}, {}, {"deal": 1_000_002}])
    assert_equal(env.reset(), reference.reset())
    assert env.metadata == reference.metadata and env.metadata["render_fps"] == 4
    assert env.get_attr("spec") == [monitor.env.spec for monitor in reference.envs]
    for indices in (None, 2, [3, 0], [-1]):
        for name in ("rules", "view", "render_mode", "metadata", "observation_space"):
            assert env.get_attr(name, indices) == reference.get_attr(name, indices)
        assert_equal(*([str(game) for game in each.get_attr("game", indices)] for each in pair))
        for name in ("action_masks", "winnable", "winning_actions", "render"):
            assert_equal(*([method() for method in each.get_attr(name, indices)] for each in pair))
            assert_equal(*(list(each.env_method(name, indices=indices)) for each in pair))
    for each in pair:
        assert not each.has_attr("no_such_attribute")
        with pytest.raises(IndexError):
            each.get_attr("rules", 4)


def test_neighbouring_seeds_share_no_deals():
    def get_pyramids(seed):
        env = PyramidVecEnv(64)
        env.seed(seed)
        return {row.tobytes() for row in env.reset()["pyramid"]}

    assert get_pyramids(0) == get_pyramids(0)
    assert not get_pyramids(0) & get_pyramids(1)


@pytest.mark.filterwarnings("error::UserWarning")
def test_stock_maskable_ppo_trains_and_evaluates_on_it():
    env = PyramidVecEnv(8, rules="classic,rows=3", on_illegal="raise")
    model = MaskablePPO("MultiInputPolicy", env, n_steps=32, n_epochs=1, seed=0).learn(1024)
    assert len(model.ep_success_buffer) > 0
    rewards, _ = evaluate_policy(model, env, 8, return_episode_rewards=True)
    assert len(rewards) == 8


def test_flat_observations_stack_and_normalise_and_the_masks_get_through():
    inner_env = PyramidVecEnv(8, flat=True, rules="rows=3", view="table", on_illegal="raise")
    env = VecNormalize(VecFrameStack(inner_env, 2))
    model = MaskablePPO("MlpPolicy", env, n_steps=32, n_epochs=1, seed=0).learn(512)
    assert len(model.ep_success_buffer) > 0
    assert env.obs_rms.mean.sum() == pytest.approx(2 * (6 + 46 + 46 + 13 + 1), rel=0.1)


@pytest.mark.parametrize("name", ["rules", "seeds", "view", "flat"])
def test_an_option_cannot_be_changed(name):
    env = PyramidVecEnv(2)
    for change in (env.set_attr, env.__setattr__):
        with pytest.raises(PyramidError, match=f"can't set {name}"):
            change(name, "other")


def test_a_snapshot_holds_the_episodes_statistics_and_labels_are_methods():
    env = PyramidVecEnv(2, reward="cards", max_episode_steps=9)
    env.seed(0), env.reset()

    def run_steps(step_count):
        return [env.step(env.action_masks().argmax(1)) for _ in range(step_count)][-1][3][0]

    run_steps(4)
    assert env.env_method("winnable").tolist() == env.winning_actions().any(1).tolist()
    snapshot, first = env.snapshot(), run_steps(5)
    env.restore(snapshot)
    second = run_steps(5)
    assert first["TimeLimit.truncated"] and first["episode"]["l"] == 9
    assert second["episode"]["r"] == first["episode"]["r"] == pytest.approx(first["cleared"] / 28)


def test_bad_actions_and_a_step_before_reset_are_refused():
    env = PyramidVecEnv(2)
    with pytest.raises(PyramidError, match="reset"):
        env.step(np.array([45, 45]))
    env.reset()
    with pytest.raises(PyramidError, match="0 to 45"):
        env.step(np.array([45, 46]))
