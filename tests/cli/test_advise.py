import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyramid_agents import chances
from pyramid_cli.main import main
from pyramid_env import VALIDATION_SEEDS, Game
from pyramid_env.solver import solve

DATA = Path(__file__).parents[1] / "data"
LATE_POSITION = json.loads((DATA / "chances.jsonl").read_text().splitlines()[1])["position"]
ONE_PASS = "--rules", "classic,passes=1"


def run_advise(*args, stdin=None):
    return CliRunner().invoke(main, ["advise", *map(str, args)], stdin, catch_exceptions=False)


def format_opening(seed):
    return "\n".join(Game(seed).as_text().splitlines()[:7])


def test_advice_as_json_has_each_move_s_chance_best_first():
    assert json.loads(run_advise("-", *ONE_PASS, "--json", stdin=LATE_POSITION).stdout) == {
        "exact": True,
        "moves": [
            {"move": "4s 9s", "chance": pytest.approx(11 / 60)},
            {"move": "draw", "chance": pytest.approx(0.1)},
        ],
    }


def test_advice_as_text_says_that_it_is_exact(tmp_path):
    (file := tmp_path / "game.txt").write_text(LATE_POSITION)
    assert (
        "4♠ + 9♠    18.3%\ndraw       10.0%\n\nThese are exact"
        in run_advise(file, *ONE_PASS).stdout
    )


def test_an_opening_gets_estimates_with_intervals_that_lean_high():
    answer = json.loads(run_advise(format_opening(1_000_001), "--json", "--effort", 50).stdout)
    assert (answer["exact"], answer["lean"]) == (False, "high")
    assert all(m["interval"][0] <= m["chance"] <= m["interval"][1] for m in answer["moves"])
    assert answer == json.loads(run_advise(1_000_001, "--json", "--effort", 50).stdout)


def test_an_opening_under_a_playable_stock_names_no_card_that_was_not_given():
    text = run_advise(format_opening(1_000_001), "--rules", "microsoft", "--effort", 50).stdout
    assert "top card wasn't given" in text
    assert not any(card.name in text for card in Game(1_000_001).stock)


@pytest.mark.parametrize("rules", ["classic", "microsoft", "tut"])
def test_following_the_advice_with_real_cards_wins_a_winnable_game(rules):
    seed = next(seed for seed in VALIDATION_SEEDS if solve(seed, rules).winnable)
    game, typed = Game(seed, rules), []
    hidden = set(game.stock)
    while not game.over:
        face_down = set(game.stock[len(game.stock) - game.hidden.bit_count() :])
        if turned := [card for card in game.deal.cards if card in hidden - face_down]:
            typed.append(" ".join(map(str, turned)))
        hidden = face_down
        typed.append("")
        game.play(chances(game, effort=30).best)
    result = run_advise(
        format_opening(seed),
        "--rules",
        rules,
        "--follow",
        "--effort",
        30,
        stdin="\n".join([*typed, ""]),
    )
    assert game.won and result.stdout.endswith("You have won.\n")


def test_following_asks_again_after_a_slip_and_takes_moves_back():
    typed = "2s 4s\ndraw\nKd\nAh Jd\n5\nundo\n4 9\n"
    result = run_advise(LATE_POSITION, *ONE_PASS, "--follow", "--json", stdin=typed)
    start, drawn, again, paired = map(json.loads, result.stdout.splitlines())
    assert start == again != drawn and [move["move"] for move in paired["moves"]][-1] == "draw"
    for cause in "add up to 6", "not among the unseen cards", "only 1 came up":
        assert cause in result.stderr
    assert result.exit_code == 0


def test_following_keeps_the_stock_cards_that_were_typed():
    file = DATA / "faults" / "partly_known_stock.txt"
    result = run_advise(file, *ONE_PASS, "--follow", "--json", stdin="\n\n3s" + "\n" * 20)
    *answers, last = map(json.loads, result.stdout.splitlines())
    assert {answer["moves"][0]["chance"] for answer in answers} == {1}
    assert len(answers) > 4 and last["moves"] == []


def test_a_position_that_cannot_be_is_refused():
    result = run_advise(LATE_POSITION.replace("7c 3c", "7c 7c"))
    assert result.exit_code == 2 and "7c twice" in result.stderr
