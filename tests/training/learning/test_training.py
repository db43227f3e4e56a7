import csv
import errno
import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pyramid_agents import make_agent, play_games
from pyramid_agents.policy.weights import read_weights
from pyramid_cli.main import main
from pyramid_env import TRAINING_SEEDS, VALIDATION_SEEDS, PyramidError
from pyramid_env.envs.vector import PyramidVectorEnv
from pyramid_training import Run, Settings, evaluate, train
from pyramid_training.learning.backend import select_device
from pyramid_training.learning.training import prepare_run, train_many

TINY = {"envs": 32, "rollout_steps": 8, "steps": 1024, "validations": 2, "validation_games": 20}
SETTINGS = Settings(**TINY, threads=1, device="cpu")
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()] + ["--threads=1"]


def read_weight_vector(run):
    network = read_weights(run.folder / "latest.safetensors").load_network(trust=True)
    return torch.nn.utils.parameters_to_vector(network.parameters())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def invoke_train(*words):
    return CliRunner().invoke(main, ["train", *map(str, words)])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(SETTINGS, tmp_path_factory.mktemp("runs") / "new" / "run")


@pytest.fixture
def run_copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


def test_a_run_keeps_its_settings_curve_logs_and_best_weights(finished):
    assert Run.open(finished.folder) == finished
    assert [point["steps"] for point in finished.curve()] == [512, 1024]
    best = max(point["win_rate"] for point in finished.curve())
    assert play_games(finished.agent(), VALIDATION_SEEDS[:20]).won.mean() == best
    logs = EventAccumulator(str(finished.folder / "tensorboard")).Reload()
    assert [event.step for event in logs.Scalars("validation/share_of_bound")] == [512, 1024]


def test_the_same_seed_and_steps_give_the_same_weights(finished, tmp_path):
    assert torch.equal(
        read_weight_vector(train(SETTINGS, tmp_path / "same")), read_weight_vector(finished)
    )
    other = train(SETTINGS.changed({"seed": 1}), tmp_path / "other")
    assert not torch.equal(read_weight_vector(other), read_weight_vector(finished))


def test_ctrl_c_saves_and_resuming_continues_with_the_optimizer_and_fresh_deals(
    tmp_path, monkeypatch
):
    dealt, reset = [], PyramidVectorEnv.reset

    def record_deals(self, seed=None, options=None):
        result = reset(self, seed=seed, options=options)
        if options is None:
            dealt.extend(game.deal.seed for game in self.games)
        return result

    def send_interrupt(run):
        if run.steps == 768:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(PyramidVectorEnv, "reset", record_deals)
    with pytest.raises(KeyboardInterrupt):
        train(SETTINGS, tmp_path / "run", watcher=send_interrupt)
    stopped = Run.open(tmp_path / "run")
    assert stopped.steps == 768

    run = train(SETTINGS, tmp_path / "run", resume=True)
    assert (run.steps, len(run.curve())) == (1024, 2)
    assert run.seconds > stopped.seconds
    moments = read_weights(run.folder / "latest.safetensors").extra
    assert moments["1/step"] == 4 * SETTINGS.epochs and moments["0/momentum"].any()
    assert len(set(dealt)) == len(dealt) == 2 * SETTINGS.envs
    assert min(dealt) >= TRAINING_SEEDS.start
    rates = (
        EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars("train/learning_rate")
    )
    assert rates[-1].value == pytest.approx(SETTINGS.learning_rate / 4)


def test_a_full_disk_leaves_the_last_checkpoint_whole(run_copy, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = read_files(run_copy)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    result = invoke_train("--out", run_copy, "--resume", "--steps", 2048)
    assert result.exit_code == 1
    assert "No space left" in result.stderr
    assert read_files(run_copy) == before


def test_a_truncated_checkpoint_is_named_and_the_best_can_stand_in(run_copy):
    latest = run_copy / "latest.safetensors"
    latest.write_bytes(latest.read_bytes()[:1000])
    before = read_files(run_copy)
    result = invoke_train("--out", run_copy, "--resume", "--steps", 2048)
    assert result.exit_code == 2
    assert "copy best.safetensors over it" in result.stderr
    assert read_files(run_copy) == before
    shutil.copy(run_copy / "best.safetensors", latest)
    assert (
        json.loads(invoke_train("--out", run_copy, "--resume", "--steps", 2048, "--json").stdout)[
            "steps"
        ]
        == 2048
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--resume"),
        (["--resume", "--rules", "relaxed"], "rules='relaxed' differs from the saved 'classic'"),
        (["--resume", "--minutes", "1", "--steps", "5"], "not both"),
        (["--resume", "--minutes", "-1"], "minutes must be"),
    ],
)
def test_a_refused_command_leaves_the_run_as_it_was(run_copy, words, message):
    before = read_files(run_copy)
    result = invoke_train("--out", run_copy, *words)
    assert (result.exit_code, read_files(run_copy)) == (2, before)
    assert message in result.stderr


