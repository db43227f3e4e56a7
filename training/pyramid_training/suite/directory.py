"""Opening an entry's directory for writing: the lock, and what a repeated command may change."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from pyramid_env.support.errors import PyramidError
from pyramid_env.support.files import annotate_write_errors, remove_stale_staging
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.suite.plan import PLAN_FILE, Plan
from pyramid_training.suite.stamps import ResultKey, load_results

_LOCK_FILE = ".lock"
_ADVICE = "or choose another output directory"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and exclude other commands. The lock is released if this process dies."""
    if (directory / PLAN_FILE).exists():
        if Plan.open(directory).format == 1:
            raise PyramidError(
                f"{directory} was made on the earlier tasks, and cannot be extended: score it with "
                f"`pyramid suite score`, {_ADVICE}"
            )
    elif directory.exists() and (not directory.is_dir() or _has_other_files(directory)):
        raise PyramidError(f"{directory} exists and is not an entry: choose another directory")
    with annotate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(directory / _LOCK_FILE).acquire(timeout=0)
        except Timeout:
            lock = None
    if lock is None:
        raise PyramidError(f"another process is running {directory}: wait for it, or stop it")
    with lock:
        remove_stale_staging(directory)
        yield


def _has_other_files(directory: Path) -> bool:
    """Whether it holds more than a command leaves that is killed during its first save."""
    ignored = (_LOCK_FILE, ".writing-", ".DS_Store", PLAN_FILE)
    return any(not path.name.startswith(ignored) for path in directory.iterdir())


def resume_plan(directory: Path, requested: Plan) -> tuple[Plan, dict[ResultKey, Evaluation]]:
    """The plan to continue, and its results. Until there is a result, any change is allowed."""
    if not (directory / PLAN_FILE).exists():
        return requested, {}
    saved = Plan.open(directory)
    results, mismatches = load_results(directory, saved)
    if mismatches:
        raise PyramidError(f"in {directory}, {mismatches[0]}: move that file out of the entry")
    if difference := _find_difference(saved, requested):
        if any(key.deals == "test" for key in results):
            raise PyramidError(f"cannot extend {directory}: {difference}. Restore that, {_ADVICE}")
        for key in results:  # the first half of an unfinished job
            (directory / key.file_name).unlink()
        return requested, {}
    return replace(requested, entry_id=saved.entry_id, runs=saved.runs), results


def _find_difference(saved: Plan, requested: Plan) -> str | None:
    if saved.agent != requested.agent or bool(saved.learner) != bool(requested.learner):
        names = ["agent", "learner"]
    else:  # a learner is identified by its code, whatever name it is given by
        names = [*(saved.settings or {}), "steps", "games", "track"]
    old, new = (vars(plan) | (plan.settings or {}) for plan in (saved, requested))
    for name in names:
        if name != "device" and old[name] != new.get(name):
            return f"{name}={new.get(name)} differs from the saved {old[name]}"
    if saved.code_digest != requested.code_digest:
        entrant = requested.learner or f"the trainer or of the network {new['network']}"
        return f"the code of {entrant} differs from the version that made its results"
    return None
