"""`recurrent`: `cards` with a state for each rank. All ranks share the weights, as in `cards`.

The recurrence is linear, `memory = gate * memory + update`, and its gate and update depend on the
last two observations only. So all but one operation of a sequence is computed in parallel.
"""

import numpy as np
import torch
from torch import Tensor, nn

from pyramid_agents.policy.decoding import DecodedObservation
from pyramid_agents.policy.networks.base import Inputs, NetworkOutput
from pyramid_agents.policy.networks.cards import CardsNetwork
from pyramid_agents.policy.networks.graph import (
    CARD_SLOTS,
    NODE,
    RANK_SLOTS,
    UNIT,
    write_rank_cards,
)

_CARD_FEATURES = NODE.fields["recycles"][1]  # type: ignore[index]
_RANK_FEATURES = NODE.itemsize


class RecurrentNetwork(CardsNetwork):
    """The state is (games, RANK_SLOTS, width + features): the memory, then the last features."""

    input_types = CardsNetwork.input_types | {"rank_cards": ((RANK_SLOTS, 1), torch.int64)}

    def __init__(self, width: int, depth: int) -> None:
        super().__init__(width, depth)
        self.write = nn.Sequential(
            nn.Linear(2 * (_RANK_FEATURES + _CARD_FEATURES), 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, 2 * width),
        )
        self.read = nn.Sequential(
            nn.Linear(2 * width + _RANK_FEATURES, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def write_inputs(self, decoded: DecodedObservation, arrays: dict[str, np.ndarray]) -> None:
        super().write_inputs(decoded, arrays)
        arrays["rank_cards"][:] = 0
        write_rank_cards(decoded.boards, arrays["rank_cards"])

    def get_initial_state(self, game_count: int) -> Tensor:
        width = self.card.out_features
        return self.card.weight.new_zeros(game_count, RANK_SLOTS, width + _RANK_FEATURES)

    def forward(
        self, inputs: Inputs, state: Tensor | None = None, starts: Tensor | None = None
    ) -> NetworkOutput:
        assert state is not None and starts is not None
        nodes = inputs["nodes"].to(state.dtype) / UNIT
        slots = torch.arange(CARD_SLOTS, device=nodes.device)
        has_rank = (inputs["rank_cards"] >> slots & 1).to(state.dtype)
        # A rank's features are the sum of its cards' features, and then those of the game.
        game_features = nodes[..., _CARD_FEATURES:].amax(1, keepdim=True).expand(-1, RANK_SLOTS, -1)
        features = torch.cat([has_rank @ nodes[..., :_CARD_FEATURES], game_features], 2)
        features = features.unflatten(0, starts.shape)

        memory, last_features = state.split([self.card.out_features, _RANK_FEATURES], 2)
        continues = ~starts[..., None, None]
        previous = torch.cat([last_features[None], features[:-1]]) * continues
        changes = features - previous
        of_partner = [_swap_partners(each[..., :_CARD_FEATURES]) for each in (previous, changes)]
        gates, updates = self.write(torch.cat([previous, changes, *of_partner], 3)).chunk(2, 3)
        gates, memories = (gates.to(state.dtype) + 4).sigmoid() * continues, []
        for gate, update in zip(gates, updates, strict=True):
            memories.append(memory := gate * memory + update)

        recalled = torch.stack(memories)
        recalled = self.read(torch.cat([recalled, _swap_partners(recalled), features], 3))
        cards, vectors = self.embed_cards(inputs)
        vectors = vectors + cards.select_rows(has_rank.mT @ recalled.flatten(0, 1))
        output = self.compute_output(inputs, cards, vectors)
        return output._replace(state=torch.cat([memory, features[-1]], 2))


def _swap_partners(ranks: Tensor) -> Tensor:
    """Exchange each rank's vector with its partner rank's, on the second axis from the end."""
    return ranks.unflatten(-2, (-1, 2)).flip(-2).flatten(-3, -2)
