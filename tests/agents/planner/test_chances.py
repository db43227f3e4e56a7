import json
import random
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

import plain_model
from pyramid_agents import chances, make_agent, next_move
from pyramid_env import VALIDATION_SEEDS, Deal, Game, PyramidError
from pyramid_env.cards import DECK
from pyramid_env.core import make_position
from pyramid_env.solver import solve, winning_moves
from random_play import play_random_game, sample_rules

REFERENCE = (Path(__file__).parents[2] / "data" / "chances.jsonl").read_text().splitlines()


def index_by_cards(result):
    return {frozenset(str(move).split()): chance for move, chance in result.items()}


@pytest.mark.parametrize("line", REFERENCE, ids=range(len(REFERENCE)))
def test_chances_equal_the_reference_answers(line):
    answer = json.loads(line)
    result = chances(Game.parse(answer["position"], answer["rules"]))
    assert result.exact and list(result.values()) == sorted(result.values(), reverse=True)
    assert index_by_cards(result) == pytest.approx(index_by_cards(answer["chances"]), abs=1e-12)


def compute_reference_chance(table, action):
    """Plain expectimax over every legal move and every rank."""

    @cache
    def evaluate_state(table):
        if table.won or not table.unseen:
            return float(plain_model.search_table(table).shortest is not None)
        return max(evaluate_action(table, action) for action in table.moves())

    def evaluate_action(table, action, named=0):
        moved = table.moves()[action]
        if table.unseen - named == moved.unseen:
            return evaluate_state(moved)
        cut = len(table.stock) - table.unseen + named
        chance, hidden = 0, table.stock[cut:]
        for rank, copies in Counter(hidden).items():
            rest = sorted(hidden)
            rest.remove(rank)
            dealt = table._replace(stock=(*table.stock[:cut], rank, *rest))
            chance += copies / len(hidden) * evaluate_action(dealt, action, named + 1)
        return chance

    return evaluate_action(table, action)


def make_late_position(seed):
    """The top of a pyramid and a few talon cards, with ranks that pair up so that luck matters."""
    rng, rules = random.Random(seed), replace(sample_rules(seed), rows=3)
    deck = rng.sample(DECK[: rules.deck_size], rules.deck_size)
    remaining = [card for card in deck if card.rank == rules.target][: seed % 2]
    for rank in rng.sample([1, 1, 2, 2, 3, 3, 4], 4):
        for card_rank in rank, rules.target - rank:
            remaining.append(
                next(card for card in deck if card.rank == card_rank and card not in remaining)
            )
    rng.shuffle(remaining)
    top = max(3, len(remaining) - 5)
    removed = [card for card in deck if card not in remaining]
    game = Game(Deal([*remaining[:top], *removed, *remaining[top:]]), rules)
    talon = top + len(removed)
    cards = (1 << top) - 1 | (1 << rules.deck_size) - (1 << talon)
    game.positions = [make_position(cards, talon + rng.randint(0, 2), 0)]
    return game


def test_chances_equal_brute_force_on_small_pyramids_under_random_rules():
    compared, uncertain = 0, 0
    for seed in range(60):
        game = make_late_position(seed)
        table = plain_model.Table(
            game.rules,
            tuple(tuple(card.rank if card else 0 for card in row) for row in game.pyramid),
            tuple(card.rank for card in game.waste),
            tuple(card.rank for card in game.stock),
            game.recycles_left,
            game.hidden.bit_count(),
        )
        result = chances(game)
        for move, chance in result.items():
            assert chance == pytest.approx(compute_reference_chance(table, move.action)), (
                seed,
                move,
            )
            compared, uncertain = compared + 1, uncertain + (0 < chance < 1)
        assert result.exact
    assert compared > 60 and uncertain > 8


def play_tips_until(seed, rules, unseen):
    game, tips = Game(seed, rules), make_agent("tips", rules)
    while game.hidden.bit_count() > unseen and not game.over:
        game.play(next_move(tips, game))
    return game


@pytest.mark.parametrize("rules", ["classic", "microsoft", "strict", "tut", "clear-all"])
def test_eight_unseen_cards_are_exact(rules):
    assert all(chances(play_tips_until(seed, rules, 8)).exact for seed in VALIDATION_SEEDS[1:4])


def test_chances_do_not_peek():
    for seed in range(12):
        game = next(
            game for game in play_random_game(seed) if len(game.moves) == 3 * seed or game.over
        )
        result = chances(game, effort=20)
        typed = Game.parse(game.as_text(hide_unseen=True), game.rules)
        for variant in game.resampled(1), typed:
            assert list(chances(variant, effort=20).items()) == list(result.items())


def test_with_every_card_seen_the_chances_are_the_solver_s_verdicts():
    game = play_tips_until(1_000_001, "classic", 0)
    assert [move for move, chance in chances(game).items() if chance] == winning_moves(game) != []


def test_an_estimate_holds_the_solver_s_share_of_wins_in_its_interval():
    game = play_tips_until(1_000_001, "classic,passes=2", 20)
    result = chances(game, effort=1000)
    move = game.draw()
    game.undo()
    wins = 0
    for seed in range(200):
        variant = game.resampled(seed)
        variant.draw()
        wins += solve(variant).winnable
    low, high = result.intervals[move]
    assert (result.exact, result.lean) == (False, "high")
    assert 0 < low < result[move] < high < 1 and low - 0.07 < wins / 200 < high + 0.07
    assert result.format_chance(move).startswith("about ")


def test_where_the_order_makes_no_difference_an_opening_is_exact():
    for seed in VALIDATION_SEEDS[:10]:
        result = chances(Game(seed, "relaxed"))
        assert result.exact and result[result.best] == solve(seed, "relaxed").winnable


def test_stock_cards_typed_before_the_unseen_ones_are_used():
    answer = json.loads(REFERENCE[1])
    total = 0
    for card in ["5h", "6c", "Ah", "Jc", "Jd", "Jh"]:
        game = Game.parse(answer["position"].replace("??", card, 1), answer["rules"])
        total += index_by_cards(chances(game))[frozenset(["draw"])]
    assert total / 6 == pytest.approx(answer["chances"]["draw"])


def test_a_finished_game_has_no_chances_and_a_deal_is_refused():
    *_, game = play_random_game(0)
    assert chances(game) == {} and chances(game).exact
    with pytest.raises(PyramidError, match="game must be a Game"):
        chances(7)
