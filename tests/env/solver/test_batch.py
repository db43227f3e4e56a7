import signal
import threading
import time
from itertools import count, islice

import numpy as np
import pytest

from pyramid_env import PRESETS, PyramidError
from pyramid_env.solver import fewest_passes, solve, solve_many, verdicts, winnable

SEEDS = range(1_000_000, 1_000_150)


@pytest.mark.parametrize("rules", PRESETS)
def test_batches_agree_with_single_deals_on_any_number_of_cores(rules):
    expected = [solve(seed, rules) for seed in SEEDS]
    for jobs in 1, 3:
        assert winnable(SEEDS, rules, jobs).tolist() == [solution.winnable for solution in expected]
        solutions = solve_many(SEEDS, rules, jobs=jobs)
        assert [solution.actions for solution in solutions] == [
            solution.actions for solution in expected
        ]


def test_verdicts_take_any_collection_of_seeds_and_report_progress():
    progress_counts = []
    results = verdicts(np.array(SEEDS), progress=progress_counts.append)
    assert (results.dtype, sum(progress_counts)) == (np.int8, len(SEEDS))
    assert results.tolist() == verdicts(iter(SEEDS)).tolist()
    assert verdicts([]).shape == (0,)


@pytest.mark.parametrize("jobs", [1, 2])
def test_solutions_stream_from_an_endless_source(jobs):
    source = count(1_000_000)
    first = islice(solve_many(source, jobs=jobs), 5)
    assert [solution.deal.seed for solution in first] == list(SEEDS[:5])
    assert next(source) < 1_000_100


def test_the_solutions_before_an_invalid_deal_are_yielded():
    solutions = solve_many([*SEEDS, "Ac 2c"], jobs=2)
    assert len(list(islice(solutions, len(SEEDS)))) == len(SEEDS)
    with pytest.raises(PyramidError):
        next(solutions)


def test_a_deal_past_the_time_limit_is_unknown_and_the_rest_are_answered(hard_deal):
    seed, rules = hard_deal
    easy = 1_000_003
    results = verdicts([easy, seed, easy], rules, time_limit=0.02, jobs=1)
    assert results.tolist() == [solve(easy, rules).winnable, -1, solve(easy, rules).winnable]


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("batch", [verdicts, solve_many])
def test_ctrl_c_stops_a_batch_and_its_threads_within_a_second(batch, jobs, hard_deal):
    seed, rules = hard_deal
    list(batch([0]))  # compiled
    before = set(threading.enumerate())
    main = threading.main_thread().ident
    threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        list(batch([seed, 0] * 20, rules, jobs=jobs))
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert time.monotonic() - start < 1.2


@pytest.mark.parametrize("seeds", [[-1], [2**63], [1.0], [True], ["7"], "7", 7, np.zeros((2, 2))])
def test_only_a_collection_of_integer_seeds_is_accepted(seeds):
    with pytest.raises(PyramidError, match="seed"):
        verdicts(seeds)


@pytest.mark.parametrize("bad", [{"goal": "x"}, {"rules": "x"}, {"time_limit": -1}, {"jobs": 0}])
def test_bad_options_are_refused_before_the_first_answer_is_asked_for(bad):
    with pytest.raises(PyramidError):
        solve_many(SEEDS, **bad)


@pytest.mark.parametrize("rules", ["classic", "microsoft"])
def test_a_deals_difficulty_is_the_fewest_passes_that_win_it(rules):
    results = fewest_passes(SEEDS, f"{rules},passes=1")
    assert {2, 3, np.inf} < set(results)
    for passes in 1, 2, 3, 4, 9:
        assert np.array_equal(results <= passes, winnable(SEEDS, f"{rules},passes={passes}"))
