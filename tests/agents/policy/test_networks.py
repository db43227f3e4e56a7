import numpy as np
import pytest
import torch

from positions import stack_observations, swap_ranks
from pyramid_agents.policy.networks import cards, facts
from pyramid_agents.policy.networks.graph import EDGE_TYPES
from pyramid_agents.policy.networks.layouts import PaddedLayout
from pyramid_agents.policy.weights import NetworkConfig
from pyramid_env.support.bits import list_set_bits
from random_play import create_stacked_game, play_random_game, sample_rules

NAMES = ["facts", "cards", "both", "recurrent"]


def build_network(name):
    return NetworkConfig(network=name, width=8, depth=2).build_network().double()


def run_sequence(network, games, view="memory"):
    """The output for `games` as the consecutive steps of one game."""
    inputs = network.encode_observations(stack_observations(games, view)[0], games[0].rules)
    starts = torch.arange(len(games))[:, None] == 0
    return network(inputs, network.get_initial_state(1), starts)


def list_positions(seed, rules):
    return [game.copy() for game in play_random_game(seed, rules)][:-1:4]


@pytest.mark.parametrize("name", NAMES)
def test_a_network_scores_just_the_legal_moves_and_no_rank_is_special(name):
    network = build_network(name)
    for seed in range(10):
        games = list_positions(seed, sample_rules(seed))
        for view in network.views if games else ():
            output = run_sequence(network, games, view)
            assert np.array_equal(output.logits > -1e6, stack_observations(games)[1])
            swapped = run_sequence(network, list(map(swap_ranks, games)), view)
            assert torch.allclose(output.logits, swapped.logits)
            assert torch.allclose(output.values, swapped.values)


@pytest.mark.parametrize("name", NAMES)
def test_an_untrained_network_has_no_bias_against_drawing(name):
    games = list_positions(1, "classic")
    logits = run_sequence(build_network(name), games).logits
    uniform = stack_observations(games)[1] / stack_observations(games)[1].sum(axis=1, keepdims=True)
    assert np.allclose(logits.softmax(1).detach(), uniform, atol=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_the_layout_of_a_gpu_gives_the_outputs_and_gradients_of_a_cpu(name, monkeypatch):
    network, games = build_network(name), list_positions(1, "tut")

    def differentiate_network():
        output = run_sequence(network, games)
        outputs = output.logits.softmax(1), output.label_logits.sigmoid(), output.win_logits
        if name != "facts":
            has_card = torch.tensor(stack_observations(games)[0]["pyramid"] > 0)
            outputs += (output.removal_logits[has_card],)
        total = sum(each.square().sum() for each in (*outputs, output.values))
        return *outputs, *torch.autograd.grad(total, list(network.parameters()))

    expected = differentiate_network()
    for module in cards, facts:
        monkeypatch.setattr(module, "create_layout", PaddedLayout)
    torch.testing.assert_close(differentiate_network(), expected)


def test_a_recurrent_sequence_equals_its_steps_and_forgets_at_a_new_deal():
    network, games = build_network("recurrent"), list_positions(1, "classic")[:6]
    inputs = network.encode_observations(stack_observations(games, "table")[0], games[0].rules)
    starts, state = (
        torch.tensor([[1], [0], [0], [1], [0], [0]]).bool(),
        network.get_initial_state(1),
    )
    whole, values = network(inputs, state + 5, starts), []
    for step in range(6):
        row = {name: tensor[step : step + 1] for name, tensor in inputs.items()}
        _, value, state, *_ = network(row, state, starts[step : step + 1])
        values.append(value)
    torch.testing.assert_close((torch.cat(values), state), (whole.values, whole.state))
    torch.testing.assert_close(whole.values[3:], run_sequence(network, games[3:], "table").values)
    assert whole.values[2] != run_sequence(network, games[2:], "table").values[0]


def test_the_graph_joins_cards_that_touch_or_could_pair_and_omits_those_the_table_hides():
    game, network = (
        create_stacked_game("6c 7c 6d 7d 2c 3c", "classic,rows=2"),
        build_network("cards"),
    )
    game.draw()

    def list_edges(view):
        edges = network.encode_observations(game.as_batch(view)[0], game.rules)["edges"][0].tolist()
        return [dict(zip(EDGE_TYPES, map(list_set_bits, e), strict=True)) for e in edges if e[0]]

    apex, _, six, top = list_edges("table")
    assert (apex["covers"], apex["partners"], apex["same_rank"]) == ([1, 2], [3], [2])
    assert (six["covered"], six["partners"], top["partners"]) == ([0], [1, 3], [0, 2])
    assert len(list_edges("memory")) == 52
