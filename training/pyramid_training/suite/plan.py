"""`entry.json`: what is entered, and which runs have been requested."""

import json
import uuid
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import gymnasium

from pyramid_env import TASKS
from pyramid_env.support.errors import PyramidError, validate_choice, validate_format
from pyramid_env.support.files import write_atomically

FORMAT = 2  # format 1 has the fields up to `games`, unstamped results, and the -v0 tasks
PLAN_FILE = "entry.json"
GAMES = 10_000  # the first test seeds
TRACKS = ("unaided", "aided", "reference")


@dataclass(frozen=True)
class Plan:
    """Exactly one of `settings` (the built-in trainer's), `agent` and `learner` is set.

    Attributes:
        track: as declared. `Entry.track` also accounts for the aids that the suite recorded.
        steps: the budget on each task. For an `agent` it is as its author states, or None.
        description: the learner's docstring.
        code_digest: identifies the version of the learner's code.
        runs: the seeds that have been requested for each task, whether or not they have results.
        entry_id: random. Each result is stamped with it.
    """

    track: str
    settings: dict[str, Any] | None = None
    agent: str | None = None
    steps: int | None = None
    games: int = GAMES
    learner: str | None = None
    description: str = ""
    code_digest: str = ""
    runs: dict[str, list[int]] = field(default_factory=dict)
    entry_id: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)
    format: int = FORMAT

    def get_task_options(self, task: str) -> dict[str, Any]:
        return gymnasium.spec(f"PyramidTask-{task}-v0").kwargs if self.format == 1 else TASKS[task]

    def format_agent_spec(self, task: str, seed: int) -> str:
        return str(self.agent).replace("{task}", task).replace("{seed}", str(seed))

    def save(self, directory: Path) -> None:
        with write_atomically(directory / PLAN_FILE) as temporary_path:
            record = {"format": self.format} | asdict(self)
            temporary_path.write_text(json.dumps(record, indent=1) + "\n", "utf-8")

    @classmethod
    def open(cls, directory: Path) -> Plan:
        path = directory / PLAN_FILE
        if not path.is_file():
            raise PyramidError(f"there is no entry in {directory}: `pyramid suite run` makes one")
        try:
            record = json.loads(path.read_bytes())
            field_count = 5 if validate_format("it", record["format"], (1, FORMAT)) == 1 else None
            values = {each.name: record[each.name] for each in fields(cls)[:field_count]}
            plan = cls(**values | {"format": record["format"]})
            plan._validate_fields()
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise PyramidError(f"cannot read {path}: {cause}") from error
        return plan

    def _validate_fields(self) -> None:
        validate_choice("track", self.track, TRACKS)
        for each in fields(self):
            expected_type = {"settings": dict | None, "runs": dict}.get(each.name, each.type)
            if not isinstance(getattr(self, each.name), expected_type):  # type: ignore[arg-type]
                raise TypeError(f"{each.name} must have the type {each.type}")
        if not all(type(seed) is int for seeds in self.runs.values() for seed in seeds):
            raise TypeError("runs must list integer seeds")
