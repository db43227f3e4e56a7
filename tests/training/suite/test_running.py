"""Running a learner: from Python and the command line, in workers, and after a kill."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pyramid_cli.main import main
from pyramid_env import TASKS, PyramidError
from pyramid_env.board import DRAW
from pyramid_training import evaluate
from pyramid_training.suite import Entry, StepBudgetExceeded, run_suite
from pyramid_training.suite.job import derive_seed

LUCK = {"tasks": ["luck"], "games": 40, "jobs": 1}
COMMAND = "suite run --out entry --learner mine:train_agent --task luck --task classic --games 20"


def invoke_command(command):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def list_cleared(entry):
    return [agent.cleared.tolist() for task in entry.results for agent in entry.agents(task)]


def choose_first_action(observations, masks):
    return masks.argmax(axis=1)


def make_one_step(task, seed):
    env = task.make_env()
    env.reset(seed=seed), env.step(DRAW)
    return choose_first_action


def test_a_learner_s_steps_curve_and_files_are_recorded(learner_file):
    (entry,) = json.loads(invoke_command(f"{COMMAND} --seed 0 --seed 1 --jobs 1 --json"))["entries"]
    assert (entry["track"], entry["step_count"], entry["steps"]) == ("unaided", 20, 1_000_000)
    assert entry["description"] == "Random action preferences." and not entry["trained_elsewhere"]
    curves = list(Entry.open("entry").curves["classic"].values())
    assert curves[0] != curves[1] and [steps for steps, _ in curves[0]] == [10, 20]
    assert entry["learning_curves"]["classic"] == np.mean(curves, axis=0).tolist()
    assert Path("entry/runs/luck-seed-1/seed.txt").read_text() == str(derive_seed("luck", 1))


def test_derived_seeds_are_stable_and_share_no_stream_of_deals():
    seeds = sorted(derive_seed(task, seed) for task in TASKS for seed in range(10))
    assert seeds[0] >= 0 and seeds[-1] < 2**31 and np.diff(seeds).min() > 65536
    assert derive_seed("order", 0) == 391_407_944


@pytest.mark.parametrize("wrap", [None, RuntimeError, lambda error: ExceptionGroup("", [error])])
def test_after_an_overrun_the_last_validated_agent_is_tested_as_it_was(tmp_path, wrap):
    def train_agent(task, seed):
        preferences = np.arange(46.0, 0, -1)
        task.validate_agent("random")
        task.validate_agent(lambda observations, masks: (masks * preferences).argmax(axis=1))
        preferences.sort()
        try:
            while True:
                make_one_step(task, seed)
        except StepBudgetExceeded as error:
            if wrap:
                raise wrap(error) from error
            raise

    entry = run_suite(tmp_path, learner=train_agent, steps=5, **LUCK)
    expected = evaluate(choose_first_action, TASKS["luck"]["rules"], range(40), 1, auto_play=True)
    assert list_cleared(entry) == [expected.agents[0].cleared.tolist()] and entry.step_count == 5


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (lambda task, seed: [make_one_step(task, seed) for _ in range(2)], "before any call"),
        (lambda task, seed: None, "must return an agent, not None"),
        (lambda task, seed: 7, "7 is not an agent"),
        (lambda task: None, r"must be a function of \(task, seed\)"),
        (7, "must be a function"),
    ],
)
def test_a_faulty_learner_is_refused_and_can_be_corrected(tmp_path, learner, message):
    with pytest.raises(PyramidError, match=message):
        run_suite(tmp_path, learner=learner, steps=1, **LUCK)
    assert run_suite(tmp_path, learner=make_one_step, **LUCK).step_count == 1


def test_a_learner_that_uses_labels_is_aided_whatever_it_declares(tmp_path):
    def train_agent(task, seed):
        env = task.make_env()
        env.reset(), env.winning_actions()
        return make_one_step(task, seed)

    entry = run_suite(tmp_path, learner=train_agent, track="unaided", **LUCK)
    assert (entry.track, entry.aids) == ("aided", ["winning_actions"])


def test_an_agent_s_search_at_play_is_not_charged_to_the_budget(tmp_path):
    def train_agent(task, seed):
        simulator = task.make_simulator()

        def search_one_ply(observations, masks):
            states = simulator.sample_states(observations, 1, 0)
            rewards = simulator.apply_actions(states, np.arange(46))[1]
            return (masks * (1 + rewards)).argmax(axis=1)

        simulator.apply_actions(simulator.create_states(task.seeds[:3]), DRAW)
        task.validate_agent(search_one_ply)
        return search_one_ply

    entry = run_suite(tmp_path, learner=train_agent, steps=3, **LUCK)
    assert (entry.track, entry.step_count) == ("aided", 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 512}, "steps=512 differs from the saved 1000000"),
        ({"games": 41}, "games=41 differs"),
        ({"track": "aided"}, "track=aided differs"),
        ({"learner": None, "agent": "greedy"}, "agent=greedy differs"),
        ({"learner": None}, "learner=None differs"),
        ({"learner": partial(make_one_step)}, "the code of <partial object> differs"),
        ({"agent": "greedy"}, "mutually exclusive"),
        ({"settings": {"width": 8}}, "width is a setting of the built-in trainer"),
        ({"learner": None, "settings": {"rules": "tut"}}, "the suite sets rules"),
        ({"learner": None, "settings": {"teacher": True}, "track": "unaided"}, "aided track"),
        ({"tasks": ["chess"]}, "unknown task"),
        ({"seeds": []}, "no job to run"),
    ],
)
def test_a_changed_or_invalid_argument_is_refused_and_changes_nothing(tmp_path, changes, message):
    arguments = {"learner": make_one_step, **LUCK}
    run_suite(tmp_path, **arguments)
    files = {path: path.read_bytes() for path in tmp_path.glob("[!.]*.*")}
    with pytest.raises(PyramidError, match=message):
        run_suite(tmp_path, **arguments | changes)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*.*")} == files


def test_an_edit_to_the_learner_is_refused_and_a_comment_is_not(learner_file):
    run_suite("entry", learner="mine:train_agent", **LUCK)
    learner_file.write_text(f"# A comment.\n{learner_file.read_text()}")
    assert run_suite("entry", learner="mine.py:train_agent", seeds=[1], **LUCK).seeds == [0, 1]
    learner_file.write_text(learner_file.read_text().replace("SCALE = 1", "SCALE = 2"))
    with pytest.raises(PyramidError, match="the code of mine:train_agent differs"):
        run_suite("entry", learner="mine:train_agent", seeds=[2], **LUCK)


def test_an_edit_during_the_command_does_not_enter_the_entry(learner_file):
    def edit_learner(job_count):
        if job_count:
            learner_file.write_text(learner_file.read_text().replace("SCALE = 1", "SCALE = 2"))

    with pytest.raises(PyramidError, match="code changed before luck-seed-1 started"):
        run_suite("entry", learner="mine:train_agent", seeds=[0, 1], progress=edit_learner, **LUCK)
    assert Entry.open("entry").seeds == [0]


def test_an_interrupted_job_restarts_in_an_empty_directory_and_no_other_is_redone(tmp_path):
    calls = []

    def train_agent(task, seed):
        calls.append((task.output_directory.name, os.listdir(task.output_directory)))
        (task.output_directory / "log.txt").touch()
        if len(calls) == 2:
            raise KeyboardInterrupt
        return make_one_step(task, seed)

    with pytest.raises(KeyboardInterrupt):
        run_suite(tmp_path, learner=train_agent, seeds=[0, 1], **LUCK)
    assert run_suite(tmp_path, learner=train_agent, seeds=[0, 1], **LUCK).seeds == [0, 1]
    assert calls == [("luck-seed-0", []), ("luck-seed-1", []), ("luck-seed-1", [])]


def test_a_learner_that_cannot_be_pickled_runs_in_this_process(tmp_path):
    lock = threading.Lock()

    def train_agent(task, seed):
        with lock:
            return make_one_step(task, seed)

    entry = run_suite(tmp_path, learner=train_agent, seeds=[0, 1], **LUCK | {"jobs": 2})
    assert entry.seeds == [0, 1]


def test_a_second_command_on_the_same_entry_is_refused(tmp_path):
    def run_again(job_count):
        with pytest.raises(PyramidError, match="another process is running"):
            run_suite(tmp_path, learner=make_one_step, seeds=[1], **LUCK)

    entry = run_suite(tmp_path, learner=make_one_step, progress=run_again, **LUCK)
    assert entry.plan.runs == {"luck": [0]}


def test_a_directory_with_other_files_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(PyramidError, match="is not an entry"):
        run_suite(tmp_path, learner=make_one_step, **LUCK)
    assert os.listdir(tmp_path) == ["notes.txt"]


KILL_SCRIPT = """
import os, sys
from mine import train_agent
from pyramid_training.suite import run_suite

