"""The search and its pruning rules, against brute force and on concrete positions."""

import math
import random

import pytest

from plain_model import TooManyPositions, replay_game, search_table
from pyramid_env import Game
from pyramid_env.solver import solve, winning_moves
from pyramid_env.solver.bounds.buried_cards import get_blocked_first_group, get_buried_cards
from pyramid_env.solver.bounds.fewest_moves import get_unreachable_cards
from pyramid_env.solver.bounds.matching import can_match_all, find_hall_violator
from pyramid_env.solver.goals import Goal
from pyramid_env.solver.search.depth_first import LOST, MAX_FAILURE_BUCKETS, WON, can_win_order_free
from pyramid_env.solver.search.optimizer import LineOptimizer
from pyramid_env.solver.search.searcher import Searcher
from random_play import create_stacked_game, sample_rules

SEEDS = range(1_000_000, 1_001_000)
GOALS = ["win", "shortest", "most-cards"]


def make_small_position(seed, limit=1500):
    """A position under random rules that brute force can finish, and the brute-force result.

    Random play soon loses, so this mostly follows the solver's line, with occasional random moves.
    """
    rng, rules = random.Random(seed), sample_rules(seed)
    game, line = Game(seed, rules), []
    while True:
        if not line:
            line = solve(game, goal="most-cards").moves
        for _ in range(rng.randint(3, 12)):
            if game.over:
                break
            if not line or rng.random() < 0.05:
                line = [rng.choice(game.legal_moves())]
            game.play(line.pop(0))
        if game.over or rules.cards_to_clear - game.cleared <= 18:
            try:
                return game, search_table(replay_game(game), limit)
            except TooManyPositions:
                pass


def check_every_goal(game, best):
    for goal in GOALS:
        solution = solve(game, goal=goal)
        end = replay_game(game).after(solution.actions)
        assert solution.winnable == end.won == (best.shortest is not None)
        assert solution.cleared == end.cleared
        assert goal != "shortest" or len(solution.actions) == (best.shortest or 0)
        assert goal != "most-cards" or end.cleared == best.most_cleared


@pytest.mark.parametrize("part", range(4))
def test_every_goal_agrees_with_brute_force_from_mid_game_under_random_rules(part):
    outcomes = set()
    for seed in SEEDS[part:120:4]:
        game, best = make_small_position(seed)
        check_every_goal(game, best)
        outcomes.add(best.shortest is None)
    assert outcomes == {True, False}


def test_winning_moves_agree_with_brute_force_under_random_rules():
    for seed in SEEDS[200:240]:
        game, _ = make_small_position(seed, limit=500)
        tables = {} if game.over else replay_game(game).moves()
        wins = {
            action for action, table in tables.items() if search_table(table).shortest is not None
        }
        assert {move.action for move in winning_moves(game)} == wins


@pytest.mark.parametrize("rules", ["strict", "classic,passes=2,rows=5", "tut,rows=5"])
@pytest.mark.parametrize("goal", GOALS)
def test_a_full_table_costs_steps_and_changes_no_answer(rules, goal):
    large, tiny = Searcher(), Searcher(max_buckets=16)
    for seed in SEEDS[:12]:
        game = Game(seed, rules)
        optimizers = [LineOptimizer(s, game.board, game.position, math.inf) for s in (large, tiny)]
        (_, large_line), (_, tiny_line) = map(Goal(goal).find_best_line, optimizers)
        assert (
            replay_game(game).after(large_line).cleared
            == replay_game(game).after(tiny_line).cleared
        )
        assert goal != "shortest" or len(large_line) == len(tiny_line)
    assert tiny.search["failures"]["bucket_count"] == 16
    assert tiny.search["steps"] >= large.search["steps"]


def test_the_tables_of_a_searcher_are_capped_at_170_megabytes():
    record = Searcher(max_buckets=1 << 40).search
    assert record["failures"]["max_buckets"] == MAX_FAILURE_BUCKETS
    assert record.nbytes < 170 * 2**20


