"""`facts`, which scores moves from hand-made features, and `both`, which adds `cards` to it."""

import numpy as np
import torch
from torch import Tensor, nn

from pyramid_agents.policy.decoding import MAX_LEGAL_MOVES, DecodedObservation
from pyramid_agents.policy.facts.names import MOVE_FACTS, POSITION_FACTS
from pyramid_agents.policy.facts.rows import (
    UNIT,
    compute_fact_rows,
    get_move_slots,
    get_position_facts,
)
from pyramid_agents.policy.networks.base import Inputs, NetworkOutput
from pyramid_agents.policy.networks.built_in import BuiltInNetwork
from pyramid_agents.policy.networks.cards import CardsNetwork
from pyramid_agents.policy.networks.graph import NO_ACTION
from pyramid_agents.policy.networks.layouts import PaddedLayout, create_layout
from pyramid_env.board import DRAW

_HOPELESS_COLUMN = list(POSITION_FACTS).index("hopeless")


class FactsNetwork(BuiltInNetwork):
    """`width` is the size of a move's vector."""

    views = ("memory", "open")
    input_types = BuiltInNetwork.input_types | {
        "position_facts": ((len(POSITION_FACTS),), torch.int8),
        "move_facts": ((MAX_LEGAL_MOVES, len(MOVE_FACTS)), torch.int8),
    }

    def __init__(self, width: int, auxiliary_heads: bool = True) -> None:
        super().__init__()
        self.position = nn.Linear(len(POSITION_FACTS), width)
        self.move = nn.Linear(len(MOVE_FACTS), width)
        self.deeper = nn.Linear(width, width)
        self.rivals = nn.Linear(width, width)
        self.add_heads(width, 2 * width, width, auxiliary_heads)

    def write_inputs(self, decoded: DecodedObservation, arrays: dict[str, np.ndarray]) -> None:
        rows = compute_fact_rows(decoded)
        arrays["position_facts"][:] = get_position_facts(rows)
        arrays["move_facts"][:] = get_move_slots(rows)

    def forward(
        self, inputs: Inputs, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        return self.compute_output(inputs, create_layout(inputs["actions"] != NO_ACTION), 0, 0)

    def compute_output(
        self,
        inputs: Inputs,
        moves: PaddedLayout,
        position_offsets: Tensor | int,
        move_offsets: Tensor | int,
    ) -> NetworkOutput:
        """The output, with another network's offsets added to the position and move vectors."""
        dtype = self.move.weight.dtype
        positions = self.position(inputs["position_facts"].to(dtype) / UNIT) + position_offsets
        vectors = self.move(moves.select_rows(inputs["move_facts"]).to(dtype) / UNIT) + move_offsets
        vectors = (vectors + moves.broadcast_games(positions)).relu()
        vectors = vectors + self.deeper(vectors).relu()
        means = moves.sum_rows(vectors) / moves.used.sum(1, keepdim=True)
        vectors = vectors + moves.broadcast_games(self.rivals(means))
        positions = torch.cat([positions.relu(), means], 1)
        output = self.apply_heads(inputs["actions"], moves, vectors, positions)
        if self.has_auxiliary_heads:
            return output
        # Weights formats 1 and 2 were never trained on hopeless positions.
        hopeless = inputs["position_facts"][:, _HOPELESS_COLUMN] != 0
        output.logits[:, DRAW] -= 29 * hopeless
        return output._replace(values=output.values * ~hopeless)


class BothNetwork(BuiltInNetwork):
    """`FactsNetwork`, with the vectors of a `CardsNetwork` added to its own."""

    views = FactsNetwork.views
    input_types = CardsNetwork.input_types | FactsNetwork.input_types

    def __init__(self, width: int, depth: int, auxiliary_heads: bool = True) -> None:
        super().__init__()
        self.cards = CardsNetwork(width, depth, auxiliary_heads)
        for head in ("score", "value", "label", "win") if auxiliary_heads else ("score", "value"):
            delattr(self.cards, head)
        self.facts = FactsNetwork(2 * width, auxiliary_heads)
        self.has_auxiliary_heads = auxiliary_heads

    def write_inputs(self, decoded: DecodedObservation, arrays: dict[str, np.ndarray]) -> None:
        self.cards.write_inputs(decoded, arrays)
        self.facts.write_inputs(decoded, arrays)

    def forward(
        self, inputs: Inputs, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        moves = create_layout(inputs["actions"] != NO_ACTION)
        cards, vectors = self.cards.embed_cards(inputs)
        positions, move_vectors, logits = self.cards.embed_moves(inputs, moves, cards, vectors)
        output = self.facts.compute_output(inputs, moves, positions, move_vectors)
        return output._replace(removal_logits=logits)
