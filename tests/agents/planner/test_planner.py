import json
from pathlib import Path

import numpy as np
import pytest

from pyramid_agents import Planner, chances, make_agent, next_move, play_games
from pyramid_env import VALIDATION_SEEDS, Game, PyramidError
from pyramid_env.solver import Judge, winnable
from random_play import play_random_game, sample_rules

SEEDS = VALIDATION_SEEDS[:100]


def test_the_planner_wins_nearly_every_winnable_classic_deal():
    won = play_games(Planner(effort=32), SEEDS).won
    assert won.sum() >= 0.9 * winnable(SEEDS, jobs=1).sum()


@pytest.mark.parametrize("rules", ["relaxed", "clear-all", "pair10", "tut"])
def test_with_unlimited_passes_the_planner_wins_every_winnable_deal(rules):
    played = play_games(Planner(rules), SEEDS, rules)
    assert np.array_equal(played.won, winnable(SEEDS, rules, jobs=1))
    assert not played.truncated.any()


@pytest.mark.parametrize("rules", ["relaxed", "classic,passes=2", "tut", "clear-all"])
@pytest.mark.parametrize("auto_play", [False, True])
def test_in_the_open_view_the_planner_wins_every_winnable_deal(rules, auto_play):
    played = play_games(Planner(rules), SEEDS[:40], rules, "open", auto_play)
    assert np.array_equal(played.won, winnable(SEEDS[:40], rules, jobs=1))


def test_with_few_cards_unseen_the_planner_makes_a_best_move():
    for line in (Path(__file__).parents[2] / "data" / "chances.jsonl").read_text().splitlines():
        answer = json.loads(line)
        game = Game.parse(answer["position"], answer["rules"])
        move = next_move(Planner(game.rules, effort=1), game)
        assert chances(game)[move] == pytest.approx(max(answer["chances"].values()))


def test_with_one_pass_the_planner_beats_tips():
    rules = "classic,passes=1,rows=5"
    planner, tips = (
        play_games(make_agent(name, rules, effort=32), SEEDS, rules).won.sum()
        for name in ("planner", "tips")
    )
    assert planner > tips


def test_the_planner_ends_every_game_with_legal_moves_under_any_rules():
    for rules in map(sample_rules, range(30)):
        played = play_games(Planner(rules, effort=2), SEEDS[:2], rules)
        assert not played.masked.any() and not played.truncated.any(), rules


def test_once_every_card_is_seen_the_planner_never_loses_a_winnable_game():
    checked = 0
    for seed in range(60):
        for game in play_random_game(seed):
            if not game.over and not game.observation()["unseen"].any():
                if winning := Judge(game.deal, game.rules).winning_moves(game):
                    assert next_move(Planner(game.rules), game) in winning
                    checked += 1
                else:
                    break
    assert checked > 100


def test_the_planner_s_seed_decides_its_play():
    first, again, other = (play_games(Planner(seed=s, effort=4), SEEDS[:20]) for s in (1, 1, 2))
    assert np.array_equal(first.actions, again.actions)
    assert not np.array_equal(first.actions, other.actions)


@pytest.mark.parametrize("effort", [0, -1, 1.5, "many", 10**9])
def test_an_effort_out_of_range_is_refused(effort):
    with pytest.raises(PyramidError, match="effort must be an integer from 1"):
        Planner(effort=effort)
