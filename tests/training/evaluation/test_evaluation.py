import csv
import json
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pyramid_agents import make_agent, play_game
from pyramid_env import TRAINING_SEEDS, VALIDATION_SEEDS, PyramidError
from pyramid_env.solver import first_blunder, solve
from pyramid_training import evaluate
from pyramid_training.evaluation.blunders import CAUSES, KINDS
from pyramid_training.evaluation.paired import Comparison

SEEDS = VALIDATION_SEEDS[:200]


@pytest.fixture(scope="module")
def result():
    return evaluate(["random", "greedy", "tips"], seeds=SEEDS, jobs=1, blunders=True, bets=3)


def test_the_figures_are_those_of_games_played_and_solved_one_by_one(result):
    games = [play_game(make_agent("tips"), seed) for seed in SEEDS]
    wins, winnable = sum(game.won for game in games), sum(solve(s).winnable for s in SEEDS)
    actual = json.loads(json.dumps(result.as_dict()))
    assert (actual["rules"], actual["games"], actual["winnable"]) == ("classic", 200, winnable)
    tips = actual["agents"][2]
    assert (tips["name"], tips["wins"], tips["win_rate"]) == ("tips", wins, wins / 200)
    assert tips["share_of_bound"] == wins / winnable
    assert tips["interval"] == pytest.approx(
        stats.binomtest(wins, 200).proportion_ci(0.95, "wilson")
    )
    assert tips["mean_cleared"] == pytest.approx(np.mean([game.cleared for game in games]))
    assert tips["seconds_per_game"] > 0
    assert tips["masked_actions"] == tips["truncated"] == tips["impossible_wins"] == 0


@pytest.mark.parametrize("split", [(1, 0), (5, 5), (9, 1), (40, 61), (5100, 4900), (3000, 0)])
def test_the_paired_test_is_the_exact_binomial_one(split):
    expected = stats.binomtest(split[0], sum(split)).pvalue
    assert Comparison("a", "b", 20_000, *split).p_value == pytest.approx(expected)


