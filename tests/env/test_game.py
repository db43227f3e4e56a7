import copy
import pickle

import pytest

import plain_model
from pyramid_env import Game, IllegalMove, PyramidError
from pyramid_env.observation import VIEWS
from random_play import create_stacked_game, play_random_game


def format_items(items):
    return [str(item) for item in items]


def play_moves(top, rules, *moves):
    game = create_stacked_game(top, rules)
    for move in moves:
        game.play(move)
    return game


def test_random_games_under_random_rules_follow_the_plain_model():
    endings = set()
    for seed in range(250):
        for game in play_random_game(seed):
            if not game.moves:
                table = plain_model.replay_game(game)
            else:
                table = table.after([game.moves[-1].action])
            assert (game.won, game.lost, game.cleared) == (table.won, table.lost, table.cleared)
            assert game.action_mask().tolist() == table.mask()
            for view in VIEWS:
                observation = {
                    key: values.tolist() for key, values in game.observation(view).items()
                }
                assert observation == table.observation(view)
        endings.add((game.won, game.rules.clear_all))
    assert len(endings) == 4


def test_every_move_can_be_made_by_its_text():
    for seed in range(30):
        *_, game = play_random_game(seed)
        replayed = Game(str(game.deal), str(game.rules))
        assert [replayed.play(str(move)) for move in game.moves] == game.moves
        assert replayed.over


def test_a_card_is_free_once_both_covers_are_gone():
    game = create_stacked_game("5c Kc Kd", "rows=2")
    game.remove("Kc")
    assert format_items(game.free_cards) == ["Kd"]
    game.remove("Kd")
    assert format_items(game.free_cards) == ["5c"]


def test_clearing_the_pyramid_wins_unless_all_cards_must_go():
    won, going = (
        play_moves("Kc 4c 9c", f"rows=2,clear_all={x}", "4 9", "Kc") for x in (False, True)
    )
    assert (won.won, won.cleared, won.legal_moves()) == (True, 3, [])
    assert (going.over, going.cleared) == (False, 3)


def test_only_the_wastes_top_card_plays():
    game = play_moves("5c 4c 2c 9c 7c", "rows=2", "draw")
    assert format_items(game.legal_moves()) == ["4c 9c", "draw"]
    game.draw()
    assert (format_items(game.waste), format_items(game.legal_moves())) == (["7c", "9c"], ["draw"])


def test_a_playable_stock_pairs_with_the_pyramid_and_the_waste():
    game = play_moves("5c 4c 2c 4d 9c", "microsoft,rows=2", "draw")
    assert {str(move): move.action for move in game.legal_moves()} == {
        "4c 9c": plain_model.ACTION[0, 8],
        "4d 9c": plain_model.ACTION[7, 8],
        "draw": 45,
    }


def test_under_overlap_a_card_pairs_with_its_only_cover():
    assert format_items(create_stacked_game("4c 9c 9d", "tut,rows=2").legal_moves()) == ["draw"]
    left, right = (
        play_moves("4c 9c Kd", "tut,rows=2", "Kd"),
        play_moves("4c Kd 9c", "tut,rows=2", "Kd"),
    )
    assert left.remove("4c", "9c").action == plain_model.ACTION[0, 0]
    assert right.remove("4c", "9c").action == plain_model.ACTION[0, 1]
    assert left.won and right.won


def test_a_draw_of_three_leaves_the_last_on_top_and_a_short_stock_turns_what_it_has():
    game = play_moves("Ac Ad Ah 2c 3c 4c", "rows=2,draw=3", "draw")
    assert format_items(game.waste) == ["4c", "3c", "2c"]
    for _ in range(16):
        game.draw()
    assert (len(game.waste), game.stock) == (49, [])


def test_recycling_keeps_the_order_and_turns_no_card():
    game = create_stacked_game("Ac Ad Ah", "rows=2")
    stock = game.stock
    kinds = [game.draw().kind for _ in range(50)]
    assert kinds == ["draw"] * 49 + ["recycle"]
    assert (game.stock, game.waste, game.recycles_left) == (stock, [], 1)


def test_under_target_ten_a_ten_leaves_alone_and_two_fives_pair():
    game = create_stacked_game("Tc 5c 5d", "pair10,rows=2")
    with pytest.raises(IllegalMove, match="can't pair with itself"):
        game.remove("5c", "5c")
    assert [game.play(move).kind for move in ("5c 5d", "Tc")] == ["pair", "king"]


