import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest

from pyramid_env import VALIDATION_SEEDS
from pyramid_env.support.stats import compute_wilson_interval
from pyramid_training import Run, Settings, charts, evaluate
from pyramid_training.evaluation.agent_result import RunRecord
from pyramid_training.learning.runs import BEST_WEIGHTS

CURVE = tuple(
    {"steps": steps, "seconds": 1.0, "win_rate": share / 2, "share_of_bound": share}
    for steps, share in [(1000, 0.5), (2000, 0.75)]
)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Two runs of one setting, the first of them again, and one of another setting."""
    folders = []
    data_directory = Path(__file__).parents[2] / "data"
    for seed, steps in enumerate([2000, 2000, 9000]):
        folders.append(tmp_path_factory.mktemp("run"))
        Run(folders[-1], Settings(steps=steps, seed=seed), steps, points=CURVE).save()
        shutil.copy(data_directory / f"run-format-{1 + seed % 2}" / BEST_WEIGHTS, folders[-1])
    return evaluate([*folders, folders[0], "greedy"], seeds=VALIDATION_SEEDS[:40], jobs=1)


def test_runs_that_differ_only_in_the_seed_are_summarised_with_their_spread(result):
    (group,) = result.as_dict()["run_groups"]
    shares = [agent.share_of_bound for agent in result.agents[:2]]
    assert shares[0] != shares[1]
    assert group["names"] == [agent.name for agent in result.agents[:2]]
    low, high = group["share_of_bound"].pop("interval")
    assert low < min(shares) - 0.3 and high == 1  # t is 12.7 with two runs
    assert group["share_of_bound"] == {
        "mean": statistics.mean(shares),
        "std": statistics.stdev(shares),
        "low": min(shares),
        "high": max(shares),
    }
    assert f"{statistics.mean(shares):.1%} ±" in str(result)


def test_the_report_draws_the_runs_learning_curves(result, tmp_path):
    curve = charts.learning_curve_chart(result.agents[0].name).axes[0].lines[0]
    assert curve.get_xydata().tolist() == [[1000, 0.5], [2000, 0.75]]
    result.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Learning curves" in page and "several seeds" in page


@pytest.mark.parametrize("against, x", [("steps", [1000, 2000]), ("seconds", [10, 20])])
def test_seeds_of_one_recipe_are_one_curve_in_a_band(against, x):
    def make_run(seed, *shares):
        points = [
            {"steps": 1000 * n, "seconds": 10 * n, "win_rate": share / 2, "share_of_bound": share}
            for n, share in enumerate(shares, 1)
        ]
        return RunRecord(f"run{seed}", {"seed": seed, "validation_games": 200}, 0, 0, points)

    (axes,) = charts.learning_curve_chart(
        [make_run(0, 0.25, 0.5), make_run(1, 0.25, 0.5, 1)], against
    ).axes
    assert axes.lines[0].get_xydata().tolist() == [[x[0], 0.25], [x[1], 0.5]]
    (band,) = axes.collections
    # Equal runs still vary with the 100 winnable validation deals.
    expected = [*compute_wilson_interval(25, 100), *compute_wilson_interval(50, 100)]
    assert np.unique(band.get_paths()[0].vertices[:, 1]) == pytest.approx(expected)


def test_a_run_judged_on_the_deals_that_chose_its_checkpoint_is_pointed_out(result):
    assert "checkpoint chosen on 40 of these deals" in result.notes[0]
