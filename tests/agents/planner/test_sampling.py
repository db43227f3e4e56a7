import json
from pathlib import Path

import pytest

from pyramid_agents.planner.plans import add_plan, compute_slack, create_plan_pool
from pyramid_agents.planner.sampling import sample_turns, select_best_turn
from pyramid_agents.planner.workspace import InformationSet
from pyramid_env import Game
from pyramid_env.solver import solve
from pyramid_env.solver.search.depth_first import WON
from pyramid_env.solver.search.searcher import get_thread_searcher
from random_play import create_stacked_game, sample_rules

REFERENCE = (Path(__file__).parents[2] / "data" / "chances.jsonl").read_text().splitlines()


def make_information_set(game):
    return InformationSet(game.board, game.position, game.hidden)


def test_the_race_finds_a_move_that_is_clearly_best():
    clear = 0
    for answer in map(json.loads, REFERENCE):
        best, second, *_ = sorted(answer["chances"].values(), reverse=True)
        if best > second + 0.2:
            game = Game.parse(answer["position"], answer["rules"])
            turns = (info := make_information_set(game)).get_turns()
            move = game.play(turns[select_best_turn(info, list(turns), 1, 1024)])
            by_cards = {frozenset(text.split()): c for text, c in answer["chances"].items()}
            assert by_cards[frozenset(str(move).split())] == best
            clear += 1
    assert clear >= 8


def test_a_turn_that_is_far_behind_is_eliminated_early():
    answer = json.loads(REFERENCE[6])
    info = make_information_set(Game.parse(answer["position"], answer["rules"]))
    ends = list(info.get_turns())
    full, raced = (
        sample_turns(info, ends, 1, 500, 10**7, 2000, step_cost) for step_cost in (0, 1e-7)
    )
    assert full["active"].all() and (full["samples"] == 500).all()
    assert raced["active"].sum() == 1 and raced["samples"].max() < 100
    assert raced["active"].argmax() == full["wins"].argmax()


def test_sampling_stops_at_its_step_limit():
    info = make_information_set(Game(1_000_001, "classic,passes=2"))
    stats = sample_turns(info, list(info.get_turns()), 1, 10**6, 50_000, 500)
    assert 50_000 <= info.steps < 70_000 and stats["samples"].max() < 10**4


def test_a_plan_tells_how_many_passes_are_left():
    game, searcher, pool = (
        create_stacked_game("5c 2c 4c 8c Jc 3c 9c", "rows=2"),
        get_thread_searcher(),
        create_plan_pool(),
    )
    assert searcher.get_verdict(game.board, game.position) == WON
    # The first 8 is buried under the 3 by the time that the apex is free, so it takes the next.
    eight = game.deal.cards.index(next(card for card in game.stock[4:] if card.rank == 8))
    assert add_plan(searcher.search, game.position, pool) == pytest.approx(3 - (eight - 2) / 49)


def test_a_plan_wins_only_orders_that_can_be_won():
    searcher, won, failed = get_thread_searcher(), 0, 0
    for seed in range(120):
        game, pool = Game(seed, sample_rules(seed)), create_plan_pool()
        if game.rules.rows > 4 and searcher.get_verdict(game.board, game.position) == WON:
            for order in range(10 * (add_plan(searcher.search, game.position, pool) > 0)):
                variant = game.resampled(order)
                if compute_slack(variant.board, variant.position, pool[0], 0.0) > 0:
                    assert solve(variant).winnable
                    won += 1
                else:
                    failed += 1
    assert won > 30 and failed > 10
