"""Parallel work: in threads, in processes or on a Ray cluster."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import Any, Literal

from pyramid_env.support.errors import validate_integer

MAX_JOBS = 1024
WORKER_THREAD_PREFIX = "pyramid-worker"
PREFETCH_PER_WORKER = 8  # queued items, so that one slow item doesn't leave workers idle
POLL_INTERVAL_SECONDS = 0.1  # on Windows, Ctrl-C can't interrupt a wait on a lock

# In a worker thread: one event for each enclosing map, set when that map's iterator is closed.
_cancel_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancel_events", default=())


@dataclass(frozen=True)
class Executor:
    """Where parallel work runs. Make one at an entry point, and pass it down.

    Both maps are lazy and ordered, and read only a few items ahead. An error, from `function` or
    from `items`, is raised after the results before it. Closing the iterator cancels the rest.

    Attributes:
        jobs: the cores to use, all by default. With `ray`, the maximum number of tasks in flight.
        ray: a Ray cluster's address, to run there instead. A task whose worker dies is retried.
    """

    jobs: int | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        resolve_job_count(self.jobs)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result]:
        """Map in threads, for a `function` that releases the GIL. With `jobs=1`, inline."""
        if self.ray is not None:
            return self._map_cluster(function, items)
        if (worker_count := resolve_job_count(self.jobs)) == 1:
            return (function(item) for item in items)
        return _map_threads(function, items, worker_count)

    def map_processes[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        cores_each: int = 1,
        gpus_each: float | Literal["auto"] = 0,
        ordered: bool = True,
    ) -> Generator[Result]:
        """Map with a new process for each item; inline if only one call can run at a time.

        `function`, items and results are cloudpickled, so they may come from a notebook or the
        main script, which is not run again. Standard output goes to standard error. On Ctrl-C, an
        error or this process's death, running calls get a KeyboardInterrupt and time to clean up.

        Args:
            cores_each: the cores that one call uses.
            gpus_each: the GPUs that Ray reserves for one call. "auto" is 1 if the cluster has any.
            ordered: False yields each result, or raises its error, as soon as its call ends.
        """
        if self.ray is not None:
            return self._map_cluster(function, items, ordered, cores_each, gpus_each, max_calls=1)
        worker_count = resolve_job_count(self.jobs) // cores_each
        if worker_count <= 1 or (isinstance(items, Sized) and len(items) <= 1):
            return (_call_with_stdout_redirected(function, item) for item in items)
        return _map_processes(function, items, worker_count, cores_each, ordered)

    def _map_cluster(
        self,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        ordered: bool = True,
        *resources: Any,
        **options: Any,
    ) -> Generator[Any]:
        from pyramid_env.support.cluster import open_cluster

        with open_cluster(function, self.ray, *resources, **options) as (submit, worker_count):
            max_pending = self.jobs or PREFETCH_PER_WORKER * worker_count
            yield from _iterate_results(submit, items, max_pending, ordered)


def call_in_new_process[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    """`function(item)` in a worker of `Executor.map_processes`, never inline."""
    (result,) = _map_processes(function, [item], worker_count=1, cores_each=1)
    return result


def resolve_job_count(jobs: int | None) -> int:
    """Validate `jobs`. None means every core that this process may use."""
    if jobs is not None:
        return validate_integer("jobs", jobs, 1, MAX_JOBS)
    return os.process_cpu_count() or 1


def check_cancelled() -> None:
    """Raise CancelledError in a thread of a closed map. Long tasks call this often.

    Ctrl-C reaches only the main thread; this is how it reaches the workers of `Executor.map`.
    """
    for cancelled in _cancel_events.get():
        if cancelled.is_set():
            raise CancelledError


def map_shards(function: Callable[..., object], arrays: Sequence[Any], thread_count: int) -> None:
    """Call a short `function` that releases the GIL on equal slices of `arrays`, concurrently."""
    if thread_count == 1:
        function(*arrays)
        return
    bounds = [len(arrays[0]) * shard // thread_count for shard in range(thread_count + 1)]
    first, *others = ([array[start:stop] for array in arrays] for start, stop in pairwise(bounds))
    futures = [_get_shard_pool(os.getpid()).submit(function, *shard) for shard in others]
    try:
        function(*first)
    finally:
        for future in futures:
            future.result()


@cache
def _get_shard_pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(MAX_JOBS, "pyramid-shard")


def split_into_chunks[Item](items: Iterable[Item], max_size: int) -> Iterator[list[Item]]:
    """`items` in lists that grow to `max_size`: short inputs fill all workers, long ones few tasks.

    If iterating `items` raises, the items read so far are yielded first.
    """
    chunk: list[Item] = []
    try:
        for index, item in enumerate(items):
            chunk.append(item)
            if len(chunk) >= min(max_size, index / PREFETCH_PER_WORKER):
                yield chunk
                chunk = []
    except Exception:
        yield from filter(None, [chunk])
        raise
    yield from filter(None, [chunk])


def _call_with_stdout_redirected(function: Callable[[Any], Any], item: Any) -> Any:
    with redirect_stdout(sys.stderr):
        return function(item)


def _map_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int
) -> Generator[Result]:
    with _open_thread_pool(worker_count) as pool:
        submit: Any = partial(pool.submit, function)  # type: ignore[call-arg]
        yield from _iterate_results(submit, items, PREFETCH_PER_WORKER * worker_count)


def _map_processes(
    function: Callable[[Any], Any],
    items: Iterable[Any],
    worker_count: int,
    cores_each: int,
    ordered: bool = True,
) -> Generator[Any]:
    from multiprocessing import Pipe

    import cloudpickle

    from pyramid_env.support.processes import call_in_process

    stop_reader, stop_writer = Pipe(duplex=False)
    with stop_reader, stop_writer, _open_thread_pool(worker_count) as pool:
        call = partial(call_in_process, cloudpickle.dumps(function), cores_each, stop_reader)
        try:
            submit = partial(pool.submit, call)
            yield from _iterate_results(submit, items, PREFETCH_PER_WORKER * worker_count, ordered)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop_writer.close()
            pool.shutdown()


@contextmanager
def _open_thread_pool(worker_count: int) -> Iterator[ThreadPoolExecutor]:
    cancelled = threading.Event()
    events = (*_cancel_events.get(), cancelled)
    pool = ThreadPoolExecutor(worker_count, WORKER_THREAD_PREFIX, _cancel_events.set, (events,))
    try:
        yield pool
    finally:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _iterate_results[Item, Result](
    submit: Callable[[Item], Future[Result]],
    items: Iterable[Item],
    max_pending: int,
    ordered: bool = True,
) -> Generator[Result]:
    """The results of submitting `items`, of which at most `max_pending` are unread at a time.

    A thread reads `items`, so that a blocking source (a pipe) delays no finished result.
    """
    futures: SimpleQueue[Future[Result] | BaseException | None] = SimpleQueue()
    capacity, closed = threading.Semaphore(max_pending - 1), threading.Event()

    def submit_items() -> None:
        try:
            for item in items:
                if closed.is_set():
                    return
                if ordered:
                    futures.put(submit(item))
                else:
                    submit(item).add_done_callback(futures.put)
                capacity.acquire()
            for _ in range(0 if ordered else max_pending - 1):  # wait until every result is read
                capacity.acquire()
            futures.put(None)
        except BaseException as error:
            futures.put(error)

    threading.Thread(target=submit_items, name="pyramid-submitter", daemon=True).start()
    try:
        while future := _poll_queue(futures):
            if isinstance(future, BaseException):
                raise future
            while not future.done():
                wait([future], POLL_INTERVAL_SECONDS)
            yield future.result()
            capacity.release()
    finally:
        closed.set()
        capacity.release(max_pending)


def _poll_queue[Item](queue: SimpleQueue[Item]) -> Item:
    while True:
        with suppress(Empty):
            return queue.get(timeout=POLL_INTERVAL_SECONDS)
