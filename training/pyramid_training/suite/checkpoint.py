"""A copy of a validated agent, which later training cannot mutate."""

import io
import pickle
import warnings
from contextlib import suppress
from typing import Any

import cloudpickle

from pyramid_training.loading.fingerprints import register_user_modules

MAX_CHECKPOINT_BYTES = 2**28  # an agent may refer to its replay buffer


class AgentCheckpoint:
    """`agent` as it is now. Unlike `deepcopy`, this copies a function's closure and globals."""

    def __init__(self, agent: Any) -> None:
        self._agent, self._pickled = agent, b""
        self._classes: list[type] = []
        # `restore_agent` reports a failure.
        with suppress(Exception), register_user_modules(), _BoundedBuffer() as buffer:
            pickler = cloudpickle.Pickler(buffer)
            pickler.persistent_id = self._share_class
            pickler.dump(agent)
            self._pickled = buffer.getvalue()

    def _share_class(self, value: Any) -> int | None:
        """Unpickling a class by value would rebind the live class's methods to copied globals."""
        if not isinstance(value, type):
            return None
        self._classes.append(value)
        return len(self._classes) - 1

    def restore_agent(self) -> Any:
        with suppress(Exception):
            unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
            unpickler.persistent_load = self._classes.__getitem__  # type: ignore[method-assign]
            return unpickler.load()
        warnings.warn(
            f"the last validated agent cannot be pickled in {MAX_CHECKPOINT_BYTES:,} bytes, so it "
            "is tested in its current state, with any training since its validation",
            stacklevel=2,
        )
        return self._agent


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_CHECKPOINT_BYTES:
            raise OverflowError
        return super().write(data)
