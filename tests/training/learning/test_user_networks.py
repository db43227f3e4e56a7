import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import user_networks
from pyramid_agents import next_move, play_games
from pyramid_agents.policy.agent import create_policy_agent
from pyramid_agents.policy.weights import NetworkConfig, read_weights
from pyramid_agents.review import Review
from pyramid_cli.main import main
from pyramid_env import VALIDATION_SEEDS, Game, PyramidError, Rules
from pyramid_training import Run, Settings, evaluate, train
from pyramid_training.learning.learner import PPOLearner
from pyramid_training.suite import Task

TINY = {"envs": 128, "rollout_steps": 4, "steps": 1024, "validations": 1, "validation_games": 20}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]

SOURCE = """
import torch

class Net(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layer = torch.nn.Linear(sum(len(part.nvec) for part in space.values()), 47)

    def forward(self, observations):
        outputs = self.layer(torch.cat(list(observations.values()), 1) / 14)
        return outputs[:, :46], outputs[:, 46]
"""


def invoke_train(*words):
    return CliRunner().invoke(main, ["train", *map(str, words)])


def read_tensors(run):
    return read_weights(run.folder / "latest.safetensors").tensors


def test_a_user_s_network_trains_and_needs_trust_to_resume_or_play(tmp_path):
    (tmp_path / "my-net.py").write_text(SOURCE)
    out, network = tmp_path / "run", f"--network={tmp_path}/my-net.py:Net"
    assert invoke_train("--out", out, *FLAGS, "--view=table", network).exit_code == 0
    assert "--trust" in invoke_train("--out", out, "--resume", "--steps=2048").stderr
    assert invoke_train("--out", out, "--resume", "--steps=2048", "--trust").exit_code == 0
    run = Run.open(out)
    with pytest.raises(PyramidError, match="--trust"):
        run.agent()
    played = play_games(run.agent(trust=True), VALIDATION_SEEDS[:20])
    assert (played.setting.view, played.masked.any()) == ("table", False)
    assert played.won.mean() == max(point["win_rate"] for point in run.curve())
    assert run.agent("tut", trust=True).rules.draw == 3
    with pytest.raises(PyramidError, match=r"trained under classic\) don't fit .* under pair10"):
        run.agent("pair10", trust=True)


@pytest.mark.parametrize("origin", ["file", "notebook"])
def test_an_edit_that_changes_the_outputs_is_refused_and_any_other_is_not(
    origin, tmp_path, monkeypatch
):
    def define_network(source):
        if origin == "file":
            (tmp_path / "edited.py").write_text(source)
            return f"{tmp_path}/edited.py:Net"
        exec(source, cell := {"__name__": "__main__"})
        monkeypatch.setattr(sys.modules["__main__"], "Net", cell["Net"], raising=False)
        return cell["Net"]

    run = train(Settings(network=define_network(SOURCE), **TINY), tmp_path / "run")
    longer = run.settings.changed({"steps": 1536})
    for old, new, name in ("/ 14", "/ 7.0", "logits"), ("[:, 46]", "[:, 46].tanh() + 1", "values"):
        define_network(SOURCE.replace(old, new))
        with pytest.raises(PyramidError, match=f"code of network .*Net has changed.* its {name}"):
            evaluate(run, seeds=VALIDATION_SEEDS[:2], trust=True)
        with pytest.raises(PyramidError, match="has changed"):
            train(longer, run.folder, resume=True)
    define_network(SOURCE.replace("outputs", "renamed") + "# a comment\nUNUSED = 1\n")
    assert train(longer, run.folder, resume=True).steps == 1536


