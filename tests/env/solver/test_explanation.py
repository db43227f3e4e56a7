"""Each explanation is checked as a proof, by code that shares nothing with the solver."""

import random
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations

import pytest

import plain_model
from pyramid_env import PRESETS, Card, Deal, Game, Rules
from pyramid_env.cards import DECK
from pyramid_env.solver import explain, solve
from pyramid_env.solver.reasons.explanation import explain_loss

SEEDS = range(1_000_000, 1_000_060)


def get_coordinates(game):
    rows = enumerate(game.pyramid)
    return {card: (r, c) for r, row in rows for c, card in enumerate(row) if card}


def count_rows_under(game, card, other):
    """How many rows `card` lies under `other` in the pyramid; 0 if it doesn't."""
    coordinates = get_coordinates(game)
    if card not in coordinates or other not in coordinates:
        return 0
    down, across = (coordinates[other][axis] - coordinates[card][axis] for axis in (0, 1))
    return down if 0 <= across <= down else 0


def can_pair(game, one, other):
    apart = count_rows_under(game, one, other) + count_rows_under(game, other, one)
    adds_up = one != other and one.rank + other.rank == game.rules.target
    return adds_up and apart <= game.rules.overlap


def list_remaining_cards(game):
    return [*get_coordinates(game), *game.waste, *game.stock]


def can_remove_all(game, cards, include_talon=False):
    """Whether pyramid `cards` can all be removed if every other card is playable."""
    target = game.rules.target
    covering = {
        one: {other for other in cards if count_rows_under(game, one, other)} for one in cards
    }

    @cache
    def search_removals(remaining, other_ranks):
        if not remaining:
            return not include_talon or game.rules.stock_playable or set(other_ranks) <= {target}
        free = [card for card in remaining if not covering[card] & remaining]
        removals = [{card} for card in free if card.rank == target]
        removals += [
            {one, other}
            for one, other in combinations(remaining, 2)
            if one.rank + other.rank == target
            and (covering[one] | covering[other]) & remaining <= {one, other}
            and can_pair(game, one, other)
        ]
        if any(search_removals(remaining - removed, other_ranks) for removed in removals):
            return True
        for card in free:
            if target - card.rank in other_ranks:
                index = other_ranks.index(target - card.rank)
                if search_removals(
                    remaining - {card}, other_ranks[:index] + other_ranks[index + 1 :]
                ):
                    return True
        return False

    others = sorted(card.rank for card in list_remaining_cards(game) if card not in cards)
    return search_removals(frozenset(cards), tuple(others))


def can_win_with_passes(game, passes):
    table = plain_model.replay_game(game)
    recycles = passes and table.recycles + passes - game.rules.passes
    return (
        plain_model.search_table(table._replace(recycles=recycles), limit=4000).shortest is not None
    )


def check_cards(game, explanation):
    """Check the causes that name cards."""
    assert all(card.name in str(explanation) for card in explanation.needy)
    reachable = {
        o
        for o in list_remaining_cards(game)
        for card in explanation.needy
        if can_pair(game, card, o)
    }
    if explanation.cause == "locked":
        assert set(explanation.cards) <= set(get_coordinates(game))
        assert len(reachable) < len(explanation.needy)
        assert not can_remove_all(game, explanation.cards)
        check_sides(game, explanation)
    elif explanation.cause == "surplus":
        assert game.rules.clear_all and not game.rules.stock_playable
        assert set(explanation.needy) <= {*game.waste, *game.stock}
        assert len(reachable & set(get_coordinates(game))) < len(explanation.needy)
    elif explanation.cards:
        limits = re.findall(r"the (\S+) (?:can pair )?only with the ([^;.]*)", str(explanation))
        assert limits
        for card, (name, partners) in zip(explanation.needy, limits, strict=True):
            possible = {
                other.name for other in list_remaining_cards(game) if can_pair(game, card, other)
            }
            assert (name, set(re.split(", | or ", partners))) == (card.name, possible)
        assert not can_remove_all(game, explanation.cards)
        assert all(
            can_remove_all(game, set(explanation.cards) - {card}) for card in explanation.cards
        )
    else:
        assert not can_remove_all(game, list(get_coordinates(game)), include_talon=True)


def check_sides(game, explanation):
    """Check each claim that a card lies under, on top of or between the needy cards."""
    for subject, side in re.findall(r"([^:;]*) lies? (under|on top of|between)", str(explanation)):
        blocked = [card for card in explanation.cards if card not in explanation.needy]
        for card in blocked if "every" in subject else [c for c in blocked if c.name in subject]:
            under = {count_rows_under(game, card, needy) > 0 for needy in explanation.needy}
            assert under == {"under": {True}, "on top of": {False}, "between": {True, False}}[side]


