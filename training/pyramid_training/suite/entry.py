"""An entry's stored results, its score, and whether that score is official."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from pyramid_env.support.errors import PyramidError
from pyramid_training.evaluation.agent_result import AgentResult
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.suite import statistics
from pyramid_training.suite.caveats import list_caveats
from pyramid_training.suite.command import format_command
from pyramid_training.suite.plan import Plan
from pyramid_training.suite.stamps import get_stamp, load_results

type Curve = list[list[float]]  # [steps, share of the bound] at each validation


@dataclass(frozen=True, eq=False, repr=False)
class Entry:
    """One method's results on the suite.

    Attributes:
        results: by task, then by seed, on the test deals.
        seen: by seed, on the 200 deals that `few-deals` trains on.
        mismatches: a message for each file that is excluded because its stamp does not match.
    """

    name: str
    plan: Plan
    results: dict[str, dict[int, Evaluation]]
    seen: dict[int, Evaluation]
    mismatches: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Entry:
        """The entry stored in a directory."""
        directory = Path(folder)
        plan = Plan.open(directory)
        stored, mismatches = load_results(directory, plan)
        results: dict[str, dict[int, Evaluation]] = {}
        seen = {}
        for key, result in stored.items():
            if key.deals == "test":
                results.setdefault(key.task, {})[key.seed] = result
            elif key._replace(deals="test") in stored:
                seen[key.seed] = result
        if not results:
            advice = mismatches[0] if mismatches else "repeat its `pyramid suite run` command"
            raise PyramidError(f"{directory} has no results: {advice}")
        return cls(directory.resolve().name, plan, results, seen, mismatches)

    def agents(self, task: str) -> list[AgentResult]:
        """A task's results, one for each seed."""
        return [result.agents[0] for result in self.results.get(task, {}).values()]

    def _list_results(self) -> list[Evaluation]:
        return [result for by_seed in self.results.values() for result in by_seed.values()]

    @property
    def seeds(self) -> list[int]:
        """The training seeds that have a result."""
        return sorted({seed for by_seed in self.results.values() for seed in by_seed})

    @property
    def aids(self) -> list[str]:
        """The labels, whole games, simulators or features that the suite saw any run use."""
        return sorted({aid for r in self._list_results() for aid in get_stamp(r).get("aids", ())})

    @property
    def track(self) -> str:
        """`unaided`, `aided` or `reference`."""
        return "aided" if self.plan.track == "unaided" and self.aids else self.plan.track

    @property
    def is_trained_elsewhere(self) -> bool:
        return self.plan.agent is not None and self.plan.track != "reference"

    @property
    def step_count(self) -> int | None:
        """The most steps that one run used; None if the suite did not count them."""
        counts = (_get_training(result).get("step_count", 0) for result in self._list_results())
        return None if self.plan.agent else max(counts)

    @property
    def curves(self) -> dict[str, dict[int, Curve]]:
        """Each run's learning curve, by task and then by seed. It may be empty."""
        return {
            task: {seed: _get_training(r).get("learning_curve", []) for seed, r in by_seed.items()}
            for task, by_seed in self.results.items()
        }

    @property
    def has_curves(self) -> bool:
        return any(curve for by_seed in self.curves.values() for curve in by_seed.values())

    @property
    def tasks(self) -> dict[str, float]:
        """Each task's share of the bound, as the mean over seeds, if it has a winnable deal."""
        return {task: mean(s) for task, s in statistics.get_run_scores(self.results).items()}

    @property
    def score(self) -> float | None:
        """The mean of `tasks`; None if no task has a winnable deal."""
        return mean(self.tasks.values()) if self.tasks else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The score's 95% interval, over the training seeds and the deals."""
        estimate = statistics.estimate_entry_score(self.results)
        return estimate.interval if estimate else None

    @property
    def official(self) -> bool:
        """Whether there are no `caveats`."""
        return not self.caveats

    @property
    def caveats(self) -> list[str]:
        """The reasons that the score is not official."""
        exclusions = [f"{mismatch}, and is excluded" for mismatch in self.mismatches]
        return list_caveats(self.plan, self.results) + exclusions

    @property
    def gaps(self) -> dict[str, float]:
        """The cost of partial observability and of overfitting, in shares of the bound.

        `memory` is `classic` minus `memory`, and `few-deals` its training minus its test deals.
        """
        shares, gaps = self.tasks, {}
        if {"classic", "memory"} <= shares.keys():
            gaps["memory"] = shares["classic"] - shares["memory"]
        if self.seen and "few-deals" in shares:
            training_shares = statistics.get_run_scores({"few-deals": self.seen})["few-deals"]
            gaps["few-deals"] = mean(training_shares) - shares["few-deals"]
        return gaps

    def losses(self, task: str, by: str = "cause") -> dict[str, int]:
        """A task's lost winnable games, summed over seeds, by `cause` or by `fault`.

        In each run, the first 200 losses that depend on unseen cards are classified by fault.
        """
        total: Counter[str] = Counter()
        for agent in self.agents(task):
            total.update(getattr(agent.blunders, f"by_{by}", {}))
        return dict(total)

    @property
    def seconds(self) -> float:
        """The cost of one seed: the recorded training time, and the agent's time on test deals."""
        results = self._list_results()
        seconds = sum(r.agents[0].seconds + _get_training(r).get("seconds", 0) for r in results)
        return seconds / len(self.seeds)

    @property
    def command(self) -> str:
        """The command that makes this entry again."""
        return format_command(self.name, self.plan, self.results, self.seeds)

    def as_dict(self) -> dict[str, Any]:
        """What `pyramid suite score --json` prints for this entry.

        It has the properties above under their names, and:

        | key | value |
        |---|---|
        | `interval_covers` | `["seeds", "deals"]`, or `["deals"]` if a task has only one seed |
        | `iqm` | the interquartile mean of the runs' shares |
        | `scores` | for each task, a share for each of `seeds`; null for a missing run |
        | `learning_curves` | for each task, `[steps, share]` on validation deals, as the mean |
        | `steps` | the budget |
        | `description`, `trained_elsewhere` | the learner's docstring; whether it is an `--agent` |
        | `losses_by_cause`, `losses_by_fault` | `losses` for each task |
        """
        return {
            "name": self.name,
            "score": self.score,
            **statistics.summarize_results(self.results),
            "official": self.official,
            "tasks": self.tasks,
            "track": self.track,
            "aids": self.aids,
            "description": self.plan.description,
            "seeds": self.seeds,
            "steps": self.plan.steps,
            "step_count": self.step_count,
            "learning_curves": {t: _average_curves([*c.values()]) for t, c in self.curves.items()},
            "trained_elsewhere": self.is_trained_elsewhere,
            "caveats": self.caveats,
            "gaps": self.gaps,
            "losses_by_cause": {task: self.losses(task) for task in self.results},
            "losses_by_fault": {task: self.losses(task, "fault") for task in self.results},
            "seconds": self.seconds,
            "command": self.command,
        }

    def __repr__(self) -> str:
        score = "no score" if self.score is None else f"{self.score:.1%}"
        return f"<Entry {self.name}: {score}{'' if self.official else ', unofficial'}>"


def _get_training(result: Evaluation) -> dict[str, Any]:
    """`step_count`, `learning_curve` and `seconds`: from a learner's stamp, or else from a run."""
    stamp, run = get_stamp(result), result.agents[0].run
    if "step_count" in stamp or run is None:
        return stamp
    curve = [[point["steps"], point["share_of_bound"]] for point in run.points]
    return {"step_count": run.steps, "learning_curve": curve, "seconds": run.seconds}


def _average_curves(curves: list[Curve]) -> Curve:
    """The mean over seeds. Curves with other steps are interpolated to those of the longest."""
    if not (curves := [curve for curve in curves if curve]):
        return []
    steps = [point[0] for point in max(curves, key=len)]
    shares = [
        y if x.tolist() == steps else np.interp(steps, x, y) for x, y in map(np.transpose, curves)
    ]
    return [list(point) for point in zip(steps, np.mean(shares, axis=0).tolist(), strict=True)]
