import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from pyramid_env import ENV_IDS, TASK_IDS, Deal, IllegalMove, PyramidError, Rules
from pyramid_env.envs import batch
from pyramid_env.solver import solve
from random_play import sample_actions, sample_rules

GAME_COUNT = 4


def make_native_env(env_id="Pyramid-v0", game_count=GAME_COUNT, **options):
    return gym.make_vec(f"pyramid_env:{env_id}", game_count, **options)


def make_generic_env(
    env_id="Pyramid-v0", autoreset_mode=AutoresetMode.NEXT_STEP, mode_name="sync", **options
):
    return gym.make_vec(
        env_id, GAME_COUNT, mode_name, {"autoreset_mode": autoreset_mode}, **options
    )


def convert_to_lists(value):
    """Nested results as lists that compare by value, with each array's type."""
    if isinstance(value, dict):
        return {key: convert_to_lists(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype, value.tolist()
    return (
        [convert_to_lists(item) for item in value]
        if isinstance(value, tuple | np.ndarray)
        else value
    )


def assert_same_trajectories(actual_env, expected_env, steps, start=None, illegal=0.1):
    """Step both with the same actions, and return the number of finished episodes."""
    rng, results, finished_games = np.random.default_rng(0), [], 0

    def call_both(call):
        result = call(actual_env)
        results.append((result, convert_to_lists(result)))
        assert results[-1][1] == convert_to_lists(call(expected_env))
        return result

    call_both(lambda env: env.reset(**start or {"seed": 3}))
    for _ in range(steps):
        actions = sample_actions(actual_env.action_masks(), rng, illegal)
        _, _, terminated, truncated, info = call_both(lambda env, a=actions: env.step(a))
        assert (info["action_mask"] == actual_env.action_masks()).all()
        finished = terminated | truncated
        finished_games += finished.sum()
        if finished.any() and actual_env.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            call_both(lambda env, mask=finished: env.reset(options={"reset_mask": mask}))
    assert all(convert_to_lists(result) == as_returned for result, as_returned in results)
    return finished_games


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", [*ENV_IDS.values(), *TASK_IDS.values()])
def test_the_native_environment_equals_sync_vector_env(env_id, mode):
    options = {"autoreset_mode": mode, "auto_play": True}
    actual_env, expected_env = (
        make_native_env(env_id, **options),
        make_generic_env(env_id, **options),
    )
    assert (actual_env.observation_space, actual_env.action_space) == (
        expected_env.observation_space,
        expected_env.action_space,
    )
    assert assert_same_trajectories(actual_env, expected_env, 70) > 0


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "options",
    [
        {"rules": "strict"},
        {"rules": sample_rules(1), "view": "table", "reward": "cards"},
        {"rules": "rows=2", "view": "open", "auto_play": True, "seeds": range(5, 50, 3)},
        {"rules": "rows=4", "winnable_only": True, "seeds": "validation"},
    ],
    ids=range(4),
)
def test_it_equals_sync_vector_env_under_every_option(options, mode):
    options = options | {"autoreset_mode": mode}
    assert (
        assert_same_trajectories(make_native_env(**options), make_generic_env(**options), 120) > 0
    )


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_truncates_as_sync_vector_env_does(mode):
    actual_env, expected_env = (
        make_native_env(autoreset_mode=mode),
        make_generic_env(autoreset_mode=mode),
    )
    actual_env.reset(seed=0), expected_env.reset(seed=0)
    actions = np.full(GAME_COUNT, 44)  # never legal with a face-down stock
    for _ in range(999):
        actual_env.step(actions), expected_env.step(actions)
    last = actual_env.step(actions)
    assert convert_to_lists(last) == convert_to_lists(expected_env.step(actions))
    assert last[3].all() and not last[2].any()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "start",
    [
        {"seed": [5, 0, 2**70, 5]},
        {"seed": 1, "options": {"deal": 7}},
        {"seed": 1, "options": {"deal": str(Deal.from_seed(7))}},
    ],
    ids=range(3),
)
def test_it_equals_sync_vector_env_after_any_reset(start, mode):
    options = {"rules": "strict", "autoreset_mode": mode}
    assert (
        assert_same_trajectories(make_native_env(**options), make_generic_env(**options), 90, start)
        > GAME_COUNT
    )