def test_a_reused_searcher_is_correct_for_another_deal_or_other_rules():
    used, rng = Searcher(), random.Random(0)
    for seed in SEEDS[:10]:
        cards = str(Game(seed).deal).split()
        for rules in ["classic", "classic,passes=1", "strict", "tut", "classic,draw=3"] * 2:
            if rng.random() < 0.5:
                cards[28:] = rng.sample(cards[28:], 24)
            game = Game(" ".join(cards), rules)
            fresh = Searcher().get_verdict(game.board, game.position)
            assert used.get_verdict(game.board, game.position) == fresh


def test_with_unlimited_passes_and_single_draws_the_order_free_game_is_exact():
    searcher, verdicts = Searcher(), set()
    for seed in SEEDS[:200]:
        game = Game(seed, "relaxed")
        verdict = searcher.get_verdict(game.board, game.position)
        assert can_win_order_free(searcher.search, game.board, game.position) == (verdict == WON)
        verdicts.add(verdict)
    assert verdicts == {WON, LOST}


def get_card_names(game, mask):
    return {str(card) for index, card in enumerate(game.deal.cards) if mask >> index & 1}


def make_game_after_draws(top, rules, draws):
    game = create_stacked_game(top, rules)
    for _ in range(draws):
        game.draw()
    return game


def test_a_card_under_all_its_partners_violates_halls_condition():
    game = create_stacked_game("6d 7c 7d 7h 7s 2c", "classic,rows=3")
    assert get_card_names(
        game, find_hall_violator(game.board, game.position, 6, game.board["goal"])
    ) == {"6d"}
    assert solve(game).winnable is False


def test_overlap_frees_a_card_from_its_direct_cover_only():
    direct = create_stacked_game("6d 7c 7d 7h 7s 2c", "classic,rows=3,overlap=true")
    distant = create_stacked_game("6d Kc Kd Kh 7c Ks 7d 7h 7s 2c", "classic,rows=4,overlap=true")
    assert can_match_all(direct.board, direct.position)
    assert not can_match_all(distant.board, distant.position)


def test_a_rank_that_pairs_with_itself_can_violate_halls_condition():
    game = create_stacked_game("5c 5d Ac 5h 2c 5s", "pair10,rows=3")
    assert get_card_names(
        game, find_hall_violator(game.board, game.position, 5, game.board["goal"])
    ) == {"5c"}


def test_a_waste_card_with_no_partner_buries_those_under_it_in_the_last_pass_only():
    top = "Ac 2c 3c Qc 5c Jc"
    last, earlier = (
        make_game_after_draws(top, "rows=2,passes=1", 3),
        make_game_after_draws(top, "rows=2,passes=2", 3),
    )
    assert get_card_names(last, get_buried_cards(last.board, last.position)) == {"Qc", "5c"}
    assert get_buried_cards(earlier.board, earlier.position) == 0


def test_a_waste_card_is_buried_if_its_partner_must_go_before_it_shows():
    game = make_game_after_draws("Ac 2c 3c Jc Qc", "rows=2,passes=1", 2)  # the queen needs the apex
    assert get_card_names(game, get_buried_cards(game.board, game.position)) == {"Jc"}


def test_recycling_never_brings_up_what_the_first_draw_covers():
    game = create_stacked_game("Ac 2c 3c Qc Jc 5c", "tut,rows=2")
    assert get_card_names(game, get_blocked_first_group(game.board, game.position)) == {
        "Qc",
        "Jc",
        "5c",
    }


def test_talon_pairs_that_cross_are_found_lost_without_a_search():
    game, searcher = Game(1_000_000, "clear-all,rows=4"), Searcher()
    assert can_win_order_free(searcher.search, game.board, game.position)
    assert searcher.get_verdict(game.board, game.position) == LOST
    assert searcher.search["steps"] <= 2


def test_the_move_slack_limits_the_reachable_stock_cards():
    game = create_stacked_game(
        "Ac 2c 3c Qc Jc Tc 5c", "rows=2"
    )  # three removals, and two moves of slack
    reachable = game.board["talon"] & ~get_unreachable_cards(
        game.board, game.position, 5, game.position
    )
    assert get_card_names(game, reachable) == {"Qc", "Jc"}