def test_a_hopeless_game_ends_only_when_the_last_card_has_been_seen():
    game = create_stacked_game("Qc Qd Qh Qs Kc Kd Kh Ks 5c 5d 5h 5s Tc Td Th Ts 9c 9d 9h 9s 7c"
                   " 8d Ac Ad Ah As 8h 8s", "passes=unlimited")  # fmt: skip
    for _ in range(24):
        assert not game.over
        game.draw()
    assert (game.lost, game.won, game.legal_moves()) == (True, False, [])


@pytest.mark.parametrize(
    ("move", "message"),
    [
        ("Kc", "the K♣ is still covered by the 4♣ and the 2♣"),
        ("4c", "can't leave alone: pair it with any 9"),
        ("4c 2c", "add up to 6, not 13"),
        ("4c 9c", "the 9♣ is buried in the waste, under the 7♣"),
        ("4c 9d", "the 9♦ is in the stock"),
        ("4 9", "no 9 is free"),
        ("recycle", "until the stock is empty"),
        ("hello", "is not a move"),
        ("", "is not a move"),
        (3, r"action 3 is not legal here: choose from 45 \(draw\)"),
        (46, "from 0 to 45"),
        (-1, "from 0 to 45"),
        (45.0, "from 0 to 45"),
        (None, "from 0 to 45"),
    ],
)
def test_a_refused_move_says_why_and_changes_nothing(move, message):
    game = play_moves("Kc 4c 2c 9c 7c", "rows=2", "draw", "draw")
    before = repr(game), game.moves[:]
    with pytest.raises(PyramidError, match=message):
        game.play(move)
    assert (repr(game), game.moves) == before


def test_ranks_alone_are_refused_where_two_pairs_fit():
    with pytest.raises(IllegalMove, match="add the suits"):
        play_moves("Kc 4c 4d 9c", "rows=2", "draw", "4 9")


def test_a_finished_game_takes_no_move_until_one_is_undone():
    game = play_moves("Kc 4c 9c", "rows=2", "4c 9c", "Kc")
    with pytest.raises(IllegalMove, match=r"over \(won\)"):
        game.draw()
    assert (str(game.undo()), format_items(game.legal_moves())) == ("Kc", ["Kc", "draw"])
    game.restart()
    assert repr(game) == repr(create_stacked_game("Kc 4c 9c", "rows=2"))
    with pytest.raises(IllegalMove, match="no move to undo"):
        game.undo()


@pytest.mark.parametrize(
    "duplicate", [Game.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_plays_on_without_changing_the_original(duplicate):
    game = play_moves("Kc 4c 9c", "rows=2", "4c 9c")
    other = duplicate(game)
    other.play("Kc")
    assert (other.won, game.won, len(game.moves)) == (True, False, 1)


def test_a_game_with_no_deal_gets_a_fresh_training_deal():
    seeds = {Game().deal.seed for _ in range(5)}
    assert len(seeds) == 5 and min(seeds) >= 2**32


@pytest.mark.parametrize("deal", [-1, 1.5, True, [1, 2], "6d 5h", b"6d"])
def test_a_bad_deal_is_refused(deal):
    with pytest.raises(PyramidError):
        Game(deal)


def test_a_resampled_game_looks_the_same_and_hides_a_new_order():
    for seed in range(20):
        game = next(game for game in play_random_game(seed) if len(game.moves) == 4 or game.over)
        resampled = game.resampled(seed)
        assert (resampled.moves, resampled.legal_moves()) == (game.moves, game.legal_moves())
        assert (
            plain_model.replay_game(resampled).observation()
            == plain_model.replay_game(game).observation()
        )
        assert resampled.stock != game.stock and sorted(resampled.stock) == sorted(game.stock)
        assert resampled.resampled(1).deal == game.resampled(1).deal != game.resampled(2).deal


def test_a_batch_of_one_holds_the_observation_and_the_mask():
    observations, masks = Game(0).as_batch("open")
    assert observations["stock"].tolist() == [[card.rank for card in Game(0).stock]]
    assert masks.tolist() == [Game(0).action_mask().tolist()]
