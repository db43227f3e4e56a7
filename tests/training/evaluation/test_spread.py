"""The intervals over training seeds and deals. `pytest -s` prints the simulation's table."""

import numpy as np
import pytest
from scipy import stats

from pyramid_env.support.stats import compute_wilson_interval
from pyramid_training.evaluation.spread import (
    Curve,
    RunOutcomes,
    compute_t_quantile,
    estimate_curve,
    estimate_score,
)

DEAL_COUNT, TRIAL_COUNT = 400, 1000


def simulate_entry(rng, deals, skill, seed_count, seed_std):
    """A run wins a deal if its skill exceeds a uniform draw, which is often the deal's own.

    So runs and tasks are correlated through the deals, and a run's true share is its skill.
    """
    difficulty, counted = deals
    shape = len(counted), seed_count, DEAL_COUNT
    skills = rng.normal(skill, seed_std, (*shape[:2], 1))
    draws = np.where(rng.random(shape) < 0.7, difficulty, rng.random(shape))
    won = (draws < skills) & counted[:, None]
    # One seed says nothing about the others, so its interval is for the runs that were trained.
    return won, skills.mean() if seed_count == 1 else skill


def simulate_deals(rng, task_count):
    return rng.random(DEAL_COUNT), rng.random((task_count, DEAL_COUNT)) < 0.7


def split_tasks(won, counted):
    return [RunOutcomes(*task) for task in zip(won[:, None], counted[:, None], strict=True)]


def check_coverage(trials, seed_count, task_count, label):
    """The width is bounded by what a t interval needs, which has to estimate the variance."""
    values, lows, highs, truths = np.transpose(trials)
    coverage = np.mean((lows <= truths) & (truths <= highs))
    ideal_width = 2 * stats.norm.ppf(0.975) * np.std(values - truths)
    width_ratio = np.mean(highs - lows) / ideal_width
    print(f"\n{label}, {seed_count=}, {task_count=}: {coverage:.1%}, width {width_ratio:.2f}")
    degrees = task_count**0.5 * (seed_count - 1) or np.inf
    assert coverage >= 0.93
    assert width_ratio < 1.15 * stats.t.ppf(0.975, degrees) / stats.norm.ppf(0.975)


@pytest.mark.parametrize("seed_std", [0, 0.05])
@pytest.mark.parametrize("task_count", [1, 8])
@pytest.mark.parametrize("seed_count", [1, 2, 3, 5])
def test_the_interval_covers_the_true_score(seed_count, task_count, seed_std):
    rng, trials = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        deals = simulate_deals(rng, task_count)
        won, truth = simulate_entry(rng, deals, 0.6, seed_count, seed_std)
        value, interval = estimate_score(split_tasks(won, deals[1]))
        trials.append((value, *interval, truth))
    check_coverage(trials, seed_count, task_count, f"score, {seed_std=}")


@pytest.mark.parametrize("seed_count, task_count", [(1, 8), (2, 1), (3, 8)])
def test_the_interval_covers_the_true_difference(seed_count, task_count):
    rng, trials = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        deals = simulate_deals(rng, task_count)
        first, first_truth = simulate_entry(rng, deals, 0.6, seed_count, 0.03)
        second, second_truth = simulate_entry(rng, deals, 0.5, seed_count, 0.03)
        value, interval = estimate_score(*(split_tasks(won, deals[1]) for won in (first, second)))
        trials.append((value, *interval, first_truth - second_truth))
    check_coverage(trials, seed_count, task_count, "difference")


@pytest.mark.parametrize("seed_count", [2, 3])
def test_the_interval_covers_the_true_score_when_one_task_dominates_the_variance(seed_count):
    rng, hits = np.random.default_rng(0), []
    deal_count = 4000
    counted = np.ones((8, deal_count), bool)
    for _ in range(TRIAL_COUNT):
        skills = rng.normal(0.5, np.array([0.15] + [0.012] * 7)[:, None, None], (8, seed_count, 1))
        won = rng.random((8, seed_count, deal_count)) < skills
        low, high = estimate_score(split_tasks(won, counted)).interval
        hits.append(low <= 0.5 <= high)
    print(f"\none dominant task, {seed_count=}: {np.mean(hits):.1%}")
    assert np.mean(hits) >= 0.93


def test_a_band_covers_the_true_curve():
    rng, hits = np.random.default_rng(0), []
    for _ in range(TRIAL_COUNT):
        deals = simulate_deals(rng, 1)
        won, truth = simulate_entry(rng, deals, 0.6, 3, 0.02)
        runs = [Curve([1], [wins / deals[1].sum()], deals[1].sum()) for wins in won[0].sum(axis=1)]
        (low,), (high,) = estimate_curve([runs])[2]
        hits.append(low <= truth <= high)
    assert np.mean(hits) >= 0.93


@pytest.mark.parametrize("wins", [0, 1, 37, 100])
@pytest.mark.parametrize("seed_count, task_count", [(1, 1), (3, 1), (3, 8)])
def test_copies_of_one_result_have_its_wilson_interval(wins, seed_count, task_count):
    won = np.broadcast_to(np.arange(100) < wins, (task_count, seed_count, 100))
    estimate = estimate_score(split_tasks(won, np.ones((task_count, 100), bool)))
    assert estimate.interval == pytest.approx(compute_wilson_interval(wins, 100))


@pytest.mark.parametrize("degrees", [1, 1.05, 1.5, 2, 7.3, 32, 800])
def test_the_t_quantile_equals_scipy_s(degrees):
    assert compute_t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-3)
