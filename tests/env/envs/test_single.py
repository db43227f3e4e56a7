import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

import plain_model
from pyramid_env import Deal, Game, IllegalMove, PyramidError, Rules
from pyramid_env.solver import solve
from random_play import create_stacked_game, sample_actions, sample_rules


def make_env(**options):
    return gym.make("pyramid_env:Pyramid-v0", **options)


def play_episode(env, deal, seed=0, illegal=0.0):
    """Yield the action and the result of each random step."""
    rng, (_, info), finished = np.random.default_rng(seed), env.reset(options={"deal": deal}), False
    while not finished:
        action = sample_actions(info["action_mask"], rng, illegal)
        _, _, terminated, truncated, info = step = env.step(action)
        finished = terminated or truncated
        yield action, step


def list_first_seeds(env, count, seed=0):
    env.reset(seed=seed)
    return [(env.unwrapped.game.deal.seed, env.reset())[0] for _ in range(count)]


def apply_forced_moves(table):
    while not table.over:
        moves, target = table.moves(), table.rules.target
        kings = [
            action
            for (pile, other), action in plain_model.ACTION.items()
            if pile == other and action in moves and (pile < 7 or table.rules.draw == 1)
            if list_remaining_cards(table).count(target)
            > list_remaining_cards(moves[action]).count(target)
        ]
        if not kings and len(moves) > 1:
            break
        table = moves[kings[0] if kings else next(iter(moves))]
    return table


def list_remaining_cards(table):
    return sum(table.pyramid, table.waste + table.stock)


@pytest.mark.parametrize("auto_play", [False, True])
@pytest.mark.parametrize("reward", ["win", "cards"])
def test_episodes_under_random_rules_follow_the_plain_model(auto_play, reward):
    advance_table = apply_forced_moves if auto_play else lambda table: table
    for seed in range(60):
        rules, view = sample_rules(seed), ("memory", "table", "open")[seed % 3]
        env = make_env(rules=rules, view=view, reward=reward, auto_play=auto_play)
        table, total = advance_table(plain_model.replay_game(Game(seed, rules))), 0
        for action, (observation, step_reward, terminated, _, info) in play_episode(
            env, seed, seed, illegal=0.1
        ):
            assert info["illegal"] is not table.mask()[action]
            if not info["illegal"] and not table.over:
                table = advance_table(table.after([action]))
            assert {key: observation[key].tolist() for key in observation} == table.observation(
                view
            )
            assert info["action_mask"].tolist() == table.mask()
            assert env.unwrapped.action_masks().tolist() == table.mask()
            assert terminated is (table.over and not info["illegal"])
            total += step_reward
            if not info["illegal"]:
                share = table.cleared / rules.cards_to_clear
                assert total == pytest.approx(int(table.won) if reward == "win" else share)
        assert (info["is_success"], info["cleared"]) == (table.won, table.cleared)
        assert info["deal"] == seed


@pytest.mark.parametrize("auto_play", [False, True])
@pytest.mark.parametrize("view", ["memory", "table"])
def test_shuffling_the_unseen_cards_changes_nothing_that_an_agent_receives(view, auto_play):
    comparison_count = 0
    for seed in range(40):
        rules = sample_rules(seed)
        options = {"rules": rules, "view": view, "auto_play": auto_play, "reward": "cards"}
        env, shuffled_env = make_env(**options), make_env(**options, render_mode="ansi")
        memory_env, cards = (
            make_env(**options | {"view": "memory"}),
            Deal.from_seed(seed, rules).cards,
        )
        start, history = env.reset(options={"deal": seed}), []
        for action, (observation, *_) in play_episode(memory_env, seed, seed, illegal=0.1):
            history.append((action, env.step(action)))
            unseen = observation["unseen"].sum()
            if unseen < 2 or "deal" in history[-1][1][-1]:
                break
            if len(history) % 4 == 1:
                shuffled = cards[:-unseen] + tuple(random.Random(0).sample(cards[-unseen:], unseen))
                assert data_equivalence(shuffled_env.reset(options={"deal": Deal(shuffled)}), start)
                assert all(
                    data_equivalence(shuffled_env.step(a), step, exact=True) for a, step in history
                )
                assert shuffled_env.render() == repr(env.unwrapped.game)
                comparison_count += 1
    assert comparison_count > 50