def test_the_paired_interval_covers_the_true_difference_19_times_in_20():
    outcomes = np.random.default_rng(0).multinomial(400, [0.1, 0.04, 0.86], size=4000).tolist()
    intervals = [Comparison("a", "b", 400, *outcome[:2]).interval for outcome in outcomes]
    assert np.mean([low < 0.06 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.012)


def test_an_agent_given_twice_ties_with_itself():
    pair = evaluate(["greedy", "greedy"], seeds=SEEDS, jobs=1).compare("greedy", "greedy (2)")
    assert (pair.difference, pair.p_value) == (0, 1)


@pytest.mark.parametrize("jobs, batch_size", [(1, 7), (3, 16)])
def test_results_depend_on_neither_workers_nor_batches_nor_other_seeds(result, jobs, batch_size):
    names = [agent.name for agent in result]
    repeated = evaluate(
        names, seeds=SEEDS[100:], jobs=jobs, batch_size=batch_size, blunders=True, bets=0
    )
    for agent in result:
        assert np.array_equal(repeated[agent.name].cleared, agent.cleared[100:])
        actual, expected = repeated[agent.name].blunders.table, agent.blunders.table[100:]
        assert all(np.array_equal(actual[key], expected[key]) for key in ("move", "kind", "cause"))


def test_a_user_s_agent_with_state_plays_in_one_thread_the_same_way_for_any_jobs():
    class StatefulAgent:
        def __init__(self):
            self.rng, self.threads = np.random.default_rng(0), set()

        def __call__(self, observations, masks):
            self.threads.add(threading.current_thread())
            return (self.rng.random(masks.shape) * masks).argmax(axis=1)

    agents = {jobs: StatefulAgent() for jobs in (1, 4)}
    one, four = (evaluate(a, seeds=SEEDS, jobs=j, batch_size=20) for j, a in agents.items())
    assert np.array_equal(one["StatefulAgent"].cleared, four["StatefulAgent"].cleared)
    assert agents[4].threads == {threading.current_thread()}


def test_masked_actions_and_truncated_games_are_reported():
    result = evaluate(
        {"stuck": lambda _, masks: masks.argmin(axis=1)}, seeds=SEEDS[:3], blunders=True
    )
    stuck = result.as_dict()["agents"][0]
    assert (stuck["masked_actions"], stuck["truncated"], stuck["wins"]) == (3000, 3, 0)
    assert "masked actions" in str(result) and "truncated" in str(result)
    assert len(result["stuck"].blunders.losing_moves) == 0
    assert result["stuck"].blunders.by_cause["chose masked actions"] == result.winnable > 0


def test_a_win_on_a_lost_deal_is_reported_as_a_bug(result):
    tips = replace(result["tips"], verdicts=np.zeros(200, np.int8))
    broken = replace(result, verdicts=tips.verdicts, agents=[tips])
    assert broken.as_dict()["agents"][0]["impossible_wins"] == tips.wins
    assert "This is a bug" in str(broken)


def test_unknown_verdicts_count_as_winnable_and_are_reported():
    rules = "classic,passes=2"
    exact = evaluate("greedy", rules, SEEDS, jobs=1)
    time_limited = evaluate("greedy", rules, SEEDS, jobs=1, time_limit=1e-9)
    assert time_limited.unknown > 0 and time_limited.winnable > exact.winnable
    assert "unknown" in str(time_limited) and "unknown" not in str(exact)


def test_with_nothing_winnable_there_is_no_share_of_the_bound():
    result = evaluate("greedy", "classic,clear_all=true,rows=2", SEEDS[:5])
    assert result.as_dict()["agents"][0]["share_of_bound"] is None
    assert "0 of 5 deals" in str(result)


@pytest.mark.parametrize("rules, auto_play", [("classic", True), ("relaxed", False), ("tut", True)])
def test_blunders_are_those_that_the_judge_finds_game_by_game(rules, auto_play):
    result = evaluate("random", rules, SEEDS[:60], 1, auto_play=auto_play, blunders=True, bets=0)
    for seed, row in zip(SEEDS, result["random"].blunders.table, strict=False):
        game = play_game(make_agent("random", rules), seed, rules, auto_play=auto_play)
        blunder = first_blunder(game)
        assert row["move"] == (blunder.index if blunder else -1)
        if blunder:
            recycles = sum(move.kind == "recycle" for move in game.moves[: blunder.index])
            assert row["pass"] == 1 + recycles
            in_pyramid = sum(card in game.deal.cards[:28] for card in blunder.move.cards)
            pair = KINDS[2 - in_pyramid] if blunder.move.kind == "pair" else None
            assert KINDS[row["kind"]] == (pair or blunder.move.kind.replace("recycle", "draw"))


def test_tips_never_blunders_by_leaving_a_card_no_partner_and_greedy_often_does(result):
    cause = CAUSES.index("left a card no partner")
    assert (result["tips"].blunders.losing_moves["cause"] == cause).sum() == 0
    assert (result["greedy"].blunders.losing_moves["cause"] == cause).mean() > 0.5


def test_the_csv_has_a_row_for_each_agent_and_deal(result, tmp_path):
    result.save_csv(tmp_path / "deals.csv")
    rows = list(csv.DictReader((tmp_path / "deals.csv").read_text().splitlines()))
    tips = [row for row in rows if row["agent"] == "tips"]
    assert len(rows) == 600 and [int(row["seed"]) for row in tips] == list(SEEDS)
    assert sum(int(row["won"]) for row in tips) == result["tips"].wins
    for row in rows:
        assert bool(row["blunder_kind"]) == (row["winnable"] == "1" and row["won"] == "0")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", '=a","b'])
def test_a_name_is_never_a_formula_in_the_csv(name, tmp_path):
    evaluate({name: "greedy"}, seeds=SEEDS[:1]).save_csv(tmp_path / "deals.csv")
    _, row = csv.reader((tmp_path / "deals.csv").read_text().splitlines())
    assert row[0] == "'" + name


def test_a_name_stays_text_in_a_terminal_and_a_notebook():
    result = evaluate({"[red]<b>x\x1b": "greedy"}, seeds=SEEDS[:1])
    assert "[red]<b>x?" in str(result)
    assert "[red]&lt;b&gt;x?" in result._repr_html_()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ({"agents": []}, "no agent"),
        ({"agents": 7}, "not an agent"),
        ({"seeds": 100}, "range"),
        ({"seeds": []}, "one or more"),
        ({"seeds": [-1]}, "seed"),
        ({"seeds": [5, 5]}, "twice"),
        ({"seeds": range(2**63)}, "at most 100,000,000"),
        ({"view": "all"}, "unknown view"),
        ({"blunders": True, "bets": -1}, "bets"),
        ({"jobs": 0}, "jobs"),
        ({"batch_size": 0}, "batch_size"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(arguments, cause):
    with pytest.raises(PyramidError, match=cause):
        evaluate(**{"agents": "greedy", "seeds": SEEDS} | arguments)


def test_every_winnable_game_is_won_or_accounted_for(result):
    drawing = {"drawing": lambda _, masks: np.full(len(masks), 45)}
    stalled = evaluate(drawing, "relaxed", SEEDS[:10], blunders=True)
    time_limited = evaluate(
        "greedy", "classic,passes=2", SEEDS, 1, time_limit=1e-9, blunders=True, bets=0
    )
    for each in (result, stalled, time_limited):
        for agent in each:
            by_cause, by_fault = agent.blunders.by_cause, agent.blunders.by_fault
            assert sum(by_cause.values()) == sum(by_fault.values()) == each.winnable - agent.wins
    assert stalled["drawing"].blunders.by_cause["drew on to the step limit"] == stalled.winnable > 0
    assert time_limited["greedy"].blunders.by_cause[CAUSES[-1]] >= time_limited.unknown > 0


def test_each_agent_plays_in_its_own_setting_and_every_output_names_it(tmp_path):
    class Counter:
        view, auto_play, views = "table", True, ("table",)

        def begin(self, count):
            self.steps = np.zeros(count, int)

        def __call__(self, observations, masks, games):
            assert not observations["unseen"].any()
            self.steps[games] += 1
            return np.where(self.steps[games] < 4, 45, masks.argmax(axis=1))

    one, many = (evaluate([Counter, "greedy"], seeds=SEEDS[:9], batch_size=n) for n in (1, 4))
    assert np.array_equal(one["Counter"].cleared, many["Counter"].cleared)
    settings = [(agent["view"], agent["auto_play"]) for agent in many.as_dict()["agents"]]
    assert settings == [("table", True), ("memory", False)]
    many.save_csv(tmp_path / "deals.csv")
    assert '"table",1' in (tmp_path / "deals.csv").read_text()
    assert "table*" in str(many) and "table*" in many._repr_html_()
    with pytest.raises(PyramidError, match="mine can't play in the open view"):
        evaluate({"mine": Counter}, view="open")


def test_deals_that_an_agent_may_have_trained_on_are_pointed_out(result):
    assert "2 of these deals are training seeds" in str(
        evaluate("greedy", seeds=[7, *TRAINING_SEEDS[:2]])
    )
    assert result.notes == []


def test_the_default_deals_are_solved_once_for_each_rule_set(monkeypatch):
    rules, counts = "relaxed,rows=3", []
    first = evaluate("greedy", rules)
    expected = first.winnable
    first.verdicts[:] = 0  # a result does not share the cache's array
    monkeypatch.delattr("pyramid_env.solver.verdicts")
    assert evaluate("greedy", rules, progress=counts.append).winnable == expected > 0
    assert sum(counts) == 2 * 10_000
    for options in {"rules": "relaxed,rows=2"}, {"time_limit": 1}, {"seeds": range(1, 10_001)}:
        with pytest.raises(AttributeError, match="verdicts"):
            evaluate("greedy", **{"rules": rules} | options)
