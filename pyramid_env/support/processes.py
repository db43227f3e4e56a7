"""Calling a function in a new process, which stops when its parent stops it or dies."""

import multiprocessing
import os
import pickle
import sys
import threading
import traceback
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from importlib.machinery import ModuleSpec
from multiprocessing.connection import wait
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

import cloudpickle

from pyramid_env.support import signals
from pyramid_env.support.errors import format_value

CLEANUP_TIMEOUT_SECONDS = 30  # for an interrupted call to save its work

_spawn_lock = threading.Lock()
_call_lock = threading.Lock()  # in a worker: held while the call runs


class WorkerTraceback(Exception):
    """The formatted traceback of an error in a worker, attached as that error's cause."""


def call_in_process(function: bytes, core_count: int, stop_pipe: Any, item: Any) -> Any:
    """`function(item)` in a new process. Closing `stop_pipe`'s other end interrupts it.

    Each call has its own pool, because the death of one worker terminates a pool's others.
    """
    with ProcessPoolExecutor(1, _Context(), _initialize_worker, (core_count, stop_pipe)) as pool:
        try:
            outcome, trace = pool.submit(_run_call, function, cloudpickle.dumps(item)).result()
        except BrokenProcessPool as error:
            raise ChildProcessError(
                f"the worker process for {format_value(item)} was killed or crashed: "
                "if it ran out of memory, lower jobs"
            ) from error
    if trace:
        raise pickle.loads(outcome) from WorkerTraceback(trace)
    return pickle.loads(outcome)


class _Process(SpawnProcess):
    def start(self) -> None:
        # multiprocessing runs the main script again in the child, unless its spec has this name.
        main_module = sys.modules["__main__"]
        with _spawn_lock, signals.block_ctrl_c():
            spec, main_module.__spec__ = main_module.__spec__, ModuleSpec("__main__", None)
            try:
                super().start()
            finally:
                main_module.__spec__ = spec


class _Context(SpawnContext):
    Process = _Process


def _initialize_worker(core_count: int, stop_pipe: Any) -> None:
    signals.ignore_ctrl_c()  # the parent relays it, and a second interrupt would abort the cleanup
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    os.environ.setdefault("OMP_NUM_THREADS", str(core_count))
    threading.Thread(target=_watch_parent, args=(stop_pipe,), daemon=True).start()


def _watch_parent(stop_pipe: Any) -> None:
    wait([stop_pipe])
    signals.terminate_main_thread()
    if parent := multiprocessing.parent_process():
        parent.join(CLEANUP_TIMEOUT_SECONDS)  # a live parent ends this process sooner
    _call_lock.acquire(timeout=CLEANUP_TIMEOUT_SECONDS)
    os._exit(1)


def _run_call(function: bytes, item: bytes) -> tuple[bytes, str]:
    """The pickled result and "", or the pickled error and its traceback."""
    try:
        with _call_lock, signals.interrupt_on_termination():
            return cloudpickle.dumps(pickle.loads(function)(pickle.loads(item))), ""
    except Exception as error:
        trace = traceback.format_exc()
        try:
            pickle.loads(pickled := cloudpickle.dumps(error))
        except Exception:
            pickled = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
        return pickled, trace
