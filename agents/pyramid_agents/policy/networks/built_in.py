"""What the built-in networks share: encoding decoded positions, and the output heads."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from pyramid_agents.policy.decoding import MAX_LEGAL_MOVES, DecodedObservation, decode_observations
from pyramid_agents.policy.networks.base import MASKED_LOGIT, Inputs, Network, NetworkOutput
from pyramid_agents.policy.networks.graph import NO_ACTION, write_actions
from pyramid_agents.policy.networks.layouts import PaddedLayout
from pyramid_env.board import DRAW
from pyramid_env.observation import Observation
from pyramid_env.rules import Rules
from pyramid_env.support.parallel import map_shards

_MIN_GAMES_PER_THREAD = 128


class BuiltInNetwork(Network):
    """A network that scores each legal move from a vector, with weights shared by all moves.

    Attributes:
        input_types: the shape and dtype of each input, for one game.
        draw_penalty: subtracted from the draw's logit. Weights formats 1 and 2 were trained with 1.
    """

    input_types: ClassVar[dict[str, tuple[tuple[int, ...], torch.dtype]]] = {
        "actions": ((MAX_LEGAL_MOVES,), torch.int64)
    }
    draw_penalty = 0.0

    def add_heads(self, move_width: int, position_width: int, width: int, auxiliary: bool) -> None:
        self.score, self.value = _make_head(move_width, width), _make_head(position_width, width)
        with torch.no_grad():
            self.score[-1].weight.mul_(0.1)  # so that the initial policy is near uniform
        self.has_auxiliary_heads = auxiliary
        if auxiliary:
            self.label, self.win = nn.Linear(width, 1), _make_head(position_width, width)

    def encode_observations(
        self,
        observations: Observation,
        rules: Rules,
        boards: np.ndarray | None = None,
        thread_count: int = 1,
    ) -> Inputs:
        game_count, device = len(observations["recycles"]), self.device
        inputs = {
            name: torch.empty(game_count, *shape, dtype=dtype, pin_memory=device.type == "cuda")
            for name, (shape, dtype) in self.input_types.items()
        }
        arrays = {name: tensor.numpy() for name, tensor in inputs.items()}

        def encode_shard(games: range) -> None:
            shard = slice(games.start, games.stop)
            decoded = decode_observations(
                {key: values[shard] for key, values in observations.items()},
                rules,
                None if boards is None else boards[shard],
            )
            write_actions(decoded.boards, decoded.positions, arrays["actions"][shard])
            self.write_inputs(decoded, {name: array[shard] for name, array in arrays.items()})

        shard_count = max(1, min(thread_count, game_count // _MIN_GAMES_PER_THREAD))
        map_shards(encode_shard, [range(game_count)], shard_count)
        return {name: tensor.to(device, non_blocking=True) for name, tensor in inputs.items()}

    def write_inputs(self, decoded: DecodedObservation, arrays: dict[str, np.ndarray]) -> None:
        """Fill the uninitialised `arrays` of `input_types`. `actions` is filled already."""
        raise NotImplementedError

    def apply_heads(
        self, actions: Tensor, moves: PaddedLayout, move_vectors: Tensor, position_vectors: Tensor
    ) -> NetworkOutput:
        def index_by_action(scores: Tensor) -> Tensor:
            slots = moves.unpack_rows(widen_precision(scores.squeeze(1)))
            logits = slots.new_full((len(actions), NO_ACTION + 1), MASKED_LOGIT)
            return logits.scatter(1, actions, slots)[:, :NO_ACTION]

        hidden = self.score[1](self.score[0](move_vectors))
        logits = index_by_action(self.score[2](hidden))
        if self.draw_penalty:
            is_draw = torch.arange(DRAW + 1, device=logits.device) == DRAW
            logits = logits - self.draw_penalty * is_draw
        values = widen_precision(self.value(position_vectors).squeeze(1))
        if not self.has_auxiliary_heads:
            return NetworkOutput(logits, values)
        return NetworkOutput(
            logits,
            values.sigmoid(),
            value_logits=values,
            win_logits=widen_precision(self.win(position_vectors).squeeze(1)),
            label_logits=index_by_action(self.label(hidden)),
        )


def _make_head(input_width: int, width: int) -> Any:
    return nn.Sequential(nn.Linear(input_width, width), nn.ReLU(), nn.Linear(width, 1))


def widen_precision(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
