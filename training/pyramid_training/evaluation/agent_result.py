"""One agent's results, and their origin."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from pyramid_agents.agent import Setting
from pyramid_env.support.stats import compute_wilson_interval
from pyramid_training.evaluation.blunders import Blunders
from pyramid_training.learning.runs import Run


@dataclass(frozen=True)
class RunRecord:
    """A training run as plain data, independent of its directory and of `Settings`.

    Attributes:
        points: `steps`, `seconds`, `win_rate` and `share_of_bound` at each validation.
        checkpoint: the weights that played, "best" or "latest".
    """

    folder: str
    settings: dict[str, Any]
    steps: int
    seconds: float
    points: list[dict[str, float]]
    checkpoint: str = "best"

    @classmethod
    def from_run(cls, run: Run, checkpoint: str = "best") -> RunRecord:
        settings = run.settings.as_dict()
        return cls(str(run.folder), settings, run.steps, run.seconds, run.curve(), checkpoint)

    @property
    def is_finished(self) -> bool:
        """Whether it used its whole budget of steps or minutes."""
        if max_steps := self.settings.get("steps"):
            return self.steps >= max_steps
        return self.seconds >= 60 * (self.settings.get("minutes") or 0)

    @property
    def recipe(self) -> str:
        """A key that is equal for runs that differ only in the seed, and so may be pooled."""
        progress = "finished" if self.is_finished else self.steps
        return repr([sorted((self.settings | {"seed": 0}).items()), progress, self.checkpoint])


@dataclass(frozen=True)
class Origin:
    """What is needed to reproduce a result. Fields not listed are arguments of `evaluate`.

    Attributes:
        spec, training: as in `ResolvedAgent`.
        setting_known: False if the agent did not record the setting that it was trained in.
        version: of this package.
        fingerprint: that of the `ResolvedAgent`; None for a user's callable that was not probed.
        stamp: any JSON that the caller stores with the result, as the suite does.
    """

    spec: str | None = None
    setting_known: bool = True
    agent_seed: int = 0
    effort: int | None = None
    time_limit: float | None = None
    bets: int = 0
    version: str = ""
    fingerprint: str | None = None
    training: dict[str, str] = field(default_factory=dict)
    stamp: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class AgentResult:
    """One agent's results. Each array has the shape (deals,).

    Attributes:
        verdicts: int8, the solver's: 1 winnable, 0 lost, -1 unknown.
        won: bool.
        cleared: int8, the cards removed, of those that a win requires.
        masked: int16, the number of masked actions that the agent chose.
        truncated: bool, whether the game reached the step limit, which counts as a loss.
        seconds: the time spent inside the agent, summed over the workers.
        blunders: why winnable games were lost, if requested.
        run: the training run that the agent came from, if any.
        setting: the view that it played in, and whether forced moves were made for it.
    """

    name: str
    verdicts: np.ndarray
    won: np.ndarray
    cleared: np.ndarray
    masked: np.ndarray
    truncated: np.ndarray
    seconds: float
    blunders: Blunders | None = None
    run: RunRecord | None = None
    setting: Setting = field(default_factory=Setting)
    origin: Origin = field(default_factory=Origin)

    @property
    def wins(self) -> int:
        """The number of games won."""
        return int(self.won.sum())

    @property
    def win_rate(self) -> float:
        """Wins as a share of all deals."""
        return self.wins / len(self.won)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the win rate."""
        return compute_wilson_interval(self.wins, len(self.won))

    @property
    def share_of_bound(self) -> float | None:
        """Wins as a share of the winnable deals; None if there are none."""
        return self.wins / self._winnable_count if self._winnable_count else None

    @property
    def share_interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for `share_of_bound`."""
        return (
            compute_wilson_interval(min(self.wins, self._winnable_count), self._winnable_count)
            if self._winnable_count
            else None
        )

    @property
    def mean_cleared(self) -> float:
        """The mean of `cleared`."""
        return float(self.cleared.mean())

    @property
    def seconds_per_game(self) -> float:
        """`seconds` over the number of games."""
        return self.seconds / len(self.won)

    @property
    def impossible_wins(self) -> int:
        """Wins on deals that the solver calls lost. Nonzero means a bug."""
        return int((self.won & (self.verdicts == 0)).sum())

    @property
    def _winnable_count(self) -> int:
        return int(np.count_nonzero(self.verdicts))

    def replace_verdicts(self, verdicts: np.ndarray, name: str) -> AgentResult:
        """A copy named `name`, with `verdicts` (int8, (deals,)) that may resolve unknown ones."""
        blunders = self.blunders and replace(self.blunders, table=self.blunders.table.copy())
        if blunders:
            blunders.table[verdicts == 0] = -1
        return replace(self, name=name, verdicts=verdicts, blunders=blunders)

    def as_dict(self) -> dict[str, Any]:
        """An item of `agents` in `Evaluation.as_dict`, with the properties above under their names.

        It also has `view`, `auto_play`, the counts `masked_actions` and `truncated`,
        `losses_by_cause`, `losses_by_fault`, and the fields of `origin`.
        """
        return {
            "name": self.name,
            **self.setting._asdict(),
            "wins": self.wins,
            "win_rate": self.win_rate,
            "interval": list(self.interval),
            "share_of_bound": self.share_of_bound,
            "share_interval": self.share_interval and list(self.share_interval),
            "mean_cleared": self.mean_cleared,
            "seconds_per_game": self.seconds_per_game,
            "masked_actions": int(self.masked.sum()),
            "truncated": int(self.truncated.sum()),
            "impossible_wins": self.impossible_wins,
            "losses_by_cause": self.blunders and self.blunders.by_cause,
            "losses_by_fault": self.blunders and self.blunders.by_fault,
            **asdict(self.origin),
        }

    def __repr__(self) -> str:
        return f"<AgentResult {self.name}: won {self.wins:,} of {len(self.won):,}>"
