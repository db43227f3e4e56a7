"""What a learner has used of one task: its steps and its aids."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from pyramid_env.support.errors import PyramidError
from pyramid_training.suite.checkpoint import AgentCheckpoint

_USAGES: WeakValueDictionary[str, Usage] = WeakValueDictionary()  # of this process, by token


class StepBudgetExceeded(PyramidError):
    """A step would exceed `Task.max_steps`. It was not made, and was not counted."""


class Usage:
    """The thread-safe step counter that a task shares with all of its environments.

    Copying or unpickling it returns the same object, so a copied environment is counted too. In
    another process it is detached, and refuses every use.

    Attributes:
        step_count: an upper bound while a refund is deferred, and otherwise exact.
        aids: the names of the calls that put the entry in the aided track.
        learning_curve: `[steps, share]` at each validation.
        checkpoint: the last validated agent.
    """

    def __init__(self, max_steps: int) -> None:
        self.max_steps, self.step_count = max_steps, 0
        self.aids: set[str] = set()
        self.learning_curve: list[list[float]] = []
        self.checkpoint: AgentCheckpoint | None = None
        self.is_detached = self.is_closed = False
        self._lock, self._local = threading.RLock(), threading.local()
        self._refunds: dict[Any, Any] = {}  # by device
        self._token = uuid.uuid4().hex
        _USAGES[self._token] = self

    def add_steps(self, step_count: int) -> None:
        """Count `step_count` steps, or raise and count none. A negative count is a refund."""
        if self.is_detached:
            self.require_attached()
        with self._lock:
            may_exceed = self.step_count + step_count > self.max_steps
            if may_exceed and step_count > (remaining_steps := self.get_remaining_steps()):
                raise StepBudgetExceeded(
                    f"{step_count:,} more steps would exceed max_steps={self.max_steps:,}: "
                    f"task.remaining_steps is {remaining_steps:,}"
                )
            self.step_count += step_count

    def defer_refund(self, step_count: Any) -> None:
        """Refund `step_count`, a scalar tensor, without waiting for its device."""
        with self._lock:
            self._refunds[step_count.device] = self._refunds.get(step_count.device, 0) + step_count

    def get_remaining_steps(self) -> int:
        """The exact count, which waits for the device of a deferred refund."""
        self.require_attached()
        with self._lock:
            while self._refunds:
                self.step_count -= int(self._refunds.popitem()[1])
            return self.max_steps - self.step_count

    def add_aid(self, name: str) -> None:
        self.require_attached()
        self.aids.add(name)

    def require_attached(self) -> None:
        if self.is_detached:
            raise PyramidError(
                "the suite cannot count a task's steps in another process: in place of "
                "AsyncVectorEnv, SubprocVecEnv or remote workers, use task.make_vector_env() or "
                "task.make_sb3_env(), which are also faster"
            )

    @property
    def is_playing(self) -> bool:
        """Whether the caller is an agent under validation or test, whose search is not training."""
        return self.is_closed or getattr(self._local, "is_validating", False)

    @contextmanager
    def mark_validation(self) -> Iterator[None]:
        self._local.is_validating = True
        try:
            yield
        finally:
            self._local.is_validating = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_usage, (self._token, self.max_steps, self.is_closed)


def _find_usage(token: str, max_steps: int, is_closed: bool) -> Usage:
    if (usage := _USAGES.get(token)) is None:
        usage = Usage(max_steps)
        usage.is_detached, usage.is_closed = True, is_closed
    return usage


def _detach_usages() -> None:
    for usage in _USAGES.values():
        usage.is_detached = True


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_detach_usages)
