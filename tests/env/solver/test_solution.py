import os
import pickle
import subprocess
import sys
import time

import pytest

from pyramid_env import Deal, Game, PyramidError, Rules
from pyramid_env.solver import solve
from random_play import create_stacked_game

WINNABLE, LOST = "Kc 2c 3c Ac 4c Jc Tc", "6d 7c 7d 7h 7s 2c"


def test_a_line_prints_with_its_draws_folded():
    assert str(solve(create_stacked_game(WINNABLE, "rows=2"), goal="shortest")).splitlines() == [
        "Winnable in 7 moves, and no fewer.",
        "  1. draw 3 times",
        "  2. 2♣ + J♣",
        "  3. draw",
        "  4. 3♣ + 10♣",
        "  5. K♣",
    ]


def test_a_lost_deal_has_a_line_only_when_most_cards_are_asked_for():
    game = create_stacked_game(LOST, "rows=3")
    assert (solve(game).moves, str(solve(game))) == ([], "Not winnable.")
    assert str(solve(game, goal="most-cards")).startswith("Not winnable. At most 4 of 6 cards")


def test_a_seed_a_deal_its_text_and_a_game_get_one_answer():
    deal = Deal.from_seed(1_000_001)
    inputs = [1_000_001, deal, str(deal), Game(deal, "tut")]
    assert len({solve(value, "tut").actions for value in inputs}) == 1


def test_a_game_is_solved_from_where_it_stands_and_is_left_alone():
    game = create_stacked_game(WINNABLE, "rows=2")
    game.draw()
    solution = solve(game, goal="shortest")
    game.draw()
    assert (len(solution.moves), len(solution.start.moves), len(game.moves)) == (6, 1, 2)
    assert (solution.deal, solution.rules) == (game.deal, Rules(rows=2))


@pytest.mark.parametrize("goal", ["win", "shortest", "most-cards"])
def test_a_won_game_needs_no_more_moves(goal):
    game = create_stacked_game(WINNABLE, "rows=2")
    for move in solve(game).moves:
        game.play(move)
    solution = solve(game, goal=goal)
    assert (solution.winnable, solution.moves, solution.cleared) == (True, [], 3)


def test_a_solution_survives_pickling():
    solution = solve(create_stacked_game(WINNABLE, "rows=2"))
    assert pickle.loads(pickle.dumps(solution)).moves == solution.moves


@pytest.mark.parametrize("goal", ["win", "shortest", "most-cards"])
def test_a_time_limit_gives_unknown_and_spoils_no_later_answer(goal, hard_deal):
    solve(0, goal=goal)  # compiled
    start = time.monotonic()
    stopped = solve(*hard_deal, goal, time_limit=0.005)
    assert time.monotonic() - start < 1
    assert (stopped.winnable, stopped.moves) == (None, [])
    assert str(stopped).startswith("Unknown")
    assert solve(create_stacked_game(WINNABLE, "rows=2"), goal=goal).winnable


def test_loading_the_compiled_code_is_not_charged_to_the_time_limit():
    script = "import pyramid_env.solver as s; print(s.solve(1_000_001, time_limit=0.05).winnable)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"goal": "fastest"}, "win, shortest, most-cards"),
        ({"time_limit": 0}, "above 0"),
        ({"time_limit": float("nan")}, "above 0"),
        ({"time_limit": "1"}, "seconds"),
        ({"deal_or_game": None}, "a seed"),
        ({"deal_or_game": -1}, "seed"),
        ({"deal_or_game": Game(0, "tut"), "rules": "classic"}, "differs from the game's tut"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(PyramidError, match=cause):
        solve(**{"deal_or_game": 0} | arguments)


def test_a_small_solve_gives_the_same_lines_as_plain_python():
    script = f"""
from pyramid_env import Game
from pyramid_env.solver import explain, solve, winning_moves
game = Game({str(create_stacked_game(WINNABLE, "rows=2").deal)!r}, "rows=2,passes=1")
print([solve(game, goal=goal).actions for goal in ("win", "shortest", "rank=2")])
print(solve(game, goal="score", enough=260).actions, winning_moves(game))
print(explain({str(create_stacked_game(LOST, "rows=3").deal)!r}, "rows=3"))
"""
    compiled, interpreted = (
        subprocess.check_output(
            [sys.executable, "-W", "error", "-c", script],
            env=os.environ | {"NUMBA_DISABLE_JIT": disabled, "PYTHONUTF8": "1"},
        )
        for disabled in "01"
    )
    assert compiled == interpreted