@pytest.mark.parametrize("mode", AutoresetMode)
def test_threads_change_nothing(mode, monkeypatch):
    monkeypatch.setattr(batch, "MIN_GAMES_PER_THREAD", 1)
    options = {"rules": "strict", "autoreset_mode": mode}
    assert (
        assert_same_trajectories(
            make_native_env(jobs=3, **options), make_generic_env(**options), 90
        )
        > GAME_COUNT
    )


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_without_copies_each_step_gives_the_same_in_the_same_arrays(mode):
    options, rng = {"rules": "strict", "autoreset_mode": mode}, np.random.default_rng(0)
    reusing_env, copying_env = make_native_env(copy=False, **options), make_native_env(**options)
    reusing_env.reset(seed=0), copying_env.reset(seed=0)
    pyramids = []
    for _ in range(90):
        actions = sample_actions(copying_env.action_masks(), rng)
        result = reusing_env.step(actions)
        assert convert_to_lists(result) == convert_to_lists(copying_env.step(actions))
        pyramids.append(result[0]["pyramid"])
        result[0]["waste"][:] = 99
    assert np.shares_memory(pyramids[0], pyramids[-1])


def test_async_vector_env_plays_the_same_games():
    expected_env = make_generic_env(mode_name="async", rules="strict")
    try:
        assert assert_same_trajectories(make_native_env(rules="strict"), expected_env, 60) > 0
    finally:
        expected_env.close()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_as_the_original_does(duplicate):
    env, draws = make_native_env(rules="strict"), np.full(GAME_COUNT, 45)
    env.reset(seed=0)
    env.step(draws)
    expected_env = duplicate(env)
    assert convert_to_lists(tuple(env.step(draws) for _ in range(40))) == convert_to_lists(
        tuple(expected_env.step(draws) for _ in range(40))
    )


@pytest.mark.parametrize("placeholder", [-1, 46, 2**40, None])
def test_the_action_of_a_finished_game_is_ignored_under_next_step(placeholder):
    actual_env, expected_env = make_native_env(rules="strict"), make_generic_env(rules="strict")
    actual_env.reset(seed=0), expected_env.reset(seed=0)
    finished, count = [False] * GAME_COUNT, 0
    for _ in range(80):
        legal = actual_env.action_masks().argmax(axis=1).tolist()
        actions = [placeholder if done else a for done, a in zip(finished, legal, strict=True)]
        result = actual_env.step(actions)
        assert convert_to_lists(result) == convert_to_lists(expected_env.step(actions))
        finished, count = result[2], count + result[2].sum()
    assert count > 0


@pytest.mark.parametrize("winnable_only", [False, True])
def test_games_keep_the_rules_of_a_reset_and_play_as_environments_under_those_rules(winnable_only):
    rules = ["tut", Rules.parse("clear-all"), "classic", "microsoft"]
    options = {"auto_play": True, "reward": "cards", "winnable_only": winnable_only}
    actual_env, rng = make_native_env(**options), np.random.default_rng(0)
    expected_env = gym.vector.SyncVectorEnv(
        [
            lambda game_rules=game_rules: gym.make("Pyramid-v0", rules=game_rules, **options)
            for game_rules in rules
        ]
    )
    actual_env.reset(options={"rules": "relaxed"})
    actual_env.reset(options={"rules": rules, "reset_mask": np.array([True, True, True, False])})
    actual_env.reset(options={"rules": "microsoft", "reset_mask": np.arange(GAME_COUNT) == 3})
    snapshot = actual_env.snapshot()
    actual_env.reset(options={"rules": "relaxed"})
    actual_env.restore(snapshot)
    assert convert_to_lists(actual_env.reset(seed=1)) == convert_to_lists(
        expected_env.reset(seed=1)
    )
    for _ in range(200):
        actions = sample_actions(actual_env.action_masks(), rng)
        assert convert_to_lists(actual_env.step(actions)) == convert_to_lists(
            expected_env.step(actions)
        )
    assert [game.rules for game in actual_env.games] == list(map(Rules.parse, rules))
    assert actual_env.winnable().tolist() == [solve(game).winnable for game in actual_env.games]


def test_rules_under_which_nothing_is_winnable_are_refused_and_change_nothing():
    seeds = [next(s for s in range(10**6, 10**7) if solve(s).winnable)]
    env, control = (make_native_env(seeds=seeds, winnable_only=True) for _ in range(2))
    env.reset(seed=0), control.reset(seed=0)
    with pytest.raises(PyramidError, match="no winnable deal"):
        env.reset(seed=5, options={"rules": "passes=1,clear_all=true,draw=3"})
    assert convert_to_lists(env.step([45] * GAME_COUNT)) == convert_to_lists(
        control.step([45] * GAME_COUNT)
    )
    assert env.games[0].rules == Rules()


def test_each_game_can_be_given_its_own_deal():
    deals = [3, Deal.from_seed(4), str(Deal.from_seed(5)), np.int64(6)]
    observation, _ = make_native_env(view="open").reset(options={"deal": deals})
    ranks = np.hstack([observation["pyramid"], observation["stock"]])
    assert ranks.tolist() == [Deal.from_seed(seed).ranks for seed in range(3, 7)]