def test_resuming_a_finished_run_changes_nothing(run_copy):
    before = read_files(run_copy)
    assert json.loads(invoke_train("--out", run_copy, "--resume", "--json").stdout)["steps"] == 1024
    assert read_files(run_copy) == before


def test_a_directory_taken_after_the_check_is_not_overwritten(finished, tmp_path):
    runs = train_many({tmp_path / "first": SETTINGS, tmp_path / "second": SETTINGS})
    next(runs)
    before = read_files(shutil.copytree(finished.folder, tmp_path / "second"))
    with pytest.raises(PyramidError, match="exists"):
        next(runs)
    assert read_files(tmp_path / "second") == before


def test_resuming_a_missing_run_says_so(tmp_path):
    result = invoke_train("--out", tmp_path / "none", "--resume")
    assert "there is no run" in result.stderr
    assert not (tmp_path / "none").exists()


def test_each_seed_and_settings_file_gets_a_run_and_flags_override_files(tmp_path):
    configs = []
    for name, width in ("thin", 8), ("wide", 16):
        (tmp_path / f"{name}.toml").write_text(f"width = {width}\nminutes = 9")
        configs += ["--config", tmp_path / f"{name}.toml"]
    result = invoke_train(
        "--out", tmp_path / "all", *configs, "--seed", 1, "--seed", 2, *FLAGS, "--json"
    )
    runs = [Run.open(json.loads(line)["run"]) for line in result.stdout.splitlines()]
    assert [(run.folder.name, run.settings.width, run.settings.seed) for run in runs] == [
        ("thin-seed-1", 8, 1),
        ("thin-seed-2", 8, 2),
        ("wide-seed-1", 16, 1),
        ("wide-seed-2", 16, 2),
    ]
    assert runs[0].recipe == runs[1].recipe != runs[2].recipe


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 4}'])
def test_a_damaged_record_is_named(run_copy, text):
    (run_copy / "run.json").write_text(text)
    with pytest.raises(PyramidError, match=r"cannot read .*run\.json"):
        Run.open(run_copy)


@pytest.mark.parametrize("name", ["run-format-1", "run-format-2"])
def test_a_run_stored_by_a_release_opens_plays_and_resumes(name, tmp_path):
    directory = shutil.copytree(Path(__file__).parents[2] / "data" / name, tmp_path / "old")
    run = Run.open(directory)
    played = play_games(run.agent(), VALIDATION_SEEDS[: run.settings.validation_games])
    assert played.won.mean() == pytest.approx(run.curve()[-1]["win_rate"], abs=0.01)
    longer = run.settings.changed({"steps": run.steps + 1})
    resumed = train(longer, directory, resume=True)
    assert resumed.steps > run.steps and resumed.points[0] == run.points[0]
    assert resumed.points[-1]["win_rate"] == pytest.approx(run.points[0]["win_rate"], abs=0.04)


def test_a_directory_that_another_trainer_holds_is_refused(tmp_path):
    refusals = []

    def resume_meanwhile(run):
        before = read_files(run.folder)
        refusals.append(invoke_train("--out", run.folder, "--resume"))
        assert {
            path: read_files(run.folder)[path] for path in before if "events" not in path.name
        } == {path: before[path] for path in before if "events" not in path.name}

    run = train(SETTINGS, tmp_path / "run", watcher=resume_meanwhile)
    assert all("another process is training" in refusal.stderr for refusal in refusals)
    assert (len(refusals), Run.open(run.folder).steps) == (4, 1024)


def test_a_run_that_never_began_leaves_no_directory(tmp_path):
    result = invoke_train("--out", tmp_path / "run", "--start-from", tmp_path / "absent", *FLAGS)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "start_from" in result.stderr


def test_weights_are_not_left_mapped_to_their_file(run_copy):
    latest = run_copy / "latest.safetensors"
    tensors = read_weights(latest).tensors
    before = {name: tensor.clone() for name, tensor in tensors.items()}
    with latest.open("r+b") as file:
        file.write(bytes(latest.stat().st_size))
    assert all(torch.equal(tensors[name], before[name]) for name in tensors)


def test_the_default_device_is_the_cpu_even_beside_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert select_device(Settings()).type == "cpu" != select_device(Settings(device="auto")).type


def test_steps_may_be_written_as_a_power_of_ten_and_end_at_the_budget(tmp_path):
    result = invoke_train("--out", tmp_path / "run", *FLAGS, "--steps", "3.2e2", "--json")
    assert json.loads(result.stdout)["steps"] == 320
    assert (
        "must be an integer" in invoke_train("--out", tmp_path / "other", "--steps", "1.5").stderr
    )


def test_metrics_go_to_the_callback_and_to_a_csv_that_forgets_what_a_kill_lost(run_copy):
    with (run_copy / "metrics.csv").open("a") as file:
        file.write("1280,9,9\n15")
    callback_rows = []
    train(SETTINGS.changed({"steps": 1536}), run_copy, resume=True, callback=callback_rows.append)
    with (run_copy / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["steps"]) for row in rows] == list(range(256, 1537, 256))
    assert [{k: float(v) for k, v in row.items() if v} for row in rows[-2:]] == callback_rows
    assert callback_rows[-1]["validation/win_rate"] == Run.open(run_copy).curve()[-1]["win_rate"]


