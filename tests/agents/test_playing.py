import traceback

import gymnasium as gym
import numpy as np
import pytest

from pyramid_agents import make_agent, next_move, play_game, play_games
from pyramid_env import VALIDATION_SEEDS, Game, IllegalMove, PyramidError
from pyramid_env.observation import VIEWS

SEEDS = VALIDATION_SEEDS[:20]
greedy = make_agent("greedy")


def test_a_batch_s_games_replay_in_the_environment_and_as_games():
    played, env = play_games(make_agent("tips"), SEEDS), gym.make("Pyramid-v0")
    for game, seed in enumerate(SEEDS):
        env.reset(options={"deal": seed})
        *_, (_, _, terminated, _, info) = map(env.step, played.line(game))
        assert terminated
        assert (info["is_success"], info["cleared"]) == (played.won[game], played.cleared[game])
        moves = play_game(make_agent("tips"), seed).moves
        assert [move.action for move in moves] == played.line(game).tolist()


def test_an_agent_is_asked_about_live_games_only():
    batch_sizes = []

    def count_games(observations, masks):
        batch_sizes.append(len(masks))
        return greedy(observations, masks)

    played = play_games(count_games, SEEDS)
    assert batch_sizes == (played.actions >= 0).sum(axis=0).tolist()


def test_an_agent_that_overwrites_its_arrays_changes_no_game():
    def overwrite_inputs(observations, masks):
        actions = greedy(observations, masks)
        for array in (*observations.values(), masks):
            array[:] = 1
        return actions

    assert np.array_equal(
        play_games(overwrite_inputs, SEEDS).actions, play_games(greedy, SEEDS).actions
    )


def test_masked_actions_are_recorded_until_the_game_is_truncated():
    def choose_masked_action(observations, masks):
        return masks.argmin(axis=1)

    played = play_games(choose_masked_action, SEEDS[:2])
    assert played.masked.sum(axis=1).tolist() == [1000, 1000]
    assert played.truncated.all() and len(played.line(0)) == 0
    with pytest.raises(IllegalMove, match="masked action"):
        play_game(choose_masked_action, 0)


@pytest.mark.parametrize(
    "answer", [None, 45, [45], [45.0, 45.0], [[45], [45]], ([45, 45], None), [46, 0], [-1, 0]]
)
def test_an_answer_that_is_not_one_action_for_each_game_is_refused(answer):
    with pytest.raises(PyramidError, match="agent"):
        play_games(lambda observations, masks: answer, SEEDS[:2])


def test_a_finished_game_has_no_next_move():
    with pytest.raises(IllegalMove, match="over"):
        next_move(greedy, play_game(greedy, 0))


class Spy:
    """Plays the first legal action, and records its inputs for each game."""

    def begin(self, count):
        self.inputs = [[] for _ in range(count)]

    def __call__(self, observations, masks, games):
        for row, game in enumerate(games):
            parts = [observations[key][row] for key in sorted(observations)]
            self.inputs[game].append(np.concatenate([*parts, masks[row]]).tolist())
        games[:] = 0
        return masks.argmax(axis=1)


def flatten_inputs(game, view):
    observation = game.observation(view)
    return np.concatenate([*map(observation.get, sorted(observation)), game.action_mask()]).tolist()


@pytest.mark.parametrize("view", VIEWS)
def test_memory_follows_each_game_in_the_view_asked_for(view):
    played = play_games(spy := Spy(), SEEDS[:5], view=view)
    for index, seed in enumerate(SEEDS[:5]):
        game = Game(seed)
        for inputs, action in zip(spy.inputs[index], played.line(index), strict=True):
            assert inputs == flatten_inputs(game, view)
            game.play(action)


@pytest.mark.parametrize("rules", ["classic", "tut", "relaxed", "classic,rows=2"])
def test_a_game_s_history_holds_the_moves_that_auto_play_made(rules):
    played = play_games(greedy, SEEDS, rules, auto_play=True)
    games = [played.game(index) for index in range(len(SEEDS))]
    assert all(game.over for game in games)
    assert [game.cleared for game in games] == played.cleared.tolist()
    assert sum(len(game.moves) for game in games) > (played.actions >= 0).sum()


def test_an_agent_plays_in_its_own_setting_unless_another_is_asked_for():
    spy = Spy()
    assert play_games(spy, [0]).setting == ("memory", False)
    spy.view, spy.auto_play, spy.views = "table", True, ("table", "memory")
    assert play_games(spy, [0]).setting == ("table", True)
    assert play_games(spy, [0], view="memory", auto_play=False).setting == ("memory", False)
    with pytest.raises(PyramidError, match="Spy can't play in the open view"):
        play_games(spy, [0], view="open")


@pytest.mark.parametrize("auto_play", [False, True])
def test_an_agent_with_memory_is_called_on_each_earlier_decision_before_its_next_move(auto_play):
    game = play_game(playing := Spy(), SEEDS[0], auto_play=auto_play)
    last = game.undo()
    assert next_move(replaying := Spy(), game, auto_play=auto_play) == last
    assert replaying.inputs == playing.inputs


@pytest.mark.parametrize("error_type", [OSError, BrokenPipeError, EOFError, SystemExit, KeyError])
def test_an_agent_s_own_error_keeps_its_traceback_and_gains_its_name(error_type):
    def raise_error(observations, masks):
        raise error_type("no weights")

    with pytest.raises((RuntimeError, KeyError)) as caught:
        play_games(raise_error, [0])
    text = "".join(traceback.format_exception(caught.value))
    assert "the agent raise_error" in text and 'raise error_type("no weights")' in text
