import numpy as np
import pytest

from pyramid_env import Game, PyramidError
from pyramid_env.board import BOARD
from pyramid_env.solver import Judge, labels
from pyramid_env.solver.labels import (
    compute_action_verdicts,
    label_winnable_positions,
    label_winning_actions,
)
from random_play import play_random_game

SEEDS = range(1_000_000, 1_000_060)


def make_batch(games):
    """The games' boards and positions, as strided fields of one array."""
    records = np.zeros(len(games), np.dtype([("board", BOARD), ("position", np.int64)], align=True))
    for row, game in zip(records, games, strict=True):
        row["board"], row["position"] = game.board, game.position
    return records["board"], records["position"]


def test_labels_equal_the_judges_along_random_games_under_random_rules():
    for seed in SEEDS[:40]:
        games = [game.copy() for game in play_random_game(seed)]
        games = games[:40:2] + games[-2:]
        judge = Judge(games[0].deal, games[0].rules)
        assert label_winnable_positions(*make_batch(games)).tolist() == list(
            map(judge.winnable, games)
        )
        for game, row in zip(games, label_winning_actions(*make_batch(games)), strict=True):
            assert np.flatnonzero(row).tolist() == [m.action for m in judge.winning_moves(game)]


def test_capped_labels_are_right_or_unknown_and_the_same_in_any_batch():
    boards, positions = make_batch([Game(seed, "classic,passes=2") for seed in SEEDS])
    capped, exact = (
        compute_action_verdicts(boards, positions, 300),
        label_winning_actions(boards, positions),
    )
    assert set(capped.flat) == {1, 0, -1}
    assert np.array_equal(capped[capped >= 0], exact[capped >= 0])
    twice = compute_action_verdicts(boards.repeat(2)[::-1], positions.repeat(2)[::-1], 300)
    assert np.array_equal(twice[::-1], capped.repeat(2, axis=0))


def test_the_hard_deal_cache_does_not_change_the_labels_of_other_deals(monkeypatch):
    monkeypatch.setattr(labels, "_FIRST_PASS_STEPS", 1)
    monkeypatch.setattr(labels, "STEPS_PER_SLICE", 50)
    monkeypatch.setattr(labels, "_MAX_DEALS", 50)
    games = [Game(seed, f"passes={passes}") for seed in SEEDS[:30] for passes in (1, 3)]
    boards, positions = make_batch(games)
    expected = compute_action_verdicts(boards, positions, 10**9) == 1
    for rows in slice(20), slice(10, 30), slice(None), slice(None, None, -1):
        assert np.array_equal(label_winning_actions(boards[rows], positions[rows]), expected[rows])


def test_a_hard_deal_is_not_proved_again_whatever_pads_its_board():
    boards, positions = make_batch([Game(1_000_016, "tut")])
    steps = []
    for padding in 0, 255:
        boards = boards.copy()
        boards.view(np.uint8)[-1] = padding
        assert not label_winning_actions(boards, positions).any()
        steps.append(int(labels._hard_deal_cache.searcher.search["steps"]))
    assert steps[1] - steps[0] < 10 < steps[0]


def test_an_empty_batch_has_no_labels_and_no_effort_is_refused():
    assert label_winning_actions(*make_batch([])).shape == (0, 46)
    assert label_winnable_positions(*make_batch([])).shape == (0,)
    with pytest.raises(PyramidError, match="effort"):
        compute_action_verdicts(*make_batch([]), 0)
