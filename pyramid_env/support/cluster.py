"""Running tasks on a Ray cluster."""

import logging
import pickle
import re
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from typing import Any, Literal

from pyramid_env.support.errors import PyramidError, format_value, require_extra

with require_extra("ray"):
    import ray
    from ray import cloudpickle
    from ray.exceptions import AuthenticationError, RayError, RayTaskError

_ADDRESS = re.compile(r"\[?([\w.:-]{1,253}?)\]?:(\d{1,5})")


@contextmanager
def open_cluster(
    function: Callable[[Any], Any],
    address: str | None,
    cores_each: int = 1,
    gpus_each: float | Literal["auto"] = 0,
    max_calls: int = 0,
) -> Iterator[tuple[Callable[[Any], Future[Any]], int]]:
    """Yield a function that submits `function(item)` as a task, and how many can run at once.

    A worker exits after `max_calls` tasks, or never if that is 0. Ray retries a task whose worker
    dies, and returns one result.
    """
    _connect_to_cluster(address)
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [node for node in nodes if node.get("CPU")] or nodes
    max_gpus = max(node.get("GPU", 0) for node in nodes)
    gpu_count = min(1, max_gpus) if gpus_each == "auto" else gpus_each
    if gpu_count > max_gpus:  # Ray would wait for such a node indefinitely
        raise PyramidError(
            f"a task needs {gpu_count:g} GPU, but no node of the Ray cluster at {address} has "
            f"more than {max_gpus:g}: use device=cpu or device=auto"
        )
    core_counts = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU", 0) >= gpu_count]
    cores_each = max(1, min(cores_each, max(core_counts)))
    task = _define_task(max_calls).options(num_cpus=cores_each, num_gpus=gpu_count)
    version, function_reference = _get_version(), ray.put(cloudpickle.dumps(function))
    running: set[Any] = set()

    def submit_item(item: Any) -> Future[Any]:
        running.add(reference := task.remote(version, function_reference, cloudpickle.dumps(item)))
        future = reference.future()
        future.add_done_callback(lambda _: running.discard(reference))
        return future

    try:
        yield submit_item, max(1, sum(core_counts) // cores_each)
    except RayTaskError as error:
        if isinstance(error.cause, ImportError):
            raise PyramidError(f"a node of the cluster can't run this: {error.cause}") from error
        raise error.cause from error  # the same error as without a cluster
    except RayError as error:
        raise ConnectionError(f"the Ray cluster at {address} failed: {error}") from error
    finally:
        for reference in running.copy() if ray.is_initialized() else ():
            ray.cancel(reference)


def _get_version() -> str:
    return next((each.version for each in metadata.distributions(name="pyramid-env")), "none")


@cache
def _define_task(max_calls: int) -> Any:
    """`.options()` can't set `max_calls`, and workers keep one value for each function name."""

    def run_task(version: str, function: bytes, item: bytes) -> Any:
        # Unpickle after the check: a worker with another version may be unable to.
        if _get_version() != version:
            raise ImportError(f"it has pyramid-env {_get_version()}, and the driver has {version}")
        return pickle.loads(function)(pickle.loads(item))

    run_task.__name__ = run_task.__qualname__ = f"run_task_max_calls_{max_calls}"
    return ray.remote(max_calls=max_calls)(run_task)


def _connect_to_cluster(address: str | None) -> None:
    """Join the cluster, unless this process has joined one already."""
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if address != "auto" and not (match and int(match[2]) < 2**16):
        raise PyramidError(
            f"ray must be a cluster's address, HOST:PORT or auto, not {format_value(address)}"
        )
    no_cluster_message = f"no Ray cluster answers at {address}: start one with `ray start --head`"
    try:
        if match:  # Ray itself would retry an unreachable address for minutes
            socket.create_connection((match[1], int(match[2])), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise PyramidError(no_cluster_message) from error
    if ray.is_initialized():
        return
    # Workers' prints, and Ray's notice of a lost node, would mix with the results on standard
    # output. The notice has no public option, so a test covers this private one.
    ray._private.worker._worker_logs_enabled = False
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except (AuthenticationError, OSError, RuntimeError) as error:
        if not match and "Could not find any running Ray" in str(error):
            raise PyramidError(no_cluster_message) from error
        cause = " ".join(f"{error} {error.__cause__ or ''}".split())
        raise PyramidError(f"can't join the Ray cluster at {address}: {cause}") from error
