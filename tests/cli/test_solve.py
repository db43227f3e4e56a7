import json

import pytest
from click.testing import CliRunner

from pyramid_cli.main import main
from pyramid_env import Deal, Game
from pyramid_env.solver import explain, odds, solve

SEEDS = range(1_000_000, 1_000_020)
RANGE = f"{SEEDS.start}:{SEEDS.stop}"
DEALS = [str(Deal.from_seed(seed)) for seed in SEEDS]


def run_pyramid(*args, stdin=None):
    return CliRunner().invoke(main, list(map(str, args)), input=stdin, catch_exceptions=False)


def get_answers(*args, stdin=None):
    result = run_pyramid("solve", "--json", *args, stdin=stdin)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("goal", ["win", "shortest", "most-cards"])
def test_each_json_line_replays_to_what_it_claims(goal):
    results = get_answers("--seeds", "1000000:1000008", "--goal", goal, "--rules", "relaxed")
    assert [(line["seed"], line["deal"]) for line in results] == [*zip(SEEDS, DEALS, strict=True)][
        :8
    ]
    assert {line["winnable"] for line in results} == {True, False}
    for line in results:
        game = Game(line["deal"], "relaxed")
        for move in line["moves"]:
            game.play(move)
        assert (game.won, game.cleared) == (line["winnable"], line["cleared"])


def test_every_source_of_deals_gives_the_same_answers(tmp_path):
    expected = get_answers("--seeds", RANGE, "--jobs", 1)
    assert get_answers("--seeds", RANGE, "--jobs", 3) == expected
    assert get_answers(SEEDS[0]) == expected[:1]
    for line in expected:
        del line["seed"]
    file = tmp_path / "my deals.txt"
    file.write_text("Mine\n" + "\n".join(DEALS), encoding="utf-8-sig")
    assert get_answers(file) == get_answers("\n".join(DEALS)) == expected
    assert (
        get_answers("-", stdin=file.read_bytes())
        == get_answers(stdin=file.read_bytes())
        == expected
    )
    assert get_answers(file, file) == expected * 2
    assert get_answers(DEALS[0]) == get_answers(*DEALS[0].split()) == expected[:1]


def test_the_text_gives_a_line_for_a_win_and_a_reason_for_a_loss():
    result = run_pyramid("solve", "--seeds", RANGE)
    assert result.exit_code == 0
    for seed, deal, text in zip(SEEDS, DEALS, result.stdout.strip().split("\n\n"), strict=True):
        explanation = explain(seed)
        assert text == f"Seed {seed}: {deal}\n{solve(seed)}" + (
            f"\n{explanation}" if explanation else ""
        )


@pytest.mark.parametrize(("goal", "key"), [("score", "score"), ("Rank=10", "removed")])
def test_a_challenge_adds_what_its_line_gets(goal, key):
    for enough in None, 2:
        expected = solve(SEEDS[1], "microsoft", goal.lower(), enough=enough)
        options = ["--goal", goal, "--rules", "microsoft"] + ["--enough", enough] * bool(enough)
        [line] = get_answers(SEEDS[1], *options)
        assert line[key] == getattr(expected, key) > 0
        assert line["moves"] == list(map(str, expected.moves))


def test_a_position_is_solved_from_where_it_stands_and_its_answer_can_be_read_back(tmp_path):
    game = Game(SEEDS[1])
    for move in solve(game).moves[:20]:
        game.play(move)
    text, file = game.as_text(), tmp_path / "answers.jsonl"
    [line] = get_answers(text)
    file.write_text(json.dumps(line))
    assert get_answers(file) == get_answers(stdin=text) == [line]
    assert (line["position"], line["winnable"], "deal" in line) == (text, True, False)
    assert run_pyramid("solve", text).stdout == f"{text}\n{solve(text)}\n\n"
    for move in line["moves"]:
        game.play(move)
    assert game.won


def test_a_pysol_number_is_a_deal():
    assert get_answers("pysol:1")[0]["deal"].startswith("Jd 2d 9h")


def test_suits_that_were_made_up_are_owned_up_to():
    assert "no suit" in run_pyramid("solve", " ".join(DEALS[0][::3])).stdout
    assert "no suit" not in run_pyramid("solve", DEALS[0]).stdout


def test_a_time_limit_gives_null_and_never_a_guess():
    options = ("--seeds", RANGE, "--rules", "draw=2,passes=2", "--goal", "shortest")
    results = get_answers(*options, "--time-limit", "1e-9")
    assert None in [line["winnable"] for line in results]
    for line in results:
        assert line["winnable"] in (None, solve(line["seed"], "draw=2,passes=2").winnable)


def test_answers_before_a_broken_deal_are_kept(tmp_path):
    file = tmp_path / "deals.txt"
    file.write_text("\n".join([*DEALS, DEALS[0][3:]]))
    result = run_pyramid("solve", file, "--json")
    assert result.exit_code == 2
    assert [json.loads(line)["deal"] for line in result.stdout.splitlines()] == DEALS
    assert "deals.txt: line 21: the deck has 51 cards" in result.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["solve"], "found no cards"),
        (["solve", "absent.txt"], "no file absent.txt"),
        (["solve", "my absent deals.txt"], "no file my absent deals.txt"),
        (["solve", "."], "directory"),
        (["solve", "6d 5h"], "2 cards"),
        (["solve", "6d,5h"], "2 cards"),
        (["solve", "9" * 30], "seed"),
        (["solve", DEALS[0], "--seeds", "0:2"], "not several"),
        (["solve", DEALS[0], "--rules", "pair10"], "target=13"),
        (["solve", "--seeds", "5"], "A:B"),
        (["solve", "--seeds", "5:5"], "no seed"),
        (["solve", "--seeds", f"1:{2**63 + 1}"], "2**63"),
        (["solve", "1", "--goal", "best"], "shortest"),
        (["solve", "1", "--enough", "3"], "score and rank"),
        (["solve", "1", "--goal", "rank=14"], "needs a rank"),
        (["solve", Game(1).as_text(hide_unseen=True)], "(??)"),
        (["solve", Game(1).as_text(hide_unseen=True)], "pyramid advise"),
        (["solve", "1", "--time-limit", "nan"], "seconds"),
        (["solve", "1", "--time-limit", "soon"], "seconds"),
        (["solve", "1", "--jobs", "0"], "--jobs"),
        (["odds", "--rules", "rows=9"], "2 to 7"),
        (["odds", "--games", "0"], "--games"),
        (["odds", "--games", "5", "--seeds", "0:5"], "not both"),
    ],
)
def test_bad_input_is_named_with_status_2(args, cause):
    result = run_pyramid(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_odds_prints_what_the_library_finds():
    results = odds("tut", SEEDS)
    assert run_pyramid("odds", "--rules", "tut", "--seeds", RANGE).stdout == f"{results}\n"
    printed = json.loads(run_pyramid("odds", "--rules", "tut", "--seeds", RANGE, "--json").stdout)
    assert printed == results.as_dict()
    assert printed["winnable"] + sum(printed["causes"].values()) == printed["games"] == 20
