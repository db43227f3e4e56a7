"""A task counts every step of its environments, records aids, and keeps to its training deals."""

import copy
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

from pyramid_agents.importing import import_object
from pyramid_env import TASK_IDS, TASKS, TRAINING_SEEDS, VALIDATION_SEEDS, Game, PyramidError, Rules
from pyramid_env.board import DRAW
from pyramid_training import evaluate
from pyramid_training.suite import StepBudgetExceeded, Task


def choose_first_action(observations, masks):
    return masks.argmax(axis=1)


def count_steps(task):
    return task.max_steps - task.remaining_steps


@pytest.mark.parametrize(
    ("name", "preset", "passes"),
    [("order", "relaxed", 5), ("groups", "tut", 8), ("everything", "clear-all", 5)],
)
def test_version_1_limits_the_passes_and_version_0_is_unchanged(name, preset, passes):
    assert TASK_IDS[name] == f"PyramidTask-{name}-v1"
    assert gym.make(TASK_IDS[name]).unwrapped.rules == Rules.parse(f"{preset},passes={passes}")
    assert gym.spec(f"PyramidTask-{name}-v0").kwargs == TASKS[name] | {"rules": preset}


@pytest.mark.parametrize("name", TASKS)
def test_a_policy_that_always_draws_is_never_truncated(name):
    envs = Task(name).make_vector_env(32, autoreset_mode="SameStep", max_episode_steps=250)
    masks, terminated_counts = envs.reset(seed=0)[1]["action_mask"], np.zeros(32)
    for _ in range(250):
        actions = np.where(masks[:, DRAW], DRAW, masks.argmax(axis=1))
        _, _, terminated, truncated, infos = envs.step(actions)
        masks, terminated_counts = infos["action_mask"], terminated_counts + terminated
        assert not truncated.any()
    assert terminated_counts.all()


@pytest.mark.parametrize("name", TASKS)
def test_a_task_plays_the_same_games_as_its_registered_id(name):
    task = Task(name)
    environments = task.make_vector_env(8), gym.make_vec(TASK_IDS[name], 8)
    actual, expected = (envs.reset(seed=3) for envs in environments)
    for _ in range(60):
        np.testing.assert_equal(actual, expected)
        actions = actual[-1]["action_mask"].argmax(axis=1)
        actual, expected = (envs.step(actions) for envs in environments)
    assert task.observation_space == environments[1].single_observation_space


def test_one_count_covers_all_environments_and_restore_refunds_nothing():
    task = Task("classic", 100)
    env, envs, sb3_env = task.make_env(), task.make_vector_env(4), task.make_sb3_env(8, flat=True)
    env.reset(), envs.reset(), sb3_env.reset()
    snapshot = envs.snapshot()
    assert task.remaining_steps == 100
    gym.wrappers.RecordEpisodeStatistics(env).step(DRAW)
    env.unwrapped.step(DRAW)
    envs.step([DRAW] * 4)
    sb3_env.step(np.full(8, DRAW))
    envs.restore(snapshot)
    assert task.remaining_steps == 86


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_an_autoreset_is_not_a_step(mode):
    task = Task("luck")
    envs = task.make_vector_env(16, autoreset_mode=mode)
    infos, finished, reset_count = envs.reset(seed=0)[1], np.zeros(16, bool), 0
    for _ in range(50):
        reset_count += finished.sum()
        _, _, finished, _, infos = envs.step(infos["action_mask"].argmax(axis=1))
    assert reset_count > 16
    assert count_steps(task) == 50 * 16 - (reset_count if mode == "NextStep" else 0)


def test_a_refused_step_is_neither_made_nor_counted():
    task = Task("classic", 7)
    env, envs = task.make_env(), task.make_vector_env(4)
    env.reset(), envs.reset(seed=0)
    with pytest.raises(PyramidError, match="action"):
        envs.step([99] * 4)
    with pytest.raises(PyramidError, match="action"):
        env.step(99)
    envs.step([DRAW] * 4)
    masks = envs.action_masks()
    with pytest.raises(StepBudgetExceeded, match=r"max_steps=7: task\.remaining_steps is 3"):
        envs.step(masks.argmax(axis=1))
    assert task.remaining_steps == 3 and (envs.action_masks() == masks).all()


def test_threads_use_exactly_the_budget():
    task = Task("classic", 6000)

    def step_until_refused(seed):
        envs, step_count = task.make_vector_env(1, autoreset_mode="SameStep"), 0
        envs.reset(seed=seed)
        with pytest.raises(StepBudgetExceeded):
            while envs.step([DRAW]):
                step_count += 1
        return step_count

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert sum(pool.map(step_until_refused, range(4))) == 6000
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_copies_share_the_count(clone):
    task = Task("classic")
    for env in clone(task.make_env()), clone(task).make_env():
        env.reset()
        env.step(DRAW)
    assert count_steps(task) == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "context", sorted({"spawn", "fork"} & {*multiprocessing.get_all_start_methods()})
)
def test_an_environment_in_another_process_is_refused(context):
    envs = gym.vector.AsyncVectorEnv([Task("classic").make_env], context=context)
    with pytest.raises(PyramidError, match="cannot count a task's steps in another process"):
        envs.reset()
    envs.close(terminate=True)


