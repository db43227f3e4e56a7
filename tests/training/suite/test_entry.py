"""An entry scores only its own results, and is official only when the suite can verify it."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from pyramid_env import TASKS, PyramidError
from pyramid_env.board import DRAW
from pyramid_training.suite import Entry, caveats, run_suite

FORMAT_1 = Path(__file__).parents[2] / "data" / "entries-format-1"
GAME_COUNT = 12
LUCK = {"tasks": ["luck"], "games": GAME_COUNT, "jobs": 1}


def train_agent(task, seed):
    env = task.make_env()
    env.reset(seed=seed), env.step(DRAW)
    return lambda observations, masks: masks.argmax(axis=1)


@pytest.fixture(autouse=True)
def shorten_official_test(monkeypatch):
    monkeypatch.setattr(caveats, "GAMES", GAME_COUNT)


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("suite") / "entry"
    run_suite(directory, learner=train_agent, seeds=range(3), games=GAME_COUNT, jobs=1)
    return directory


@pytest.fixture
def directory(original_directory, tmp_path):
    return shutil.copytree(original_directory, tmp_path / "copy")


def test_a_counted_learner_on_all_tasks_under_three_seeds_is_official(directory):
    entry = Entry.open(directory)
    assert (entry.official, entry.caveats, entry.track) == (True, [], "unaided")
    assert entry.gaps["memory"] == 0 and "few-deals" in entry.gaps
    for task, by_seed in entry.results.items():
        assert str(by_seed[0].rules) == TASKS[task]["rules"]
        assert by_seed[0].agents[0].setting == (TASKS[task]["view"], True)
        loss_count = 3 * by_seed[0].winnable - sum(agent.wins for agent in entry.agents(task))
        assert sum(entry.losses(task).values()) == loss_count
        assert sum(entry.losses(task, "fault").values()) == loss_count


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("few-deals-seed-0", "classic-seed-0", "has task=few-deals, not classic"),
        ("classic-seed-1", "classic-seed-0", "has seed=1, not 0"),
        ("few-deals-seed-0.seen", "few-deals-seed-0", "has deals=training, not test"),
    ],
)
def test_a_result_of_another_task_or_seed_is_excluded(directory, source, target, message):
    shutil.copy(directory / f"{source}.eval", directory / f"{target}.eval")
    entry, task = Entry.open(directory), target.removesuffix("-seed-0")
    assert list(entry.results[task]) == [1, 2]
    assert entry.caveats == [
        f"it lacks seed 0 on {task}",
        f"{target}.eval {message}, and is excluded",
    ]
    with pytest.raises(PyramidError, match="move that file out"):
        run_suite(directory, learner=train_agent, **LUCK)


def test_a_result_of_another_entry_is_excluded(directory, tmp_path):
    run_suite(tmp_path / "other", learner=train_agent, track="aided", **LUCK)
    shutil.copy(tmp_path / "other/luck-seed-0.eval", directory)
    entry = Entry.open(directory)
    assert list(entry.results["luck"]) == [1, 2] and "not made by this entry" in entry.caveats[-1]


def test_a_result_of_other_code_is_excluded(directory):
    record = json.loads((directory / "entry.json").read_text())
    (directory / "entry.json").write_text(json.dumps(record | {"code_digest": "0"}))
    with pytest.raises(PyramidError, match=r"no results: order-seed-0\.eval has code_digest="):
        Entry.open(directory)


def test_deleted_seeds_are_noticed(directory):
    run_suite(directory, learner=train_agent, seeds=[3], **LUCK)
    for path in directory.glob("*-seed-[023]*.eval"):
        path.unlink()
    assert Entry.open(directory).caveats == ["it lacks seeds 0, 2, 3"]


def test_a_trial_is_not_official(tmp_path):
    entry = run_suite(tmp_path, learner=lambda task, seed: "greedy", steps=9, **LUCK | {"games": 5})
    assert entry.caveats == [
        "its budget is 9 steps",
        "it lacks order, timing, groups, everything, classic, memory, few-deals",
        "it lacks seeds 1, 2",
        "it was not tested on seeds 0 to 11",
        "it made no step in the task's environments on luck",
    ]


def test_a_task_with_no_winnable_deal_has_no_share(tmp_path):
    entry = run_suite(tmp_path, agent="greedy", tasks=["luck", "order"], games=1, jobs=1)
    assert [by_seed[0].winnable for by_seed in entry.results.values()] == [0, 0]
    assert (entry.tasks, entry.score, entry.as_dict()["interval"]) == ({}, None, None)


def test_a_reference_agent_is_official_with_one_seed(tmp_path):
    entry = run_suite(tmp_path, agent="greedy", games=GAME_COUNT, jobs=1)
    assert (entry.official, entry.track, entry.step_count) == (True, "reference", None)


def test_a_task_whose_view_the_agent_does_not_support_is_left_out(tmp_path):
    with pytest.warns(UserWarning, match="memory is left out: tips can.*t play in the table view"):
        entry = run_suite(tmp_path, agent="tips", games=12, tasks=["classic", "memory"], jobs=1)
    assert list(entry.tasks) == ["classic"]


def test_the_command_keeps_a_declared_track(tmp_path):
    command = run_suite(tmp_path, learner=train_agent, track="aided", **LUCK).command
    assert command.endswith("test_entry:train_agent --track aided --games 12 --task luck")


BOT_SOURCE = """
from pathlib import Path

