import numpy as np
import pytest

from pyramid_env import Game, PyramidError, Rules, core
from pyramid_env.board import DRAW
from pyramid_env.observation import (
    VIEWS,
    join_rows,
    make_observation_space,
    read_observations,
    split_rows,
    write_row,
)
from random_play import play_random_game, sample_rules


def collect_rows(seed, view):
    observations = [game.observation(view) for game in play_random_game(seed)]
    return join_rows(
        sample_rules(seed),
        {key: [observation[key] for observation in observations] for key in observations[0]},
    )


def encode_row(board, position, view, size):
    row = np.zeros(size, np.int16)
    write_row(board, position, VIEWS.index(view), row)
    return row


def test_rule_sets_with_the_same_rows_and_target_share_a_space():
    assert make_observation_space(Rules.parse("strict")) == make_observation_space(
        Rules.parse("tut")
    )
    assert make_observation_space(Rules.parse("pair10")) != make_observation_space(Rules())
    assert {space.dtype for space in make_observation_space(Rules()).values()} == {
        np.dtype(np.int16)
    }


@pytest.mark.parametrize("view", ["memory", "open"])
def test_an_observation_reads_back_as_a_position_that_looks_and_plays_the_same(view):
    for seed in range(60):
        rules, rows = sample_rules(seed), collect_rows(seed, view)
        boards, positions = read_observations(rules, split_rows(rules, rows))
        for game, row, board, position in zip(
            play_random_game(seed), rows, boards, positions, strict=True
        ):
            assert encode_row(board, position, view, len(row)).tolist() == row.tolist()
            assert core.get_legal_actions(board, position) == core.get_legal_actions(
                game.board, game.position
            )
            assert core.count_cleared(board, position) == game.cleared
            assert sorted(board["ranks"][: rules.deck_size]) == sorted(game.deal.ranks)
            if view == "memory":
                assert core.is_lost(board, position) == game.lost


def test_an_edited_observation_is_refused_or_read_as_exactly_what_it_shows():
    rng, refused = np.random.default_rng(0), 0
    for seed in range(60):
        rules = sample_rules(seed)
        for row in collect_rows(seed, "memory"):
            column = rng.integers(len(row))
            row[column] = rng.choice([-32768, -1, 0, 0, 1, 2, 4, 9, 10, 13, 14, 14, 15, 32767])
            try:
                (board,), (position,) = read_observations(rules, split_rows(rules, row[None]))
            except PyramidError:
                refused += 1
                continue
            views = [encode_row(board, position, view, len(row)).tolist() for view in VIEWS]
            assert row.tolist() in views, (seed, column)
            assert core.get_live_actions(board, position) >> DRAW + 1 == 0
    assert refused > 1000


def test_noise_is_never_read_as_a_position():
    rng = np.random.default_rng(0)
    for seed in range(300):
        rules = sample_rules(seed)
        noise = {
            key: rng.integers(0, 15, (1, *space.shape)) * (rng.random(space.shape) < 0.9)
            for key, space in make_observation_space(rules).items()
        }
        with pytest.raises(PyramidError, match="not a position"):
            read_observations(rules, noise)


@pytest.mark.parametrize(
    "edit",
    [
        lambda values: values[0],
        lambda values: values[:, 1:],
        lambda values: values[None],
        lambda values: values.repeat(2, axis=0),
        lambda values: values.astype(float),
        lambda values: values.astype(np.int64) + 2**16,
        lambda values: values.astype(np.uint64) + np.uint64(2**63),
        lambda values: [[1], [1, 2]],
        lambda values: None,
    ],
)
@pytest.mark.parametrize("key", ["pyramid", "stock", "recycles"])
def test_a_part_of_the_wrong_shape_or_type_is_refused(key, edit):
    batch = {name: values[None] for name, values in Game(0).observation().items()}
    with pytest.raises(PyramidError):
        read_observations(Rules(), batch | {key: edit(batch[key])})


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64, ">i2"])
def test_any_integer_dtype_is_read(dtype):
    batch = {key: values[None].astype(dtype) for key, values in Game(0).observation().items()}
    (board,), _ = read_observations(Rules(), batch)
    assert board["ranks"][:28].tolist() == Game(0).deal.ranks[:28]


def test_the_table_view_is_refused_since_it_forgets_cards():
    batch = {key: values[None] for key, values in Game(0).observation("table").items()}
    with pytest.raises(PyramidError, match='"memory" or "open"'):
        read_observations(Rules(), batch)
