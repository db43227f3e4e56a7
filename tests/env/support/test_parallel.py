import _thread
import itertools
import threading
import time

import pytest

from pyramid_env import PyramidError
from pyramid_env.support.parallel import (
    PREFETCH_PER_WORKER,
    Executor,
    check_cancelled,
    map_shards,
    split_into_chunks,
)

TIMEOUT_SECONDS = 30  # seconds; only a failing test waits this long


def raise_after_items(count):
    yield from range(count)
    raise PyramidError("broken input")


@pytest.mark.parametrize("jobs", [1, 3, None])
def test_results_come_in_input_order(jobs):
    def compute_square(number):
        time.sleep(0.002 * (number % 3 == 0))
        return number**2

    assert list(Executor(jobs).map(compute_square, range(50))) == [n**2 for n in range(50)]


def test_jobs_run_at_the_same_time():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)
    assert sorted(Executor(3).map(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_endless_input_is_read_only_a_little_ahead():
    numbers = itertools.count()
    results = Executor(2).map(abs, numbers)
    assert list(itertools.islice(results, 5)) == [0, 1, 2, 3, 4]
    time.sleep(0.05)
    assert next(numbers) <= 5 + 2 * PREFETCH_PER_WORKER


def test_a_result_does_not_wait_for_the_next_item():
    answered = threading.Event()

    def generate_items():
        yield -1
        yield answered.wait(TIMEOUT_SECONDS)

    results = Executor(2).map(abs, generate_items())
    assert next(results) == 1
    answered.set()
    assert list(results) == [True]


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_error_comes_after_the_results_before_it(jobs):
    received = []
    with pytest.raises(PyramidError, match="broken input"):
        for chunk in Executor(jobs).map(list, split_into_chunks(raise_after_items(101), 8)):
            received += chunk
    assert received == list(range(101))
    results = Executor(jobs).map(lambda n: 6 // n, [3, 0, 2])
    assert next(results) == 2
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("nested", [False, True])
def test_workers_stop_when_their_iterator_is_closed(nested):
    started, stopped = threading.Event(), threading.Event()

    def wait_for_cancellation(_):
        started.set()
        try:
            for _ in range(100 * TIMEOUT_SECONDS):
                check_cancelled()
                time.sleep(0.01)
        finally:
            stopped.set()

    def process_item(item):
        return item and (
            list(Executor(2).map(wait_for_cancellation, [1]))
            if nested
            else wait_for_cancellation(item)
        )

    results = Executor(2).map(process_item, [0, 1])
    next(results)
    assert started.wait(TIMEOUT_SECONDS)
    results.close()
    assert stopped.wait(TIMEOUT_SECONDS / 2)


@pytest.mark.parametrize("stuck", ["worker", "source"])
def test_ctrl_c_ends_a_wait_even_if_it_wakes_no_lock_as_on_windows(stuck):
    release, timed_out = threading.Event(), threading.Event()

    def block_until_released(_=None):
        threading.Timer(0.05, _thread.interrupt_main).start()
        if not release.wait(TIMEOUT_SECONDS):
            timed_out.set()

    function, items = (
        (block_until_released, [1])
        if stuck == "worker"
        else (abs, iter(block_until_released, None))
    )
    with pytest.raises(KeyboardInterrupt):
        list(Executor(2).map(function, items))
    release.set()
    assert not timed_out.is_set()


def test_shards_cover_everything_once_and_run_at_the_same_time():
    barrier, results = threading.Barrier(3, timeout=TIMEOUT_SECONDS), []
    map_shards(lambda *shard: (barrier.wait(), results.append(shard)), ["abcdefg", range(7)], 3)
    assert sorted(results) == [("ab", range(2)), ("cd", range(2, 4)), ("efg", range(4, 7))]


def test_chunks_start_small_and_lose_nothing():
    chunks = list(split_into_chunks(range(5000), 64))
    assert list(itertools.chain(*chunks)) == list(range(5000))
    assert len(chunks[0]) == 1
    assert max(map(len, chunks)) == 64


@pytest.mark.parametrize("jobs", [0, -1, 1.5, True, "2", 10**6])
def test_a_bad_number_of_jobs_is_refused_at_once(jobs):
    with pytest.raises(PyramidError, match="jobs"):
        Executor(jobs)
