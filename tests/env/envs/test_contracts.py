"""What Gymnasium and stable-baselines3 expect of every registered id."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as check_sb3_env

from pyramid_env import (
    ENV_IDS,
    PRESETS,
    TASK_IDS,
    TASKS,
    TRAINING_SEEDS,
    FlatObservation,
    MaskInObservation,
    PyramidError,
    VectorFlatObservation,
    VectorMaskInObservation,
)
from random_play import sample_actions

pytestmark = pytest.mark.filterwarnings("error")
parametrize_ids = pytest.mark.parametrize("env_id", [*ENV_IDS.values(), *TASK_IDS.values()])


def test_each_preset_has_its_id():
    names = ["", "Relaxed", "Microsoft", "ClearAll", "Pair10", "Strict", "Tut"]
    envs = [gym.make(f"pyramid_env:Pyramid{name}-v0").unwrapped.rules for name in names]
    assert envs == list(PRESETS.values())


def test_each_task_has_its_id_and_its_setting():
    envs = {task: gym.make(f"pyramid_env:{TASK_IDS[task]}").unwrapped for task in TASKS}
    assert {task: (str(env.rules), env.view) for task, env in envs.items()} == {
        "order": ("relaxed,passes=5", "open"),
        "timing": ("classic,passes=2", "open"),
        "groups": ("tut,passes=8", "open"),
        "everything": ("clear-all,passes=5", "open"),
        "classic": ("classic", "memory"),
        "memory": ("classic", "table"),
        "luck": ("relaxed,passes=1", "memory"),
        "few-deals": ("classic", "memory"),
    }
    for task, env in envs.items():
        assert env.options == gym.make("Pyramid-v0", **TASKS[task]).unwrapped.options
        assert env.auto_play and env.reward == "win"
    assert list(envs["few-deals"].seeds) == list(TRAINING_SEEDS[:200])


@parametrize_ids
@pytest.mark.parametrize("options", [{}, {"view": "table", "reward": "cards", "auto_play": True}])
def test_both_checkers_pass_with_no_warning(env_id, options):
    check_env(gym.make(env_id, **options).unwrapped)
    check_sb3_env(gym.make(env_id, **options), skip_render_check=False)


@parametrize_ids
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_as_the_original_does(env_id, duplicate):
    env = MaskInObservation(gym.make(env_id, render_mode="ansi"))
    env.reset(seed=0)
    env.step(45)
    other = duplicate(env)
    assert other.render() == env.render()
    for call in (lambda e: e.step(45), lambda e: e.reset(), lambda e: e.step(45)):
        assert data_equivalence(call(env), call(other), exact=True)


@pytest.mark.parametrize("nest", [None, "observations"])
@pytest.mark.parametrize(
    "make_env",
    [
        lambda nest: MaskInObservation(gym.make("Pyramid-v0"), nest),
        lambda nest: gym.make(MaskInObservation(gym.make("Pyramid-v0"), nest).spec),
        lambda nest: VectorMaskInObservation(gym.make_vec("Pyramid-v0", 3), nest),
    ],
    ids=["single", "from its spec", "vector"],
)
def test_the_wrappers_put_the_mask_in_the_observation(make_env, nest):
    env, rng = make_env(nest), np.random.default_rng(0)
    observation, info = env.reset(seed=0)
    for _ in range(20):
        assert observation in env.observation_space
        assert "pyramid" in (observation[nest] if nest else observation)
        assert data_equivalence(observation["action_mask"], info["action_mask"], exact=True)
        observation, *_, info = env.step(sample_actions(observation["action_mask"], rng))


@pytest.mark.parametrize("rules", ["classic", "pair10,rows=3"])
def test_a_flat_observation_is_gymnasiums_own_in_floats(rules):
    flat = FlatObservation(gym.make("Pyramid-v0", rules=rules))
    vector_env = VectorFlatObservation(gym.make_vec("Pyramid-v0", 2, rules=rules))
    reference_env = gym.wrappers.FlattenObservation(gym.make("Pyramid-v0", rules=rules))
    results = [env.reset(seed=4) for env in (flat, vector_env, reference_env)]
    for _ in range(10):
        single_observation, batch, expected = (result[0] for result in results)
        assert (
            single_observation in flat.observation_space and batch in vector_env.observation_space
        )
        assert (
            single_observation.dtype == np.float32
            and (single_observation == expected).all()
            and (batch[0] == expected).all()
        )
        results = flat.step(45), vector_env.step([45, 45]), reference_env.step(45)


def test_the_flat_and_mask_wrappers_go_together_in_one_order():
    env = MaskInObservation(FlatObservation(gym.make("Pyramid-v0")), nest="obs", key="mask")
    observation, info = gym.make(env.spec).reset(seed=0)
    assert (
        observation.keys() == {"obs", "mask"} and (observation["mask"] == info["action_mask"]).all()
    )
    with pytest.raises(PyramidError, match="add the mask afterwards"):
        FlatObservation(MaskInObservation(gym.make("Pyramid-v0")))
    with pytest.raises(PyramidError, match="give nest"):
        MaskInObservation(FlatObservation(gym.make("Pyramid-v0")))


def test_the_mask_fits_gymnasiums_own_sampling_and_statistics():
    env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("PyramidStrict-v0", 2))
    _, info = env.reset(seed=0)
    while "episode" not in info:
        *_, info = env.step(env.action_space.sample(mask=tuple(info["action_mask"])))
        assert not info["illegal"].any()
    assert (info["_episode"] == info["_is_success"]).all()
