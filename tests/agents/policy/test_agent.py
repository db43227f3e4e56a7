import json
import re
from itertools import product

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from pyramid_agents import make_agent, play_games
from pyramid_agents.policy.agent import SHIPPED, load_policy_agent
from pyramid_agents.policy.weights import FORMAT, NetworkConfig, read_weights, write_weights
from pyramid_env import PRESETS, VALIDATION_SEEDS, Game, PyramidError
from pyramid_env.solver import winnable
from pyramid_training import Settings, resolve_agent

UNTRAINED_RULES = "classic,rows=6,target=11,passes=2"
SHIPPED_AGENTS = [*product(("cards", "ppo"), [*PRESETS, UNTRAINED_RULES])]


@pytest.mark.parametrize(("name", "rules"), SHIPPED_AGENTS)
def test_a_shipped_agent_beats_tips_and_never_stalls(name, rules):
    seeds = np.array(VALIDATION_SEEDS[: 500 if rules == "strict" else 80])
    good = winnable(seeds, rules)
    seeds = [*seeds[good].tolist(), *seeds[~good][:5].tolist()]
    played, tips = (play_games(make_agent(each, rules), seeds, rules) for each in (name, "tips"))
    assert played.won.sum() > tips.won.sum()
    assert (
        played.won.sum()
        > {"strict": 0.1, "tut": 0.6, UNTRAINED_RULES: 0.5}.get(rules, 0.8) * good.sum()
    )
    assert not played.masked.any() and not played.truncated.any()


def test_shipped_weights_are_small_and_come_with_their_settings():
    paths = list(SHIPPED.rglob("*.safetensors"))
    assert sum(path.stat().st_size for path in paths) < 5e6
    for path in paths:
        settings, weights = Settings.from_toml(path.with_suffix(".toml")), read_weights(path)
        for key in "rules", "network", "width", "depth", "view":
            assert settings.as_dict()[key] == getattr(weights.config, key)
        assert (weights.header["format"], weights.config.draw_penalty) == (FORMAT, 0)
        assert weights.header["steps"] <= settings.steps * 1.01
    assert read_weights(SHIPPED / "cards/mixed.safetensors").config.network == "cards"


def test_ppo_has_its_mixed_weights_unless_the_rules_have_their_own():
    untrained, classic, tut = (resolve_agent("ppo", r) for r in (UNTRAINED_RULES, "classic", "tut"))
    assert untrained.fingerprint == classic.fingerprint != tut.fingerprint


def test_probabilities_lie_on_legal_moves_and_peak_at_the_move_played():
    games = [Game(seed) for seed in VALIDATION_SEEDS[:50]]
    seen = [game.observation() for game in games]
    batch = {key: np.stack([one[key] for one in seen]) for key in seen[0]}
    masks = np.stack([game.action_mask() for game in games])
    agent = make_agent("ppo")
    probabilities, values = agent.assess(batch, masks)
    assert np.allclose((probabilities * masks).sum(axis=1), 1)
    assert np.array_equal(probabilities.argmax(axis=1), agent(batch, masks))
    won = winnable(VALIDATION_SEEDS[:50], "classic")
    assert values[won].mean() > 0.7 > 0.4 > values[~won].mean()


@pytest.fixture
def weights(tmp_path):
    write_weights(
        tmp_path / "w.safetensors", NetworkConfig(width=8).build_network(), NetworkConfig(width=8)
    )
    return tmp_path / "w.safetensors"


def test_the_shipped_network_plays_a_smaller_pyramid_nearly_perfectly():
    rules, seeds = "classic,rows=6", VALIDATION_SEEDS[:100]
    agent = load_policy_agent(SHIPPED / "ppo/mixed.safetensors", rules)
    assert play_games(agent, seeds, rules).won.sum() > 0.93 * winnable(seeds, rules).sum()


def test_a_truncated_file_is_named(weights):
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(PyramidError, match=re.escape(f"cannot read the weights in {weights}")):
        load_policy_agent(weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "upgrade"),
        ({"width": 10**6}, "size mismatch"),
    ],
)
def test_a_header_that_does_not_fit_is_refused_at_once(weights, change, message):
    header = {"format": 1, "rules": "classic", "width": 8} | change
    save_file(load_file(weights), weights, {"pyramid": json.dumps(header)})
    with pytest.raises(PyramidError, match=message):
        load_policy_agent(weights)
