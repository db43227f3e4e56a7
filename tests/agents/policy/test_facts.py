import numpy as np
import pytest

from positions import stack_observations, swap_ranks
from pyramid_agents.policy.decoding import decode_observations
from pyramid_agents.policy.facts import MOVE_FACTS, POSITION_FACTS, facts_of, names
from pyramid_agents.policy.facts.forecast import Forecast, compute_forecast
from pyramid_agents.policy.facts.pairings import Pairings, find_pairings
from pyramid_agents.policy.facts.rows import compute_fact_rows
from pyramid_agents.policy.facts.timetable import (
    PASS,
    Timetable,
    compute_cautious_times,
    compute_hopeful_times,
)
from pyramid_env import PRESETS, VALIDATION_SEEDS, Game, Rules
from pyramid_env.cards import DECK
from pyramid_env.solver import solve
from pyramid_env.solver.bounds.matching import can_match_all
from pyramid_env.support.records import make_dtype
from random_play import play_random_game

ODD_RULES = ["tut,rows=2", "pair10,overlap=true", "classic,target=12,draw=2,rows=5"]


def make_game(pyramid, stock="", rules="classic,rows=3"):
    """A game whose pyramid and first stock cards are these."""
    named = f"{pyramid} {stock}".split()
    return Game(" ".join(named + [str(card) for card in DECK if str(card) not in named]), rules)


def make_record(record_type):
    return np.zeros(1, make_dtype(record_type))[0]


def is_hopeless(game):
    return facts_of(game).position["hopeless"]


def compute_pairings(game):
    pairings = make_record(Pairings)
    find_pairings(game.board, game.position, pairings)
    return pairings


def test_a_card_cannot_pair_with_one_that_covers_it():
    pairings = compute_pairings(make_game("6c 7c Kc Kd Kh Ks"))
    # The 6 has three 7s in the stock to choose from, and the 7 three 6s.
    assert pairings["counts"][6] == 9
    assert not pairings["partners"][0] & 1 << 1


def test_a_deal_in_which_every_partner_lies_under_a_card_is_hopeless():
    assert is_hopeless(make_game("6c 7c 7d 7h 7s Ks"))
    assert not is_hopeless(make_game("6c 7c 7d 7h Kh Ks"))


def test_a_card_waits_for_the_next_pass_when_its_partner_comes_up_too_early():
    # The 5 lies under the ace, and every 8 comes up before the first queen.
    game = make_game("5c Ac Kc", "8c 8d 8h 8s", "classic,rows=2")
    table = make_record(Timetable)
    compute_cautious_times(game.board, game.position, 0, compute_pairings(game), table)
    assert table["removed"][2] == 0
    assert 0 < table["removed"][1] < PASS < table["removed"][0] < 2 * PASS


def test_a_waste_card_is_playable_again_once_the_card_on_it_has_a_partner():
    # The queen lands on the last 8 and takes the ace, which frees the 5 with that 8 on top again.
    game = make_game("5c Ac Kc", "8c 8d 8h 8s Qc", "classic,rows=2")
    table, pairings = make_record(Timetable), compute_pairings(game)
    compute_cautious_times(game.board, game.position, 0, pairings, table)
    assert table["removed"][0] > PASS
    compute_hopeful_times(game.board, game.position, 0, pairings, table)
    assert table["removed"][0] == table["removed"][1] < PASS


def test_the_busiest_position_has_a_slot_for_every_move():
    above = " ".join(str(card) for card in DECK[:20]) + " 9c"
    game = make_game(f"{above} 6c 6d 6h 6s 7c 7d Kc", "7h 7s", "microsoft")
    game.draw()
    moves = facts_of(game).moves.values()
    assert sum(any(facts.values()) for facts in moves) == len(game.legal_moves()) == 18


@pytest.mark.parametrize("rules", [*PRESETS, *ODD_RULES])
def test_hopeless_is_never_said_of_a_winnable_position_and_includes_halls_condition(rules):
    rng = np.random.default_rng(0)
    for seed in VALIDATION_SEEDS[:25]:
        game = Game(seed, Rules.parse(rules))
        while not game.over and len(game.moves) < 60:
            if is_hopeless(game):
                assert not solve(game).winnable
                break
            assert game.rules.clear_all or can_match_all(game.board, game.position)
            game.play(rng.choice(np.flatnonzero(game.action_mask())))


def test_facts_do_not_depend_on_the_batch_around_them():
    games = [Game(seed) for seed in VALIDATION_SEEDS[:300]]
    rules = games[0].rules
    alone = [compute_fact_rows(decode_observations(game.as_batch()[0], rules))[0] for game in games]
    assert np.array_equal(
        compute_fact_rows(decode_observations(stack_observations(games)[0], rules)), alone
    )


def test_the_forecast_shares_a_card_among_its_partners_and_waits_longer_than_the_timetable():
    game = make_game("Kd Ac Kc", "Qc 2c 2d Qd 3c 3d Qh 4c 4d Qs", "classic,rows=2")
    table, forecast, pairings = (
        make_record(Timetable),
        make_record(Forecast),
        compute_pairings(game),
    )
    compute_cautious_times(game.board, game.position, 0, pairings, table)
    compute_forecast(game.board, game.position, pairings, table, forecast)
    queens = [3, 6, 9, 12]
    assert np.flatnonzero(forecast["chance"][1]).tolist() == queens
    assert forecast["chance"][1, queens] == pytest.approx([0.25] * 4)
    assert table["removed"][1] == table["opens"][3]
    assert forecast["removed"][1] == forecast["free"][0]
    assert forecast["removed"][1] == pytest.approx(table["opens"][queens].mean(), abs=0.5)


def test_facts_are_asked_for_by_name():
    game = make_game("5c 6c 7c", rules="classic,rows=2")
    position, moves = facts_of(game)
    pair, draw = moves.values()
    assert (position["free_cards"], position["any_unseen"], position["last_pass"]) == (0.5, 1, 0)
    assert (pair["from_pyramid"], pair["frees"], pair["draw"], draw["draw"]) == (2, 0.5, 0, 1)
    assert pair["change.pyramid_cards"] < 0 == draw["change.pyramid_cards"]


def test_the_names_line_up_with_what_compiled_code_fills_in():
    def list_leaves(record, prefix=""):
        for name in record.names:
            inner = record[name]
            yield from list_leaves(inner, f"{prefix}{name}.") if inner.names else [prefix + name]

    assert [*list_leaves(names.SUMMARY_RECORD), *list_leaves(names.CLOCK_RECORD)] == list(
        POSITION_FACTS
    )
    assert [*list_leaves(names.SUMMARY_RECORD, "change."), *list_leaves(names.MOVE_RECORD)] == list(
        MOVE_FACTS
    )


@pytest.mark.parametrize("rules", ["classic", "microsoft", "tut", "pair10"])
def test_swapping_each_rank_for_its_partner_changes_no_fact(rules):
    games = [game.copy() for seed in range(8) for game in play_random_game(seed, rules)]
    rows = [
        compute_fact_rows(decode_observations(stack_observations(twins)[0], games[0].rules))
        for twins in (games, map(swap_ranks, games))
    ]
    assert np.array_equal(*rows)
