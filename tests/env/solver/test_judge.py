import pytest

from pyramid_env import Game, PyramidError
from pyramid_env.solver import Judge, explain, first_blunder, solve, winning_moves
from pyramid_env.solver.judge import find_first_losing_move
from random_play import create_stacked_game, play_random_game


def make_game_with_losing_move():
    """The stock's only 7 is the one partner of the apex, and the free 6 may take it."""
    game = create_stacked_game("6d Kc Kd 7c 7d Kh 7h 6c Ks Ac 7s", "relaxed,rows=4")
    assert solve(game).winnable
    return game


def test_the_move_that_takes_another_cards_only_partner_does_not_win():
    game = make_game_with_losing_move()
    losing = set(game.legal_moves()) - set(winning_moves(game))
    assert list(map(str, losing)) == ["6c 7s"]


def test_the_first_blunder_comes_with_what_would_have_won():
    game = make_game_with_losing_move()
    for move in "Ks", "6c 7s", "draw":
        game.play(move)
    blunder = first_blunder(game)
    assert (blunder.index, str(blunder.move)) == (1, "6c 7s")
    assert "6c 7h" in map(str, blunder.better)
    game.undo()
    game.undo()
    for move in blunder.line:
        game.play(move)
    assert game.won


def test_there_is_no_blunder_in_a_game_still_winnable_or_never_winnable():
    still, never = make_game_with_losing_move(), create_stacked_game("6d 7c 7d 7h 7s 2c", "rows=3")
    still.draw()
    never.draw()
    assert first_blunder(still) is first_blunder(never) is None
    assert winning_moves(never) == []


@pytest.mark.parametrize("rules", ["classic", "tut", "clear-all", "relaxed,passes=1,rows=5"])
def test_the_blunder_is_where_the_verdict_turns(rules):
    blunders = 0
    for seed in range(1_000_000, 1_000_008):
        *_, game = play_random_game(seed, rules)
        replay, judge, verdicts = Game(seed, rules), Judge(seed, rules), []
        for move in game.moves:
            replay.play(move)
            verdicts.append(judge.winnable(replay))
        assert verdicts == sorted(verdicts, reverse=True)
        if solve(seed, rules).winnable and not game.won:
            assert judge.first_blunder(game).index == verdicts.index(False)
            blunders += 1
    assert blunders


def test_a_judge_does_not_prove_the_same_loss_twice():
    game = Game(1_000_016, "tut")
    judge = Judge(game.deal, game.rules)
    assert not judge.winnable(game)
    steps = judge._searcher.search["steps"]
    assert judge.winning_moves(game) == []
    assert judge._searcher.search["steps"] - steps < 10 < steps


@pytest.mark.parametrize("other", [Game(2), Game(1, "tut"), 1])
def test_a_judge_refuses_what_is_not_a_game_of_its_deal(other):
    with pytest.raises(PyramidError, match=r"Game|Judge"):
        Judge(1).winnable(other)


def test_a_typed_position_is_judged_from_where_it_starts_unless_it_has_unseen_cards():
    game = make_game_with_losing_move()
    game.play("Ks")
    typed = Game.parse(game.as_text(), game.rules)
    typed.play("6c 7s")
    assert (first_blunder(typed).index, explain(typed).cause) == (0, "locked")
    with pytest.raises(PyramidError, match="pyramid advise"):
        winning_moves(Game.parse(game.as_text(hide_unseen=True), game.rules))


def test_no_losing_move_is_reported_after_the_deadline():
    game = make_game_with_losing_move()
    game.play("6c 7s")
    assert find_first_losing_move(game.board, game.positions) == 0
    assert find_first_losing_move(game.board, game.positions, deadline=0) is None
