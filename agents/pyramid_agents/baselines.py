"""The agents that do not search: `random`, `greedy` and `tips`."""

from collections.abc import Iterable

import numpy as np

from pyramid_agents.compiled_agent import CompiledAgent, pack_masks, read_batch
from pyramid_agents.hashing import derive_rng_state
from pyramid_env.board import COVERED_BY, DRAW, PYRAMID_COORDINATES, Board
from pyramid_env.core import (
    apply_draw,
    count_draws_ahead,
    decode_removal,
    get_free_cards,
    get_kings,
    get_legal_actions,
    get_recycles_left,
    get_unseen_cards,
)
from pyramid_env.deals.shuffle import MAX_SEED, mix_bits, sample_below
from pyramid_env.observation import HIDDEN, VIEWS, Observation, join_rows
from pyramid_env.rules import Rules
from pyramid_env.solver.bounds.matching import can_match_rank
from pyramid_env.support.bits import (
    count_set_bits,
    count_trailing_zeros,
    get_lowest_bit,
    get_mask_below,
)
from pyramid_env.support.errors import validate_choice, validate_integer
from pyramid_env.support.jit import compile_inline, compile_kernel

TIPS = {
    "kings": "Take kings at once, before any pair.",
    "blockers": "Free the cards that block the most.",
    "apex": "Work towards the apex.",
    "partners": "Don't take a pair that leaves a card with no possible partner.",
    "patience": "Put off stock-and-waste pairs or, if all cards must go, pairs in the pyramid.",
}
# A `strategy` is a bitmask of tips, or `_RANDOM`.
_KINGS, _BLOCKERS, _APEX, _PARTNERS, _DEFER_PAIRS, _RANDOM = (1 << bit for bit in range(6))
# A removal's priority. Only `_IMMEDIATE` is always preferred to a draw.
_NONE, _AVOID, _DEFERRED, _IMMEDIATE = range(4)

_ROW_OF = np.array([row for row, _ in PYRAMID_COORDINATES])


class GreedyAgent:
    """Plays the lowest legal removal, and draws only when there is none."""

    stateless = True

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        return np.argmax(masks, axis=1)  # the draw is the last action


class RandomAgent(CompiledAgent):
    """Plays a uniformly random legal action, but never cycles through the stock forever."""

    views = VIEWS

    def __init__(self, rules: Rules | str = "classic", seed: int = 0) -> None:
        super().__init__(rules)
        self.seed = validate_integer("seed", seed, 0, MAX_SEED)

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        rows = join_rows(self.rules, observations)
        actions = pack_masks(masks, len(rows))
        _pick_in_table_view(rows, self.seed, self.rules.passes is None, actions)
        if (decodable := actions < 0).any():
            subset = {key: np.asarray(values)[decodable] for key, values in observations.items()}
            batch = read_batch(self.rules, subset, np.asarray(masks)[decodable])
            actions[decodable] = _choose_actions(*batch, _RANDOM, self.seed)
        return actions