def test_the_deals_of_finished_games_can_be_played_again():
    env, rng = make_native_env(), np.random.default_rng(0)
    start, info = env.reset(seed=0)
    while "deal" not in info:
        *_, info = env.step(sample_actions(info["action_mask"], rng))
    finished_games = info["_deal"]
    repeated, _ = env.reset(options={"deal": info["deal"], "reset_mask": finished_games})
    assert (repeated["pyramid"][finished_games] == start["pyramid"][finished_games]).all()


@pytest.mark.parametrize(
    "actions",
    [
        [45] * GAME_COUNT,
        np.full(GAME_COUNT, 45, np.uint8),
        np.full(GAME_COUNT, 45, ">i4"),
        np.full(2 * GAME_COUNT, 45)[::-2],
        np.broadcast_to(45, GAME_COUNT),
    ],
    ids=range(5),
)
def test_any_integer_array_is_a_batch_of_actions(actions):
    env = make_native_env()
    env.reset(seed=0)
    assert env.step(actions)[0]["waste"][:, 0].all()


INVALID_ACTIONS = [
    45,
    None,
    "abcd",
    [45] * 3,
    [45] * 5,
    [[45]] * 4,
    [45, [45], 45, 45],
    [45, 45, 45, -1],
    [45, 45, 45, 46],
    [45, 45, 45, 2**64],
    np.full(4, 45.0),
    np.ones(4, bool),
    np.full(4, 2**64 - 1, np.uint64),
    np.full(4, 256 + 45),
]
INVALID_RESETS = [
    *({"seed": seed} for seed in (-1, 1.5, "1", [1], [1, 2, 3, -4], np.ones((4, 2), int))),
    {"seed": range(2**70)},
    *({"options": options} for options in (5, ["deal"], {"deck": 1})),
    *(
        {"seed": 9, "options": {"deal": deal}}
        for deal in ([1, 2], [1, 2, 3, -1], [1, 2, 3, None], [1, 2, 3, "6d"], np.ones(4), {1: 2})
    ),
    *(
        {"seed": 9, "options": {"rules": rules}}
        for rules in ("pair10", "rows=6", ["tut"] * 3, ["tut"] * 3 + ["spider"], 5)
    ),
    *(
        {"options": {"reset_mask": mask}}
        for mask in ([True] * 4, np.ones(5, bool), np.ones(4, int), np.ones((4, 1), bool))
    ),
]


@pytest.mark.parametrize(
    "invalid", INVALID_ACTIONS + INVALID_RESETS, ids=lambda invalid: str(invalid)[:50]
)
def test_a_bad_step_or_reset_is_refused_and_changes_nothing(invalid):
    env, control = make_native_env(), make_native_env()
    env.reset(seed=0), control.reset(seed=0)
    with pytest.raises(PyramidError):
        env.reset(**invalid) if isinstance(invalid, dict) else env.step(invalid)
    assert convert_to_lists(env.step([45] * GAME_COUNT)) == convert_to_lists(
        control.step([45] * GAME_COUNT)
    )
    assert convert_to_lists(env.reset()) == convert_to_lists(control.reset())


def test_one_masked_action_under_on_illegal_raise_stops_the_whole_step():
    env = make_native_env(on_illegal="raise")
    env.reset(seed=0)
    with pytest.raises(IllegalMove, match="action 44 is masked in game 2"):
        env.step([45, 45, 44, 45])
    assert (np.count_nonzero(env.step([45] * GAME_COUNT)[0]["waste"], axis=1) == 1).all()


@pytest.mark.parametrize("game_count", [0, -1, 2.0, 10**12])
def test_a_bad_number_of_games_is_refused(game_count):
    with pytest.raises(PyramidError, match="num_envs must be an integer"):
        make_native_env(game_count=game_count)


def test_games_must_be_dealt_before_they_are_used():
    env = make_native_env(rules="passes=1", autoreset_mode="Disabled", render_mode="ansi")
    partial_reset = {"reset_mask": np.arange(GAME_COUNT) < 2}
    for call in (
        lambda: env.step([45] * GAME_COUNT),
        lambda: env.reset(options=partial_reset),
        env.render,
    ):
        with pytest.raises(gym.error.ResetNeeded, match="no game has been dealt"):
            call()
    env.reset(seed=0)
    assert len(env.render()) == GAME_COUNT
    with pytest.raises(gym.error.ResetNeeded, match="has ended"):
        for _ in range(1001):
            env.step([45] * GAME_COUNT)