def test_a_live_game_does_not_name_its_deal_and_a_finished_one_does():
    for deal in (5, np.int64(5), str(Deal.from_seed(5)), Deal.from_seed(5)):
        env = make_env()
        steps = [step for _, step in play_episode(env, deal)]
        assert {tuple(info) for *_, info in steps[:-1]} == {("action_mask", "illegal")}
        repeated = [step for _, step in play_episode(env, steps[-1][-1]["deal"])]
        assert data_equivalence(steps, repeated, exact=True)


def test_arrays_once_returned_are_never_written_again():
    env, copies = make_env(), []
    for _, (observation, *_, info) in play_episode(env, 0):
        arrays = [*observation.values(), info["action_mask"], env.unwrapped.action_masks()]
        copies += [(array, array.copy()) for array in arrays]
    env.reset()
    assert all((array == copy).all() for array, copy in copies)


def test_writing_to_returned_arrays_does_not_change_the_game():
    env, other = make_env(), make_env()
    observation, info = env.reset(seed=0)
    for array in (*observation.values(), info["action_mask"], env.unwrapped.action_masks()):
        array[:] = 99
    other.reset(seed=0)
    assert data_equivalence(env.step(45), other.step(45), exact=True)


@pytest.mark.parametrize("action", [0, 45])
def test_aimless_play_is_truncated_at_a_thousand_steps(action):
    env = make_env(rules="relaxed")
    env.reset(options={"deal": create_stacked_game("Ac Ad Ah", "relaxed").deal if action else 1})
    steps = [env.step(action) for _ in range(1000)]
    assert [step[2:4] for step in steps] == [(False, False)] * 999 + [(False, True)]
    assert (steps[-1][-1]["is_success"], steps[-1][-1]["cleared"]) == (False, 0)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(action)


def test_a_deal_that_auto_play_finishes_alone_still_lasts_one_step():
    env = make_env(rules="rows=2", auto_play=True)
    _, info = env.reset(options={"deal": create_stacked_game("Kc Kd Kh", "rows=2").deal})
    assert np.flatnonzero(info["action_mask"]).tolist() == [45]
    assert env.step(45)[1:3] == (1.0, True)


@pytest.mark.parametrize(("draw", "waste_top"), [(1, 0), (3, 13)])
def test_auto_play_takes_a_king_from_the_waste_only_when_draws_are_single(draw, waste_top):
    rules = Rules(rows=2, draw=draw)
    env = make_env(rules=rules, auto_play=True)
    env.reset(options={"deal": create_stacked_game("Ac 4c 9c Kc Kd Kh", rules).deal})
    assert env.step(45)[0]["waste"][0] == waste_top


@pytest.mark.parametrize(
    ("seeds", "pool"),
    [
        (None, range(2**32, 2**63)),
        ("test", range(10**6)),
        ("validation", range(10**6, 2 * 10**6)),
        (range(2**63), range(2**63)),
    ],
)
def test_deals_come_from_the_chosen_pool_in_an_order_that_the_seed_fixes(seeds, pool):
    env = make_env(seeds=seeds)
    dealt_seeds = list_first_seeds(env, 50)
    assert all(seed in pool for seed in dealt_seeds) and len(set(dealt_seeds)) == 50
    assert list_first_seeds(env, 50) == dealt_seeds
    assert not set(list_first_seeds(env, 50, seed=1)) & set(dealt_seeds)


@pytest.mark.parametrize(
    "pool",
    [
        *(range(3), range(9, 0, -4), range(7, 8, 2**80), range(0, 2**63, 2**63 - 1)),
        *([5, 2**63 - 1, 0], (4,), np.array([9, 2, 70], np.uint8)),
    ],
)
def test_a_small_pool_deals_each_of_its_seeds(pool):
    assert set(list_first_seeds(make_env(seeds=pool), 40, seed=2**100)) == set(pool)


def test_unseeded_environments_deal_different_games():
    assert list_first_seeds(make_env(), 1, seed=None) != list_first_seeds(make_env(), 1, seed=None)


def test_winnable_only_skips_exactly_the_lost_deals():
    winnable = [seed for seed in list_first_seeds(make_env(), 30) if solve(seed).winnable]
    assert 5 < len(winnable) < 30
    assert list_first_seeds(make_env(winnable_only=True), len(winnable)) == winnable


