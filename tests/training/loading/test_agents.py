import base64
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import FlattenObservation, NormalizeObservation, RescaleObservation
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from pyramid_agents import play_games
from pyramid_env import VALIDATION_SEEDS, FlatObservation, MaskInObservation, PyramidError, Rules
from pyramid_training import evaluate, load_agent, resolve_agent

SEED = VALIDATION_SEEDS[0]
MODULE = """
def first(observations, masks):
    return masks.argmax(axis=1)

class Plain:
    def __call__(self, observations, masks):
        return first(observations, masks)

class TakesRules(Plain):
    def __init__(self, rules):
        self.rules = rules

class RequiresWeights(Plain):
    def __init__(self, weights):
        pass

instance, number = Plain(), 3

def factory():
    return Plain()
"""


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("mine.py").write_text(MODULE)
    Path("broken.py").write_text("import no_such_library")
    yield
    sys.modules.pop("mine", None)


@pytest.mark.parametrize("spec", ["mine:first", "mine:Plain", "mine:instance", "./mine.py:first"])
def test_a_function_class_or_object_loads_from_the_current_directory(spec):
    played, greedy = (play_games(load_agent(s), [SEED]) for s in (spec, "greedy"))
    assert np.array_equal(played.actions, greedy.actions)


def test_a_class_that_takes_rules_is_given_them():
    assert load_agent("mine:TakesRules", "tut").rules == Rules.parse("tut")


@pytest.mark.parametrize(
    "spec, cause",
    [
        ("gredy", "give one of random, greedy"),
        ("runs/missing", "no agent, run or model 'runs/missing'"),
        ("mine.py", "module:name"),
        ("absent:agent", "No module named 'absent'"),
        ("mine:absent", "no attribute 'absent'"),
        ("broken:agent", "no_such_library"),
        ("mine:number", "not an agent"),
        ("mine:factory", "not an agent"),
        ("mine:RequiresWeights", "not an agent"),
    ],
)
def test_what_names_no_agent_is_refused_with_the_cause(spec, cause):
    with pytest.raises(PyramidError, match=cause):
        load_agent(spec)


def save_model(env, policy="MultiInputPolicy", **policy_kwargs):
    model = MaskablePPO(policy, env, policy_kwargs=policy_kwargs, seed=0, device="cpu")
    model.save("model")
    return model


def get_library_actions(model, env):
    (observation, _), actions, over = env.reset(options={"deal": SEED}), [], False
    while not over:
        masks = env.unwrapped.action_masks()
        actions.append(int(model.predict(observation, action_masks=masks, deterministic=True)[0]))
        observation, _, over, _, _ = env.step(actions[-1])
    return actions


@pytest.mark.parametrize(
    "wrapper, settings",
    [
        (gym.Wrapper, {}),
        (gym.Wrapper, {"net_arch": {"pi": [9, 8], "vf": [7]}, "activation_fn": torch.nn.ReLU}),
        (gym.Wrapper, {"net_arch": [], "share_features_extractor": False}),
        (MaskInObservation, {"optimizer_class": torch.optim.AdamW}),
        (gym.Wrapper, {"activation_fn": torch.nn.PReLU}),
        (gym.Wrapper, {"activation_fn": torch.nn.Identity}),
        (FlattenObservation, {"policy": "MlpPolicy"}),
        (lambda env: FlattenObservation(MaskInObservation(env)), {"policy": "MlpPolicy"}),
    ],
)
def test_a_stock_model_plays_as_it_does_in_its_own_library(wrapper, settings):
    env = wrapper(gym.make("Pyramid-v0"))
    expected = get_library_actions(save_model(env, **settings), env)
    assert play_games(load_agent("model.zip"), [SEED]).line(0).tolist() == expected