class TipsAgent(CompiledAgent):
    """Follows the advice in players' guides.

    | tip | what it does |
    |---|---|
    | `kings` | Takes a king before any pair. |
    | `blockers` | Prefers two pyramid cards, then freeing more cards, then the biggest blockers. |
    | `apex` | Breaks near ties towards the apex. |
    | `partners` | Draws rather than take a pair that leaves a card with no possible partner. |
    | `patience` | Defers stock-and-waste pairs or, under `clear_all`, pyramid pairs. |

    A deferred pair is taken in the last pass, or once a whole pass offers nothing better.

    Args:
        without: the names of the tips to ignore. With all of them off it plays as `greedy`.
    """

    def __init__(self, rules: Rules | str = "classic", without: str | Iterable[str] = ()) -> None:
        super().__init__(rules)
        names = [without] if isinstance(without, str) else without
        self.without = frozenset(validate_choice("tip", name, TIPS) for name in names)

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        return self.choose_actions(*read_batch(self.rules, observations, masks))

    def choose_actions(
        self, boards: np.ndarray, positions: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """int64 (N,) actions for the arrays that `read_batch` returns."""
        strategy = sum(1 << bit for bit, tip in enumerate(TIPS) if tip not in self.without)
        return _choose_actions(boards, positions, allowed, strategy, 0)


@compile_kernel
def _pick_in_table_view(rows: np.ndarray, seed: int, unlimited: bool, actions: np.ndarray) -> None:
    """Replace each action bitmask with a random action, or with -1 if its row is decodable.

    The table view hides the talon, so with unlimited passes this draws only when it must.
    """
    for game, row in enumerate(rows):
        rng_state, face_down = mix_bits(seed), 0
        for entry in row:
            rng_state, face_down = mix_bits(rng_state ^ entry), face_down + (entry == HIDDEN)
        choices = (unlimited and actions[game] & get_mask_below(DRAW)) or actions[game]
        is_table_view = choices != 0 and face_down > _count_unseen(row)
        actions[game] = _sample_action(choices, rng_state) if is_table_view else -1


@compile_inline
def _count_unseen(row: np.ndarray) -> int:
    total = 0
    for entry in row[-14:-1]:
        total += entry
    return total


@compile_inline
def _sample_action(actions: int, rng_state: int) -> int:
    for _ in range(sample_below(rng_state, count_set_bits(actions))[1]):
        actions ^= get_lowest_bit(actions)
    return count_trailing_zeros(actions)


def _choose_actions(
    boards: np.ndarray, positions: np.ndarray, allowed: np.ndarray, strategy: int, seed: int
) -> np.ndarray:
    actions = allowed.copy()
    _write_actions(boards, positions, strategy, seed, actions)
    return actions


@compile_kernel
def _write_actions(
    boards: np.ndarray, positions: np.ndarray, strategy: int, seed: int, actions: np.ndarray
) -> None:
    """Replace each action bitmask in `actions` with the action that `strategy` chooses."""
    for game in range(len(boards)):
        board, position, allowed = boards[game], positions[game], actions[game]
        actions[game] = DRAW
        if allowed & get_mask_below(DRAW):
            action, priority = _find_best_removal(board, position, allowed, strategy, seed)
            can_draw = priority != _IMMEDIATE and allowed >> DRAW
            if not (can_draw and _should_draw(board, position, strategy, seed, priority)):
                actions[game] = action


@compile_inline
def _should_draw(board: Board, position: int, strategy: int, seed: int, priority: int) -> bool:
    """Whether to draw instead of removing. With unlimited passes, only if a better one follows."""
    if board.passes or get_unseen_cards(board, position):
        return True
    for _ in range(count_draws_ahead(board, position)):
        position = apply_draw(board, position)
        actions = get_legal_actions(board, position)
        if _find_best_removal(board, position, actions, strategy, seed)[1] > priority:
            return True
    return False


@compile_kernel
def _find_best_removal(
    board: Board, position: int, actions: int, strategy: int, seed: int
) -> tuple[int, int]:
    """The removal that `strategy` ranks highest, and its priority."""
    removals = actions & get_mask_below(DRAW)
    if removals and strategy & _RANDOM:
        action = _sample_action(actions, derive_rng_state(board, position, seed))
        return (count_trailing_zeros(removals), _AVOID) if action == DRAW else (action, _IMMEDIATE)
    best_action, best = DRAW, (_NONE, 0)
    while removals:
        cards = decode_removal(board, position, count_trailing_zeros(removals))
        priority = _get_priority(board, position, cards, strategy)
        key = priority, _score_removal(board, position, cards, strategy)
        if key > best:
            best_action, best = count_trailing_zeros(removals), key
        removals ^= get_lowest_bit(removals)
    return best_action, best[0]


@compile_inline
def _get_priority(board: Board, position: int, cards: int, strategy: int) -> int:
    rank = board.ranks[count_trailing_zeros(cards)]
    # If Hall's condition already fails, the game is lost and the tip does not apply.
    is_unmatched = not can_match_rank(board, position ^ cards, rank)
    if strategy & _PARTNERS and is_unmatched and can_match_rank(board, position, rank):
        return _AVOID
    talon_pair = cards & (board.pyramid | get_kings(board)) == 0
    can_defer = get_recycles_left(board, position) and not board.clear_all
    if strategy & _DEFER_PAIRS and talon_pair and can_defer:
        return _DEFERRED
    return _IMMEDIATE


@compile_inline
def _score_removal(board: Board, position: int, cards: int, strategy: int) -> int:
    """The heuristic value of removing `cards`. The weights set the precedence of the tips."""
    score = 1000 if strategy & _KINGS and cards & get_kings(board) else 0
    if strategy & _BLOCKERS:
        freed = get_free_cards(board, position ^ cards) & ~get_free_cards(board, position)
        score += 10 * count_set_bits(freed)
    # Under `clear_all`, a pyramid pair leaves two talon cards that must pair with each other.
    if strategy & _DEFER_PAIRS and board.clear_all and not cards & board.talon:
        score -= 100
    cards &= board.pyramid
    while cards:
        if strategy & _BLOCKERS:
            score += 50 + count_set_bits(COVERED_BY[count_trailing_zeros(cards)])
        if strategy & _APEX:
            score += 2 * (board.rows - _ROW_OF[count_trailing_zeros(cards)])
        cards ^= get_lowest_bit(cards)
    return score
