"""95% intervals for scores that are pooled over training runs and deals.

A score varies with the training seeds and with the sample of deals. The two variances are
estimated separately, and each is scaled by its own quantile: Student's t for the few seeds, and
the normal for the many deals. One Satterthwaite quantile for their sum covers as little as 87%
with two seeds, because the deals' degrees of freedom hide an underestimated seed variance.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from math import pi, sqrt, tan
from statistics import NormalDist, harmonic_mean, mean, stdev
from typing import NamedTuple

import numpy as np

from pyramid_training.evaluation.agent_result import AgentResult, RunRecord

NORMAL_QUANTILE = NormalDist().inv_cdf(0.975)


class RunOutcomes(NamedTuple):
    """The outcomes of independent training runs, each of which played one or more tasks.

    Attributes:
        won: bool (tasks, runs, deals). An index on the last axis is the same deal everywhere.
        counted: bool (tasks, deals), the deals in each task's denominator: at least one.
    """

    won: np.ndarray
    counted: np.ndarray


class Estimate(NamedTuple):
    """A point estimate and its 95% interval."""

    value: float
    interval: tuple[float, float]


class Curve(NamedTuple):
    """One run's learning curve.

    Attributes:
        x: (points,) steps or seconds, ascending.
        shares: (points,) the share of the bound on the validation deals.
        deal_count: the number of winnable validation deals.
    """

    x: Sequence[float]
    shares: Sequence[float]
    deal_count: float


def estimate_score(
    groups: Sequence[RunOutcomes], baselines: Sequence[RunOutcomes] = ()
) -> Estimate:
    """Estimate the mean share won over the tasks of `groups`, minus that of `baselines`.

    Runs in different groups are independent, and all groups share the deals. A group with one run
    adds no training variance. With one run on one task, the interval is Wilson's.
    """
    task_count = sum(len(group.won) for group in groups)
    run_scores, deal_counts, interaction_variance = [], [], 0.0
    deal_residuals = np.zeros(groups[0].won.shape[-1])
    for index, (won, counted) in enumerate([*groups, *baselines]):
        weight = (1 if index < len(groups) else -1) / task_count
        counts = counted.sum(axis=-1)[:, None, None]
        shares = won.sum(axis=-1, keepdims=True) / counts
        # (runs, deals): each deal's first-order effect on each run's term of the score.
        residuals = weight * ((won - shares * counted[:, None]) / counts).sum(axis=0)
        run_scores.append(weight * shares.sum(axis=(0, 2)))
        deal_counts += counts.ravel().tolist()
        deal_residuals += residuals.mean(axis=0)
        interaction_variance += _compute_mean_variance(residuals).sum()
    # The run-by-deal interaction is already in the variance between runs, so it is removed here.
    deal_variance = max(0.0, float(deal_residuals @ deal_residuals - interaction_variance))
    minimum = -1.0 if baselines else 0.0
    return _build_estimate(run_scores, deal_variance, harmonic_mean(deal_counts), minimum)


def estimate_curve(tasks: Sequence[Sequence[Curve]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Average each task's runs, then the tasks, over the range of x that every run reached.

    Returns x (points,), the mean share (points,) and its pointwise 95% interval (2, points).
    Validation keeps no per-deal outcomes, so the deal variance is its upper bound, which is
    reached when all runs and tasks win the same deals.
    """
    curves = [curve for runs in tasks for curve in runs]
    end = min(curve.x[-1] for curve in curves)
    start = min(end, max(curve.x[0] for curve in curves))
    x = np.unique(np.clip(max((curve.x for curve in curves), key=len), start, end))
    shares = [np.array([np.interp(x, run.x, run.shares) for run in runs]) for runs in tasks]
    deal_counts = [min(run.deal_count for run in runs) for runs in tasks]
    means = np.array([task.mean(axis=0) for task in shares]).clip(0, 1)
    deal_variances = np.sqrt(means.T * (1 - means.T) / deal_counts).mean(axis=1) ** 2
    estimates = [
        _build_estimate(
            [task[:, index] / len(tasks) for task in shares], variance, harmonic_mean(deal_counts)
        )
        for index, variance in enumerate(deal_variances)
    ]
    return x, means.mean(axis=0), np.transpose([estimate.interval for estimate in estimates])


