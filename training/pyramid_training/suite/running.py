"""Running an entry: every task under every seed, on this machine's cores or on a cluster."""

import os
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from pyramid_agents.agent import resolve_setting
from pyramid_env import TASKS
from pyramid_env.support.errors import PyramidError, validate_choice, validate_integer
from pyramid_env.support.parallel import Executor, resolve_job_count
from pyramid_training.suite.directory import lock_directory, resume_plan
from pyramid_training.suite.entrant import (
    Learner,
    compute_learner_digest,
    create_plan,
    load_learner,
)
from pyramid_training.suite.entry import Entry
from pyramid_training.suite.external_agents import ExternalAgents
from pyramid_training.suite.job import JobOutput, JobRunner
from pyramid_training.suite.plan import GAMES
from pyramid_training.suite.stamps import ResultKey


def run_suite(
    out: str | os.PathLike[str],
    settings: Mapping[str, Any] | None = None,
    *,
    learner: Learner | str | None = None,
    agent: str | None = None,
    seeds: Iterable[int] = (0,),
    tasks: Iterable[str] = TASKS,
    steps: int | None = None,
    games: int = GAMES,
    track: str | None = None,
    trust: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Entry:
    """Train on each task under each seed, play the test deals, and store the results in `out`.

    A repeated call runs only the jobs that have no result, each from its start.

    Args:
        settings: changes to the built-in trainer's settings, such as `{"network": "cards"}`.
        learner: instead, a function `(task, seed)` that returns an agent, or its `module:name`.
        agent: instead, an agent as `load_agent` names it, with `{task}` and `{seed}` substituted.
        steps: the budget on each task; for an `agent`, the one that it was trained with.
        track: "aided" or "unaided". By default an `agent` is aided, and a learner is unaided
            unless the suite records an aid.
        trust: as in `load_agent`, for an `agent`.
        progress: called with the number of jobs just finished. A job is a task under a seed.
    """
    directory, executor = Path(out), Executor(jobs, ray)
    plan, learner = create_plan(settings, learner, agent, steps, games, track)
    tasks = [tasks] if isinstance(tasks, str) else tasks
    names = [validate_choice("task", task, TASKS) for task in tasks]
    seeds = [validate_integer("seed", seed, 0, 2**63 - 1) for seed in seeds]
    requested = list(dict.fromkeys(ResultKey(task, seed) for seed in seeds for task in names))
    agents = ExternalAgents(plan, trust)
    keys = _select_supported_jobs(directory, requested, learner, agents)

    with lock_directory(directory):
        plan, results = resume_plan(directory, plan)
        if plan.agent:
            agents.verify_results(directory, results)
        runs = {task: set(plan.runs.get(task, ())) for task in TASKS}
        for key in keys:
            runs[key.task].add(key.seed)
        plan = replace(plan, runs={task: sorted(runs[task]) for task in TASKS if runs[task]})
        plan.save(directory)

        pending, advance = [key for key in keys if key not in results], progress or (lambda _: None)
        advance(len(requested) - len(pending))
        runner = JobRunner(directory.resolve(), plan, executor, learner)
        with closing(_run_jobs(runner, pending, agents)) as outputs:
            for output in outputs:
                output.save(runner.directory)
                advance(1)
        return Entry.open(runner.directory)


def _select_supported_jobs(
    directory: Path, keys: list[ResultKey], learner: Learner | str | None, agents: ExternalAgents
) -> list[ResultKey]:
    """Drop the jobs whose view the entrant does not support. Any other fault is raised here."""
    validate_view = learner and getattr(load_learner(learner), "validate_task", None)
    supported = []
    for key in keys:
        view, is_finished = TASKS[key.task]["view"], (directory / key.file_name).exists()
        record = None if learner or is_finished else agents.get_agent(key)
        try:
            if record:
                resolve_setting(record.agent, view, name=record.name)
            elif callable(validate_view):
                validate_view(view)
            supported.append(key)
        except PyramidError as error:
            warnings.warn(f"the task {key.task} is left out: {error}", stacklevel=3)
    if not supported:
        raise PyramidError("there is no job to run: choose other tasks or seeds, or another agent")
    return supported


def _run_jobs(
    runner: JobRunner, keys: list[ResultKey], agents: ExternalAgents
) -> Generator[JobOutput]:
    """Each job's output as soon as it finishes, so that a kill loses none behind a slower job."""
    if runner.learner is None or not keys:
        return (runner.evaluate_agent(key, agents.get_agent(key)) for key in keys)
    executor, learner = runner.executor, load_learner(runner.learner)
    cores, gpus = getattr(learner, "cores", 1), getattr(learner, "gpus", 0)
    if cause := _find_transfer_error(runner):
        if executor.ray:
            raise PyramidError(f"the learner cannot be sent to a Ray worker: {cause}")
        executor = Executor(1)
    test_cores = cores if executor.ray else resolve_job_count(executor.jobs) // len(keys)
    digest = compute_learner_digest(learner, imported_only=True)
    runner = replace(runner, executor=Executor(max(1, test_cores)), imported_digest=digest)
    train_agent = runner.train_remotely if executor.ray else runner.train_locally
    return executor.map_processes(train_agent, keys, cores, gpus, ordered=False)


def _find_transfer_error(runner: JobRunner) -> str | None:
    """Why another process cannot run the learner, if it cannot."""
    if (network := (runner.plan.settings or {}).get("network", "")).startswith("__main__:"):
        return f"it cannot import the network {network}, so move that to a module"
    try:
        cloudpickle.dumps(runner.learner)
    except Exception as error:
        return str(error)
    return None