@pytest.mark.parametrize(
    "name", ["Lazy", "KeepsActivation", "Bfloat16", "WithExtraState", "WithDropout", "Recurrent"]
)
def test_an_ordinary_module_trains_resumes_and_plays(name, tmp_path):
    settings = Settings(network=getattr(user_networks, name), **TINY)
    before = read_tensors(train(settings, tmp_path / "run"))
    run = train(settings.changed({"steps": 2048}), tmp_path / "run", resume=True)
    assert not any(torch.equal(t, before[k]) for k, t in read_tensors(run).items() if "weight" in k)
    result = evaluate(run, seeds=VALIDATION_SEEDS[:20], trust=True).agents[0]
    assert result.win_rate == max(point["win_rate"] for point in run.curve())
    assert getattr(run.agent(trust=True).network.module, "scale", 7) == 7


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("WithoutValues", "must return logits of shape"),
        ("HiddenMemory", "depends on its earlier calls.*get_initial_state"),
        ("RecurrentOverGames", "depends on the other games.*get_initial_state"),
    ],
)
def test_a_module_that_would_train_wrongly_is_refused(name, message, tmp_path):
    with pytest.raises(PyramidError, match=message):
        train(Settings(network=getattr(user_networks, name), **TINY), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("network", ["cards", user_networks.WithDropout])
def test_runs_in_threads_get_the_weights_of_a_run_alone_and_leave_torch_s_rng(network, tmp_path):
    settings, rng_state = Settings(network=network, width=4, depth=1, **TINY), torch.get_rng_state()
    expected = read_tensors(train(settings, tmp_path / "alone"))
    with ThreadPoolExecutor(2) as pool:
        for run in pool.map(train, [settings] * 2, [tmp_path / "a", tmp_path / "b"]):
            torch.testing.assert_close(read_tensors(run), expected, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_a_recurrent_network_has_the_same_state_in_learning_as_in_the_rollout(tmp_path):
    rows, settings = [], Settings(network=user_networks.Recurrent, envs=8, learning_rate=1e-9)
    train(
        settings.changed({"steps": 1024, "validation_games": 1}),
        tmp_path / "run",
        callback=rows.append,
    )
    assert len(rows) == 8 and max(row["train/approx_kl"] for row in rows) < 1e-7


def test_gradients_reach_a_recurrent_network_s_initial_state_and_its_agent_keeps_the_state(
    tmp_path,
):
    run = train(Settings(network=user_networks.Recurrent, view="table", **TINY), tmp_path / "run")
    assert read_tensors(run)["module.initial"].abs().min() > 0
    agent, seeds = run.agent(trust=True), VALIDATION_SEEDS[:6]
    played = play_games(agent, seeds)
    assert agent._state[:, 8].tolist() == [len(played.line(game)) for game in range(6)]
    review = Review(agent, seeds[3])
    assert review.game.moves == played.game(3).moves
    step = [step for step in review.steps if step.probabilities][9]
    assert (
        next_move(agent, step.before)
        == step.move
        == max(step.probabilities, key=step.probabilities.get)
    )


def test_a_user_s_value_is_no_chance_of_winning_under_another_reward(tmp_path):
    run = train(Settings(network=user_networks.Linear, reward="cards", **TINY), tmp_path / "run")
    agent = run.agent(trust=True)
    assert np.isnan(agent.assess(*Game(1_000_000).as_batch())[1]).all()
    assert {step.value for step in Review(agent, 1_000_000).steps} == {None}


def test_a_user_s_network_is_refused_a_mixture_of_observation_spaces(tmp_path):
    settings = Settings(network=user_networks.Linear, rules_mixture=["tut", "pair10"], **TINY)
    with pytest.raises(PyramidError, match="pair10, whose observation space differs"):
        train(settings, tmp_path / "run")


def test_the_suite_s_learner_refuses_a_network_that_loads_its_weights(tmp_path):
    source = SOURCE.replace(
        "47)\n", f"47)\n        self.load_state_dict(torch.load({str(tmp_path / 'w')!r}))\n"
    )
    (tmp_path / "loaded.py").write_text(source)
    torch.save({"layer.weight": torch.rand(47, 90), "layer.bias": torch.rand(47)}, tmp_path / "w")
    with pytest.raises(PyramidError, match=r"same layer\.weight under every seed"):
        PPOLearner({"network": f"{tmp_path}/loaded.py:Net"})(Task("classic", 1024, tmp_path), 0)


@pytest.mark.parametrize(("name", "expected"), [("Lazy", True), ("KeepsActivation", False)])
def test_a_module_that_sets_attributes_plays_in_one_thread(name, expected):
    config = NetworkConfig(network=f"user_networks:{name}")
    assert create_policy_agent(config.build_network(), config, Rules()).stateless == expected
