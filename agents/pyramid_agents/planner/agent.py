"""`planner`: a search agent that uses only its observations.

While cards are unseen, it samples their order and starts the turn that wins most often. With few
unseen cards it runs exact expectimax, and with none it plays the solver's moves.
"""

from collections.abc import Reversible
from functools import partial

import numpy as np

from pyramid_agents.baselines import TipsAgent
from pyramid_agents.compiled_agent import CompiledAgent, read_batch
from pyramid_agents.hashing import derive_rng_state
from pyramid_agents.planner.exact import compute_exact_loss
from pyramid_agents.planner.sampling import MAX_EFFORT, select_best_turn
from pyramid_agents.planner.turns import is_draw_reversible
from pyramid_agents.planner.workspace import InformationSet
from pyramid_env.board import DRAW, Board
from pyramid_env.core import apply_action, get_forced_action, get_live_actions, get_unseen_cards
from pyramid_env.deals.shuffle import MAX_SEED
from pyramid_env.observation import Observation
from pyramid_env.rules import Rules
from pyramid_env.solver.search.depth_first import WON
from pyramid_env.solver.search.searcher import get_thread_searcher
from pyramid_env.support.bits import count_set_bits, list_set_bits
from pyramid_env.support.errors import validate_integer
from pyramid_env.support.jit import compile_kernel

DEFAULT_EFFORT = 1024
_MAX_EXACT_UNSEEN, _EXACT_STEPS = 6, 100_000


class Planner(CompiledAgent):
    """A search agent whose action is a deterministic function of its input and `seed`.

    | it knows | it plays |
    |---|---|
    | every card | the solver's moves |
    | that drawing through the stock brings this position back | a draw, to see the stock first |
    | all but six cards or fewer | the best move by expectimax, if 100,000 search steps find it |
    | less | the move that wins on the most shuffles of the unseen cards |
    | that no order of the stock wins | as `tips` |

    Args:
        effort: the maximum number of shuffles for one move, 1 to 100,000. It also scales the
            search's budget, which is counted in steps, so a slow machine plays the same moves.
    """

    games_per_batch = 16  # games are slow, so small batches keep all workers busy

    def __init__(
        self, rules: Rules | str = "classic", seed: int = 0, effort: int = DEFAULT_EFFORT
    ) -> None:
        super().__init__(rules)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)
        self.effort = validate_integer("effort", effort, 1, MAX_EFFORT)
        self._fallback = TipsAgent(rules)  # for games that cannot be won

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        boards, positions, allowed = read_batch(self.rules, observations, masks)
        actions = self._fallback.choose_actions(boards, positions, allowed)
        hidden = np.any(observations["unseen"], axis=1).astype(np.int64)  # all 0 in the open view
        _apply_forced_moves(boards, positions, allowed, hidden, actions)
        for game in np.flatnonzero(allowed).tolist():
            board, position, choices = boards[game], int(positions[game]), int(allowed[game])
            if hidden[game]:
                info = InformationSet(board, position, int(hidden[game]))
                planned = self._plan_action(info, choices)
            else:
                planned = _find_winning_action(board, position, choices)
            if planned is not None:
                actions[game] = planned
        return actions

    def _plan_action(self, info: InformationSet, allowed: int) -> int | None:
        """The first action of the turn that is likeliest to win; None if no turn can win."""
        if allowed == get_live_actions(info.board, info.position):
            turns = info.get_turns()
        else:
            play = partial(apply_action, info.board, info.position)
            turns = {end: a for a in list_set_bits(allowed) for end in info.list_turn_ends(play(a))}
        if len(set(turns.values())) < 2:
            return next(iter(turns.values()), None)
        is_small = info.hidden.bit_count() <= _MAX_EXACT_UNSEEN
        if is_small and (losses := _compute_turn_losses(info, turns)):
            best = min(losses, key=losses.__getitem__)
            return turns[best] if losses[best] < 1 else None
        rng_state = derive_rng_state(info.board, info.position, self.seed)
        return turns[select_best_turn(info, list(turns), rng_state, self.effort)]


def _compute_turn_losses(info: InformationSet, ends: Reversible[int]) -> dict[int, float] | None:
    """Each turn's loss probability, exact for the first best one; None past `_EXACT_STEPS`."""
    losses: dict[int, float] = {}
    for end in reversed(ends):
        bound = min(losses.values(), default=1.0)
        if not bound:
            break
        if (loss := compute_exact_loss(info, end, bound, _EXACT_STEPS)) is None:
            return None
        losses[end] = loss
    return losses


def _find_winning_action(board: Board, position: int, allowed: int) -> int | None:
    """The lowest winning action. `DRAW` is the highest, so a winnable game always progresses."""
    get_verdict = get_thread_searcher().get_verdict
    after = {action: apply_action(board, position, action) for action in list_set_bits(allowed)}
    return next((action for action in after if get_verdict(board, after[action]) == WON), None)


@compile_kernel
def _apply_forced_moves(
    boards: np.ndarray,
    positions: np.ndarray,
    allowed: np.ndarray,
    hidden: np.ndarray,
    actions: np.ndarray,
) -> None:
    """Set the forced `actions` and zero their `allowed`. Turn the flags `hidden` into bitmasks."""
    for game in range(len(boards)):
        board, position = boards[game], positions[game]
        hidden[game] *= get_unseen_cards(board, position)
        action = get_forced_action(board, position, allowed[game])
        if hidden[game] and is_draw_reversible(board, position) and action < 0:
            action = DRAW
        if action >= 0 and allowed[game] >> action & 1:
            actions[game], allowed[game] = action, 0
        elif count_set_bits(allowed[game]) == 1:
            allowed[game] = 0
