"""The challenges and the fallbacks of long searches, against brute force."""

import random
from dataclasses import replace

import pytest

from plain_model import TooManyPositions, iterate_levels, replay_game
from pyramid_env import Game, PyramidError
from pyramid_env.cards import RANKS
from pyramid_env.solver import solve, solve_many
from pyramid_env.solver.search import searcher
from random_play import create_stacked_game, sample_rules

SEEDS = range(1_000_000, 1_001_000)


def make_endgame(seed, rules, limit=600):
    """A late position of a game that uses up the talon, and its successor tables by depth."""
    rng, game = random.Random(seed), Game(seed, rules)
    while True:
        moves = game.legal_moves()
        in_talon = set(game.waste + game.stock)
        is_late = len(in_talon) <= 14 or game.recycles_left == 0
        if not moves or (is_late and len(game.moves) % 8 == 0):
            try:
                return game, list(iterate_levels(replay_game(game), limit))
            except TooManyPositions:
                pass
        game.play(max(moves, key=lambda m: len(in_talon & set(m.cards)) + 1.5 * rng.random()))


def check_challenge(game, tables, rank, rng):
    def compute_metric(table):
        return table.removed(rank) if rank else table.score

    goal = f"rank={RANKS[rank - 1]}" if rank else "score"
    best_by_moves = [max(map(compute_metric, level)) for level in tables]
    maximum = max(best_by_moves)
    for enough in None, rng.randint(best_by_moves[0], maximum + 1):
        expected = maximum if enough is None else min(maximum, enough)
        solution = solve(game, goal=goal, enough=enough)
        assert compute_metric(replay_game(game).after(solution.actions)) >= expected
        assert len(solution.moves) == [value >= expected for value in best_by_moves].index(True)


def check_goals(seed, rules, limit=600):
    rng, (game, tables) = random.Random(seed), make_endgame(seed, rules, limit)
    for rank in 0, rules.target, *rng.sample(range(1, rules.target), 3):
        check_challenge(game, tables, rank, rng)
    maximum = max(table.cleared for level in tables for table in level)
    assert replay_game(game).after(solve(game, goal="most-cards").actions).cleared == maximum


def test_challenges_agree_with_brute_force_under_random_rules():
    for seed in SEEDS[:25]:
        check_goals(seed, sample_rules(seed))


def test_restarts_case_splits_and_the_talon_prefix_bound_change_no_answer(monkeypatch):
    monkeypatch.setattr(searcher, "STEPS_PER_SLICE", 1)
    for seed in SEEDS[40:56]:
        grouped = {"stock_playable": True, "draw": 2 + seed % 2, "passes": seed % 3 * 4 or None}
        check_goals(seed, replace(sample_rules(seed), **grouped))


@pytest.mark.parametrize(
    ("seed", "rows", "cleared"),
    [(9, 5, 46), (1_000_001, 5, 44), (1_000_008, 6, 38)],
    ids=["a bad early choice", "a lost talon prefix", "a locked pyramid"],
)
def test_the_slowest_rules_take_few_steps(seed, rows, cleared):
    search = searcher.get_thread_searcher().search
    before = int(search["steps"])
    assert solve(seed, f"clear-all,passes=9,draw=3,rows={rows}", "most-cards").cleared == cleared
    assert search["steps"] - before < 500_000


def test_a_line_is_the_same_whatever_was_solved_before():
    lines = {solve(9, "clear-all,passes=9,draw=3,rows=5", "most-cards").actions for _ in range(2)}
    assert len(lines) == 1


def test_the_apex_is_removed_last_while_the_stock_has_counted_cards():
    game = create_stacked_game("Kc Kd Kh Ac Ks", "rows=2,passes=1")
    kings = solve(game, goal="rank=K")
    assert (kings.removed, len(kings.moves), str(kings.moves[-1])) == (4, 6, "Kc")
    assert (
        kings.headline
        == "Winnable. At most 4 of the four Ks can be removed, in 6 moves, and no fewer."
    )
    assert solve(game, goal="score").score == 4 * 5 + 250 + 500


def test_enough_stops_early_and_too_much_gives_the_best_line():
    game = create_stacked_game("Kc Kd Kh Ac Ks", "rows=2,passes=1")
    partial, optimal = (solve(game, goal="score", enough=n) for n in (6, 1000))
    assert (partial.score, partial.cleared, len(partial.moves)) == (260, 2, 2)
    assert partial.headline == "Winnable. 6 points can be scored in 2 moves, and no fewer."
    assert optimal.score == 770
    assert "1,000 is out of reach: at most 770 points" in optimal.headline
    assert [solution.score for solution in solve_many([game, game], goal="score", enough=6)] == [
        260,
        260,
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"goal": "rank=Z"}, "needs a rank"),
        ({"goal": "rank=As"}, "needs a rank"),
        ({"goal": "rank=J", "rules": "pair10"}, "top rank is 10"),
        ({"goal": "score", "enough": -1}, "enough"),
        ({"goal": "score", "enough": 2.5}, "enough"),
        ({"goal": "shortest", "enough": 3}, "not shortest"),
    ],
)
def test_a_bad_challenge_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(PyramidError, match=cause):
        solve(0, **arguments)
