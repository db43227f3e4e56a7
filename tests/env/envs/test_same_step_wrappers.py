import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from pyramid_env import (
    FlatObservation,
    MaskInObservation,
    VectorFlatObservation,
    VectorMaskInObservation,
)


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("names", [["flat"], ["mask"], ["flat", "mask"]], ids=" and ".join)
def test_vector_wrappers_equal_wrapped_single_environments_under_same_step(names, copy):
    options = {"rules": "rows=2", "max_episode_steps": 6}
    nest = "obs" if "flat" in names else None

    def wrap_env(env, flat_wrapper, mask_wrapper):
        env = flat_wrapper(env) if "flat" in names else env
        return mask_wrapper(env, nest) if "mask" in names else env

    env = gym.make_vec("Pyramid-v0", 3, autoreset_mode="SameStep", copy=copy, **options)
    env = wrap_env(env, VectorFlatObservation, VectorMaskInObservation)
    reference = gym.vector.SyncVectorEnv(
        [lambda: wrap_env(gym.make("Pyramid-v0", **options), FlatObservation, MaskInObservation)]
        * 3,
        autoreset_mode="SameStep",
    )
    assert data_equivalence(env.reset(seed=0), reference.reset(seed=0), exact=True)
    final_count = 0
    for _ in range(30):
        actions = env.unwrapped.action_masks().argmax(axis=1)
        results = env.step(actions)
        assert data_equivalence(results, reference.step(actions), exact=True)
        final_count += np.sum(results[-1].get("_final_obs", 0))
    assert final_count >= 15
