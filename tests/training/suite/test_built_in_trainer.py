"""The built-in trainer is a learner like any other."""

import shlex

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from pyramid_agents import play_games
from pyramid_agents.importing import import_object
from pyramid_cli.main import main
from pyramid_env import TASKS, VALIDATION_SEEDS, PyramidError
from pyramid_training import Settings, train
from pyramid_training.learning.learner import PPOLearner
from pyramid_training.suite import Entry, Task, run_suite

SETTINGS = {"envs": 32, "rollout_steps": 4, "validations": 1}
TRIAL = {"tasks": ["luck"], "steps": 128, "games": 12, "jobs": 1}
NETWORK_SOURCE = """
import torch


class Net(torch.nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        entry_count = sum(len(space.nvec) for space in observation_space.values())
        self.layer = torch.nn.Linear(entry_count, 47)
        with torch.no_grad():
            self.layer.bias[45] = 4  # it often draws, which a guard would prevent

    def forward(self, observations):
        outputs = self.layer(torch.cat([observations[k] for k in sorted(observations)], 1) / 2)
        return outputs[:, :46], outputs[:, 46]


class Pretrained(Net):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.load_state_dict(torch.load("weights.pt"))
"""


@pytest.fixture
def network_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nets.py").write_text(NETWORK_SOURCE)
    return tmp_path / "nets.py"


@pytest.mark.parametrize("name", TASKS)
def test_a_network_makes_the_same_moves_as_an_outside_agent_with_its_weights(name, network_file):
    task = Task(name, 128, "output")
    built_in = PPOLearner(SETTINGS | {"network": "nets:Net"})(task, 0).agent(trust=True)
    network = import_object("nets:Net")(task.observation_space)
    (trained,) = (module for module in built_in.network.modules() if type(module) is type(network))
    network.load_state_dict(trained.state_dict())

    @torch.no_grad()
    def choose_actions(observations, masks):
        logits, _ = network({key: torch.tensor(part).long() for key, part in observations.items()})
        return np.where(masks, logits.numpy(), -np.inf).argmax(axis=1)

    actual, expected = (
        play_games(agent, VALIDATION_SEEDS[:100], task.rules, task.view, auto_play=True)
        for agent in (built_in, choose_actions)
    )
    assert np.array_equal(actual.actions, expected.actions) and not expected.truncated.any()
    assert task.remaining_steps == 0


def test_an_entry_s_command_reproduces_it(network_file):
    settings = SETTINGS | {"network": "nets:Net"}
    entry = run_suite("entry", settings, track="aided", **TRIAL | {"tasks": ["classic"]})
    assert (entry.step_count, entry.curves["classic"][0][-1][0]) == (128, 128)
    assert CliRunner().invoke(main, shlex.split(entry.command)[1:]).exit_code == 0
    repeated = Entry.open("runs/suite/entry")
    assert repeated.plan == entry.plan and repeated.track == "aided"
    assert np.array_equal(*(each.agents("classic")[0].cleared for each in (entry, repeated)))


def test_changed_settings_or_an_edited_network_are_refused(network_file):
    settings = SETTINGS | {"network": "nets:Net"}
    run_suite("entry", settings, **TRIAL)
    with pytest.raises(PyramidError, match="envs=16 differs from the saved 32"):
        run_suite("entry", settings | {"envs": 16}, **TRIAL)
    network_file.write_text(NETWORK_SOURCE.replace("/ 2", "/ 3"))
    with pytest.raises(PyramidError, match="the network nets:Net differs"):
        run_suite("entry", settings, seeds=[1], **TRIAL)


def test_a_network_that_loads_weights_when_constructed_is_refused(network_file):
    network = import_object("nets:Net")(Task("luck").observation_space)
    torch.save(network.state_dict(), "weights.pt")
    with pytest.raises(PyramidError, match="under every seed"):
        run_suite("entry", SETTINGS | {"network": "nets:Pretrained"}, seeds=[0, 1], **TRIAL)


def test_an_agent_with_facts_and_a_teacher_cannot_be_declared_unaided(tmp_path):
    settings = Settings(network="facts", teacher=True, steps=128, validation_games=8, **SETTINGS)
    train(settings, tmp_path / "luck-0")
    for spec in "{task}-{seed}", "luck-0/best.safetensors":
        with pytest.raises(PyramidError, match="uses facts and a teacher"):
            run_suite(tmp_path / "entry", agent=f"{tmp_path}/{spec}", track="unaided", **TRIAL)
    entry = run_suite(tmp_path / "entry", agent=f"{tmp_path}/{{task}}-{{seed}}", **TRIAL)
    assert (entry.track, entry.aids) == ("aided", ["a teacher", "facts"])
    assert entry.is_trained_elsewhere and entry.step_count is None and entry.has_curves
