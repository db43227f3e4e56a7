"""One task under one seed: train the learner, and test its agent."""

import os
import shutil
import tempfile
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from pyramid_env import TASKS
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.parallel import Executor
from pyramid_training.evaluation.evaluate import evaluate
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.loading.agents import AgentLike, ResolvedAgent, resolve_agent
from pyramid_training.suite.entrant import (
    Learner,
    compute_learner_digest,
    list_agent_aids,
    load_learner,
)
from pyramid_training.suite.plan import Plan
from pyramid_training.suite.stamps import ResultKey, create_stamp, get_stamp
from pyramid_training.suite.task import Task
from pyramid_training.suite.usage import StepBudgetExceeded

_BET_COUNT = 200  # the losing moves to classify as bad play or bad luck, in each result


@dataclass
class JobOutput:
    """A job's `results`, and the `files` of its output directory if that was on another machine."""

    key: ResultKey
    results: dict[ResultKey, Evaluation]
    files: dict[str, bytes] = field(default_factory=dict)

    def save(self, directory: Path) -> None:
        if self.files:
            output_directory = _clear_output_directory(directory, self.key)
            for name, content in self.files.items():
                (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
                (output_directory / name).write_bytes(content)
        # The test result is saved last: a job is finished when that file exists.
        for key in sorted(self.results, key=lambda key: key.deals == "test"):
            (directory / key.file_name).unlink(missing_ok=True)  # left by an unfinished job
            self.results[key].save(directory / key.file_name)


@dataclass(frozen=True)
class JobRunner:
    """Runs the jobs of the entry in `directory`. It is pickled for each worker.

    Attributes:
        executor: for testing an agent.
        imported_digest: that of the part of the learner's code that a worker imports.
    """

    directory: Path
    plan: Plan
    executor: Executor
    learner: Learner | str | None = None
    imported_digest: str = ""
    driver_pid: int = field(default_factory=os.getpid)

    def train_locally(self, key: ResultKey) -> JobOutput:
        (self.directory / "runs").mkdir(exist_ok=True)
        # A killed command's worker may still be saving a checkpoint: wait for it to exit.
        with FileLock(self.directory / "runs" / f".{key.run_name}.lock"):
            return self._train_agent(key, _clear_output_directory(self.directory, key))

    def train_remotely(self, key: ResultKey) -> JobOutput:
        """On a cluster's worker, which may share no disk with the driver."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            output = self._train_agent(key, Path(name))
            paths = filter(Path.is_file, Path(name).rglob("*"))
            output.files = {path.relative_to(name).as_posix(): path.read_bytes() for path in paths}
            return output

    def evaluate_agent(self, key: ResultKey, agent: ResolvedAgent, **usage: Any) -> JobOutput:
        """Play the test deals, and a small training pool. Stamp the results, adding `usage`."""
        options, results = TASKS[key.task], {}
        usage["aids"] = [*usage.get("aids", ()), *list_agent_aids(agent)]
        pools = {"test": range(self.plan.games), "training": options.get("seeds")}
        for deals, seeds in pools.items():
            if seeds:
                result_key = key._replace(deals=deals)
                results[result_key] = result = evaluate(
                    {self.directory.name: agent},
                    *(options["rules"], seeds, self.executor.jobs, self.executor.ray),
                    view=options["view"],
                    auto_play=options["auto_play"],
                    blunders=deals == "test",
                    bets=_BET_COUNT,
                )
                get_stamp(result).update(create_stamp(self.plan, result_key), **usage)
        return JobOutput(key, results)

    def _train_agent(self, key: ResultKey, output_directory: Path) -> JobOutput:
        assert self.learner is not None and self.plan.steps
        learner = load_learner(self.learner)
        # A worker or a spec imports the code anew, and would run a file that was edited meanwhile.
        is_imported = (
            os.getpid() != self.driver_pid or self.plan.settings or learner != self.learner
        )
        if is_imported and compute_learner_digest(learner, True) != self.imported_digest:
            raise PyramidError(
                f"the learner's code changed before {key.run_name} started: restore it and repeat "
                "the command, or choose another output directory"
            )
        task, start_time = Task(key.task, self.plan.steps, output_directory), time.monotonic()
        try:
            agent = _call_learner(learner, task, derive_seed(key.task, key.seed))
        except Exception as error:
            error.add_note(f"This came from the task {key.task} under seed {key.seed}.")
            raise
        usage = task.usage
        usage.is_closed = True
        return self.evaluate_agent(
            key,
            resolve_agent(agent, task.rules, key.seed, trust=True),
            aids=sorted(usage.aids),
            step_count=task.max_steps - task.remaining_steps,
            learning_curve=usage.learning_curve,
            seconds=time.monotonic() - start_time,
        )


def derive_seed(task: str, seed: int) -> int:
    """A learner's seed, below 2**31. It is hashed, since Gymnasium gives game `i` seed `s + i`."""
    return int(np.random.SeedSequence([zlib.crc32(task.encode()), seed]).generate_state(1)[0]) >> 1


def _call_learner(learner: Learner, task: Task, seed: int) -> AgentLike:
    try:
        agent = learner(task, seed)
    except Exception as error:
        if not _is_budget_error(error):
            raise
        if task.usage.checkpoint is None:
            raise PyramidError(
                f"the learner exceeded max_steps={task.max_steps:,} on {task.name} before any "
                "call to task.validate_agent, so there is no agent to test"
            ) from error
        return task.usage.checkpoint.restore_agent()
    if agent is None:
        raise PyramidError("the learner must return an agent, not None")
    return agent


def _is_budget_error(error: BaseException | None) -> bool:
    """Whether `error` is `StepBudgetExceeded`, possibly wrapped by a library."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_budget_error, error.exceptions))
    return isinstance(error, StepBudgetExceeded) or bool(
        error and _is_budget_error(error.__cause__)
    )


def _clear_output_directory(directory: Path, key: ResultKey) -> Path:
    """An unfinished job restarts from scratch, so its files are deleted."""
    output_directory = directory / "runs" / key.run_name
    if output_directory.exists():
        shutil.rmtree(output_directory)
    output_directory.mkdir(parents=True)
    return output_directory
