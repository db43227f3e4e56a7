"""Shared code of the built-in agents that apply the rules to their observations."""

import numpy as np

from pyramid_env.board import ACTION_COUNT, DRAW
from pyramid_env.core import get_live_actions
from pyramid_env.observation import Observation, read_observations
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.jit import compile_kernel


class CompiledAgent:
    """An agent that decodes each observation to a position, with `read_batch`."""

    stateless = True
    views: tuple[str, ...] = ("memory", "open")

    def __init__(self, rules: Rules | str) -> None:
        self.rules = Rules.parse(rules)


def read_batch(
    rules: Rules, observations: Observation, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `BOARD` boards, int64 positions and int64 bitmasks of allowed legal actions, each (N,).

    `observations` is a batch in the `memory` or `open` view, and `masks` has the shape (N, 46).
    """
    boards, positions = read_observations(rules, observations)
    allowed = pack_masks(masks, len(boards))
    _keep_legal(boards, positions, allowed)
    if not allowed.all():
        raise PyramidError(f"masks[{allowed.argmin()}] allows no legal action")
    return boards, positions, allowed


def pack_masks(masks: np.ndarray, games: int) -> np.ndarray:
    """Pack (games, 46) `masks` into int64 (games,) bitmasks of actions."""
    if np.shape(masks) != (games, ACTION_COUNT):
        raise PyramidError(
            f"masks must have the shape {games, ACTION_COUNT}, not {np.shape(masks)}"
        )
    padded = np.zeros((games, 64), np.bool_)
    padded[:, :ACTION_COUNT] = masks
    return np.packbits(padded, bitorder="little").view("<i8")


@compile_kernel
def _keep_legal(boards: np.ndarray, positions: np.ndarray, allowed: np.ndarray) -> None:
    for game in range(len(boards)):
        # As `write_mask`.
        allowed[game] &= get_live_actions(boards[game], positions[game]) or 1 << DRAW