class Marker:
    """Makes a file when it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def replace_part(name, change):
    with zipfile.ZipFile("model.zip") as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    with zipfile.ZipFile("model.zip", "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, change(content) if part == name else content)


def test_pickles_in_a_model_s_settings_are_not_run():
    def insert_markers(content):
        data = json.loads(content)
        for value in data.values():
            if isinstance(value, dict) and ":serialized:" in value:
                value[":serialized:"] = base64.b64encode(pickle.dumps(Marker())).decode()
        return json.dumps(data)

    save_model(gym.make("Pyramid-v0"), activation_fn=torch.nn.ReLU)
    replace_part("data", insert_markers)
    assert not play_games(load_agent("model"), [SEED]).masked.any()
    assert not Path("ran").exists()


def test_pickles_among_a_model_s_weights_are_not_run():
    save_model(gym.make("Pyramid-v0"))
    torch.save({"action_net.weight": Marker()}, weights := io.BytesIO())
    replace_part("policy.pth", lambda _: weights.getvalue())
    with pytest.raises(PyramidError, match="damaged"):
        load_agent("model.zip")
    assert not Path("ran").exists()


@pytest.mark.parametrize("flat", [None, FlattenObservation, FlatObservation])
def test_a_model_with_custom_parts_loads_only_when_trusted(flat):
    class Doubled(FlattenExtractor if flat else CombinedExtractor):
        def forward(self, observations):
            return 2 * super().forward(observations)

    env = (flat or gym.Wrapper)(gym.make("Pyramid-v0"))
    policy = "MlpPolicy" if flat else "MultiInputPolicy"
    expected = get_library_actions(save_model(env, policy, features_extractor_class=Doubled), env)
    with pytest.raises(PyramidError, match="--trust"):
        load_agent("model.zip")
    assert play_games(load_agent("model.zip", trust=True), [SEED]).line(0).tolist() == expected
    with pytest.raises(PyramidError, match="trained with rows=7,target=13"):
        load_agent("model.zip", "pair10", trust=True)


def test_a_model_moves_between_rules_of_one_shape_and_no_others():
    save_model(gym.make("Pyramid-v0", rules="classic,rows=5"))
    assert not play_games(
        load_agent("model", "strict,rows=5"), [SEED], "strict,rows=5"
    ).masked.any()
    with pytest.raises(PyramidError, match="trained with rows=5,target=13"):
        load_agent("model.zip")


def test_a_model_of_another_game_is_refused():
    save_model(gym.make("CartPole-v1"), "MlpPolicy")
    with pytest.raises(PyramidError, match="other observations or actions"):
        load_agent("model.zip")


def test_a_truncated_model_is_refused():
    save_model(gym.make("Pyramid-v0"))
    Path("model.zip").write_bytes(Path("model.zip").read_bytes()[:5000])
    with pytest.raises(PyramidError, match="damaged"):
        load_agent("model.zip")


def make_flat_env():
    return FlatObservation(gym.make("Pyramid-v0"))


@pytest.mark.parametrize("scales_observations", [True, False])
def test_a_model_under_vec_normalize_plays_only_if_just_its_rewards_were_scaled(
    scales_observations,
):
    games = VecNormalize(DummyVecEnv([make_flat_env]), norm_obs=scales_observations)
    model = MaskablePPO("MlpPolicy", games, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
    model.save("model")
    if scales_observations:
        with pytest.raises(PyramidError, match="VecNormalize"):
            load_agent("model.zip")
    else:
        line = play_games(load_agent("model.zip"), [SEED]).line(0)
        assert line.tolist() == get_library_actions(model, make_flat_env())


@pytest.mark.parametrize("wrap", [NormalizeObservation, lambda env: RescaleObservation(env, -1, 1)])
def test_a_model_whose_observations_were_rescaled_is_refused(wrap):
    save_model(wrap(make_flat_env()), "MlpPolicy")
    with pytest.raises(PyramidError, match="other observations"):
        load_agent("model.zip")


def test_a_run_s_weights_file_is_an_agent():
    run = Path(__file__).parents[2] / "data" / "run-format-1"
    specs = (run, run / "best.safetensors")
    from_run, from_file = (play_games(load_agent(spec), [SEED]) for spec in specs)
    assert np.array_equal(from_run.actions, from_file.actions)


def test_a_model_whose_mask_lay_under_another_key_is_refused():
    save_model(MaskInObservation(gym.make("Pyramid-v0"), key="valid"))
    with pytest.raises(PyramidError, match="other observations"):
        load_agent("model.zip")


def test_a_model_plays_in_the_setting_given_and_the_output_says_which():
    env = gym.make("Pyramid-v0", view="table", auto_play=True)
    expected = get_library_actions(save_model(env), env)
    played = play_games(load_agent("model"), [SEED], view="table", auto_play=True)
    assert played.line(0).tolist() == expected
    (note,) = evaluate("model.zip", seeds=[SEED], view="table", auto_play=True).notes
    assert "played in the table view, with auto-play" in note


def test_a_model_s_fingerprint_follows_its_weights_and_activations_but_not_the_saving():
    fingerprints = []
    for settings in {}, {}, {"activation_fn": torch.nn.ReLU}, {"net_arch": [8]}:
        save_model(gym.make("Pyramid-v0"), **settings)
        fingerprints.append(resolve_agent("model.zip").fingerprint)
    assert fingerprints[0] == fingerprints[1] and len(set(fingerprints)) == 3