def test_a_run_starts_from_another_under_other_rules(finished, tmp_path):
    changes = {"start_from": finished.folder, "rules": "tut,rows=6", "learning_rate": 1e-9}
    run = train(SETTINGS.changed(changes), tmp_path / "run")
    assert torch.allclose(read_weight_vector(run), read_weight_vector(finished), atol=1e-6)
    with pytest.raises(PyramidError, match="don't fit"):
        train(SETTINGS.changed(changes | {"width": 8}), tmp_path / "thin")


@pytest.mark.parametrize("flags", [[], ["--resume"]])
@pytest.mark.parametrize("leftover", ["latest.safetensors", ".writing-0123456789abcdef.lock"])
def test_a_run_that_was_killed_during_its_first_save_starts_again(
    finished, tmp_path, leftover, flags
):
    (tmp_path / "run").mkdir()
    for name in ".lock", leftover:
        (tmp_path / "run" / name).touch()
    assert invoke_train("--out", tmp_path / "run", *FLAGS, *flags).exit_code == 0
    assert torch.equal(read_weight_vector(Run.open(tmp_path / "run")), read_weight_vector(finished))
    assert not list(tmp_path.glob("run/.writing-*"))


def test_settings_too_large_for_memory_are_named(tmp_path):
    sizes = "--width=512", "--depth=8", "--envs=131072", "--batch-size=1048576"
    result = invoke_train("--out", tmp_path / "run", "--network=cards", *sizes)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "batch_size=1048576, width=512, depth=8 needs about" in result.stderr


def test_a_run_starts_from_a_shipped_agent_with_its_architecture_and_its_policy(tmp_path):
    flags = "--start-from=ppo", "--rules=relaxed", "--learning-rate=1e-9", *FLAGS
    assert invoke_train("--out", tmp_path / "run", *flags).exit_code == 0
    assert (
        invoke_train("--out", tmp_path / "run", *flags, "--resume", "--steps=1280").exit_code == 0
    )
    seeds, agents = VALIDATION_SEEDS[:20], [Run.open(tmp_path / "run"), "ppo"]
    started, shipped = evaluate(agents, "relaxed", seeds)
    assert started.won.tolist() == shipped.won.tolist()
    assert prepare_run(
        Settings(start_from="cards"), tmp_path / "other", False
    ).settings == Settings(start_from="cards", network="cards", width=48, depth=5)


def test_a_mixture_and_a_pool_are_given_as_flags_and_stored(tmp_path):
    flags = "--rules-mixture=classic:3", "--rules-mixture=tut", "--train-seeds=1000000:1000005"
    assert invoke_train("--out", tmp_path / "run", *FLAGS, *flags).exit_code == 0
    run = Run.open(tmp_path / "run")
    assert run.settings.rules_mixture == {"classic": 3, "tut": 1}
    assert run.settings.train_seeds == VALIDATION_SEEDS[:5]
    notes = evaluate(run, seeds=VALIDATION_SEEDS[2:9]).notes
    assert any("3 of these deals in its train_seeds" in note for note in notes)


def test_a_run_keeps_its_batch_size_when_it_resumes_on_another_device(tmp_path):
    run = train(Settings(steps=1, validation_games=1), tmp_path / "run")
    for settings in (
        Settings(steps=1, validation_games=1, device="cuda"),
        replace(run.settings, device="cuda"),
    ):
        resumed = prepare_run(settings, run.folder, resume=True).settings
        assert (resumed.device, resumed.envs) == ("cuda", 512)


def test_both_starts_from_the_graph_layers_and_the_size_of_cards(tmp_path):
    quick = {"steps": 64, "envs": 16, "validations": 1, "validation_games": 5, "threads": 1}
    cards = train(Settings(network="cards", width=8, depth=1, seed=1, **quick), tmp_path / "cards")
    settings = Settings(network="both", start_from=cards.folder, learning_rate=1e-9, **quick)
    both = train(settings, tmp_path / "both")
    assert (both.settings.network, both.settings.width, both.settings.depth) == ("both", 8, 1)
    expected = cards.agent().network.state_dict()
    for name, tensor in both.agent().network.cards.state_dict().items():
        assert tensor.allclose(expected[name], atol=1e-6), name


def test_cards_weights_of_format_2_play_as_released_and_start_a_run(tmp_path):
    path = Path(__file__).parents[2] / "data" / "cards-format-2.safetensors"
    run = train(SETTINGS.changed({"start_from": path, "learning_rate": 1e-9}), tmp_path / "run")
    expected = [13, 28, 28, 12, 16, 28, 20, 26, 13, 28, 28, 20]
    for agent in make_agent(path), run.agent():
        assert play_games(agent, VALIDATION_SEEDS[:12]).cleared.tolist() == expected
