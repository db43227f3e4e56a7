from itertools import islice

import numpy as np
import pytest

from pyramid_agents import AGENT_NAMES, make_agent, next_move, play_games
from pyramid_env import VALIDATION_SEEDS, Card, Deal, Game, PyramidError, Rules
from pyramid_env.observation import VIEWS
from random_play import play_random_game, sample_rules

SEEDS = VALIDATION_SEEDS[:12]
UNTRAINED = ["random", "greedy", "tips", "planner"]


def play_until_deals_differ(agent, rules, view):
    """Whole games on pairs of deals that differ only in their last 14 cards, cut short there."""
    lines = []
    for seed in SEEDS:
        game = Game(seed, rules)
        while game.hidden.bit_count() > 14:
            game.draw()
        played = play_games(agent, [game.deal, game.resampled(0).deal], rules, view)
        for twin in played.game(0), played.game(1):
            while twin.hidden.bit_count() < game.hidden.bit_count():
                twin.undo()
            lines.append(twin.moves)
    return lines[::2], lines[1::2]


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_the_cards_still_to_come_change_no_move(name):
    for rules in ["classic", *(["strict", "tut"] if name in UNTRAINED else [])]:
        agent = make_agent(name, rules, effort=8)
        one, other = play_until_deals_differ(agent, rules, "memory")
        assert one == other


def test_an_agent_that_is_shown_those_cards_would_be_caught():
    one, other = play_until_deals_differ(make_agent("planner", "tut"), "tut", "open")
    assert one != other


@pytest.mark.parametrize("name", UNTRAINED)
def test_a_narrowed_mask_binds(name):
    rng, checked = np.random.default_rng(0), 0
    for seed in range(12):
        agent = make_agent(name, sample_rules(seed), effort=4)
        for game in islice(play_random_game(seed), 80):
            observations, masks = game.as_batch()
            while masks.sum() > 1:
                (action,) = agent(observations, masks)
                assert masks[0, action]
                masks[0, action if rng.random() < 0.7 else rng.choice(masks[0].nonzero()[0])] = 0
                checked += 1
            assert agent(observations, masks) == masks.argmax()
    assert checked > 100


def test_a_mask_with_no_legal_action_is_refused():
    observations, masks = Game(0).as_batch()
    with pytest.raises(PyramidError, match="allows no legal action"):
        make_agent("tips")(observations, ~masks)


@pytest.mark.parametrize("name", ["greedy", "tips", "planner"])
def test_swapping_each_rank_with_its_partner_changes_no_move(name):
    for rules in map(Rules.parse, ["classic", "microsoft,passes=2,target=12", "tut"]):
        deals = [Deal.from_seed(seed, rules) for seed in SEEDS]
        mirrors = [
            Deal([Card(rules.target - rank or rank, suit) for rank, suit in deal.cards])
            for deal in deals
        ]
        agent = make_agent(name, rules, effort=8)
        assert np.array_equal(*(play_games(agent, d, rules).actions for d in (deals, mirrors)))


@pytest.mark.parametrize("name", UNTRAINED)
@pytest.mark.parametrize("auto_play", [False, True])
def test_an_agent_ends_its_games_legally_in_every_view_that_it_claims(name, auto_play):
    for rules in "classic", "relaxed", "tut":
        agent = make_agent(name, rules, effort=4)
        views = getattr(agent, "views", VIEWS)
        assert ("table" in views) == (name in ("random", "greedy"))
        for view in views:
            played = play_games(agent, SEEDS, rules, view, auto_play)
            assert not played.masked.any() and not played.truncated.any()


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_a_game_goes_the_same_way_alone_and_in_any_batch(name):
    agent = make_agent(name, effort=8)
    together, backwards = play_games(agent, SEEDS), play_games(agent, SEEDS[::-1])
    assert np.array_equal(together.actions, backwards.actions[::-1])
    assert np.array_equal(together.line(3), play_games(agent, [SEEDS[3]]).line(0))


@pytest.mark.parametrize("name", ["random", "tips", "planner"])
def test_observations_of_other_rules_are_refused(name):
    with pytest.raises(PyramidError, match="shape"):
        next_move(make_agent(name, "classic,rows=5"), Game(0))


def test_an_unknown_agent_is_refused_with_the_known_ones():
    with pytest.raises(PyramidError, match="unknown agent 'best': choose from random, greedy"):
        make_agent("best")
