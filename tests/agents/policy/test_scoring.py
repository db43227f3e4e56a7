import numpy as np
import pytest

from positions import stack_observations
from pyramid_agents import make_agent, play_games
from pyramid_agents.policy.agent import create_policy_agent
from pyramid_agents.policy.networks.cards import CardsNetwork
from pyramid_agents.policy.scoring import ScoringAgent
from pyramid_agents.policy.weights import NetworkConfig
from pyramid_env import VALIDATION_SEEDS, Game, PyramidError, Rules
from pyramid_env.solver import winnable
from random_play import create_stacked_game, play_random_game, sample_rules


class DrawingAgent(ScoringAgent):
    """Scores the draw highest, and then the removals under a high waste card."""

    def _compute_scores(self, observations):
        scores = np.zeros((len(observations["waste"]), 46)) + observations["waste"][:, :1]
        scores[:, 45] = 100
        return scores


@pytest.mark.parametrize("view", ["memory", "open"])
def test_an_agent_that_always_prefers_the_draw_ends_its_games_under_any_rules(view):
    for rules in ["relaxed", "tut", *map(sample_rules, range(12))]:
        played = play_games(DrawingAgent(rules), VALIDATION_SEEDS[:6], rules, view)
        assert not played.truncated.any() and not played.masked.any(), rules


def test_it_takes_the_removal_with_the_highest_score_in_the_pass():
    rules = "classic,rows=2,passes=unlimited"
    game = create_stacked_game("5c 2c 3c Tc Jc", rules)
    played = play_games(DrawingAgent(rules), [game.deal], rules, "open").game(0)
    pairs = [move for move in played.moves if move.kind == "pair"]
    assert [sorted(card.rank for card in move.cards) for move in pairs] == [
        [2, 11],
        [3, 10],
        [5, 8],
    ]


def test_a_network_that_only_draws_ends_its_games_in_the_table_view_too():
    class Drawing(CardsNetwork):
        def forward(self, *inputs):
            output = super().forward(*inputs)
            output.logits[:, 45] = 100
            return output

    rules = Rules.parse("relaxed,rows=3")
    agent = create_policy_agent(Drawing(4, 1), NetworkConfig(view="table"), rules)
    assert not play_games(agent, VALIDATION_SEEDS[:4], rules).truncated.any()


@pytest.mark.parametrize("name", ["rule", "ppo"])
def test_a_narrowed_mask_is_kept_to(name):
    games = [game.copy() for game in play_random_game(3, "relaxed") if len(game.legal_moves()) > 1]
    (observations, masks), agent = stack_observations(games), make_agent(name, "relaxed")
    rows = np.arange(len(games))
    masks[rows, agent(observations, masks)] = False
    assert masks[rows, agent(observations, masks)].all()
    with pytest.raises(PyramidError, match="allows no legal action"):
        agent(observations, masks & False)


def test_the_untrained_rule_beats_tips():
    seeds = VALIDATION_SEEDS[:400]
    rule, tips = (play_games(make_agent(name), seeds).won.sum() for name in ("rule", "tips"))
    assert tips < rule <= winnable(seeds).sum()


def test_the_facts_refuse_the_table_view():
    with pytest.raises(PyramidError, match="memory view"):
        make_agent("rule")(*Game(1_000_006).as_batch("table"))
