import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pyramid_env import PyramidError, Rules
from pyramid_training import AgentResult, Evaluation
from pyramid_training.suite import statistics

RLIABLE = json.loads((Path(__file__).parents[2] / "data/rliable-answers.json").read_text())


def make_result(won_seeds, seeds=range(100), rules="classic", lost_seeds=(), spec=None):
    seeds = np.array(seeds)
    verdicts, won = 1 - np.isin(seeds, lost_seeds), np.isin(seeds, won_seeds)
    zeros = np.zeros(len(seeds), int)
    agent = AgentResult("agent", verdicts, won, zeros, zeros, zeros, 0.0)
    agent = replace(agent, origin=replace(agent.origin, spec=spec))
    return Evaluation(Rules.parse(rules), seeds, verdicts, [agent])


@pytest.mark.parametrize("case", RLIABLE["cases"])
def test_iqm_probability_of_improvement_and_profiles_equal_rliable_s(case):
    first, second = (dict(enumerate(np.transpose(case[key]))) for key in ("first", "second"))
    assert statistics.compute_iqm(first) == pytest.approx(case["iqm"])
    probability = statistics.compute_improvement_probability(first, second)
    assert probability == pytest.approx(case["probability_of_improvement"])
    profile = statistics.compute_performance_profile(first, case["thresholds"])
    assert profile == pytest.approx(case["profile"])


def test_scores_align_with_the_seeds_and_omit_a_task_with_no_winnable_deal():
    results = {
        "classic": {0: make_result(range(10)), 2: make_result(range(30))},
        "memory": {2: make_result(range(40), lost_seeds=range(50, 100))},
        "luck": {0: make_result([], lost_seeds=range(100))},
    }
    summary = statistics.summarize_results(results)
    assert summary["scores"] == {"classic": [0.1, 0.3], "memory": [None, 0.8]}
    assert summary["interval_covers"] == ["deals"]
    assert statistics.estimate_entry_score(results).value == pytest.approx(0.5)


def test_tasks_that_share_their_models_are_no_more_evidence_than_one_task():
    def estimate_interval(tasks, spec):
        results = {
            task: {
                seed: make_result(range(40 + 5 * seed), spec=spec.format(task=task, seed=seed))
                for seed in range(3)
            }
            for task in tasks
        }
        return statistics.estimate_entry_score(results).interval

    single = estimate_interval("a", "{seed}")
    assert estimate_interval("abcd", "{seed}") == pytest.approx(single)
    assert np.ptp(estimate_interval("abcd", "{task}-{seed}")) < 0.8 * np.ptp(single)


def test_a_comparison_uses_only_the_tasks_and_deals_in_common():
    first = {
        "classic": {0: make_result([*range(30), *range(50, 100)])},
        "order": {0: make_result(range(100), rules="relaxed")},
        "luck": {0: make_result(range(100))},
        "memory": {0: make_result([], range(5), lost_seeds=range(5))},
    }
    second = {
        "classic": {0: make_result(range(20), range(49, -1, -1))},
        "order": {0: make_result([], rules="relaxed,passes=5")},
        "memory": {0: make_result([], lost_seeds=range(5))},
    }
    comparison = statistics.compare_results(first, second)
    assert comparison.difference == pytest.approx((30 - 20) / 50)
    assert comparison.probability_of_improvement == 1
    assert list(comparison.tasks) == ["classic"] and comparison.tasks["classic"].winnable == 50
    assert list(comparison.excluded_tasks) == ["order", "luck", "memory"]
    low, high = comparison.interval
    assert statistics.compare_results(second, first).interval == pytest.approx((-high, -low))
    with pytest.raises(PyramidError, match=r"(?s)no task in common.*relaxed,passes=5"):
        statistics.compare_results({"order": first["order"]}, second)


def test_a_comparison_pairs_the_deals():
    first, second = ({"classic": {0: make_result(range(wins))}} for wins in (60, 50))
    low, high = statistics.compare_results(first, second).interval
    assert 0 < low < 0.1 < high < 0.18  # unpaired, it would be 0.1 ± 0.14