def test_winnable_only_raises_if_no_deal_is_winnable():
    lost = next(seed for seed in range(50) if not solve(seed).winnable)
    with pytest.raises(PyramidError, match="no winnable deal"):
        make_env(winnable_only=True, seeds=range(lost, lost + 1)).reset()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "spider"}, "unknown preset"),
        ({"view": "xray"}, "choose from memory, table, open"),
        ({"reward": None}, "choose from win, cards"),
        ({"auto_play": "false"}, "true or false"),
        ({"winnable_only": 1}, "true or false"),
        ({"on_illegal": "lose"}, "choose from ignore, raise"),
        ({"seeds": "all"}, "choose from training, validation, test"),
        *(
            ({"seeds": invalid}, "one or more")
            for invalid in (5, [], [-1], [2**63], [1.0], [[1]], {1, 2})
        ),
        ({"seeds": np.ones(3, bool)}, "one or more"),
        ({"seeds": range(0)}, "one or more"),
        ({"seeds": range(-1, 5)}, "one or more"),
        ({"seeds": range(2**63 + 1)}, "one or more"),
        ({"passes": 2}, r'passes is a rule.*rules="classic,passes=2"'),
        ({"colour": "red"}, "unknown option 'colour': choose from rules"),
    ],
)
def test_an_invalid_option_is_refused_with_the_allowed_values(options, message):
    with pytest.raises(PyramidError, match=message):
        make_env(**options)


INVALID_ACTIONS = [
    -1,
    46,
    2**64,
    np.uint64(2**63),
    45.0,
    True,
    np.True_,
    "45",
    None,
    [45],
    np.ones(2),
]
INVALID_RESETS = [
    *({"seed": seed} for seed in (-1, 1.5, "1", [1])),
    *({"options": options} for options in (5, "deal", ["deal"], {"deck": 1})),
    *(
        {"seed": 9, "options": {"deal": deal}}
        for deal in (-1, 2**63, 1.0, True, "6d 5h", [1], Deal.from_seed(0, "pair10"))
    ),
]


@pytest.mark.parametrize(
    "invalid", INVALID_ACTIONS + INVALID_RESETS, ids=lambda invalid: str(invalid)[:40]
)
def test_a_bad_step_or_reset_is_refused_and_changes_nothing(invalid):
    env, control = make_env(), make_env()
    env.reset(seed=0), control.reset(seed=0)
    with pytest.raises(PyramidError):
        env.reset(**invalid) if isinstance(invalid, dict) else env.step(invalid)
    assert data_equivalence(env.step(45), control.step(45), exact=True)
    assert data_equivalence(env.reset(), control.reset(), exact=True)


@pytest.mark.parametrize("action", [np.int8(45), np.uint64(45), np.array(45)])
def test_any_integer_type_is_an_action(action):
    env = make_env()
    env.reset(seed=0)
    assert env.step(action)[0]["waste"][0] > 0


def test_on_illegal_raise_names_the_legal_actions_and_changes_nothing():
    env = make_env(rules="rows=2", on_illegal="raise")
    env.reset(options={"deal": create_stacked_game("Kc 4c 9c", "rows=2").deal})
    with pytest.raises(IllegalMove, match=r"action 0 is masked.*\[1, 45\]"):
        env.step(0)
    assert [env.step(action)[1] for action in (1, 0)] == [0.0, 1.0]


def test_there_is_no_game_before_the_first_reset_and_no_step_after_the_end():
    env = make_env(render_mode="ansi")
    for call in (lambda: env.step(45), env.render):
        with pytest.raises(PyramidError, match=r"call reset\(\)"):
            call()
    list(play_episode(env, 0))
    with pytest.raises(PyramidError, match=r"has ended: call reset\(\)"):
        env.step(45)


@pytest.mark.parametrize("limit", [-2, 0, 1.5])
def test_an_invalid_step_limit_is_refused(limit):
    for create in (make_env, lambda **options: gym.make_vec("Pyramid-v0", 2, **options)):
        with pytest.raises((ValueError, TypeError, AssertionError), match="max_episode_steps"):
            create(max_episode_steps=limit)