def count_saves(descriptor, saves=[]):
    saves.append(descriptor)
    if len(saves) == int(sys.argv[1]):
        os._exit(9)

os.fsync = count_saves
run_suite("entry", learner=train_agent, tasks=["few-deals"], games=20, jobs=1)
"""


@pytest.mark.slow
def test_a_kill_during_any_save_is_continued_by_the_same_call(learner_file):
    # It saves entry.json, then the result on training deals, then the result on test deals.
    for save_count in "123":
        assert subprocess.run([sys.executable, "-c", KILL_SCRIPT, save_count]).returncode == 9
    entry = run_suite("entry", learner="mine:train_agent", tasks=["few-deals"], games=20, jobs=1)
    assert entry.seen[0].seeds.tolist() == TASKS["few-deals"]["seeds"] and entry.step_count == 20
    assert not list(Path("entry").glob(".writing-*"))


BLOCKING_SOURCE = """

def train_or_block(task, seed):
    import os, time

    while task.name == "luck" and not os.path.exists("unblocked"):
        time.sleep(0.05)
    return train_agent(task, seed)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_result_that_finishes_before_an_earlier_job_survives_a_kill(learner_file):
    learner_file.write_text(learner_file.read_text() + BLOCKING_SOURCE)
    command = COMMAND.replace("train_agent", "train_or_block") + " --jobs 2"
    result_path, deadline = Path("entry/classic-seed-0.eval"), time.monotonic() + 240
    with subprocess.Popen([sys.executable, "-m", "pyramid_cli", *command.split()]) as process:
        while not result_path.exists() and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    modified_time = result_path.stat().st_mtime_ns
    Path("unblocked").touch()
    invoke_command(command)
    assert result_path.stat().st_mtime_ns == modified_time
    assert list(Entry.open("entry").tasks) == ["classic", "luck"]


MAIN_SOURCE = """
from pyramid_training.suite import run_suite

if __name__ == "__main__":
    run_suite("entry", learner=train_agent, seeds=[0, 1], tasks=["classic"], games=20, jobs=2)
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_script", [True, False])
def test_a_script_s_or_notebook_s_learner_runs_in_workers_with_equal_results(
    learner_file, is_script
):
    learner_file.write_text(source := learner_file.read_text() + MAIN_SOURCE)
    subprocess.run([sys.executable, *(["mine.py"] if is_script else ["-c", source])], check=True)
    entry = Entry.open("entry")
    if is_script:
        invoke_command(entry.command.removeprefix("pyramid") + " --jobs 1")
        assert list_cleared(Entry.open("runs/suite/entry")) == list_cleared(entry)
    else:
        assert "--learner '<train_agent in an interactive session>'" in entry.command
    assert entry.seeds == [0, 1] and entry.step_count == 20
