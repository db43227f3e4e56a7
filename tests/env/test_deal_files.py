import io
from pathlib import Path

import pytest

from pyramid_env import Deal, Game, PyramidError
from pyramid_env.deal_files import read_deals, read_game, read_games
from pyramid_env.solver import solve

FAULTS = Path(__file__).parents[1] / "data" / "faults"


def create_deals(*seeds):
    return [Deal.from_seed(seed) for seed in seeds]


def parse_deals(text):
    return list(read_deals(io.StringIO(text)))


@pytest.mark.parametrize(
    ("name", "seeds"),
    [
        ("deck_before_board.txt", [8]),
        ("one_deal_suit_first.txt", [3, 4, 7]),
        ("seed_between_deals.txt", [3, 1234, 7]),
        ("own_output.jsonl", [3, 4, 7]),
        ("named_rows.csv", [3, 4, 7]),
        ("list_of_seeds.txt", [3, 4, 7]),
        ("hash_label.txt", [1_000_006, 1_000_007, 1_000_008]),
        ("seeds_with_notes.csv", [1_000_006, 1_000_007, 1_000_008]),
    ],
)
def test_files_as_people_save_them_give_their_deals(name, seeds):
    assert list(read_deals(FAULTS / name)) == create_deals(*seeds)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("base_row_first.json", "line 1: the pyramid is upside down"),
        ("diagonals_nested.txt", r"lines 1 to 2: .*rows of \[7, 6, 5, 4, 3, 2, 1\]"),
        ("passes_left.txt", "line 10: 'left' .* 'Pass: 1 left'"),
        ("rules_line.txt", "line 1: 'Rules: microsoft' differs from the rules in use, classic"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_line(name, message):
    with pytest.raises(PyramidError, match=message):
        list(read_games(FAULTS / name))


@pytest.mark.parametrize(
    ("name", "rules", "expected"),
    [
        ("pass_in_words.txt", "classic", False),
        ("waste_newest_first.txt", "classic", True),
        ("rules_line.txt", "microsoft", True),
    ],
)
def test_a_remark_that_changes_the_verdict_is_used(name, rules, expected):
    assert [solve(game).winnable for game in read_games(FAULTS / name, rules)] == [expected]


def test_a_waste_line_makes_a_position():
    (game,) = read_games(FAULTS / "waste_line.txt", "classic,passes=1")
    drawn = Game(31, "classic,passes=1")
    for _ in range(8):
        drawn.draw()
    assert game.as_text() == drawn.as_text() and not game.from_deal
    assert solve(game).winnable is False


def test_an_unseen_stock_is_no_deal_and_points_to_advise():
    (game,) = read_games(FAULTS / "unknown_stock.txt")
    assert game.as_text().count("??") == 12 and not game.order_known
    for refuse in game.require_known_order, lambda: list(read_deals(FAULTS / "unknown_stock.txt")):
        with pytest.raises(PyramidError, match=r"\?\?.*pyramid advise"):
            refuse()


def test_a_list_of_seeds_is_read_whatever_their_size():
    deals = parse_deals("seed\n" + "\n".join(map(str, range(60))) + "\nseed 2\n5")
    assert [deal.seed for deal in deals] == [*range(60), 2, 5]


def test_a_deal_of_one_bare_number_a_line_is_not_a_list_of_seeds():
    ranks = Deal.from_seed(1).ranks
    assert [deal.ranks for deal in parse_deals("\n".join(map(str, ranks)))] == [ranks]
    with pytest.raises(PyramidError, match="51 cards"):
        parse_deals("\n".join(map(str, ranks[1:])))


def test_a_small_number_before_a_deal_is_refused_since_it_may_be_a_seed_or_a_title():
    with pytest.raises(PyramidError, match=r"line 1.*seed 7"):
        parse_deals(f"1\n{Deal.from_seed(5)}")


def test_a_seed_above_its_own_cards_is_one_deal():
    text = f"Seed 5\n{Deal.from_seed(5)}\n{Deal.from_seed(5)}\nSeed 6\n{Deal.from_seed(5)}"
    assert parse_deals(text) == create_deals(5, 5, 6, 5)


def test_a_line_of_json_keeps_a_seed_that_is_true():
    lines = [f'{{"deal": "{Deal.from_seed(5)}", "seed": {seed}}}' for seed in (5, 6)]
    assert [deal.seed for deal in parse_deals("\n".join(lines))] == [5, None]


def test_a_pass_that_follows_a_finished_deal_is_not_given_to_the_next():
    with pytest.raises(PyramidError, match="line 2: 'Pass: 2' belongs to no position"):
        list(read_games(io.StringIO("{}\nPass: 2\n{}".format(*create_deals(1, 2)))))


def test_a_command_s_argument_is_a_game_or_a_file():
    assert read_game("7").deal.seed == 7
    assert read_game("pysol:1").deal == Deal.parse("pysol:1")
    assert read_game(str(FAULTS / "deck_before_board.txt")).deal == Deal.from_seed(8)
    with pytest.raises(PyramidError, match=r"no file deals\.txt"):
        read_game("deals.txt")
    with pytest.raises(PyramidError, match=r"named_rows\.csv: a second deal starts on line 3"):
        read_game(str(FAULTS / "named_rows.csv"))
