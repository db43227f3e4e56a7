"""What the environments share: fixed options, limits, specs, labels, histories and snapshots."""

import functools
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from pyramid_env import TASK_IDS, TEST_SEEDS, TRAINING_SEEDS, Deal, Game, PyramidError, Rules
from pyramid_env.solver import first_blunder, solve, winning_moves
from random_play import sample_actions, sample_rules


def make_single_env(**options):
    return gym.make("Pyramid-v0", **options)


def make_native_env(game_count=3, **options):
    return gym.make_vec("Pyramid-v0", game_count, **options)


def make_sync_env(**options):
    return make_native_env(vectorization_mode="sync", **options)


def play_randomly(env, steps, seed=0, illegal=0.1):
    """The results of random steps. A single environment is reset after each episode."""
    rng, results = np.random.default_rng(seed), []
    for _ in range(steps):
        results.append(env.step(sample_actions(env.unwrapped.action_masks(), rng, illegal)))
        if isinstance(env, gym.Env) and any(results[-1][2:4]):
            results.append(env.reset())
    return results


@pytest.mark.parametrize("make_env", [make_single_env, make_native_env])
def test_no_option_can_be_changed(make_env):
    env = make_env()
    for name in [*vars(env.options), "options"]:
        with pytest.raises(PyramidError, match=f"can't set {name}"):
            setattr(env, name, "other")
    assert env.options == make_env().options and env.rules == Rules()


@pytest.mark.parametrize("name", ["rules", "view", "seeds"])
def test_no_option_can_be_changed_through_wrappers(name):
    wrapped = gym.wrappers.RecordEpisodeStatistics(make_single_env())
    for change in (make_sync_env().set_attr, make_native_env().set_attr, wrapped.set_wrapper_attr):
        with pytest.raises(PyramidError, match=f"can't set {name}"):
            change(name, "relaxed")


def round_trip_spec(env):
    return EnvSpec.from_json(env.spec.to_json())


@pytest.mark.parametrize("limit", [50, 5000])
@pytest.mark.parametrize(
    "make_env",
    [
        make_single_env,
        make_native_env,
        make_sync_env,
        lambda **options: gym.make(round_trip_spec(make_single_env(**options))),
        lambda **options: gym.make_vec(make_single_env(**options).spec, 3),
    ],
    ids=["single", "native", "sync", "single from a spec", "native from a spec"],
)
def test_max_episode_steps_is_the_limit_and_brings_the_final_info(make_env, limit):
    env = make_env(max_episode_steps=limit)
    env.reset(seed=0)
    masked = np.full(env.action_space.shape, 44)
    assert not any(np.any(env.step(masked)[3]) for _ in range(limit - 1))
    *_, truncated, info = env.step(masked)
    assert np.all(truncated) and info.keys() >= {"is_success", "cleared", "deal"}


def test_max_episode_steps_passes_through_a_decorator_on_gym_make(monkeypatch):
    make_env = gym.make
    monkeypatch.setattr(gym, "make", functools.wraps(make_env)(lambda *a, **k: make_env(*a, **k)))
    env = make_single_env(max_episode_steps=5000)
    assert env.spec.max_episode_steps == env.unwrapped.max_episode_steps == 5000
    env.reset(seed=0)
    assert [env.step(44)[3] for _ in range(5000)] == [False] * 4999 + [True]


@pytest.mark.parametrize(("limit", "expected"), [(None, 1000), (7, 7), (-1, 2**31 - 1)])
def test_a_spec_keeps_its_step_limit_unless_make_overrides_it(limit, expected):
    env = make_single_env(max_episode_steps=limit)
    wrapped = gym.wrappers.RecordEpisodeStatistics(env)
    for spec in (
        env.spec,
        wrapped.spec,
        round_trip_spec(env),
        pickle.loads(pickle.dumps(env.spec)),
    ):
        assert gym.make(spec).unwrapped.max_episode_steps == expected
        assert gym.make(spec, max_episode_steps=4000).unwrapped.max_episode_steps == 4000
    vector_env = make_native_env(max_episode_steps=limit)
    for spec in (env.spec, vector_env.spec, round_trip_spec(vector_env)):
        assert gym.make_vec(spec).max_episode_steps == expected


@pytest.mark.parametrize("make_env", [make_single_env, make_native_env, make_sync_env])
def test_a_win_on_the_last_allowed_step_is_terminated_and_truncated_as_under_time_limit(make_env):
    actions = solve(1_000_006).actions
    env = make_env(max_episode_steps=len(actions))
    env.reset(options={"deal": 1_000_006})
    for action in actions:
        _, reward, terminated, truncated, _ = env.step(np.full(env.action_space.shape, action))
    assert np.all([reward == 1, terminated, truncated])


