"""`cards`: a graph network whose only input is where the cards lie."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pyramid_agents.policy.decoding import MAX_LEGAL_MOVES, DecodedObservation
from pyramid_agents.policy.networks.base import (
    PYRAMID_SLOTS,
    REMOVAL_DISCOUNTS,
    Inputs,
    NetworkOutput,
)
from pyramid_agents.policy.networks.built_in import BuiltInNetwork, widen_precision
from pyramid_agents.policy.networks.graph import (
    CARD_SLOTS,
    EDGE_TYPES,
    NO_ACTION,
    NODE,
    UNIT,
    write_graphs,
)
from pyramid_agents.policy.networks.layouts import PaddedLayout, create_layout


class _GraphLayer(nn.Module):
    """A residual update of each card's vector, from the sum of its neighbours of each type."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Linear(width, width)
        self.neighbours = nn.Linear((len(EDGE_TYPES) - 1) * width, width, bias=False)
        self.change = nn.Linear(width, width)

    def forward(self, cards: Tensor, sum_neighbours: Callable[[Tensor], Tensor]) -> Tensor:
        # The last two edge types have more neighbours, so their sums are scaled down.
        adjacent, related = self.neighbours.weight.chunk(2, 1)
        weight = torch.cat([self.own.weight, adjacent, 0.6 * related], 1)
        hidden = functional.linear(sum_neighbours(_normalize_rows(cards)), weight, self.own.bias)
        return self.change(hidden.relu_()).add_(cards)


def _normalize_rows(rows: Tensor) -> Tensor:
    # On a CPU, torch's kernel takes 1.6 times as long without a weight and a bias.
    ones = rows.new_ones(rows.shape[1])
    return functional.layer_norm(rows, ones.shape, ones, 0 * ones)


class CardsNetwork(BuiltInNetwork):
    """`width` is the size of a card's vector, and `depth` the number of graph layers."""

    input_types = BuiltInNetwork.input_types | {
        "nodes": ((CARD_SLOTS, NODE.itemsize), torch.int8),
        "edges": ((CARD_SLOTS, len(EDGE_TYPES)), torch.int64),
        "move_cards": ((MAX_LEGAL_MOVES, 2), torch.int64),
    }

    def __init__(self, width: int, depth: int, auxiliary_heads: bool = True) -> None:
        super().__init__()
        self.card = nn.Linear(NODE.itemsize, width)
        self.layers = nn.ModuleList(_GraphLayer(width) for _ in range(depth))
        self.summary = nn.Linear(width, width)
        self.position = nn.Linear(width, 2 * width)
        self.pair = nn.Linear(2 * width, 2 * width)
        self.add_heads(2 * width, 2 * width, width, auxiliary_heads)
        self.removal = nn.Linear(width, len(REMOVAL_DISCOUNTS)) if auxiliary_heads else None

    def write_inputs(self, decoded: DecodedObservation, arrays: dict[str, np.ndarray]) -> None:
        nodes, edges = arrays["nodes"], arrays["edges"]
        nodes[:] = edges[:] = 0
        records = nodes.view(NODE).reshape(nodes.shape[:2])
        write_graphs(*decoded, arrays["actions"], records, edges, arrays["move_cards"])

    def forward(
        self, inputs: Inputs, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        return self.compute_output(inputs, *self.embed_cards(inputs))

    def embed_cards(self, inputs: Inputs) -> tuple[PaddedLayout, Tensor]:
        """The layout of the cards, and each one's vector before the graph layers."""
        cards = create_layout(inputs["edges"][..., 0] != 0)
        features = cards.select_rows(inputs["nodes"]).to(self.card.weight.dtype)
        return cards, functional.linear(features, self.card.weight / UNIT, self.card.bias)

    def embed_moves(
        self, inputs: Inputs, moves: PaddedLayout, cards: PaddedLayout, vectors: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Run the graph layers. Returns the positions' and moves' vectors, and `removal_logits`."""
        sum_neighbours = cards.make_aggregator(cards, inputs["edges"])
        for layer in self.layers:
            vectors = layer(vectors, sum_neighbours)
        vectors = _normalize_rows(vectors)
        positions = self.position(cards.sum_rows(self.summary(vectors).relu_()) / 8)
        move_vectors = self.pair(cards.make_aggregator(moves, inputs["move_cards"])(vectors))
        if self.removal is None:
            return positions, move_vectors, None
        removal_logits = cards.unpack_rows(widen_precision(self.removal(vectors)))
        return positions, move_vectors, removal_logits[:, :PYRAMID_SLOTS]

    def compute_output(self, inputs: Inputs, cards: PaddedLayout, vectors: Tensor) -> NetworkOutput:
        moves = create_layout(inputs["actions"] != NO_ACTION)
        positions, move_vectors, removal_logits = self.embed_moves(inputs, moves, cards, vectors)
        move_vectors = (move_vectors + moves.broadcast_games(positions)).relu()
        output = self.apply_heads(inputs["actions"], moves, move_vectors, positions.relu())
        return output._replace(removal_logits=removal_logits)
