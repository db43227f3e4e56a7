import numpy as np
import pytest

from pyramid_agents import TIPS, TipsAgent, make_agent, next_move, play_game, play_games
from pyramid_env import PRESETS, VALIDATION_SEEDS, Game, PyramidError
from random_play import create_stacked_game, sample_rules

SEEDS = VALIDATION_SEEDS[:2000]


@pytest.mark.parametrize("name", ["random", "greedy", "tips"])
def test_a_baseline_ends_every_game_with_legal_moves_under_any_rules(name):
    for rules in [*PRESETS.values(), *map(sample_rules, range(60))]:
        played = play_games(make_agent(name, rules), SEEDS[:50], rules)
        assert not played.masked.any() and not played.truncated.any(), rules


def test_random_picks_each_legal_action_equally_often():
    game = create_stacked_game("2c 3c 4c Kc 6c 7c", "classic,rows=3")
    picks = [str(next_move(make_agent("random", game.rules, seed), game)) for seed in range(900)]
    moves, counts = np.unique(picks, return_counts=True)
    assert moves.tolist() == ["6c 7c", "Kc", "draw"]
    assert counts.min() > 250


def test_greedy_draws_only_when_it_must():
    played, game = play_game(make_agent("greedy"), SEEDS[0]), Game(SEEDS[0])
    for move in played.moves:
        assert move.cards or len(game.legal_moves()) == 1
        game.play(move)


def test_the_baselines_rank_as_expected():
    random, greedy, tips = (
        play_games(make_agent(name), SEEDS).won.mean() for name in ("random", "greedy", "tips")
    )
    assert random < 0.03 and 0.26 < greedy < 0.32 and tips > 0.45


def test_with_every_tip_off_tips_plays_as_greedy():
    for rules in PRESETS:
        without_tips = play_games(TipsAgent(rules, without=TIPS), SEEDS[:100], rules)
        assert np.array_equal(
            without_tips.actions, play_games(make_agent("greedy"), SEEDS[:100], rules)[0]
        )


@pytest.mark.parametrize("tip", TIPS)
def test_each_tip_changes_some_games(tip):
    full, ablated = (
        play_games(TipsAgent("relaxed", without), SEEDS[:200], "relaxed") for without in ((), tip)
    )
    assert not np.array_equal(full.actions, ablated.actions)


def test_tips_takes_a_king_before_a_pair():
    game = create_stacked_game("2c 3c 4c 6c 7c Kc", "classic,rows=3")
    assert str(next_move(TipsAgent(game.rules), game)) == "Kc"
    assert str(next_move(TipsAgent(game.rules, without="kings"), game)) == "6c 7c"


def test_tips_keeps_the_only_partner_of_a_buried_card():
    # Three 7s rest on the 6 at the apex, so that 6 needs the 7 in the waste.
    game = create_stacked_game("6c 7c 7d 7h 2c 2d 3c 3d 4c 6d 7s", "classic,rows=4")
    game.draw()
    assert str(next_move(TipsAgent(game.rules), game)) == "draw"
    assert str(next_move(TipsAgent(game.rules, without="partners"), game)) == "6d 7s"


def test_tips_puts_off_a_stock_and_waste_pair_until_the_last_pass():
    for passes, move in [(2, "draw"), (1, "5c 8c")]:
        game = create_stacked_game("2c 3c 4c 5c 8c", f"microsoft,rows=2,passes={passes}")
        game.draw()
        assert str(next_move(TipsAgent(game.rules), game)) == move


@pytest.mark.parametrize("rules", ["clear-all", "microsoft,clear_all=true"])
def test_the_patience_tip_raises_the_win_rate_under_clear_all(rules):
    full, ablated = (play_games(TipsAgent(rules, off), SEEDS, rules) for off in ((), "patience"))
    assert full.won.mean() > ablated.won.mean() + 0.03


def test_in_the_table_view_random_picks_each_legal_action_equally_often():
    game = create_stacked_game("2c 3c 4c Kc 6c 7c", "classic,rows=3")
    picks = [make_agent("random", game.rules, seed)(*game.as_batch("table")) for seed in range(900)]
    actions, counts = np.unique(picks, return_counts=True)
    assert actions.tolist() == [move.action for move in game.legal_moves()]
    assert counts.min() > 250


def test_an_unknown_tip_is_refused_with_the_known_ones():
    with pytest.raises(PyramidError, match=r"unknown tip 'luck'.*partners"):
        TipsAgent(without=["luck"])
