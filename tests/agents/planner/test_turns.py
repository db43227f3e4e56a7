from pyramid_agents.planner.workspace import InformationSet
from pyramid_env import Game
from pyramid_env.core import CARDS_MASK
from pyramid_env.support.bits import list_set_bits
from random_play import create_stacked_game


def describe_turns(game):
    """For each turn, the cards that it removes and its first move."""
    moves = {move.action: str(move) for move in game.legal_moves()}
    return {
        " ".join(
            sorted(
                str(game.deal.cards[p]) for p in list_set_bits(game.position & ~end & CARDS_MASK)
            )
        ): (moves[action])
        for end, action in InformationSet(game.board, game.position, game.hidden)
        .get_turns()
        .items()
    }


def make_game_after_draws(top, rules, draws=1):
    game = create_stacked_game(top, rules)
    for _ in range(draws):
        game.draw()
    return game


def test_a_turn_may_remove_successive_waste_cards_and_stop_at_any_depth():
    game = make_game_after_draws("2c 3c 4c Ac 5c 6c Qc 8c", "rows=3", draws=2)
    assert describe_turns(game) == {"": "draw", "5c 8c": "5c 8c", "5c 8c Ac Qc": "5c 8c"}


def test_a_pyramid_pair_is_deferred_until_a_card_that_it_frees_is_needed():
    assert describe_turns(make_game_after_draws("2c 3c 4c 6c 7c Ac 5c", "rows=3")) == {"": "draw"}
    assert describe_turns(make_game_after_draws("2c 3c 4c 6c 7c Ac Tc", "rows=3")) == {
        "": "draw",
        "3c 6c 7c Tc": "6c 7c",
    }


def test_a_pair_within_the_pyramid_is_not_made_on_the_way_to_another_removal():
    game = make_game_after_draws("2c 3c 4c 3d 2d 4d 6c 7c Ac Qd Tc", "rows=4")
    assert describe_turns(game) == {"": "draw", "3d 6c 7c Tc": "6c 7c"}


def test_a_turn_that_leaves_a_card_without_a_partner_is_pruned():
    # Three 7s rest on the 6 at the apex, so that 6 needs the 7 in the waste.
    assert describe_turns(make_game_after_draws("6c 7c 7d 7h 2c 2d 3c 3d 4c 6d 7s", "rows=4")) == {
        "": "draw"
    }


def test_a_turn_that_wins_is_the_only_one():
    assert describe_turns(make_game_after_draws("5c 6c 7c 8c", "rows=2")) == {
        "5c 6c 7c 8c": "6c 7c"
    }


def test_under_a_playable_stock_taking_its_top_card_ends_the_turn():
    assert describe_turns(create_stacked_game("2c 5c 4c 8c", "microsoft,rows=2")) == {
        "": "draw",
        "5c 8c": "5c 8c",
    }


def test_a_lost_pyramid_has_no_turn():
    assert describe_turns(Game(4)) == {}
