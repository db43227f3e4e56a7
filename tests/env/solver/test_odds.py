from collections import Counter

import pytest

from pyramid_env import PyramidError, Rules
from pyramid_env.solver import Odds, explain, odds
from pyramid_env.support.stats import compute_wilson_interval

SEEDS = range(1_000_000, 1_000_100)


@pytest.mark.parametrize("rules", ["classic", "strict", "tut", "pair10", "clear_all=true"])
def test_odds_count_what_explain_says_of_each_deal(rules):
    causes = Counter(explanation.cause for seed in SEEDS if (explanation := explain(seed, rules)))
    assert odds(rules, SEEDS, jobs=1) == Odds(
        Rules.parse(rules), 100, 100 - causes.total(), 0, causes
    )


def test_odds_do_not_depend_on_the_workers():
    progress_counts = []
    assert odds(seeds=SEEDS, jobs=3, progress=progress_counts.append) == odds(
        seeds=list(SEEDS), jobs=1
    )
    assert sum(progress_counts) == len(SEEDS)


@pytest.mark.parametrize(
    ("rules", "share"), [("relaxed", 0.6687), ("relaxed,overlap=true", 0.8315)]
)
def test_odds_agree_with_the_published_figures(rules, share):
    assert odds(rules, range(1_000_000, 1_005_000), jobs=1).share == pytest.approx(share, abs=0.02)


def test_unknown_deals_count_as_winnable_and_widen_the_interval():
    result = Odds(Rules(), games=100, winnable=70, unknown=10, causes={"locked": 30})
    assert result.interval == (
        compute_wilson_interval(60, 100)[0],
        compute_wilson_interval(70, 100)[1],
    )
    assert "at most 70.00%" in str(result)
    assert "counts 10 as winnable" in str(result)


def test_a_time_limit_never_lowers_the_bound():
    timed_out, exact = (odds("passes=2,draw=2", SEEDS, limit, jobs=1) for limit in (1e-9, None))
    assert timed_out.winnable - timed_out.unknown <= exact.winnable <= timed_out.winnable
    assert timed_out.winnable + sum(timed_out.causes.values()) == len(SEEDS)


@pytest.mark.parametrize("seeds", [1000, "0:10", [], [-1], [1.5], [2**63]])
def test_bad_seeds_are_refused(seeds):
    with pytest.raises(PyramidError, match="seed"):
        odds(seeds=seeds)
