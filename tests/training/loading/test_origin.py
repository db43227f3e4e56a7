import json
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from pyramid_env import VALIDATION_SEEDS, PyramidError
from pyramid_training import Evaluation, evaluate, resolve_agent

STORED_RUN = Path(__file__).parents[2] / "data" / "run-format-1"
SEEDS = VALIDATION_SEEDS[:8]

WEIGHTED = """
import numpy as np
def play(observations, masks):
    return (masks * np.load("weights.npy")).argmax(axis=1)
"""
RANDOM = """
import random
import numpy as np
rng, weights = np.random.default_rng(), np.load("weights.npy")
def play(observations, masks):
    noise = rng.random(masks.shape) + np.random.random(masks.shape) + random.random()
    return (masks * (weights + noise)).argmax(axis=1)
"""
STATEFUL = """
import numpy as np
weights, call_count = np.load("weights.npy"), 0
def play(observations, masks):
    global call_count
    call_count += 1
    return (masks * np.roll(weights, call_count)).argmax(axis=1)
"""
UNPICKLABLE = """
import threading
import numpy as np
lock, weights = threading.Lock(), np.load("weights.npy")
def play(observations, masks):
    with lock:
        return (masks * weights).argmax(axis=1)
"""


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("bot", None)


def compute_bot_fingerprint(source, weights):
    np.save("weights.npy", weights)
    Path("bot.py").write_text(source)
    return resolve_agent("bot:play").fingerprint


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [WEIGHTED, RANDOM, STATEFUL, UNPICKLABLE],
    ids=["weighted", "random", "stateful", "unpicklable"],
)
def test_a_fingerprint_follows_weights_but_not_comments_or_games_played(source):
    weights = np.arange(46.0, 0, -1)
    expected = compute_bot_fingerprint(source, weights)
    Path("bot.py").write_text(f"# a comment\n{source}\nunrelated = 1")
    evaluate("bot:play", seeds=SEEDS, jobs=1)
    assert resolve_agent("bot:play").fingerprint == expected
    weights[:45] = weights[44::-1].copy()
    assert compute_bot_fingerprint(source, weights) != expected


@pytest.mark.slow
def test_a_fingerprint_follows_behaviour_and_is_stored_with_the_results():
    weights = np.arange(46.0, 0, -1)
    expected = compute_bot_fingerprint(WEIGHTED, weights)
    assert compute_bot_fingerprint(WEIGHTED.replace("masks", "legal"), weights) == expected
    Path("bot.py").write_text(WEIGHTED.replace("masks *", "masks /"))
    record = resolve_agent("bot:play")
    assert record.fingerprint != expected
    result = evaluate(record, seeds=SEEDS, jobs=1)
    result.agents[0].origin.stamp["task"] = "classic"
    result.save("results.xz")
    origin = Evaluation.load("results.xz")["bot:play"].origin
    assert (origin.fingerprint, origin.stamp) == (record.fingerprint, {"task": "classic"})


@pytest.mark.slow
@pytest.mark.parametrize("lock", [None, threading.Lock()], ids=["picklable", "unpicklable"])
def test_a_fingerprint_never_calls_the_agent_itself(lock):
    calls = []

    def play(observations, masks):
        calls.append(lock)
        return masks.argmax(axis=1)

    assert resolve_agent(play).fingerprint and not calls


def test_a_built_in_agents_fingerprint_depends_on_its_effort_but_not_its_seed():
    arguments = [("planner", 0, 5), ("planner", 1, 5), ("planner", 0, 6), ("tips", 0, 5)]
    first, same, *others = (resolve_agent(n, "classic", s, e).fingerprint for n, s, e in arguments)
    assert first == same and first not in others


def test_a_record_is_refused_under_other_rules():
    with pytest.raises(PyramidError, match="tips was resolved for rules=tut, not for classic"):
        evaluate(resolve_agent("tips", "tut"), seeds=SEEDS)


def test_annotations_that_only_type_checkers_can_resolve_are_not_evaluated():
    Path("bot.py").write_text(
        "class Bot:\n"
        "    def __init__(self, rules: Rules): self.rules = rules\n"
        "    def __call__(self, observations: Observation, masks: np.ndarray) -> Actions: ...\n"
    )
    assert str(resolve_agent("bot:Bot", "tut").agent.rules) == "tut"


def get_notes(spec):
    notes = evaluate({"agent": spec}, "relaxed", SEEDS, jobs=1, view="open").notes
    return [note.removeprefix("agent ") for note in notes]


def test_a_runs_weights_file_has_the_runs_notes_and_fingerprint():
    rules, view, checkpoint = get_notes(STORED_RUN)
    assert get_notes(STORED_RUN / "best.safetensors") == [rules, view, checkpoint]
    assert get_notes(STORED_RUN / "latest.safetensors") == [rules, view]
    assert "other rules" in rules and "another view" in view and "chosen on 8 of" in checkpoint
    shutil.copy(STORED_RUN / "best.safetensors", "copy.safetensors")
    *notes, checkpoint = get_notes("copy.safetensors")
    assert notes == [rules, view] and "chosen on validation seeds" in checkpoint
    fingerprints = [resolve_agent(s).fingerprint for s in (STORED_RUN, "copy.safetensors", "ppo")]
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_an_unfinished_run_gets_a_note_and_is_not_pooled():
    record = json.loads((STORED_RUN / "run.json").read_text())
    for seed, steps in enumerate([record["steps"], record["steps"], 0]):
        shutil.copytree(STORED_RUN, f"run{seed}")
        changes = {"steps": steps, "settings": record["settings"] | {"seed": seed}}
        Path(f"run{seed}/run.json").write_text(json.dumps(record | changes))
    result = evaluate(["run0", "run1", "run2"], seeds=VALIDATION_SEEDS[-8:], jobs=1)
    assert [group.names for group in result.run_groups()] == [["run0", "run1"]]
    (note,) = result.notes
    assert note.startswith("run2 is an unfinished run, at 0 of ")
