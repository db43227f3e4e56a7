"""Playing the action with the best score, with a guard against cycling an unlimited stock."""

from abc import ABC, abstractmethod

import numpy as np

from pyramid_agents.policy.decoding import DecodedObservation, decode_observations
from pyramid_env.board import ACTION_COUNT, DRAW
from pyramid_env.core import (
    apply_draw,
    count_draws_ahead,
    get_forced_action,
    get_legal_actions,
    get_live_actions,
    get_waste,
)
from pyramid_env.observation import OPEN, Observation, get_row_size, split_rows, write_row
from pyramid_env.rules import Rules
from pyramid_env.support.errors import PyramidError
from pyramid_env.support.jit import compile_kernel

_SCORE_TOLERANCE = 1e-3  # exceeds the rounding difference between batch sizes


class ScoringAgent(ABC):
    """Plays the moves that `auto_play` would, and otherwise the action with the best score."""

    stateless = auto_play = True

    def __init__(self, rules: Rules | str) -> None:
        self.rules = Rules.parse(rules)

    @abstractmethod
    def _compute_scores(self, observations: Observation) -> np.ndarray:
        """float (games, 46): a score for each legal action. Higher is better."""

    def __call__(self, observations: Observation, masks: np.ndarray) -> np.ndarray:
        decoded = decode_observations(observations, self.rules)
        scores = self._score_choices(observations, decoded, masks)
        actions = scores.argmax(axis=1)
        if not self.rules.passes:
            margins = _get_removal_margins(scores)
            games = np.flatnonzero((actions == DRAW) & (margins > -np.inf) & (decoded.hidden == 0))
            games = games[self._is_best_in_pass(decoded.select_games(games), margins[games])]
            actions[games] = scores[games, :DRAW].argmax(axis=1)
        return actions

    def _find_choices(self, decoded: DecodedObservation, masks: np.ndarray | None) -> np.ndarray:
        """bool (games, 46): the forced action if the mask allows it, or else all that it allows."""
        game_count = len(decoded.boards)
        allowed = np.empty((game_count, ACTION_COUNT), np.bool_)
        forced = np.empty(game_count, np.int64)
        _write_choices(decoded.boards, decoded.positions, allowed, forced)
        if masks is not None:
            if np.shape(masks) != allowed.shape:
                raise PyramidError(f"masks must have shape {allowed.shape}, not {np.shape(masks)}")
            allowed &= np.asarray(masks, np.bool_)
            if not allowed.any(axis=1).all():
                raise PyramidError(f"mask {allowed.any(axis=1).argmin()} allows no legal action")
        is_forced = (forced >= 0) & allowed[np.arange(game_count), forced]
        allowed[is_forced] = np.arange(ACTION_COUNT) == forced[is_forced, None]
        return allowed

    def _score_choices(
        self, observations: Observation, decoded: DecodedObservation, masks: np.ndarray | None
    ) -> np.ndarray:
        """The scores of `_find_choices`, and minus infinity for the other actions."""
        allowed = self._find_choices(decoded, masks)
        scores = np.zeros(allowed.shape)
        if (has_choice := allowed.sum(axis=1) > 1).any():
            selected = {key: np.asarray(values)[has_choice] for key, values in observations.items()}
            scores[has_choice] = self._compute_scores(selected)
        return np.where(allowed, scores, -np.inf)

    def _is_best_in_pass(self, decoded: DecodedObservation, margins: np.ndarray) -> np.ndarray:
        """Whether no removal that more draws would offer has a higher margin than `margins`.

        Once every card is seen, the stock repeats. So this look-ahead uses nothing that the agent
        could not observe by drawing through one pass.
        """
        games, is_best = np.arange(len(margins)), np.ones(len(margins), np.bool_)
        ahead = decoded._replace(positions=decoded.positions.copy())
        draw_counts = np.zeros_like(games)
        while len(games):
            rows = np.zeros((len(games), get_row_size(self.rules)), np.int16)
            _draw_to_removal(*decoded[:2], games, ahead.positions, draw_counts, rows)
            rows, games = rows[draw_counts[games] > 0], games[draw_counts[games] > 0]
            scores = self._score_choices(
                split_rows(self.rules, rows), ahead.select_games(games), None
            )
            limits = np.minimum(margins[games] + _SCORE_TOLERANCE, 0)
            is_best[games] = _get_removal_margins(scores) <= limits
            games = games[is_best[games]]
        return is_best


def _get_removal_margins(scores: np.ndarray) -> np.ndarray:
    """The best removal's score minus the draw's."""
    return scores[:, :DRAW].max(axis=1) - scores[:, DRAW]


@compile_kernel
def _write_choices(
    boards: np.ndarray, positions: np.ndarray, allowed: np.ndarray, forced: np.ndarray
) -> None:
    for game in range(len(boards)):
        board, position = boards[game], positions[game]
        actions = get_live_actions(board, position)
        forced[game] = get_forced_action(board, position, actions) if actions else DRAW
        for action in range(ACTION_COUNT):
            allowed[game, action] = (actions or 1 << DRAW) >> action & 1


@compile_kernel
def _draw_to_removal(
    boards: np.ndarray,
    starts: np.ndarray,
    games: np.ndarray,
    positions: np.ndarray,
    draw_counts: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Draw to the next removal, and write its row. With none left, the count is 0."""
    for index, game in enumerate(games):
        board, start, previous_count = boards[game], starts[game], draw_counts[game]
        draw_counts[game] = 0
        for count in range(previous_count, count_draws_ahead(board, start)):
            positions[game] = position = apply_draw(board, positions[game])
            if get_waste(board, position) == get_waste(board, start):
                break
            if get_legal_actions(board, position) != 1 << DRAW:
                draw_counts[game] = count + 1
                write_row(board, position, OPEN, rows[index])
                break
