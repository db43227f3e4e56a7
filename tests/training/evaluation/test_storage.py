import lzma
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pyramid_env import VALIDATION_SEEDS, PyramidError
from pyramid_training import Evaluation, evaluate

SEEDS = VALIDATION_SEEDS[:1000]
STORED = Path(__file__).parents[2] / "data" / "results-format-1.xz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.xz"


@pytest.mark.parametrize(
    "arguments",
    [
        {"blunders": True, "bets": 2, "auto_play": True, "view": "open"},
        {"seeds": [2**63 - 1, 0, 2**40, 5], "rules": "clear-all", "agent_seed": 3},
        {"rules": "classic,passes=2", "time_limit": 1e-9, "blunders": True, "bets": 0},
        {"agents": lambda _, masks: masks.argmin(axis=1), "seeds": SEEDS[:3], "blunders": True},
    ],
)
def test_results_load_as_they_were_saved(arguments, path):
    result = evaluate(**{"agents": ["random", "tips"], "seeds": SEEDS[:60], "jobs": 1} | arguments)
    result.save(path)
    loaded = Evaluation.load(path)
    assert loaded.as_dict() == result.as_dict() and loaded.rules == result.rules
    for each, name in (result, "one.csv"), (loaded, "other.csv"):
        each.save_csv(path.with_name(name))
    assert path.with_name("one.csv").read_text() == path.with_name("other.csv").read_text()
    for one, other in zip(result, loaded, strict=True):
        assert (one.blunders and one.blunders.examples) == (
            other.blunders and other.blunders.examples
        )


def test_a_deal_takes_under_two_bytes(path):
    evaluate("tips", seeds=SEEDS, blunders=True, bets=0).save(path)
    assert path.stat().st_size < 2 * len(SEEDS)


def test_results_stored_in_format_1_keep_loading_without_their_runs_directory(tmp_path):
    stored = Evaluation.load(STORED)
    repeated = evaluate("greedy", stored.rules, stored.seeds, blunders=True, bets=0)
    assert np.array_equal(stored["greedy"].cleared, repeated["greedy"].cleared)
    assert stored["greedy"].blunders.by_cause == repeated["greedy"].blunders.by_cause
    assert stored.runs["run"].settings["rules"] == "classic" and stored.runs["run"].points
    stored.save_report(tmp_path / "report.html")
    assert "Learning curves" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "corrupt, cause",
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-20], "damaged"),
        (lambda data: data[:300] + b"x" + data[301:], "damaged"),
        (lambda data: b'{"rules": "classic"}', "evaluate --save"),
        (lambda data: lzma.compress(pickle.dumps([1])), "damaged"),
        (lambda data: lzma.compress(b'{"format": 2}'), "format 2, .*: upgrade"),
    ],
)
def test_a_file_that_holds_no_results_is_refused_by_name(corrupt, cause, path):
    path.write_bytes(corrupt(STORED.read_bytes()))
    with pytest.raises(PyramidError, match=f"results.xz.*{cause}"):
        Evaluation.load(path)


def test_results_on_the_same_deals_join_as_if_played_together():
    together = evaluate(["greedy", "tips", "greedy"], seeds=SEEDS[:50], blunders=True, bets=0)
    parts = [evaluate(a.origin.spec, seeds=SEEDS[:50], blunders=True, bets=0) for a in together]
    parts[0] = replace(parts[0], verdicts=np.full(50, -1, np.int8))
    joined = Evaluation.joined(parts)
    assert joined.as_dict()["comparisons"] == together.as_dict()["comparisons"]
    assert joined.winnable == together.winnable


@pytest.mark.parametrize("other", [{"rules": "relaxed"}, {"seeds": SEEDS[1:6]}])
def test_results_on_other_deals_are_not_compared(other):
    parts = [evaluate("greedy", **{"seeds": SEEDS[:5]} | changes) for changes in ({}, other)]
    with pytest.raises(PyramidError, match="different deals"):
        Evaluation.joined(parts)