@pytest.mark.parametrize("rules", [*PRESETS, "pair10,overlap=true", "target=12", "clear_all=true"])
def test_the_cards_named_for_a_lost_deal_do_lose_it(rules):
    named = 0
    for seed in SEEDS[:30]:
        game = Game(seed, rules)
        explanation = explain(game)
        assert (explanation is None) == solve(game).winnable
        if explanation and explanation.cards:
            check_cards(game, explanation)
            named += 1
    assert named


def make_late_game(rng):
    rules = Rules(
        passes=rng.choice([1, 1, 2, None]),
        stock_playable=rng.random() < 0.5,
        clear_all=rng.random() < 0.4,
        overlap=rng.random() < 0.3,
        draw=rng.choice([1, 1, 2, 3]),
        target=rng.randint(10, 13),
        rows=rng.choice([6, 7, 7]),
    )
    game = Game(rng.choice(range(10**6, 2 * 10**6)), rules)
    # The best line gets far enough for brute force; a random move near its end may lose.
    line = solve(game, goal="most-cards", time_limit=0.05).moves
    for move in line[: -rng.randint(2, 14)]:
        game.play(move)
    for _ in range(rng.randint(0, 8)):
        if not game.over:
            game.play(rng.choice(game.legal_moves()))
    return game


def test_every_cause_of_a_lost_position_holds_under_brute_force():
    rng, checked = random.Random(0), Counter()
    while checked.total() < 80 or len(checked) < 5:
        game = make_late_game(rng)
        explanation = explain(game)
        if explanation is None or len(list_remaining_cards(game)) > 24:
            continue
        try:
            if explanation.cause == "passes":
                assert can_win_with_passes(game, explanation.passes_needed)
                assert not can_win_with_passes(game, explanation.passes_needed - 1)
                assert explanation.passes_needed > game.rules.passes
            elif explanation.cause == "stock":
                assert not can_win_with_passes(game, None)
                assert can_remove_all(
                    game, list(get_coordinates(game)), include_talon=game.rules.clear_all
                )
            else:
                check_cards(game, explanation)
        except plain_model.TooManyPositions:
            continue
        checked[explanation.cause] += 1


def make_deal(cards, rules):
    """The deal that starts with `cards`, and goes on with the rest of the deck in order."""
    first = [Card.parse(card) for card in cards.split()]
    return Deal((*first, *(c for c in DECK[: Rules.parse(rules).deck_size] if c not in first)))


@pytest.mark.parametrize(
    ("cards", "rules", "words"),
    [
        ("6d 7c 7d 7h 7s Kc", "rows=3", "The 6♦ needs a 7, and every 7 left lies on top of it."),
        (
            "7c 7d 7h Kc 7s Kd Kh 2c 6d 3c",
            "rows=4",
            "The 6♦ needs a 7, and every 7 left lies under it.",
        ),
        (
            "5c 5d Tc 5h 5s Td",
            "rows=3,target=10",
            "The 5♣ needs a 5, and every other 5 left lies on top of it.",
        ),
        (
            "Qc Qd Kc Ac Ad Kd Ah Kh Ks 2c",
            "rows=4",
            "The Q♣ and Q♦ each need an ace, and only the A♠ can reach either: "
            "the A♣, A♦ and A♥ lie on top of them both.",
        ),
    ],
)
def test_a_lock_is_told_in_a_players_words(cards, rules, words):
    assert str(explain(make_deal(cards, rules), rules)) == words


def test_the_passes_named_are_the_fewest_that_win():
    explanations = {seed: explain(seed, "passes=1") for seed in SEEDS}
    needed = {
        seed: explanation.passes_needed
        for seed, explanation in explanations.items()
        if explanation and explanation.cause == "passes"
    }
    assert {2, 3} <= set(needed.values())
    for seed, passes in needed.items():
        assert (
            str(explanations[seed])
            == f"The passes run out: the rules give 1, and {passes} would do."
        )
        rules = Rules(passes=passes)
        line = solve(seed, rules).actions
        assert plain_model.deal_table(rules, Deal.from_seed(seed).ranks).after(line).won
        assert not solve(seed, replace(rules, passes=passes - 1)).winnable


def test_an_expired_time_limit_gives_a_less_specific_but_correct_explanation():
    for seed in SEEDS:
        game = Game(seed, "passes=1,draw=2")
        if explanation := explain(game):
            explain(seed + 1)  # clears the searcher's tables
            timed_out = explain_loss(game, time_limit=1e-9)
            assert timed_out.cause in (explanation.cause, "undecided")
            assert timed_out.passes_needed in (explanation.passes_needed, None)