@pytest.mark.parametrize("make_env", [make_single_env, make_native_env])
def test_deals_follow_an_np_random_that_the_user_sets_until_the_next_seed(make_env):
    def list_deals(env, **arguments):
        return [
            env.reset(**arguments)[0]["pyramid"].tolist(),
            *(env.reset()[0]["pyramid"].tolist() for _ in range(3)),
        ]

    env, other = make_env(), make_env()
    env.reset(seed=1)
    env.np_random, other.np_random = np.random.default_rng(5), np.random.default_rng(5)
    deals = list_deals(env)
    assert deals == list_deals(other) and deals[0] != deals[1]
    snapshot, expected = env.snapshot(), list_deals(env)
    env.restore(snapshot)
    assert list_deals(env) == expected
    other.np_random = np.random.default_rng(6)
    assert list_deals(other) != deals
    assert list_deals(env, seed=3) == list_deals(make_env(), seed=3)


def test_the_deal_stream_of_a_seed_is_frozen():
    env = make_single_env()
    env.reset(seed=0)
    first = env.game.deal.seed
    env.reset()
    assert [first, env.game.deal.seed] == [7070836384098799023, 7960286526489322996]


def test_labels_with_an_effort_include_the_exact_ones_and_do_not_depend_on_jobs():
    single_env, two = (
        make_native_env(200, auto_play=True, jobs=1),
        make_native_env(200, auto_play=True, jobs=3),
    )
    single_env.reset(seed=0), two.reset(seed=0)
    exact, quick = single_env.winning_actions(), single_env.winning_actions(effort=2)
    assert (exact <= quick).all() and (quick <= single_env.action_masks()).all()
    assert quick.sum() > exact.sum()
    assert (two.winning_actions(effort=2) == quick).all()
    assert (two.winning_actions() == exact).all()
    assert (two.winning_actions(effort=10**9) == exact).all()
    with pytest.raises(PyramidError, match="effort"):
        two.winning_actions(effort=0)


def test_a_limit_of_minus_one_is_no_limit_and_every_move_is_recorded():
    env = make_single_env(rules="relaxed", max_episode_steps=-1)
    env.reset(options={"deal": 1})
    assert not any(env.step(45)[3] for _ in range(1500))
    (*_, last) = play_randomly(env, 6, illegal=0)
    assert data_equivalence(env.game.observation(), last[0])
    assert len(env.game.moves) == 1506


@pytest.mark.parametrize(
    "options",
    [
        {"rules": Rules(passes=None, draw=2, overlap=True)},
        {"seeds": range(2**62, 2**40, -7), "auto_play": np.True_},
        {"seeds": np.array(TRAINING_SEEDS[:5])},
        {"seeds": [np.int64(2**40)]},
    ],
    ids=range(4),
)
def test_a_spec_survives_json(options):
    single_env, vector_env = (
        make_single_env(**options),
        make_native_env(**options, autoreset_mode=AutoresetMode.SAME_STEP),
    )
    repeated = gym.make_vec(round_trip_spec(vector_env))
    assert gym.make(round_trip_spec(single_env)).options == repeated.options == single_env.options
    assert (repeated.num_envs, repeated.autoreset_mode) == (3, AutoresetMode.SAME_STEP)


def test_the_specs_of_the_tasks_and_of_sync_vector_env_survive_json():
    for spec in map(gym.spec, TASK_IDS.values()):
        assert EnvSpec.from_json(spec.to_json()) == spec
    rules = Rules(passes=None, rows=5)
    assert (
        gym.make_vec(round_trip_spec(make_sync_env(rules=rules))).get_attr("rules") == (rules,) * 3
    )


@pytest.mark.parametrize("make_env", [make_single_env, make_native_env])
def test_a_pool_that_holds_test_seeds_gets_a_warning(make_env):
    for pool in (range(1000), range(1_000_000), TEST_SEEDS, range(2**40, 0, -1), [2**40, 999_999]):
        with pytest.warns(UserWarning, match=r"test seeds.*TRAINING_SEEDS"):
            make_env(seeds=pool)
    with warnings.catch_warnings(action="error"):
        make_env(seeds="test"), make_env(seeds=[1_000_000]), make_env()


def test_the_first_blunder_is_found_in_the_environments_game():
    env = make_single_env()
    (_, info), finished = env.reset(options={"deal": 1_000_006}), False
    while not finished:
        _, _, finished, _, info = env.step(info["action_mask"].argmax())
    assert first_blunder(env.unwrapped.game).index + 1 == 14