import numpy as np

WEIGHTS = np.load(Path(__file__).with_name("weights.npy"))


def play(observations, masks):
    return (masks * WEIGHTS).argmax(axis=1)
"""


@pytest.mark.slow
def test_an_agent_is_never_official_and_one_model_is_not_three_seeds(tmp_path):
    (tmp_path / "bot.py").write_text(BOT_SOURCE)
    np.save(tmp_path / "weights.npy", np.arange(46, 0, -1))
    arguments = {"agent": f"{tmp_path}/bot.py:play", "steps": 10**6, **LUCK}
    entry = run_suite(tmp_path / "entry", seeds=range(3), **arguments)
    assert entry.is_trained_elsewhere and entry.caveats[:2] == [
        "the suite did not count its steps",
        "it has the same model under seeds 0, 1, 2",
    ]
    assert run_suite(tmp_path / "entry", **arguments).tasks == entry.tasks

    np.save(tmp_path / "weights.npy", np.arange(1, 47))
    del sys.modules["bot"]  # as in a new process, which loads the weights again
    with pytest.raises(PyramidError, match=r"weights of .*bot\.py:play differ"):
        run_suite(tmp_path / "entry", seeds=[3], **arguments)
    np.save(tmp_path / "weights.npy", np.arange(46, 0, -1))
    (tmp_path / "bot.py").write_text(BOT_SOURCE.replace("masks * WEIGHTS", "masks / WEIGHTS"))
    with pytest.raises(PyramidError, match=r"weights of .*bot\.py:play differ"):
        run_suite(tmp_path / "entry", **arguments)
    assert Entry.open(tmp_path / "entry").plan.runs == {"luck": [0, 1, 2]}


@pytest.mark.parametrize(
    ("name", "score"), [("cards", 0.653), ("recurrent", 0.508), ("tips", 0.503)]
)
def test_an_entry_of_format_1_keeps_its_score_and_is_not_official(name, score):
    entry = Entry.open(FORMAT_1 / name)
    assert round(entry.score, 3) == score and not entry.mismatches
    assert entry.caveats[0] == "it was made on the earlier tasks"
    with pytest.raises(PyramidError, match="made on the earlier tasks, and cannot be extended"):
        run_suite(FORMAT_1 / name, agent="greedy")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("cards-teacher/luck-seed-0", "has teacher=True, not False"),
        ("cards/luck-seed-1", "has seed=1, not 0"),
        ("cards/timing-seed-0", "has rules="),
    ],
)
def test_a_foreign_result_in_an_entry_of_format_1_is_excluded(tmp_path, source, message):
    directory = shutil.copytree(FORMAT_1 / "cards", tmp_path / "cards")
    shutil.copy(FORMAT_1 / f"{source}.eval", directory / "luck-seed-0.eval")
    entry = Entry.open(directory)
    assert round(entry.score, 3) == 0.653 and message in entry.caveats[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 3}, "upgrade"), ({"games": "9"}, "games"), ({"runs": {"luck": 0}}, "cannot read")],
)
def test_an_invalid_entry_json_is_refused(directory, changes, message):
    record = json.loads((directory / "entry.json").read_text())
    (directory / "entry.json").write_text(json.dumps(record | changes))
    with pytest.raises(PyramidError, match=message):
        Entry.open(directory)