@pytest.mark.parametrize(
    ("expected", "use_aid"),
    [
        ("winnable", lambda env, envs, sb3_env: env.winnable()),
        ("winning_actions", lambda env, envs, sb3_env: envs.unwrapped.winning_actions()),
        ("winning_actions", lambda env, envs, sb3_env: sb3_env.env_method("winning_actions")),
        ("games", lambda env, envs, sb3_env: env.game),
        ("games", lambda env, envs, sb3_env: envs.games),
        ("get_states", lambda env, envs, sb3_env: envs.get_states()),
    ],
)
def test_labels_and_whole_games_are_recorded_as_aids(expected, use_aid):
    task = Task("luck")
    environments = task.make_env(render_mode="ansi"), task.make_vector_env(2), task.make_sb3_env(2)
    for env in environments:
        env.reset(), env.action_masks(), env.restore(env.snapshot())
    environments[0].render()
    assert not task.usage.aids
    use_aid(*environments)
    assert task.usage.aids == {expected}


def test_winnable_only_is_an_aid():
    task = Task("classic")
    task.make_env(winnable_only=True)
    assert task.usage.aids == {"winnable_only"}


@pytest.mark.parametrize(
    "options", [{"rules": "relaxed"}, {"view": "open"}, {"auto_play": False}, {"reward": "cards"}]
)
def test_options_that_change_the_game_are_refused(options):
    task = Task("classic")
    with pytest.raises(PyramidError, match=f"{next(iter(options))}=.* would change the game"):
        task.make_vector_env(2, **options)
    assert task.make_env(rules="classic", view="memory").rules == task.rules


@pytest.mark.parametrize("deal", [7, VALIDATION_SEEDS[0], TRAINING_SEEDS[200], Game(7), "7"])
def test_a_deal_outside_the_pool_is_refused(deal):
    task = Task("few-deals")
    sb3_env = task.make_sb3_env(1)
    sb3_env.set_options({"deal": deal})
    for reset in (
        lambda: task.make_env().reset(options={"deal": deal}),
        lambda: task.make_vector_env(2).reset(options={"deal": [task.seeds[0], deal]}),
        sb3_env.reset,
    ):
        with pytest.raises(PyramidError, match="outside the task's pool"):
            reset()


def test_a_pool_may_be_narrowed_but_not_widened():
    task = Task("few-deals")
    envs = task.make_vector_env(4, seeds=[task.seeds[5]])
    envs.reset()
    assert {game.deal for game in envs.games} == {Game(task.seeds[5]).deal}
    envs.reset(options={"deal": np.array(task.seeds[:4])})
    for seeds in "test", "training", TRAINING_SEEDS[:201], [task.seeds[0], 3]:
        with pytest.raises(PyramidError, match="outside the task's pool"):
            task.make_env(seeds=seeds)
    with pytest.raises(PyramidError, match="rules would change"):
        envs.reset(options={"rules": "relaxed"})


def test_validation_equals_evaluate_and_costs_no_steps():
    task = Task("luck")
    env = task.make_env()
    env.reset(), env.step(DRAW)
    evaluation = evaluate("tips", task.rules, VALIDATION_SEEDS[:1000], 1, auto_play=True)
    expected = evaluation.agents[0].share_of_bound
    assert task.validate_agent("tips") == expected > 0
    assert task.usage.learning_curve == [[1, expected]] and count_steps(task) == 1


def test_the_validated_agent_is_unaffected_by_later_training():
    task, weights = Task("luck"), np.arange(46.0) + 1
    task.validate_agent(lambda observations, masks: (masks * weights).argmax(axis=1))
    weights[:] = weights[::-1]
    assert task.usage.checkpoint.restore_agent().agent(None, np.ones((1, 46))) == [DRAW]


def test_an_agent_that_cannot_be_pickled_is_kept_with_a_warning():
    task, lock = Task("luck"), threading.Lock()

    def choose_actions(observations, masks):
        with lock:
            return choose_first_action(observations, masks)

    task.validate_agent(choose_actions)
    with pytest.warns(UserWarning, match="tested in its current state"):
        assert task.usage.checkpoint.restore_agent().agent is choose_actions


def test_a_simulator_is_an_aid_and_counts_each_applied_action():
    task = Task("luck", 100)
    simulator = task.make_simulator()
    states = simulator.create_states([task.seeds[:2]])
    simulator.apply_actions(states[..., None, :], np.arange(46))
    assert (task.remaining_steps, task.usage.aids) == (8, {"simulator"})
    assert (simulator.rules, simulator.view, simulator.auto_play) == (task.rules, "memory", True)
    with pytest.raises(StepBudgetExceeded):
        simulator.apply_actions(states[0, 0], np.arange(9))
    with pytest.raises(PyramidError, match="deal=7 is outside the task's pool"):
        simulator.create_states([[task.seeds[0], 7]])


GLOBAL_WEIGHTS_SOURCE = """
WEIGHTS = [1]


class Reader:
    def get_weights(self):
        return WEIGHTS


def choose_actions(observations, masks, reader=Reader()):
    return masks.argmax(axis=1) if observations else WEIGHTS
"""


def test_a_checkpoint_copies_a_module_s_globals_and_leaves_its_classes_unchanged(tmp_path):
    (tmp_path / "global_weights.py").write_text(GLOBAL_WEIGHTS_SOURCE)
    task, agent = Task("luck"), import_object(f"{tmp_path}/global_weights.py:choose_actions")
    task.validate_agent(agent)
    agent.__globals__["WEIGHTS"].append(2)
    assert task.usage.checkpoint.restore_agent().agent(None, None) == [1]
    assert agent.__globals__["Reader"]().get_weights() == [1, 2]