@pytest.mark.parametrize("auto_play", [False, True])
def test_games_hold_every_legal_move_and_the_forced_ones(auto_play):
    for seed in range(15):
        env = make_native_env(rules=sample_rules(seed), auto_play=auto_play, view="open")
        env.reset(seed=seed)
        legal_histories, rng, finished = [[], [], []], np.random.default_rng(seed), [False] * 3
        for _ in range(70):
            actions = sample_actions(env.action_masks(), rng, 0.1)
            observation, _, terminated, _, info = env.step(actions)
            for index, history in enumerate(legal_histories):
                history += [actions[index]] * (not info["illegal"][index])
                history[:] = [] if finished[index] else history
            finished = terminated
        for index, game in enumerate(env.games):
            assert data_equivalence(
                game.observation("open"), {k: observation[k][index] for k in observation}
            )
            assert game.positions[0] == Game(game.deal, game.rules).position
            assert auto_play or [move.action for move in game.moves] == legal_histories[index]


def test_the_labels_are_the_solvers_under_random_rules():
    labels = []
    for seed in range(12):
        rules = sample_rules(seed)
        vector_env, single_env = (
            make_native_env(rules=rules, auto_play=seed % 2 == 0),
            make_single_env(rules=rules),
        )
        vector_env.reset(seed=seed)
        play_randomly(vector_env, 4 * seed, seed)
        for game, is_winnable, winning_actions in zip(
            vector_env.games, vector_env.winnable(), vector_env.winning_actions(), strict=True
        ):
            assert is_winnable == solve(game).winnable
            assert np.flatnonzero(winning_actions).tolist() == [
                move.action for move in winning_moves(game)
            ]
            single_env.reset(options={"deal": game})
            assert (
                single_env.winnable() == is_winnable
                and single_env.winning_actions().tolist() == winning_actions.tolist()
            )
            labels.append(is_winnable)
    assert 0 < sum(labels) < len(labels)


@pytest.mark.parametrize(
    "make_env",
    [
        make_single_env,
        make_native_env,
        lambda **options: make_native_env(autoreset_mode="SameStep", **options),
    ],
    ids=["single", "native", "same step"],
)
@pytest.mark.parametrize("step_count", [0, 7, 20])
def test_a_restored_environment_repeats_its_trajectory(make_env, step_count):
    options = {"rules": "strict", "reward": "cards", "max_episode_steps": 20}
    env = make_env(**options).unwrapped
    env.reset(seed=0, options={"deal": Deal.from_seed(3)})
    play_randomly(env, step_count)
    snapshot, moves = env.snapshot(), [game.moves for game in env.games]
    expected = play_randomly(env, 50)
    env.reset(seed=9)
    for target, stored in [
        (env, snapshot),
        (make_env(**options).unwrapped, pickle.dumps(snapshot)),
    ] * 2:
        target.restore(pickle.loads(stored) if isinstance(stored, bytes) else stored)
        assert [game.moves for game in target.games] == moves
        assert repr(play_randomly(target, 50)) == repr(expected)


def test_an_incompatible_snapshot_is_refused():
    env = make_native_env()
    with pytest.raises(gym.error.ResetNeeded):
        env.snapshot()
    for other, cause in [
        (make_native_env(2), "2 games"),
        (make_native_env(rules="tut"), "rules="),
        (None, "come from"),
    ]:
        with pytest.raises(PyramidError, match=cause):
            env.restore(other and (other.reset(), other.snapshot())[1])


def test_an_episode_starts_from_a_games_position_and_its_info_leads_back_there():
    history, game, env = solve(1_000_006).actions, Game(1_000_006), make_single_env(reward="cards")
    for action in history[:14]:
        game.play(action)
    observation, _ = env.reset(options={"deal": game})
    assert data_equivalence(observation, game.observation())
    steps = [env.step(action) for action in history[14:]]
    assert len(game.moves) == 14 and [move.action for move in env.game.moves] == list(history)
    assert sum(step[1] for step in steps) == pytest.approx(1 - game.cleared / 28)

    assert data_equivalence(env.reset(options={"deal": steps[-1][4]["deal"]})[0], observation)
    assert [env.step(action) for action in history[14:]][-1][4]["is_success"]
    assert len(env.game.moves) == len(history) - 14


def test_resampled_games_have_one_observation_and_an_incompatible_game_is_refused():
    game, env = Game(5), make_native_env()
    game.draw()
    observation, _ = env.reset(options={"deal": [game.resampled(seed) for seed in range(3)]})
    assert all((observation[key] == game.observation()[key]).all() for key in observation)
    assert len({other.deal for other in env.games}) == 3
    for invalid, cause in [
        (Game(5, "tut"), "under tut"),
        (game.as_text(hide_unseen=True), "unseen"),
    ]:
        with pytest.raises(PyramidError, match=cause):
            env.reset(options={"deal": invalid})
