"""A training run's directory. Opening one does not import torch."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyramid_agents.built_in import BEST_WEIGHTS, LATEST_WEIGHTS
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError, require_extra, validate_format
from pyramid_env.support.files import write_atomically
from pyramid_training.learning.settings import Settings

if TYPE_CHECKING:
    from pyramid_agents.policy.agent import PolicyAgent

FORMAT = 3  # format 2 lacks the settings from `rules_mixture` on, and format 1 from `network` on
RECORD = "run.json"
METRICS = "metrics.csv"
TENSORBOARD_DIRECTORY = "tensorboard"
LOCK = ".lock"  # held while a trainer uses the directory
_POINT_KEYS = ("steps", "seconds", "win_rate", "share_of_bound")
_MAX_RECORD_BYTES = 2**26
_FORMAT_1_SETTINGS = {"network": "facts", "optimizer": "adam"}

type Callback = Callable[[dict[str, float]], object]  # it receives each row of the metrics


@dataclass(frozen=True)
class Run:
    """A run as it was last saved. `steps` and `seconds` include those before any resume."""

    folder: Path
    settings: Settings
    steps: int = 0
    seconds: float = 0.0
    points: tuple[dict[str, Any], ...] = ()

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Run:
        """The run stored in a directory."""
        path = Path(folder, RECORD)
        if not path.is_file():
            raise PyramidError(f"there is no run in {folder}: `pyramid train --out DIR` makes one")
        try:
            if path.stat().st_size > _MAX_RECORD_BYTES:
                raise PyramidError(f"its size exceeds {_MAX_RECORD_BYTES:,} bytes")
            record = json.loads(path.read_bytes())
            validate_format("it", record["format"], range(1, FORMAT + 1))
            # Adding 0 raises a TypeError for anything but a number.
            points = tuple({key: each[key] + 0 for key in _POINT_KEYS} for each in record["curve"])
            settings = Settings().changed(_FORMAT_1_SETTINGS | record["settings"])
            return cls(Path(folder), settings, record["steps"] + 0, record["seconds"] + 0, points)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise PyramidError(f"cannot read {path}: {cause}") from error

    def save(self) -> None:
        record = {"format": FORMAT, "settings": self.settings.as_dict()}
        record |= {"steps": self.steps, "seconds": self.seconds, "curve": self.points}
        with write_atomically(self.folder / RECORD) as temporary_path:
            temporary_path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")

    def curve(self) -> list[dict[str, Any]]:
        """`steps`, `seconds`, `win_rate` and `share_of_bound` at each validation."""
        return list(self.points)

    @property
    def recipe(self) -> Settings:
        """The settings without the seed."""
        return replace(self.settings, seed=0)

    @property
    def progress(self) -> float:
        """The fraction of the budget that is spent."""
        steps, minutes = self.settings.steps, self.settings.minutes or 0
        return min(1.0, self.steps / steps if steps else self.seconds / (60 * minutes))

    @property
    def due_validation_count(self) -> int:
        return int(self.progress * self.settings.validations)

    def agent(self, rules: Rules | str | None = None, trust: bool = False) -> PolicyAgent:
        """The best checkpoint as an agent; the latest if none has been validated yet.

        `trust` lets it import the user's network that the run names.
        """
        with require_extra("train"):
            from pyramid_agents.policy.agent import load_policy_agent

        path = self.folder / (BEST_WEIGHTS if self.points else LATEST_WEIGHTS)
        return load_policy_agent(path, rules, trust)