def _build_estimate(
    run_scores: list[np.ndarray], deal_variance: float, deal_count: float, minimum: float = 0.0
) -> Estimate:
    """Estimate the sum of the means of `run_scores`, which lies between `minimum` and 1."""
    value = float(sum(scores.mean() for scores in run_scores))
    variances = np.array([_compute_mean_variance(scores) for scores in run_scores])
    squared_margin = NORMAL_QUANTILE**2 * deal_variance
    if run_variance := variances.sum():
        degrees = [max(1, len(scores) - 1) for scores in run_scores]
        satterthwaite = 1 / ((variances / run_variance) ** 2 / degrees).sum()
        # Alone, it is too large when one task dominates and its variance is underestimated.
        fewest = min(compress(degrees, variances))
        squared_margin += compute_t_quantile(sqrt(satterthwaite * fewest)) ** 2 * run_variance
    # Wilson's correction keeps the width positive when every deal has the same outcome.
    shrinkage = NORMAL_QUANTILE**2 / deal_count
    center = value + shrinkage * (1 + minimum) / 2
    margin = sqrt(squared_margin + (shrinkage * (1 - minimum) / 2) ** 2)
    low, high = (center - margin) / (1 + shrinkage), (center + margin) / (1 + shrinkage)
    return Estimate(value, (min(value, max(minimum, low)), max(value, min(1.0, high))))


def _compute_mean_variance(samples: np.ndarray) -> np.ndarray:
    """The estimated variance of the mean over axis 0, or 0 if there is one sample."""
    return samples.var(axis=0) / max(1, len(samples) - 1)


def compute_t_quantile(degrees_of_freedom: float) -> float:
    """The 97.5% quantile of Student's t, for any real `degrees_of_freedom` >= 1."""
    # With t = sqrt(df) * tan(angle), the density is proportional to cos(angle) ** (df - 1).
    angles = np.linspace(0, pi / 2, 2049)
    mass = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (degrees_of_freedom - 1))
    return sqrt(degrees_of_freedom) * tan(np.interp(0.95 * mass[-1], mass, angles[1:]))


@dataclass(frozen=True)
class Spread:
    """A share's mean over runs, its sample standard deviation, range and 95% interval."""

    mean: float
    std: float
    low: float
    high: float
    interval: list[float]

    @classmethod
    def from_outcomes(cls, won: np.ndarray, counted: np.ndarray) -> Spread:
        """Summarize `won`, bool (runs, deals), as shares of `counted`, bool (deals,)."""
        shares = (won.sum(axis=1) / counted.sum()).tolist()
        interval = estimate_score([RunOutcomes(won[None], counted[None])]).interval
        return cls(mean(shares), stdev(shares), min(shares), max(shares), list(interval))


@dataclass(frozen=True)
class RunGroup:
    """Runs whose settings differ only in the seed."""

    names: list[str]
    win_rate: Spread
    share_of_bound: Spread | None

    @classmethod
    def from_results(cls, agents: Sequence[AgentResult]) -> RunGroup:
        """Pool two or more results on the same deals."""
        won, winnable = np.array([agent.won for agent in agents]), agents[0].verdicts != 0
        return cls(
            [agent.name for agent in agents],
            Spread.from_outcomes(won, np.ones_like(winnable)),
            Spread.from_outcomes(won, winnable) if winnable.any() else None,
        )


def group_by_recipe(runs: Mapping[str, RunRecord]) -> list[list[str]]:
    """The names of `runs`, grouped by recipe. A run that is given twice counts once."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for name, run in runs.items():
        groups[run.recipe].setdefault(run.settings.get("seed", 0), name)
    return [list(names.values()) for names in groups.values()]
