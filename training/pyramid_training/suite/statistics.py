"""Statistics of an entry's results: scores, intervals, IQM, and comparisons of two entries.

IQM, probability of improvement and performance profiles are defined as in the rliable library.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyramid_env.support.errors import PyramidError
from pyramid_training.evaluation.results import Evaluation
from pyramid_training.evaluation.spread import Estimate, RunOutcomes, estimate_score

type Results = Mapping[str, Mapping[int, Evaluation]]  # by task, then by training seed
type Scores = Mapping[str, Sequence[float]]  # by task: the share of the bound of each run


def get_run_scores(results: Results) -> dict[str, list[float]]:
    """Each run's share of the bound, by task. A task with no winnable deal has no share."""
    return {
        task: [result.agents[0].wins / result.winnable for result in by_seed.values()]
        for task, by_seed in results.items()
        if all(result.winnable for result in by_seed.values())
    }


def get_task_definitions(results: Results) -> dict[str, tuple[str, str]]:
    """Each task's rules and view. Scores are comparable only where these are equal."""
    return {
        task: (str(result.rules), result.agents[0].setting.view)
        for task, by_seed in results.items()
        for result in by_seed.values()
    }


def estimate_entry_score(results: Results) -> Estimate | None:
    """The mean share of the bound with its 95% interval; None if no task has a winnable deal."""
    deals = {task: _get_winnable_deals(results[task].values()) for task in get_run_scores(results)}
    return estimate_score(_collect_outcomes(results, deals)) if deals else None


def list_covered_sources(results: Results, tasks: Iterable[str]) -> list[str]:
    """What an interval on `tasks` covers. Training variance needs two seeds on every task."""
    has_seeds = min((len(results[task]) for task in tasks), default=0) > 1
    return ["seeds", "deals"] if has_seeds else ["deals"]


def summarize_results(results: Results) -> dict[str, Any]:
    """The statistics in an entry's JSON. `scores` has None where a task lacks one of the seeds."""
    scores, estimate = get_run_scores(results), estimate_entry_score(results)
    seeds = sorted({seed for by_seed in results.values() for seed in by_seed})
    by_seed = {task: dict(zip(results[task], scores[task], strict=True)) for task in scores}
    return {
        "interval": estimate and list(estimate.interval),
        "interval_covers": list_covered_sources(results, scores),
        "iqm": compute_iqm(scores) if scores else None,
        "scores": {task: [by_seed[task].get(seed) for seed in seeds] for task in scores},
    }


def compute_iqm(scores: Scores) -> float:
    """The interquartile mean: the mean of all runs but the lowest and highest quarter."""
    values = np.sort(np.concatenate(list(scores.values())))
    trim_count = len(values) // 4
    return float(values[trim_count : len(values) - trim_count].mean())


def compute_improvement_probability(first: Scores, second: Scores) -> float:
    """The probability that a run of `first` beats one of `second` on a random task of `first`.

    A tie counts as half.
    """
    signs = [np.sign(np.subtract.outer(first[task], second[task])).mean() for task in first]
    return float((1 + np.mean(signs)) / 2)


def compute_performance_profile(scores: Scores, thresholds: ArrayLike) -> np.ndarray:
    """The fraction of runs above each threshold, averaged over tasks: float (thresholds,)."""
    return np.mean([np.greater.outer(runs, thresholds).mean(0) for runs in scores.values()], axis=0)


@dataclass(frozen=True)
class TaskComparison:
    """The difference in share of the bound on one task's `winnable` deals in common."""

    difference: float
    interval: tuple[float, float]
    probability_of_improvement: float
    winnable: int


@dataclass(frozen=True)
class EntryComparison:
    """The first entry's score minus the second's, on the tasks and deals that both have.

    Attributes:
        interval: its 95% interval, over the sources of variance in `interval_covers`.
        excluded_tasks: the reason that each other task of either entry is excluded.
    """

    difference: float
    interval: tuple[float, float]
    interval_covers: list[str]
    probability_of_improvement: float
    tasks: dict[str, TaskComparison]
    excluded_tasks: dict[str, str]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def compare_results(first: Results, second: Results) -> EntryComparison:
    """Compare two entries' `results`. Deals are paired, and training runs are not."""
    definitions = get_task_definitions(first), get_task_definitions(second)
    deals, excluded = {}, {}
    for task in {**first, **second}:
        if task not in first or task not in second:
            excluded[task] = f"only the {'first' if task in first else 'second'} entry has it"
        elif definitions[0][task] != definitions[1][task]:
            games = ("{} in the {} view".format(*each[task]) for each in definitions)
            excluded[task] = "the first entry played {}, and the second {}".format(*games)
        elif len(seeds := _get_winnable_deals([*first[task].values(), *second[task].values()])):
            deals[task] = seeds
        else:
            excluded[task] = "the entries have no winnable deal in common"
    if not deals:
        reasons = "".join(f"\n  {task}: {reason}" for task, reason in excluded.items())
        raise PyramidError(f"the entries have no task in common:{reasons}")

    tasks = {}
    for task, seeds in deals.items():
        outcomes = [_collect_outcomes(results, {task: seeds}) for results in (first, second)]
        scores = [{task: group.won[0].mean(axis=1)} for (group,) in outcomes]
        probability = compute_improvement_probability(*scores)
        tasks[task] = TaskComparison(*estimate_score(*outcomes), probability, len(seeds))
    return EntryComparison(
        *estimate_score(_collect_outcomes(first, deals), _collect_outcomes(second, deals)),
        min((list_covered_sources(results, deals) for results in (first, second)), key=len),
        float(np.mean([task.probability_of_improvement for task in tasks.values()])),
        *(tasks, excluded),
    )


def _get_winnable_deals(results: Iterable[Evaluation]) -> np.ndarray:
    """The seeds of the deals that are in every result and that none calls lost: int (deals,)."""
    return reduce(np.intersect1d, (result.seeds[result.verdicts != 0] for result in results))


def _collect_outcomes(results: Results, deals: Mapping[str, np.ndarray]) -> list[RunOutcomes]:
    """Align the outcomes of the tasks in `deals`, which maps each to its counted deals' seeds."""
    all_deals = reduce(np.union1d, deals.values())
    groups: dict[object, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    for task, seeds in deals.items():
        runs, counted = results[task].values(), np.isin(all_deals, seeds)
        won = np.array([np.isin(all_deals, run.seeds[run.agents[0].won]) for run in runs])
        groups[_get_model_names(runs) or task].append((won & counted, counted))
    return [RunOutcomes(*map(np.array, zip(*tasks, strict=True))) for tasks in groups.values()]


def _get_model_names(runs: Collection[Evaluation]) -> tuple[str | None, ...] | None:
    """The agent spec of each seed, if they differ.

    Tasks are trained independently unless these are equal, as under `--agent runs/{seed}`.
    """
    specs = tuple(run.agents[0].origin.spec for run in runs)
    return specs if len(set(specs)) > 1 else None
